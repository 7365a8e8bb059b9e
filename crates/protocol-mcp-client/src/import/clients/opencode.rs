//! opencode, versions 1 and 2. It allows by default, and the last rule that matches holds.

use super::{Client, Key, PLAIN, Unit};
use crate::import::access::{Effect, fits};
use crate::import::entry::Recipe;
use crate::import::file::Read;
use crate::import::reader::Reader;
use crate::import::subject::{Subject, sanitised};
use crate::import::template::Reference;
use crate::import::tree::{Field, Kind, Node};

pub(in crate::import) static OPENCODE: Client = Client {
    name: "opencode",
    redirect_uri: Some("http://127.0.0.1:19876/mcp/oauth/callback"),
    lists: &[&["mcp", "servers"]],
    folders: &[".opencode", ".config/opencode"],
    files: &["opencode.json", "opencode.jsonc"],
    resembles: |_, servers| {
        let is_own =
            |it: &Field| matches!(it.value.text_at(&["type"]), Ok(Some("local" | "remote")));
        servers.iter().any(is_own)
    },
    references: &[Reference::Unmarked, Reference::Home],
    timeout: Unit::Milliseconds,
    keys: &[("environment", Key::Env)],
    settings,
    rules,
    rule_files: &[
        ("opencode.json", rules),
        ("opencode.jsonc", rules),
        (".opencode/opencode.json", rules),
        (".opencode/opencode.jsonc", rules),
        ("~/.config/opencode/opencode.json", rules),
        ("~/.config/opencode/opencode.jsonc", rules),
        ("~/.config/opencode/config.json", rules),
        ("$XDG_CONFIG_HOME/opencode/opencode.json", rules),
        ("$XDG_CONFIG_HOME/opencode/opencode.jsonc", rules),
        ("$OPENCODE_CONFIG", rules),
        ("/etc/opencode/opencode.json", rules),
    ],
    ..PLAIN
};

/// `timeout` may have a value for each phase.
fn settings(reader: &mut Reader<'_>, recipe: &mut Recipe) -> Read<()> {
    if let Some(phases) = reader.take_if("timeout", |it| matches!(it.kind, Kind::Map(_)))? {
        let startup = reader.take_from(&phases.value, &["startup"])?;
        let call = reader.take_from(&phases.value, &["request", "execution"])?;
        (recipe.startup_timeout, recipe.timeout) =
            (reader.duration(startup)?, reader.duration(call)?);
        reader.report_unused(&phases.value)?;
    }
    Ok(())
}

/// A tool is `SERVER_TOOL`. The rules of the agent that opencode starts with come last.
fn rules(root: &Node, server: &mut Subject<'_>) -> Read<()> {
    server.switch_off_if_disabled_in(root.fields_at(&["mcp"])?)?;
    server.switch_off_if_disabled_in(root.fields_at(&["mcp", "servers"])?)?;
    let chosen = root.text_at(&["defaultagent"])?;
    let mut rules = verdicts(root)?;
    for key in ["agent", "mode", "agents"] {
        let agents = root.fields_at(&[key])?.iter();
        for agent in agents.filter(|agent| agent.key == chosen.unwrap_or("build")) {
            if agent.value.says_off()? || agent.value.flag_at(&["disable"])? == Some(true) {
                return Err(agent.problem("is disabled; name the agent to use in `default_agent`"));
            }
            rules.extend(verdicts(&agent.value)?);
        }
    }
    let prefix = [format!("{}_", sanitised(server.key, ""))];
    server.apply(&prefix, rules);
    policies(root, server, &prefix)
}

fn verdicts(settings: &Node) -> Read<Vec<(String, Effect)>> {
    let mut rules = Vec::new();
    let mut add = |tools: &str, resource: &str, verdict: &str| {
        // A call to a server's tool has the resource `*`, whatever its arguments.
        if fits(resource, "*") {
            rules.push((tools.to_owned(), Effect::named(verdict)));
        }
    };
    for key in ["tools", "permission"] {
        let Some(table) = settings.get(&[key])? else {
            continue;
        };
        if let Some(verdict) = table.value.scalar() {
            add("*", "*", verdict);
        }
        for tools in table.value.fields() {
            if let Some(verdict) = tools.value.scalar() {
                add(tools.key_as_name()?, "*", verdict);
            }
            for resource in tools.value.fields() {
                let verdict = resource.value.scalar().unwrap_or_default();
                add(tools.key_as_name()?, &resource.key, verdict);
            }
        }
    }
    for rule in settings.items_at(&["permissions"])? {
        let [action, resource, effect] = parts(rule)?;
        add(action, resource, effect);
    }
    Ok(rules)
}

fn policies(root: &Node, server: &mut Subject<'_>, prefix: &[String]) -> Read<()> {
    let experimental = root.items_at(&["experimental", "policies"])?;
    let (mut is_off, mut rules) = (false, Vec::new());
    for policy in experimental.iter().chain(root.items_at(&["policies"])?) {
        let [action, resource, effect] = parts(policy)?;
        let effect = Effect::named(effect);
        match action {
            "mcp.use" if fits(resource, server.key) => is_off = effect != Effect::Allow,
            "integration.use" if fits(resource, &format!("mcp:{}", server.key)) => {
                is_off = effect != Effect::Allow;
            }
            _ if fits(action, "tool.use") && policy.has(&["effect"]) => {
                let (tools, target) = resource.split_once(':').unwrap_or((resource, "*"));
                rules.extend(fits(target, "*").then(|| (tools.to_owned(), effect)));
            }
            _ => {}
        }
    }
    server.is_off |= is_off;
    server.apply(prefix, rules);
    Ok(())
}

fn parts(rule: &Node) -> Read<[&str; 3]> {
    let text = |key, otherwise| rule.get(&[key])?.map_or(Ok(otherwise), Field::name);
    Ok([
        text("action", "")?,
        text("resource", "*")?,
        text("effect", "")?,
    ])
}
