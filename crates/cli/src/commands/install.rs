//! `toolrack install` and `toolrack uninstall`

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::json;
use toolrack_config::Scope;
use toolrack_core::{Error, ErrorKind, Result, file, text};
use toolrack_protocol_mcp_client::Server;
use toolrack_protocol_mcp_client::import::{Entry, ServerList};

use super::{Console, Invocation};
use crate::options::{Editor, EditorChoice, Install};
use crate::render;
use crate::setup::{Backups, Document, EditorFile, Launch, Step, cannot};
use crate::signals::unless_stopped;
use crate::terminal::{self, Level, Screen};

/// The key of our entry in an editor's file.
const ENTRY: &str = "toolrack";
/// Every editor hands these on.
const BASIC_VARIABLES: [&str; 2] = ["HOME", "PATH"];

pub(super) async fn install(invocation: &Invocation<'_>, options: &Install) -> Result<()> {
    let (file, config) = (
        EditorFile::of(options.choice.editor, options.choice.user)?,
        invocation.file()?,
    );
    let bytes = read(&file.path)?;
    let mut document = Document::new(&file, bytes.as_deref())?;
    let before = Document::new(&file, bytes.as_deref())?;
    let (keys, entries) = (document.keys()?, self::entries(&document, &file)?);
    let (own, others): (Vec<_>, Vec<_>) = entries.iter().partition(|it| it.serves(config));
    let own = own.first().map(|entry| entry.key());
    if own.is_none() && keys.iter().any(|key| key == ENTRY) {
        let problem =
            format!("has a server `{ENTRY}` that is not for this config; uninstall or rename it");
        return Err(refusal(&file, &problem));
    }

    let elsewhere = file.entries_elsewhere();
    let served = served_by_config(invocation, &file, &others, &elsewhere);
    let (served, twins) = unless_stopped(invocation.stop, served).await?;
    let (leaving, staying): (Vec<_>, Vec<_>) =
        others.iter().partition(|it| served.contains(it.key()));
    let taken = leaving
        .iter()
        .map(|it: &&&Entry| Ok((it.key().to_owned(), document.take(it.key())?)));
    let taken = taken.collect::<Result<Vec<_>>>()?;
    document.launch(own.unwrap_or(ENTRY), &launch(invocation, &file).await?)?;
    let is_own = |it: &Entry| it.key() == own.unwrap_or(ENTRY);
    if !self::entries(&document, &file)?.iter().any(is_own) {
        let problem = format!("would switch `{ENTRY}` off; add it to the servers that it allows");
        return Err(refusal(&file, &problem));
    }

    let is_due = document.text() != before.text() && !options.dry_run;
    let mut backup = None;
    if is_due {
        let (mut backups, added) = (Backups::of(&file)?, own.is_none().then(|| ENTRY.to_owned()));
        backup = backups.add(bytes.as_deref(), document.text().to_owned(), added, taken)?;
        write(&file.path, Some(&document.to_bytes())).inspect_err(|_| {
            backups.steps.pop();
            let _ = backups.save();
        })?;
    }
    show(
        invocation.console(),
        &file,
        [&before, &document],
        own,
        &entries,
        is_due,
    )
    .await?;
    if let Some(backup) = backup {
        terminal::report(
            Level::Info,
            &format!("the file as it was is in {}", backup.display()),
        );
    }
    let staying = staying
        .iter()
        .map(|it| (it.place(), it.key(), "is not in the config"));
    let twins = twins
        .iter()
        .map(|(path, it)| (path.display().to_string(), it.key(), "is listed here too"));
    for (place, key, why) in staying.chain(twins) {
        let warning = format!(
            "{place}: `{}` {why}, so it stays outside the policy",
            key.escape_debug()
        );
        terminal::report(Level::Warning, &warning);
    }
    Ok(())
}

