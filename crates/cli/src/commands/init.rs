//! `toolrack init`

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde_json::json;
use toolrack_config::{Config, LockReview, ServerCheck};
use toolrack_core::file::{self, OWN_FOLDER};
use toolrack_core::{Error, ErrorKind, Result};
use toolrack_protocol_mcp_client::Transport;
use toolrack_protocol_mcp_client::import::{Draft, ServerList};

use super::{CLIENT_FILES, Console, config_path};
use crate::options::Init;
use crate::setup::{cannot, editor_of};
use crate::signals::unless_stopped;
use crate::terminal::{self, Activity, InputMode, Level, Prompt, Turn, escape_line, escape_text};
use crate::{advice, render};

const HEADER: &str = r#"# The MCP servers of this project, and what may be done with them.
# Commit it with toolrack.lock. Secrets and records are in .toolrack/, which git ignores.
# A save applies at once whatever it restricts. For other changes, run `toolrack reload`.

ask_by_default = true  # A server that you add asks before every call, until it has an `ask_except`.

[serve]
ask = "caller"  # Ask in the editor. With "operator", only `toolrack approvals` can say yes.
# approval_wait = "50s"  # If the editor cannot ask, hold the call for `toolrack approvals watch`.
max_result_bytes = 50000  # A longer result comes in pages, so that no editor cuts it.
# tools = "search"  # List two search tools in place of all. `toolrack list --cost` shows the saving.

[audit]
file = ".toolrack/audit.jsonl"  # `toolrack audit` shows it.
# arguments = true  # Record them too. They may hold secrets.

[permissions]
# deny = ["*__delete_*"]  # By the names that `toolrack list` prints.

# [[permissions.flows]]  # Once a conversation has read private data and the web, sending needs a yes.
# after = ["mail__read_*", "web__fetch"]  # Put your own tools here.
# tool = "*__send_*"
# effect = "ask"

# A server's `ask_except` names the tools that run unasked: those that it marks read-only.
# With `start = "lazy"`, it runs from its first call until it has been idle for `idle_timeout`.
"#;

const SANDBOX: &str = r#"# On Linux, keep it from your other files and the network. Then reload.
# write = ["."]  # Without user namespaces, as on Ubuntu, name subfolders.
"#;

/// Past this many tokens of definitions, search is worth its extra step.
const MANY_TOKENS: usize = 10_000;

pub(super) async fn run(console: Console<'_>, options: &Init) -> Result<()> {
    let (name, stop) = (config_path(console.options), console.stop);
    let path = std::path::absolute(name)?;
    let folder = path.parent().unwrap_or(&path).to_owned();
    if path.symlink_metadata().is_ok() {
        let message = format!("{} is there already, and stays as it is", name.display());
        return Err(Error::new(ErrorKind::InvalidConfig, message));
    }
    let (named, project) = (options.files.clone(), name.with_file_name(""));
    let lists = terminal::on_own_thread(move || Ok(read_lists(named, &project)));
    let (files, lists): (Vec<_>, Vec<_>) = unless_stopped(stop, async { lists.await? }).await?;
    let draft = Draft::new(&lists, &path, &folder.join(OWN_FOLDER).join("secrets"));
    let warnings = lists.iter().flat_map(|it| it.warnings().iter().cloned());
    let left_out = draft
        .left_out()
        .iter()
        .map(|why| format!("leaving out {why}"));
    warnings
        .chain(left_out)
        .for_each(|it| terminal::report(Level::Warning, &it));
    if draft.entries().is_empty() {
        return Err(no_servers(&files));
    }
    if options.files.is_empty() && !options.yes {
        unless_stopped(stop, confirm(&draft, &files)).await?;
    }
    let typed = unless_stopped(stop, ask_for_variables(&draft)).await?;

    file::make_folder(&folder.join(OWN_FOLDER))
        .map_err(cannot("make", &folder.join(OWN_FOLDER)))?;
    for (file, secret) in draft.secrets() {
        file::replace_private(file, secret.expose().as_bytes()).map_err(cannot("write", file))?;
    }
    let lookup = move |name: &str| typed.get(name).cloned().or(std::env::var(name).ok());
    let config = Config::parse(&text_to_review(&draft), name)?.variables(lookup);
    let review = Activity::starting()
        .during(config.review_lock(stop))
        .await?;
    // The lock comes first, so that the config is never there without it.
    review.accept().await?;
    create(&path, &text(&draft, &review)).map_err(cannot("write", name))?;
    report(console, &draft, &review, &files).await
}

/// A file that was only found may hold other settings and no servers.
fn read_lists(named: Vec<PathBuf>, project: &Path) -> Result<(Vec<PathBuf>, Vec<ServerList>)> {
    if !named.is_empty() {
        let lists = named.iter().map(ServerList::load).collect::<Result<_>>()?;
        return Ok((named, lists));
    }
    let found = CLIENT_FILES.iter().map(|file| project.join(file));
    let lists = found.filter(|file| file.is_file()).filter_map(|file| {
        let list = ServerList::load_if_any(&file).transpose()?;
        Some(list.map(|list| (file, list)))
    });
    lists.collect()
}

