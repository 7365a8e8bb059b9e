//! Codex, which expands nothing and takes variables only by name.

use super::{Client, Key, PLAIN, Unit};
use crate::import::access::{Effect, exact};
use crate::import::entry::{Program, Recipe, Remote, Target};
use crate::import::file::{Problem, Read};
use crate::import::hooks;
use crate::import::reader::Reader;
use crate::import::subject::{Subject, sanitised};
use crate::import::template::{Template, is_name};
use crate::import::tree::{Field, Kind, Node};

/// `mcp_servers`, in TOML.
pub(in crate::import) static CODEX: Client = Client {
    name: "Codex",
    lists: &[],
    folders: &[".codex"],
    timeout: Unit::Seconds,
    keys: &[
        ("httpheaders", Key::Headers),
        ("tooltimeoutsec", Key::Timeout),
        ("startuptimeoutsec", Key::StartupTimeout),
        ("startuptimeoutms", Key::StartupTimeout),
        ("enabledtools", Key::Only),
        ("allowedtools", Key::Only),
        ("disabledtools", Key::Except),
    ],
    settings,
    filters,
    rules,
    rule_files: &[
        (".codex/config.toml", layer),
        ("~/.codex/config.toml", layer),
        ("$CODEX_HOME/config.toml", layer),
        ("/etc/codex/config.toml", layer),
        (".codex/hooks.json", rules),
        ("~/.codex/hooks.json", rules),
        ("$CODEX_HOME/hooks.json", rules),
    ],
    ..PLAIN
};

fn settings(reader: &mut Reader<'_>, recipe: &mut Recipe) -> Read<()> {
    match &mut recipe.target {
        Target::Program(program) => passed_variables(reader, program),
        Target::Remote(remote) => headers(reader, remote),
    }
}

fn passed_variables(reader: &mut Reader<'_>, program: &mut Program) -> Read<()> {
    let Some(variables) = reader.take(&["envvars"])? else {
        return Ok(());
    };
    let wrong = || variables.problem("must be a list of names, or of tables with a `name`");
    let Kind::List(items) = &variables.value.kind else {
        return Err(wrong());
    };
    for item in items {
        // A remote variable is another machine's, and ours of that name must not stand in for it.
        if item.text_at(&["source"])?.is_none_or(|it| it == "local") {
            let name = item.scalar().or(item.text_at(&["name"])?);
            program.pass_env.push(name.ok_or_else(wrong)?.to_owned());
        }
    }
    Ok(())
}

/// A header whose variable is unset keeps its fixed value, or is left out.
fn headers(reader: &mut Reader<'_>, remote: &mut Remote) -> Read<()> {
    let mut take_fixed = |name: &str| {
        let mut fixed = remote
            .headers
            .extract_if(.., |(it, _)| it.eq_ignore_ascii_case(name));
        fixed.next().map(|(_, value)| value)
    };
    let mut added = Vec::new();
    let named = reader.take(&["envhttpheaders"])?.map(Field::map);
    for field in named.transpose()?.unwrap_or_default() {
        let fixed = take_fixed(&field.key).unwrap_or(Template::literal(0, ""));
        added.push((field.key.clone(), variable(field, Some(fixed))?));
    }
    if let Some(field) = reader.take_filled(&["bearertokenenvvar"])? {
        take_fixed("authorization");
        let value = Template::literal(field.offset, "Bearer ").then(variable(field, None)?);
        added.push(("Authorization".to_owned(), value));
    }
    remote.headers.extend(added);
    Ok(())
}

fn variable(field: &Field, fallback: Option<Template>) -> Read<Template> {
    match field.text()?.trim() {
        name if is_name(name) => Ok(Template::variable(field.value.offset, name, fallback)),
        _ => Err(field.problem("must be the name of a variable, not its value")),
    }
}

fn filters(reader: &mut Reader<'_>, server: &mut Subject<'_>) -> Read<()> {
    let keys = ["defaulttoolsapprovalmode", "omittoolsfrom", "environmentid"];
    for key in keys.into_iter().chain(["experimentalenvironment"]) {
        reader.take(&[key])?;
    }
    let tools = reader.take_if("tools", |tools| matches!(tools.kind, Kind::Map(_)))?;
    for tool in tools.iter().flat_map(|tools| tools.value.fields()) {
        // `{"read": true}` could be meant as the only tool.
        tool.map()?;
        reader.take_from(&tool.value, &["approvalmode"])?;
        reader.says_off(&tool.value)?;
        reader.report_unused(&tool.value)?;
    }
    restrict(reader.root, &reader.server.value, server)
}

/// The files of all levels are merged, so one can restrict a server that another names.
fn layer(root: &Node, server: &mut Subject<'_>) -> Read<()> {
    let entries = root.fields_at(&["mcpservers"])?;
    server.restrict_as_in(entries)?;
    if let Some(entry) = entries.iter().find(|entry| entry.key == server.key) {
        restrict(root, &entry.value, server)?;
    }
    rules(root, server)
}

fn restrict(root: &Node, entry: &Node, server: &mut Subject<'_>) -> Read<()> {
    if let Some(place) = entry.get(&["environmentid", "experimentalenvironment"])?
        && place.text()? != "local"
    {
        return Err(place.not_carried("runs it on another machine"));
    }
    let hidden = entry.names_at(&["omittoolsfrom"])?;
    let surfaces = ["direct", "deferred", "code_mode"];
    server.is_off |= surfaces
        .iter()
        .all(|it| hidden.iter().any(|name| name == it));

    // Where Codex may not ask, it refuses, unless it has been given the whole machine.
    let refuses = root
        .get(&["approvalpolicy"])?
        .and_then(|it| it.value.scalar())
        == Some("never")
        && root.text_at(&["sandboxmode"])? != Some("danger-full-access");
    let mode = |node: &Node, key| -> Result<_, Problem> {
        Ok(match node.text_at(&[key])? {
            None | Some("auto") => None,
            Some("approve") => Some(Effect::Allow),
            Some("prompt") if refuses => Some(Effect::Deny),
            // `writes` spares the tools that call themselves read-only, and we take no such word.
            Some(_) => Some(Effect::Ask),
        })
    };
    let default = mode(entry, "defaulttoolsapprovalmode")?;
    let mut rules = Vec::from_iter(default.map(|effect| ("*".to_owned(), effect)));
    for tool in entry.fields_at(&["tools"])? {
        let effect = match tool.value.says_off()? {
            true => Some(Effect::Deny),
            false => mode(&tool.value, "approvalmode")?,
        };
        rules.extend(effect.and_then(|effect| exact(&tool.key, effect)));
    }
    server.restrict(rules);
    Ok(())
}

/// Its hooks are written as Claude Code's, but see a `-` in a server's name as `_`.
fn rules(root: &Node, server: &mut Subject<'_>) -> Read<()> {
    let prefix = [format!(
        "mcp__{}__",
        sanitised(server.key, "").replace('-', "_")
    )];
    for (offset, matcher) in hooks::matchers(root.get_path(&["hooks", "pretooluse"])?)? {
        server.hook(offset, &prefix, hooks::listed_or_searched(matcher))?;
    }
    Ok(())
}