pub(super) async fn uninstall(console: Console<'_>, choice: &EditorChoice) -> Result<()> {
    let file = EditorFile::of(choice.editor, choice.user)?;
    let (mut backups, original) = (Backups::of(&file)?, read(&file.path)?);
    let mut bytes = original.clone();
    for step in backups.steps.iter().rev() {
        bytes = undo(step, &backups, &file, bytes.as_deref())?;
    }
    let mut document = Document::new(&file, bytes.as_deref())?;
    if backups.steps.is_empty() && document.keys()?.iter().any(|key| key == ENTRY) {
        document.take(ENTRY)?;
        bytes = Some(document.to_bytes());
        let warning = "toolrack was not installed from here, so there are no entries to put back";
        terminal::report(Level::Warning, warning);
    }
    let is_due = bytes != original;
    if is_due {
        write(&file.path, bytes.as_deref())?;
    }
    if !std::mem::take(&mut backups.steps).is_empty() {
        backups.save()?;
    }
    let (before, entries) = (
        Document::new(&file, original.as_deref())?,
        entries(&document, &file),
    );
    show(
        console,
        &file,
        [&before, &document],
        None,
        &entries?,
        is_due,
    )
    .await
}

/// A file that nobody has changed since comes back to the byte. Another keeps its changes.
fn undo(
    step: &Step,
    backups: &Backups,
    file: &EditorFile,
    now: Option<&[u8]>,
) -> Result<Option<Vec<u8>>> {
    let mut document = Document::new(file, now)?;
    if document.text() == step.written
        && let Ok(before) = backups.before(step)
    {
        return Ok(before);
    }
    let keys = document.keys()?;
    for (key, entry) in step.taken.iter().filter(|(key, _)| !keys.contains(key)) {
        document.put(key, entry)?;
    }
    if let Some(key) = step.added.as_ref().filter(|key| keys.contains(key)) {
        document.take(key)?;
    }
    document.keys()?;
    Ok(Some(document.to_bytes()).filter(|it| !it.is_empty()))
}

/// Those of its servers that are switched on.
fn entries(document: &Document<'_>, file: &EditorFile) -> Result<Vec<Entry>> {
    let keys = document.keys()?;
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    let list = ServerList::parse(document.text(), &file.path)?;
    let entries = list
        .entries()
        .iter()
        .filter(|it| keys.iter().any(|key| key == it.key()));
    Ok(entries.cloned().collect())
}

/// The keys of those `entries` whose servers the config has too, and the same among `elsewhere`.
async fn served_by_config<'a>(
    invocation: &Invocation<'_>,
    file: &EditorFile,
    entries: &[&Entry],
    elsewhere: &'a [(PathBuf, Entry)],
) -> Result<(BTreeSet<String>, Vec<&'a (PathBuf, Entry)>)> {
    let imported = invocation.config.imported_files().await?;
    if imported
        .iter()
        .any(|it| same_file::is_same_file(it, &file.path).unwrap_or(false))
    {
        let problem = "is where the config gets its servers; `toolrack import` prints tables to \
                       use in its place";
        return Err(refusal(file, problem));
    }
    // Only the editor has its inputs. Any value will do that is the same on both sides.
    let all = entries
        .iter()
        .copied()
        .chain(elsewhere.iter().map(|it| &it.1));
    let referenced = BTreeSet::from_iter(all.flat_map(Entry::variables));
    let lookup = move |name: &str| {
        let stand_in = || referenced.contains(name).then(|| format!("http://{name}"));
        std::env::var(name).ok().or_else(stand_in)
    };
    let config = invocation.config.clone().variables(lookup.clone());
    let plan = config.plan(&Scope::agent(invocation.agent())).await;
    config.close().await;
    let plan = plan?;
    let theirs = entries
        .iter()
        .filter_map(|it| Some((it.key(), it.server_with(&lookup).ok()?)));
    let (mut theirs, mut served) = (Vec::from_iter(theirs), BTreeSet::new());
    // Two entries may differ only in their secrets, so a server stands for one, its namesake first.
    for ours in plan.servers() {
        let is_ours = |it: &(&str, Server)| it.1.has_place_of(ours);
        let namesake = theirs
            .iter()
            .position(|it| is_ours(it) && it.1.name() == ours.name());
        let has_own = |it: &(&str, Server)| {
            plan.servers()
                .any(|other| other.name() == it.1.name() && other.has_place_of(&it.1))
        };
        let place = namesake.or_else(|| theirs.iter().position(|it| is_ours(it) && !has_own(it)));
        let Some((key, server)) = place.map(|place| theirs.remove(place)) else {
            continue;
        };
        if let Some(restriction) = server.restriction_beyond(ours) {
            let (key, name) = (key.escape_debug(), ours.name());
            let problem = format!(
                "restricts `{key}` ({}), which [servers.{name}] does not; add that, or take it out there",
                restriction.escape_debug()
            );
            return Err(refusal(file, &problem));
        }
        served.insert(key.to_owned());
    }
    let is_twin = |(_, entry): &&(PathBuf, Entry)| {
        let server = entry.server_with(&lookup);
        server.is_ok_and(|it| plan.servers().any(|ours| it.has_place_of(ours)))
    };
    Ok((served, elsewhere.iter().filter(is_twin).collect()))
}

