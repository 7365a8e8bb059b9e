//! AgentXchain turns against a server on the TypeScript SDK.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use toolrack_adapter_agentxchain::{Project, TurnRequest};

use crate::peers;
use crate::process::{CommandLine, DEADLINE};
use crate::toolrack;

/// It is installed beside the other server on the SDK, and runs as that does.
fn turn_server(transport: &str, style: &str) -> CommandLine {
    let sibling = peers::sdk_server();
    let script = Path::new(&sibling.args[0]).with_file_name("turn-server.ts");
    CommandLine::new(sibling.command)
        .arg(script)
        .args([transport, style])
}

#[tokio::test]
async fn a_turn_on_stdio_is_staged_from_structured_content_and_from_text() {
    for style in ["structured", "text"] {
        let CommandLine { command, args, .. } = turn_server("stdio", style);
        let runtime = json!({"type": "mcp", "command": command, "args": args});
        assert_takes_a_turn(runtime, style).await;
    }
}

#[tokio::test]
async fn a_turn_on_http_is_staged_from_structured_content_and_from_text() {
    for style in ["structured", "text"] {
        let server = peers::listen(&turn_server("http", style), "/mcp").await;
        let runtime = json!({"type": "mcp", "transport": "streamable_http", "url": server.url});
        assert_takes_a_turn(runtime, style).await;
    }
}

async fn assert_takes_a_turn(runtime: Value, style: &str) {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    let config = json!({"roles": {"dev": {"runtime": "sdk"}}, "runtimes": {"sdk": runtime}});
    fs::write(root.join("agentxchain.json"), config.to_string()).unwrap();
    let dispatch = root.join(".agentxchain/dispatch/turns/turn_7");
    fs::create_dir_all(&dispatch).unwrap();
    fs::write(dispatch.join("PROMPT.md"), "Fix it.").unwrap();
    fs::write(dispatch.join("CONTEXT.md"), "Café.").unwrap();
    let project = Project::load(root.join("agentxchain.json")).unwrap();
    let project = project.timeout(DEADLINE);

    let check = project.check().await;
    assert!(check.is_ok(), "{check:?}");
    let request = TurnRequest::new("run_1", "turn_7", "dev", "implementation");
    let report = project.turn("dev", &request).await.unwrap();

    assert!(report.warnings().is_empty(), "{report:?}");
    let staged = fs::read(root.join(".agentxchain/staging/turn_7/turn-result.json")).unwrap();
    let staged: Value = serde_json::from_slice(&staged).unwrap();
    assert_eq!(staged["summary"], format!("{style}: Fix it. Café."));

    let request = json!({"run_id": "run_1", "turn_id": "turn_7", "role": "dev", "phase": "qa"});
    fs::write(root.join("request.json"), request.to_string()).unwrap();
    let command = || toolrack::with_config(&root.join("agentxchain.json"));
    let check = command().args(["connector", "check", "--json"]).run().await;
    assert_eq!(check.json()["ok"], true);
    let turn = command()
        .args(["turn", "dev", "--request"])
        .arg(root.join("request.json"));
    assert_eq!(turn.run().await.json()["summary"], staged["summary"]);
}
