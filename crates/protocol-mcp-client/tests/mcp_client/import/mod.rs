//! Other clients' server lists.

mod damaged;
mod printing;
mod reading;
#[cfg(unix)]
mod running;

use toolrack_protocol_mcp_client::import::{Dialect, ServerList};

/// Each names one server that is on, and is the mock.
const FIXTURES: &[(&str, Dialect)] = &[
    ("agent-squad.json", Dialect::AgentSquad),
    ("agentxchain.json", Dialect::AgentXchain),
    ("claude-code.json", Dialect::McpServers),
    ("claude-desktop.json", Dialect::McpServers),
    ("cline.json", Dialect::Cline),
    ("codex.toml", Dialect::Codex),
    ("cursor.json", Dialect::McpServers),
    ("gemini.json", Dialect::Gemini),
    ("opencode.json", Dialect::OpenCode),
    ("vscode-settings.json", Dialect::VsCode),
    ("vscode.json", Dialect::VsCode),
    ("windsurf.json", Dialect::Cline),
    ("zed.json", Dialect::Zed),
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