async fn launch(invocation: &Invocation<'_>, file: &EditorFile) -> Result<Launch> {
    let program = std::env::current_exe()?;
    // A user's file is read by programs that may have started with another PATH.
    let is_on_path = which::which("toolrack").and_then(which::CanonicalPath::new);
    let is_on_path = is_on_path.is_ok_and(|it| it.as_path() == program) && !file.is_users;
    let mut args = vec!["serve".to_owned()];
    args.extend(cfg!(unix).then(|| "--shared".to_owned()));
    args.extend(["-c".to_owned(), file.spell(invocation.file()?)?]);
    if let Some(agent) = &invocation.options.agent {
        args.extend(["--agent".to_owned(), agent.clone()]);
    }
    let mut variables = invocation.config.used_variables().await?.names;
    variables.retain(|name| !BASIC_VARIABLES.contains(&name.as_str()));
    if file.editor == Editor::ClaudeDesktop && !variables.is_empty() {
        let names = Vec::from_iter(variables.iter().cloned()).join(", ");
        let warning =
            format!("Claude Desktop hands on no variables; set {names} in the entry's `env`");
        terminal::report(Level::Warning, &warning);
    }
    // These say where log-ins and sockets are, which commands at a terminal must find too.
    let places = ["XDG_STATE_HOME", "TOOLRACK_RUNTIME_DIR"].into_iter();
    let places = places.filter(|it| file.editor == Editor::Codex && std::env::var_os(it).is_some());
    variables.extend(places.map(String::from));
    Ok(Launch {
        command: if is_on_path {
            "toolrack".into()
        } else {
            program.to_string_lossy().into_owned()
        },
        args,
        variables,
    })
}

fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    let read = || {
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        text::read_bytes(std::fs::File::open(path)?)
    };
    match read() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some).map_err(cannot("read", path)),
    }
}

/// With no `content`, the file is removed.
fn write(path: &Path, content: Option<&[u8]>) -> Result<()> {
    let written = match content {
        Some(content) => file::make_folder(path.parent().unwrap_or(path))
            .and_then(|()| file::replace(path, content)),
        None => std::fs::remove_file(path),
    };
    written.map_err(cannot("write", path))
}

/// Prints the entries that came or went, and the one that was `edited`, without the secrets of
/// `entries`. The rest of the file may have others anywhere.
async fn show(
    console: Console<'_>,
    file: &EditorFile,
    [before, after]: [&Document<'_>; 2],
    edited: Option<&str>,
    entries: &[Entry],
    is_written: bool,
) -> Result<()> {
    let secrets = Vec::from_iter(entries.iter().flat_map(Entry::secrets));
    let (diff, name) = (
        render::file_diff(
            &before.entries_beside(after, edited)?,
            &after.entries_beside(before, edited)?,
            &secrets,
        ),
        file.path.display(),
    );
    if console.options.json {
        let report = json!({"file": name.to_string(), "written": is_written, "diff": diff});
        return console.print_json(&report).await;
    }
    console
        .print(render::painted_diff(&diff, Screen::stdout()))
        .await?;
    let outcome = match (is_written, before.text() == after.text()) {
        (true, _) => format!("wrote {name}; restart the editor's MCP servers"),
        (false, true) => format!("{name} needs no change"),
        (false, false) => format!("{name} is left as it is"),
    };
    terminal::report(Level::Info, &outcome);
    Ok(())
}

fn refusal(file: &EditorFile, problem: &str) -> Error {
    let message = format!("{} {problem}", file.path.display());
    Error::new(ErrorKind::InvalidConfig, message)
}
