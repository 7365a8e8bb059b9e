//! Gemini CLI: its settings in both layouts, and its extensions.

use super::{Client, Key, PLAIN, Prefers, Unit, any_has, other_level};
use crate::import::access::{Effect, fits};
use crate::import::entry::{Recipe, Target};
use crate::import::file::Read;
use crate::import::hooks;
use crate::import::reader::Reader;
use crate::import::subject::{Subject, sanitised};
use crate::import::template::Reference;
use crate::import::tree::{Node, folded};

pub(super) static GEMINI: Client = Client {
    name: "Gemini CLI",
    redirect_uri: Some("http://localhost/oauth/callback"),
    folders: &[".gemini"],
    user_files: &["gemini-extension.json"],
    resembles: |root, servers| {
        let own = [
            "mcp",
            "allowmcpservers",
            "excludemcpservers",
            "excludetools",
        ];
        any_has(
            servers,
            &["httpurl", "includetools", "excludetools", "trust"],
        ) || root.has(&own)
            || root.has(&["selectedauthtype"])
    },
    references: &[
        Reference::Braced,
        Reference::Bare,
        Reference::Home,
        Reference::Separator,
        Reference::Root("extensionPath"),
        Reference::Project("workspacePath"),
    ],
    timeout: Unit::Milliseconds,
    prefers: Some(Prefers::Url),
    keys: &[
        ("httpurl", Key::Url),
        ("includetools", Key::Only),
        ("excludetools", Key::Except),
        ("trust", Key::Unprompted),
    ],
    settings,
    rules,
    rule_files: &[
        (".gemini/settings.json", layer),
        ("~/.gemini/settings.json", layer),
        ("$GEMINI_CLI_HOME/.gemini/settings.json", layer),
        ("$GEMINI_CLI_SYSTEM_SETTINGS_PATH", layer),
        ("/etc/gemini-cli/settings.json", layer),
        (
            "/Library/Application Support/GeminiCli/settings.json",
            layer,
        ),
        ("~/.gemini/mcp-server-enablement.json", enablement),
        (
            "$GEMINI_CLI_HOME/.gemini/mcp-server-enablement.json",
            enablement,
        ),
        ("./../extension-enablement.json", extensions),
        ("./hooks/hooks.json", rules),
        (".gemini/policies/*.toml", policies),
        ("$GEMINI_CLI_HOME/.gemini/policies/*.toml", policies),
        ("./policies/*.toml", policies),
        ("~/.gemini/policies/*.toml", policies),
        ("/etc/gemini-cli/policies/*.toml", policies),
    ],
    ..PLAIN
};

/// `httpUrl` is Streamable HTTP, whatever `type` says.
fn settings(reader: &mut Reader<'_>, recipe: &mut Recipe) -> Read<()> {
    if let Target::Remote(remote) = &mut recipe.target {
        remote.legacy_sse &= reader.take(&["httpurl"])?.is_none();
    }
    Ok(())
}

fn rules(root: &Node, server: &mut Subject<'_>) -> Read<()> {
    let both = |new: &[&str], old: &str| Ok([root.get_path(new)?, root.get(&[old])?]);
    for list in both(&["mcp", "allowed"], "allowmcpservers")? {
        let names = list.map(|list| list.names()).transpose()?;
        server.is_off |= names.is_some_and(|names| !names.iter().any(|it| it == server.key));
    }
    for list in both(&["mcp", "excluded"], "excludemcpservers")? {
        server.switch_off_if_in(list)?;
    }
    for list in both(&["tools", "exclude"], "excludetools")?
        .iter()
        .flatten()
    {
        restrict(list.names()?, Effect::Deny, server);
    }
    let asked = root.names_at(&["tools", "confirmationrequired"])?;
    let allowed = root.names_at(&["tools", "allowed"])?;
    // Even an empty `core` denies every tool that no list names.
    if let Some(core) = root.get_path(&["tools", "core"])? {
        let named = [core.names()?, asked.clone(), allowed.clone()].concat();
        allow_only(named, server);
    }
    restrict(asked, Effect::Ask, server);
    if let Some(mode) = root.get_path(&["general", "defaultapprovalmode"])?
        && folded(mode.text()?) == "plan"
    {
        return Err(mode.not_carried("denies the tools that write"));
    }
    if let Some(sandbox) = root.get_path(&["tools", "sandbox"])?
        && !sandbox.value.is_blank()
        && !sandbox.value.says_off()?
        && matches!(server.target, Some(Target::Program(_)))
    {
        return Err(sandbox.not_carried("confines it"));
    }
    for key in ["policypaths", "adminpolicypaths"] {
        if let Some(paths) = root.get(&[key])?.filter(|it| !it.value.is_blank()) {
            return Err(paths.not_carried("can deny its tools"));
        }
    }
    server.is_off |= root.flag_at(&["admin", "mcp", "enabled"])? == Some(false);
    if let Some(command) = root.get_path(&["mcp", "servercommand"])? {
        server.warn_of_file(command.problem("is not read; give it a name under `mcpServers`"));
    }
    let prefixes = [full_prefix(server), String::new()];
    for (offset, matcher) in hooks::matchers(root.get_path(&["hooks", "beforetool"])?)? {
        server.hook(offset, &prefixes, hooks::searched(matcher))?;
    }
    Ok(())
}

