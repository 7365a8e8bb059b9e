//! Claude Code and Claude Desktop.

use std::path::Path;

use super::{Client, PLAIN, Prefers};
use crate::import::access::{Effect, fits};
use crate::import::file::Read;
use crate::import::reader::Reader;
use crate::import::subject::{Subject, sanitised};
use crate::import::template::Reference;
use crate::import::tree::{Field, Node, folded};
use crate::import::{hooks, matchers};

pub(super) static CLAUDE: Client = Client {
    name: "Claude Code",
    redirect_uri: Some("http://localhost/callback"),
    folders: &[".claude", ".claude-plugin"],
    files: &[".mcp.json"],
    user_files: &[".claude.json", "managed-mcp.json"],
    references: &[
        Reference::Braced,
        Reference::Home,
        Reference::Project("CLAUDE_PROJECT_DIR"),
        Reference::Root("CLAUDE_PLUGIN_ROOT"),
    ],
    prefers: Some(Prefers::Command),
    filters,
    rules,
    rule_files: &[
        (".claude/settings.json", rules),
        (".claude/settings.local.json", rules),
        ("~/.claude/settings.json", rules),
        ("~/.claude.json", rules),
        ("$CLAUDE_CONFIG_DIR/settings.json", rules),
        ("$CLAUDE_CONFIG_DIR/.claude.json", rules),
        ("./hooks/hooks.json", rules),
        ("/etc/claude-code/managed-settings.json", rules),
        ("/etc/claude-code/managed-settings.d/*.json", rules),
        (
            "/Library/Application Support/ClaudeCode/managed-settings.json",
            rules,
        ),
        (
            "/Library/Application Support/ClaudeCode/managed-settings.d/*.json",
            rules,
        ),
        ("$ProgramFiles/ClaudeCode/managed-settings.json", rules),
    ],
    ..PLAIN
};

pub(super) static CLAUDE_DESKTOP: Client = Client {
    name: "Claude Desktop",
    user_files: &["claude_desktop_config.json"],
    references: &[Reference::Braced, Reference::Home],
    ..PLAIN
};

/// `tools` as objects gives a policy for each. It leaves the other tools as they are.
fn filters(reader: &mut Reader<'_>, server: &mut Subject<'_>) -> Read<()> {
    let Some(tools) = reader.take_if("tools", Node::is_list_of_maps)? else {
        return Ok(());
    };
    for tool in tools.value.items() {
        let name = reader.take_from(tool, &["name"])?;
        let name = name.ok_or_else(|| tools.problem("has a tool with no `name`"))?;
        let mut effects = Vec::from_iter(reader.says_off(tool)?.then_some(Effect::Deny));
        for key in ["permissionpolicy", "orgmaxpermission"] {
            let policy = reader.take_from(tool, &[key])?.map(Field::text);
            effects.extend(policy.transpose()?.map(Effect::named));
        }
        for effect in effects {
            server.restrict([(name.name()?.to_owned(), effect)]);
        }
        reader.report_unused(tool)?;
    }
    Ok(())
}

fn rules(root: &Node, server: &mut Subject<'_>) -> Read<()> {
    let projects = root.fields_at(&["projects"])?.iter();
    let names = [&server.location.project, &server.location.real_project];
    let here = projects.filter(|project| names.iter().any(|it| *it == Path::new(&project.key)));
    for settings in Vec::from_iter(here.map(|project| &project.value).chain([root])) {
        for key in ["disabledmcpjsonservers", "disabledmcpservers"] {
            server.switch_off_if_in(settings.get(&[key])?)?;
        }
    }
    matchers::deny(root.get(&["deniedmcpservers"])?, server)?;
    matchers::allow(root.get(&["allowedmcpservers"])?, server, "/*")?;
    plugins(root, server)?;
    permissions(root, server)?;
    if root.flag_at(&["disableallhooks"])? == Some(true) {
        return Ok(());
    }
    for (offset, matcher) in hooks::matchers(root.get_path(&["hooks", "pretooluse"])?)? {
        let tools = hooks::listed_or_searched(matcher).into_iter();
        let tools = Vec::from_iter(tools.map(|it| without_plugin(&it, server.key).unwrap_or(it)));
        server.hook(offset, &prefixes(server), tools)?;
    }
    Ok(())
}

/// A plugin is `NAME@MARKETPLACE`, and is installed in a folder of its name below `plugins`.
fn plugins(root: &Node, server: &mut Subject<'_>) -> Read<()> {
    let folders = server.location.folder.iter();
    let folders = folders.skip_while(|folder| *folder != "plugins");
    for plugin in root.fields_at(&["enabledplugins"])? {
        let name = plugin.key.split('@').next().unwrap_or_default();
        server.is_off |=
            plugin.value.scalar() == Some("false") && folders.clone().any(|it| it == name);
    }
    Ok(())
}

fn permissions(root: &Node, server: &mut Subject<'_>) -> Read<()> {
    let prefixes = prefixes(server);
    let list = |key| -> Read<Vec<String>> {
        let rules = root.names_at(&["permissions", key])?.into_iter();
        // A rule that names only the server is for all its tools.
        let is_server = |rule: &str| {
            let rule = format!("{rule}__");
            prefixes.iter().any(|it| it.eq_ignore_ascii_case(&rule))
        };
        let widen = |rule: String| match is_server(&rule) {
            true => rule + "__*",
            false => rule,
        };
        Ok(rules.map(widen).collect())
    };
    let mode = root.get_path(&["permissions", "defaultmode"])?;
    let never_asks = mode.filter(|it| it.value.scalar().map(folded).as_deref() == Some("dontask"));
    if let Some(mode) = never_asks {
        // A wildcard allows nothing unless it follows a server's name.
        let mut allowed = list("allow")?;
        allowed.retain(|rule| prefixes.iter().any(|prefix| rule.starts_with(prefix)));
        if allowed.is_empty() {
            let warning = "leaves it no tools, since this file's own `allow` names none";
            server.warnings.push(mode.problem(warning));
        }
        server.allow_only(&prefixes, allowed);
    }
    let ask = never_asks.map_or(Effect::Ask, |_| Effect::Deny);
    for (key, effect) in [("ask", ask), ("deny", Effect::Deny)] {
        let rules = list(key)?;
        server.access.is_tools_only |= rules.iter().any(|rule| {
            let tool = rule.split('(').next().unwrap_or_default();
            ["ReadMcpResourceTool", "ListMcpResourcesTool"]
                .iter()
                .any(|it| fits(tool, it))
        });
        let rules = rules.into_iter();
        let rules = rules.map(|rule| (without_plugin(&rule, server.key).unwrap_or(rule), effect));
        server.apply(&prefixes, Vec::from_iter(rules));
    }
    Ok(())
}

fn prefixes(server: &Subject<'_>) -> [String; 2] {
    [server.key, &sanitised(server.key, "")].map(|name| format!("mcp__{name}__"))
}

/// A plugin's tools are `mcp__plugin_PLUGIN_SERVER__TOOL`.
fn without_plugin(rule: &str, server: &str) -> Option<String> {
    let (rule, server) = (rule.strip_prefix("mcp__plugin_")?, sanitised(server, ""));
    let (source, tool) = rule.split_once("__").unwrap_or((rule, "*"));
    let is_ours = source.ends_with(&format!("_{server}")) || source.ends_with('*');
    is_ours.then(|| format!("mcp__{server}__{tool}"))
}
