//! A list as `toolrack.toml`.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use toml::Value;

use super::access::Access;
use super::entry::{Program, Recipe, Target};
use super::file::{Problem, Read};
use super::location::is_same;
use super::template::{Expander, Template};
use super::{Entry, ServerList, login};
use crate::Server;
use crate::secrets::is_secret;

pub(super) fn toml(list: &ServerList) -> String {
    // Only here is it known where the text will be saved.
    let project = list.location.project.as_path();
    let base = is_same(project, Path::new(".")).then_some(project);
    let blocks = list.entries.iter().map(|entry| {
        if entry.serves(Path::new("toolrack.toml")) || entry.serves(&list.location.path) {
            return comment(&format!(
                "Left out: server `{}` is toolrack itself.",
                entry.name
            ));
        }
        block(entry, base).unwrap_or_else(|error| comment(&format!("Left out: {error}")))
    });
    let off = |name| comment(&format!("`{name}` is switched off, and so left out."));
    Vec::from_iter(blocks.chain(list.disabled.iter().map(off))).join("\n\n") + "\n"
}

/// The lines that say where a server is, which are the same for equal entries.
pub(super) fn target(entry: &Entry) -> Option<Vec<String>> {
    target_lines(entry, entry.recipe.as_ref().ok()?, None).ok()
}

fn block(entry: &Entry, base: Option<&Path>) -> toolrack_core::Result<String> {
    let mut lines = vec![format!("[servers.{}]", entry.name)];
    lines.extend(entry.literal_secrets().iter().map(|setting| {
        comment(&format!(
            "`{setting}` seems to hold a secret. Move it to a variable, and write ${{NAME}}."
        ))
    }));
    lines.extend(settings(entry, base)?);
    Ok(lines.join("\n"))
}

/// The lines of a server's table.
pub(super) fn settings(entry: &Entry, base: Option<&Path>) -> toolrack_core::Result<Vec<String>> {
    let recipe = entry.recipe.as_ref().map_err(Clone::clone)?;
    let mut lines = target_lines(entry, recipe, base).map_err(|problem| entry.error(&problem))?;
    lines.extend(login_line(entry, base).map_err(|problem| entry.error(&problem))?);
    lines.extend(access_lines(&entry.access));
    lines.extend(timeout_lines(recipe));
    lines.push(line("required", false));
    Ok(lines)
}

fn target_lines(entry: &Entry, recipe: &Recipe, base: Option<&Path>) -> Read<Vec<String>> {
    let remote = match &recipe.target {
        Target::Program(program) => return program_lines(program, &entry.location.project, base),
        Target::Remote(remote) => remote,
    };
    let mut lines = vec![line("url", written(&remote.url, base)?)];
    lines.extend(remote.legacy_sse.then(|| line("transport", "sse")));
    lines.extend(table("headers", &remote.headers, base)?);
    Ok(lines)
}

fn program_lines(program: &Program, project: &Path, base: Option<&Path>) -> Read<Vec<String>> {
    // In `toolrack.toml` each of these paths starts at the file's own folder.
    let path = |start: &str, path: &Template| {
        let text = written(path, base)?;
        Ok::<_, Problem>(match text.strip_prefix("${path:.}") {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => format!(".{rest}"),
            _ if start == "." || text.starts_with("${") || text.starts_with('~') => text,
            _ if matches!(&*text, "." | "./") => start.to_owned(),
            _ => Path::new(start).join(text).display().to_string(),
        })
    };
    let root = base.map_or_else(|| escaped(&project.display().to_string()), |_| ".".into());
    let cwd = program
        .cwd
        .as_ref()
        .map(|cwd| path(&root, cwd))
        .transpose()?;
    let cwd = cwd.unwrap_or_else(|| root.clone());

    let expand = &mut Expander::new(&|name| std::env::var(name).ok());
    let (command, args) = program.command_and_args(project, expand);
    let command = match written(command, base)? {
        name if Path::new(&name).components().nth(1).is_none() => name,
        _ => path(&cwd, command)?,
    };
    let args = args.iter().map(|arg| written(arg, base));
    let args = args.collect::<Read<Vec<_>>>()?;
    let env_file = program.env_file.as_ref().map(|it| path(&root, it));
    let mut sandbox = toml::Table::new();
    if let Some(confinement) = &program.sandbox {
        sandbox.insert("read".into(), vec![cwd.clone()].into());
        for (key, paths) in confinement.lists().filter(|it| !it.1.is_empty()) {
            let paths = paths.iter().map(|it| path(&cwd, it));
            sandbox.insert(key.into(), paths.collect::<Read<Vec<_>>>()?.into());
        }
        sandbox.insert("network".into(), confinement.has_network.into());
    }
    let lines = [
        Some(line("command", command)),
        (!args.is_empty()).then(|| line("args", args)),
        (cwd != ".").then(|| line("cwd", cwd)),
        env_file.transpose()?.map(|path| line("env_file", path)),
        table("env", &program.env, base)?,
        (!program.pass_env.is_empty()).then(|| names("pass_env", &program.pass_env)),
        program.inherit_env.then(|| line("inherit_env", true)),
        (!sandbox.is_empty()).then(|| line("sandbox", sandbox)),
    ];
    Ok(lines.into_iter().flatten().collect())
}