fn layer(root: &Node, server: &mut Subject<'_>) -> Read<()> {
    other_level(root, server)?;
    rules(root, server)
}

/// Each extension has patterns for the folders that it is on in, or with a `!` off. The last holds.
fn extensions(root: &Node, server: &mut Subject<'_>) -> Read<()> {
    let here = format!("{}/", server.location.real_project.display());
    for extension in root.fields() {
        if server.is_listed_in(&extension.key)
            && let Some(overrides) = extension.value.get(&["overrides"])?
        {
            let mut patterns = overrides.list()?.into_iter().map(|(_, pattern)| pattern);
            let last = patterns.rfind(|it| fits(it.trim_start_matches('!'), &here));
            server.is_off |= last.is_some_and(|pattern| pattern.starts_with('!'));
        }
    }
    Ok(())
}

/// A tool is named in full, as it once was, or alone, which then holds for every server.
fn restrict(names: Vec<String>, effect: Effect, server: &mut Subject<'_>) {
    let old = format!("{}__", sanitised(server.key, "."));
    let prefixes = [full_prefix(server), format!("mcp_{}_", server.key), old];
    let rules = names.into_iter().map(|name| match name.as_str() {
        "DiscoveredMCPTool" => ("*".to_owned(), effect),
        // The middle of a long name is cut out.
        _ => (name.replace("...", "*").replace("___", "*"), effect),
    });
    let rules = Vec::from_iter(rules);
    server.apply(&prefixes, rules.clone());
    server.apply_to_any_server(rules);
}

/// The only wildcards stand for all tools, or all of a server's.
fn allow_only(mut names: Vec<String>, server: &mut Subject<'_>) {
    let prefix = full_prefix(server);
    let wildcards = ["*", "mcp_*", &format!("{prefix}*")];
    names.retain(|name| !name.contains(['*', '?']) || wildcards.contains(&name.as_str()));
    server.allow_only(&[prefix], names);
}

fn full_prefix(server: &Subject<'_>) -> String {
    let name = sanitised(server.key, ".:") + "_";
    format!("mcp_{}", name.strip_prefix("mcp_").unwrap_or(&name))
}

fn enablement(root: &Node, server: &mut Subject<'_>) -> Read<()> {
    server.switch_off_if_disabled_in(root.fields())
}

/// Priorities and conditions on arguments are left out, which can only restrict more.
fn policies(root: &Node, server: &mut Subject<'_>) -> Read<()> {
    for rule in root.items_at(&["rule"])? {
        let modes = rule.names_at(&["modes"])?;
        let is_special = |mode: &String| matches!(&*folded(mode), "autoedit" | "plan" | "yolo");
        let source = rule.text_at(&["mcpname"])?;
        if source.is_some_and(|name| name != "*" && !name.eq_ignore_ascii_case(server.key))
            || !modes.is_empty() && modes.iter().all(is_special)
        {
            continue;
        }
        let tools = match rule.get(&["toolname"])? {
            Some(tools) => tools.names()?,
            None => vec!["*".to_owned()],
        };
        let effect = Effect::named(rule.text_at(&["decision"])?.unwrap_or_default());
        restrict(tools, effect, server);
    }
    Ok(())
}