fn no_servers(files: &[PathBuf]) -> Error {
    let message = match files {
        [] => format!(
            "this folder has no editor's list of servers, such as {}; name one, as in `toolrack \
             init ~/.cursor/mcp.json`",
            CLIENT_FILES[..3].join(", ")
        ),
        _ => format!("there is no server to take from {}", listed(files)),
    };
    Error::new(ErrorKind::InvalidConfig, message)
}

fn listed(files: &[PathBuf]) -> String {
    let names = files.iter().map(|it| it.display().to_string());
    escape_line(&Vec::from_iter(names).join(", "))
}

/// A project may come from anyone, and its files can name any command.
async fn confirm(draft: &Draft, files: &[PathBuf]) -> Result<()> {
    let tables = draft.entries().iter().map(|it| draft.preview(it) + "\n");
    let tables = escape_text(&String::from_iter(tables).replace("required = false\n", ""));
    terminal::write_stderr(&format!("The servers in {}:\n\n{tables}", listed(files)));
    if Turn::take()
        .await
        .confirm("Start them, to list their tools? [y/N]")
        .await?
    {
        return Ok(());
    }
    let message = "nothing was started or written; to agree unasked, name the files or add `--yes`";
    Err(Error::new(ErrorKind::PermissionDenied, message))
}

/// The values that the editor would have asked for, or has in its environment.
async fn ask_for_variables(draft: &Draft) -> Result<BTreeMap<String, String>> {
    let (mut typed, mut names) = (BTreeMap::new(), draft.needed_variables());
    names.retain(|name| std::env::var_os(name).is_none() && Prompt::new().is_some());
    for name in names {
        let _hidden = InputMode::silent(true);
        let question = format!("{name} (used once and not saved; Enter skips its server):");
        let line = Turn::take()
            .await
            .read(&question)
            .await?
            .unwrap_or_default();
        terminal::write_stderr("\n");
        typed.extend((!line.trim().is_empty()).then(|| (name, line.trim().to_owned())));
    }
    Ok(typed)
}

/// The servers with no policy of ours. They are lazy, so that listing them keeps their definitions.
fn text_to_review(draft: &Draft) -> String {
    let tables = draft
        .entries()
        .iter()
        .map(|it| draft.table(it, None) + "start = 'lazy'\n");
    tables.collect()
}

fn text(draft: &Draft, review: &LockReview) -> String {
    let tables = draft.entries().iter().map(|entry| {
        let check = review.servers().iter().find(|it| it.name() == entry.name());
        let unasked = check.map(|it| it.read_only_tools()).unwrap_or_default();
        let is_free =
            check.is_some_and(|it| it.transport() == Transport::Stdio && it.sandbox().is_none());
        let sandbox = is_free.then(|| format!("# [servers.{}.sandbox]  {SANDBOX}", entry.name()));
        format!(
            "\n{}{}",
            draft.table(entry, Some(unasked)),
            sandbox.unwrap_or_default()
        )
    });
    let left_out = draft.left_out().iter();
    let left_out = left_out.map(|why| format!("\n# Left out: {}\n", escape_line(why)));
    std::iter::once(HEADER.to_owned())
        .chain(tables)
        .chain(left_out)
        .collect()
}

fn create(path: &Path, text: &str) -> io::Result<()> {
    let mut file = std::fs::File::create_new(path)?;
    let written = file.write_all(text.as_bytes());
    written.inspect_err(|_| _ = std::fs::remove_file(path))
}

async fn report(
    console: Console<'_>,
    draft: &Draft,
    review: &LockReview,
    files: &[PathBuf],
) -> Result<()> {
    let (name, toolrack) = (
        config_path(console.options),
        advice::command(console.options),
    );
    let tokens: usize = review.servers().iter().map(ServerCheck::tokens).sum();
    if console.options.json {
        let servers = review.servers().iter().map(|it| {
            let (tools, error) = (it.outcome().ok().map(|it| it.tool_count()), it.outcome().err());
            json!({"name": it.name(), "tools": tools, "unasked": it.read_only_tools(), "error": error})
        });
        let (servers, secrets) = (
            Vec::from_iter(servers),
            draft.secrets().iter().map(|it| &it.0),
        );
        let report = json!({"file": name, "servers": servers, "secrets": Vec::from_iter(secrets), "tokens": tokens});
        return console.print_json(&report).await;
    }
    console
        .print(render::starter_policy(
            review.servers(),
            terminal::Screen::stdout(),
        ))
        .await?;
    let mut wrote = format!("wrote {}", name.display());
    if review.name().exists() {
        wrote += &format!(" and {}", review.name().display());
    }
    if !draft.secrets().is_empty() {
        let secrets = render::count(draft.secrets().len(), "secret");
        wrote += &format!(", and put {secrets} in {OWN_FOLDER}/secrets");
    }
    terminal::report(Level::Info, &wrote);
    if review.servers().iter().any(|it| it.outcome().is_err()) {
        let advice =
            format!("once a server that failed can start, `{toolrack} lock` adds its tools");
        terminal::report(Level::Warning, &advice);
    }
    if tokens > MANY_TOKENS {
        let advice = format!(
            "these tools cost a model about {tokens} tokens; with `tools = \"search\"` under \
             [serve], they cost under 600"
        );
        terminal::report(Level::Info, &advice);
    }
    let editors = files.iter().filter_map(|file| editor_of(file));
    for editor in editors {
        terminal::report(Level::Info, &format!("next: `{toolrack} install {editor}`"));
    }
    Ok(())
}
