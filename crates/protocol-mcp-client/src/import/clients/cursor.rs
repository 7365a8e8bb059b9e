//! Cursor, and its command-line agent.

use super::{Client, Key, PLAIN, other_level};
use crate::import::access::Effect;
use crate::import::file::Read;
use crate::import::hooks;
use crate::import::subject::Subject;
use crate::import::template::Reference;
use crate::import::tree::Node;

pub(super) static CURSOR: Client = Client {
    name: "Cursor",
    redirect_uri: Some("http://localhost:8787/callback"),
    folders: &[".cursor"],
    references: &[
        Reference::Env,
        Reference::Braced,
        Reference::Editor,
        Reference::Home,
        Reference::Project("workspaceFolder"),
    ],
    keys: &[("envfile", Key::EnvFile)],
    rules,
    rule_files: &[
        (".cursor/cli.json", rules),
        ("~/.cursor/cli-config.json", rules),
        (".cursor/mcp.json", other_level),
        (".cursor/hooks.json", watched),
        ("~/.cursor/hooks.json", watched),
        ("/etc/cursor/hooks.json", watched),
        ("/Library/Application Support/Cursor/hooks.json", watched),
        ("$ProgramData/Cursor/hooks.json", watched),
    ],
    ..PLAIN
};

/// A denial is `Mcp(SERVER:TOOL)`.
fn rules(root: &Node, server: &mut Subject<'_>) -> Read<()> {
    let Some(deny) = root.get_path(&["permissions", "deny"])? else {
        return Ok(());
    };
    let denied = deny.list()?.into_iter().filter_map(|(_, rule)| {
        let (kind, inside) = rule.trim().strip_suffix(')')?.split_once('(')?;
        let tools = if inside.contains(':') { "" } else { ":*" };
        let is_mcp = kind.eq_ignore_ascii_case("mcp");
        is_mcp.then(|| (format!("{inside}{tools}"), Effect::Deny))
    });
    server.apply(&[format!("{}:", server.key)], denied);
    Ok(())
}

/// To a `preToolUse` hook, any server's tool is `MCP:TOOL`.
fn watched(root: &Node, server: &mut Subject<'_>) -> Read<()> {
    for hook in root.items_at(&["hooks", "pretooluse"])? {
        let tools = hooks::searched(hook.text_at(&["matcher"])?.unwrap_or_default());
        server.hook(hook.offset, &["MCP:".to_owned()], tools)?;
    }
    hooks::on_every_call(root, "beforemcpexecution")
}