fn login_line(entry: &Entry, base: Option<&Path>) -> Read<Option<String>> {
    let mut table = toml::Table::new();
    for (key, value) in entry.login() {
        let text = written(value, base)?;
        let port = text.parse().ok().filter(|_| *key == login::PORT);
        table.insert(key.to_string(), port.map_or(text.into(), Value::Integer));
    }
    Ok((!table.is_empty()).then(|| line("login", table)))
}

fn access_lines(access: &Access) -> impl Iterator<Item = String> {
    let (listed, unasked) = (&access.listed, &access.unasked);
    // As in the file, these may be stale or spelt another way.
    let optional = |key, patterns: &BTreeSet<String>| {
        let patterns = patterns.iter().map(|it| it.strip_suffix('?').unwrap_or(it));
        let patterns = BTreeSet::from_iter(patterns.map(|pattern| format!("{pattern}?")));
        (!patterns.is_empty()).then(|| names(key, &patterns))
    };
    let lines = [
        listed.only.as_ref().map(|tools| names("include", tools)),
        optional("exclude", &listed.except),
        unasked
            .only
            .as_ref()
            .map(|tools| names("ask_except", tools)),
        optional("ask", &unasked.except),
        access
            .is_tools_only
            .then(|| r#"offer = ["tools"]"#.to_owned()),
    ];
    lines.into_iter().flatten()
}

fn timeout_lines(recipe: &Recipe) -> impl Iterator<Item = String> {
    let usual_overall = Server::stdio("", "").common.max_duration;
    let limits = [
        ("startup_timeout", recipe.startup_timeout),
        ("timeout", recipe.timeout),
        (
            "max_duration",
            recipe.timeout.filter(|&limit| limit > usual_overall),
        ),
    ];
    let text = |limit: Duration| humantime::format_duration(limit).to_string();
    limits
        .into_iter()
        .filter_map(move |(key, limit)| Some(line(key, text(limit?))))
}

fn written(template: &Template, base: Option<&Path>) -> Read<String> {
    let cause = "toolrack.toml cannot write a `$` before a reference, or a `}` or `${` inside \
                 one; name this file under `import` instead";
    template
        .normalised(base)
        .ok_or_else(|| Problem::at(template.offset, cause))
}

fn line(key: &str, value: impl Into<Value>) -> String {
    format!("{key} = {}", value.into())
}

fn names<'a>(key: &str, names: impl IntoIterator<Item = &'a String>) -> String {
    line(key, Vec::from_iter(names.into_iter().map(|it| escaped(it))))
}

/// A list of exact `names`. One with a wildcard in it could stand for other tools, and is left out.
pub(super) fn one_a_line(key: &str, names: &[String]) -> String {
    let exact = names.iter().filter(|name| !name.contains(['*', '?']));
    let items = String::from_iter(exact.map(|it| format!("\n  {},", Value::from(escaped(it)))));
    format!(
        "{key} = [{items}{}]",
        if items.is_empty() { "" } else { "\n" }
    )
}

fn table(key: &str, pairs: &[(String, Template)], base: Option<&Path>) -> Read<Option<String>> {
    let mut table = toml::Table::new();
    for (name, value) in pairs {
        table.insert(name.clone(), written(value, base)?.into());
    }
    Ok((!table.is_empty()).then(|| line(key, table)))
}

fn escaped(text: &str) -> String {
    text.replace("${", "$${")
}

fn comment(text: &str) -> String {
    format!("# {}", text.replace(char::is_control, " "))
}

/// Each setting that seems to spell out a secret, with that secret.
pub(super) fn literal_secrets(target: &Target) -> Vec<(String, &str)> {
    let mut found = Vec::new();
    let (key, pairs) = match target {
        Target::Program(program) => {
            for (key, words) in [("command", &program.words), ("args", &program.args)] {
                let words = words
                    .iter()
                    .map(|word| word.as_literal().unwrap_or_default());
                for (index, (name, value)) in with_flags(words).enumerate() {
                    if !value.starts_with('-') && is_secret(name, value) {
                        found.push((format!("{key}[{index}]"), value));
                    }
                }
            }
            ("env", &program.env)
        }
        Target::Remote(remote) => {
            let url = remote.url.as_literal().filter(|url| is_secret("", url));
            found.extend(url.map(|url| ("url".to_owned(), url)));
            let secret = remote.login.iter().find(|(key, _)| *key == "client_secret");
            let secret = secret.and_then(|(_, value)| value.as_literal());
            found.extend(secret.map(|secret| ("login.client_secret".to_owned(), secret)));
            ("headers", &remote.headers)
        }
    };
    for (name, value) in pairs {
        let secret = value.as_literal().filter(|value| is_secret(name, value));
        found.extend(secret.map(|secret| (format!("{key}.{name}"), secret)));
    }
    found
}

/// Each word of a command line as a value, with the flag that it belongs to, if any.
pub(super) fn with_flags<'a>(
    words: impl Iterator<Item = &'a str>,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    words.scan("", |flag, word| {
        let assignment = word.split_once('=').filter(|(name, _)| !name.contains('/'));
        let is_flag = word.starts_with('-') && assignment.is_none();
        let before = std::mem::replace(flag, if is_flag { word } else { "" });
        Some(assignment.unwrap_or((if is_flag { "" } else { before }, word)))
    })
}
