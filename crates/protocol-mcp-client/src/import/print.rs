//! A list as `toolrack.toml`.

use std::path::Path;
use std::time::Duration;

use toml::Value;

use super::entry::{Program, Recipe, Target};
use super::file::Problem;
use super::template::{Expander, Template};
use super::{Entry, ServerList};
use crate::Server;
use crate::secrets::is_secret;

pub(super) fn toml(list: &ServerList) -> String {
    let off = (list.disabled.iter())
        .map(|name| comment(&format!("`{name}` is switched off, and so left out.")));
    let blocks: Vec<_> = list.entries.iter().map(block).chain(off).collect();
    blocks.join("\n\n") + "\n"
}

fn block(entry: &Entry) -> String {
    let Ok(recipe) = &entry.recipe else {
        let problem = entry.problem().map(|problem| problem.to_string());
        return comment(&format!("Left out: {}", problem.unwrap_or_default()));
    };
    if let Some(value) = templates(&recipe.target).find(|value| !value.can_be_normalised()) {
        let cause = "toolrack.toml cannot write a `$` before a reference, or a `}` or `${` inside \
                     one; name this file under `import` instead";
        let problem = Problem::at(value.offset, cause).of_server(&entry.name);
        return comment(&format!("Left out: {}", entry.file.error(&problem)));
    }
    let mut lines = vec![format!("[servers.{}]", entry.name)];
    lines.extend(entry.literal_secrets().iter().map(|setting| {
        comment(&format!(
            "`{setting}` seems to hold a secret. Move it to a variable, and write ${{NAME}}."
        ))
    }));
    match &recipe.target {
        Target::Program(program) => lines.extend(program_lines(program, entry.file.project())),
        Target::Remote(remote) => {
            lines.push(line("url", remote.url.normalised()));
            lines.extend(remote.legacy_sse.then(|| line("transport", "sse")));
            lines.extend(table("headers", &remote.headers));
        }
    }
    lines.extend(conduct_lines(recipe));
    lines.join("\n")
}

fn templates(target: &Target) -> impl Iterator<Item = &Template> {
    let (plain, named): (Vec<_>, _) = match target {
        Target::Program(program) => {
            let line = [&program.command].into_iter().chain(&program.words);
            let plain = line.chain(&program.args).chain(&program.cwd);
            (plain.collect(), &program.env)
        }
        Target::Remote(remote) => (vec![&remote.url], &remote.headers),
    };
    plain
        .into_iter()
        .chain(named.iter().map(|(_, value)| value))
}

/// Paths are made absolute, so that the text means the same wherever it is saved.
fn program_lines(program: &Program, project: &Path) -> Vec<String> {
    let mut expand = Expander::new(&|name| std::env::var(name).ok());
    let anchored = |folder: &str, path: &Template| match path.normalised() {
        path if path.starts_with("${") => path,
        path => Path::new(folder).join(path).display().to_string(),
    };
    let root = escaped(&project.display().to_string());
    let cwd = (program.cwd.as_ref()).map_or_else(|| root.clone(), |cwd| anchored(&root, cwd));
    let (command, args) = program.command_and_args(project, &mut expand);
    let command = match command.normalised() {
        name if Path::new(&name).components().nth(1).is_none() => name,
        _ => anchored(&cwd, command),
    };
    let mut lines = vec![line("command", command)];
    if !args.is_empty() {
        lines.push(line(
            "args",
            args.iter().map(Template::normalised).collect::<Vec<_>>(),
        ));
    }
    lines.push(line("cwd", cwd));
    lines.extend(table("env", &program.env));
    let mut passed = program.pass_env.clone();
    if let Some(file) = &program.env_file {
        let file = file.normalised();
        lines.push(comment(&format!(
            "Export the variables of {file}, and name each in `pass_env`."
        )));
        let variables = program
            .env_from_file(project, &mut expand)
            .unwrap_or_default();
        passed.extend(variables.into_iter().map(|(name, _)| name));
    }
    lines.extend((!passed.is_empty()).then(|| names("pass_env", &passed)));
    lines.extend(program.inherit_env.then(|| line("inherit_env", true)));
    lines
}

fn conduct_lines(recipe: &Recipe) -> impl Iterator<Item = String> {
    let duration = |key, limit: Duration| line(key, humantime::format_duration(limit).to_string());
    let usual_overall = Server::stdio("", "").conduct.max_duration;
    let overall = recipe.timeout.filter(|&limit| limit > usual_overall);
    // As in the file, these may be stale or spelt another way.
    let exclude = Vec::from_iter(recipe.exclude.iter().map(|name| format!("{name}?")));
    let lines = [
        recipe.include.as_ref().map(|tools| names("include", tools)),
        (!recipe.exclude.is_empty()).then(|| names("exclude", &exclude)),
        recipe
            .startup_timeout
            .map(|limit| duration("startup_timeout", limit)),
        recipe.timeout.map(|limit| duration("timeout", limit)),
        overall.map(|limit| duration("max_duration", limit)),
        Some(line("required", false)),
    ];
    lines.into_iter().flatten()
}

fn line(key: &str, value: impl Into<Value>) -> String {
    format!("{key} = {}", value.into())
}

fn names(key: &str, names: &[String]) -> String {
    line(
        key,
        names.iter().map(|name| escaped(name)).collect::<Vec<_>>(),
    )
}

fn table(key: &str, pairs: &[(String, Template)]) -> Option<String> {
    let values = pairs
        .iter()
        .map(|(name, value)| (name.clone(), Value::from(value.normalised())));
    (!pairs.is_empty()).then(|| line(key, Value::Table(values.collect())))
}

fn escaped(text: &str) -> String {
    Template::literal(0, text).normalised()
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
fn with_flags<'a>(
    words: impl Iterator<Item = &'a str>,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    words.scan("", |flag, word| {
        let assignment = word.split_once('=').filter(|(name, _)| !name.contains('/'));
        let is_flag = word.starts_with('-') && assignment.is_none();
        let before = std::mem::replace(flag, if is_flag { word } else { "" });
        Some(assignment.unwrap_or((if is_flag { "" } else { before }, word)))
    })
}
