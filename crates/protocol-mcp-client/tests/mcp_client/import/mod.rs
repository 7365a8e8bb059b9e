//! Other clients' server lists.

mod damaged;
mod logins;
mod printing;
mod reading;
#[cfg(unix)]
mod running;

use toolrack_protocol_mcp_client::import::ServerList;

/// Each names one server that is on, and is the mock. The client is the one that its content
/// suggests.
const FIXTURES: &[(&str, &str)] = &[
    ("agent-squad.json", "Agent Squad"),
    ("agentxchain.json", "AgentXchain"),
    ("claude-code.json", "Claude Code"),
    ("claude-desktop.json", "Claude Code"),
    ("cline.json", "Cline"),
    ("codex.toml", "Codex"),
    ("cursor.json", "Claude Code"),
    ("gemini.json", "Gemini CLI"),
    ("kiro.json", "Cline"),
    ("opencode.json", "opencode"),
    ("vscode-settings.json", "VS Code"),
    ("vscode.json", "VS Code"),
    ("windsurf.json", "Windsurf"),
    ("zed.json", "Zed"),
];

fn fixture(name: &str) -> String {
    let folder = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/mcp_client/import/fixtures"
    );
    std::fs::read_to_string(format!("{folder}/{name}")).unwrap()
}

fn list(text: &str) -> ServerList {
    ServerList::parse(text, "list").unwrap()
}

/// A file with the one server `s`.
fn with_server(keys: &str) -> String {
    format!(r#"{{"mcpServers": {{"s": {{{keys}}}}}}}"#)
}
