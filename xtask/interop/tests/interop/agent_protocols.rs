//! The official AG-UI and A2A clients against `toolrack serve --http`, whose agent has real servers.
//! The model is a loopback stand-in.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use toolrack_testkit::vendor::{MockVendor, Reply, Wire};

use crate::peers;
use crate::process::{CommandLine, DEADLINE};
use crate::toolrack::Toolrack;

#[tokio::test]
async fn the_ag_ui_client_talks_fails_waits_and_leaves() {
    let seen = converse(peers::ag_ui_client(), "/ag-ui/clerk").await;
    let endings = [
        "success",
        "success",
        "MODEL_ERROR",
        "interrupt",
        "interrupt",
        "success",
        "abort",
    ];
    assert_eq!(seen["endings"], json!(endings));
    let messages = &seen["messages"];
    assert_eq!(messages[1]["content"], "Adding.");
    assert_eq!(
        messages[1]["toolCalls"][0]["function"]["name"],
        "all__get_sum"
    );
    assert_eq!(messages[2]["content"], "The sum of 19 and 23 is 42.");
    assert_eq!(messages[3]["content"], "It is 42.");
}

#[tokio::test]
async fn the_a2a_client_talks_fails_waits_and_cancels() {
    let seen = converse(peers::a2a_client(), "").await;
    let endings = [
        "TASK_STATE_COMPLETED It is 42.",
        "TASK_STATE_COMPLETED Still 42.",
        "TASK_STATE_FAILED",
        "TASK_STATE_INPUT_REQUIRED",
        "TASK_STATE_INPUT_REQUIRED",
        "TASK_STATE_COMPLETED Written.",
        "TASK_STATE_CANCELED",
    ];
    assert_eq!(seen["endings"], json!(endings));
    assert!(
        seen["unknown"].as_str().unwrap().contains("TaskNotFound"),
        "{seen}"
    );
}

/// Both clients hold the same conversation. They first approve their own call, which must not count.
async fn converse(client: CommandLine, path: &str) -> Value {
    let root = TempDir::new().unwrap();
    let (report, audit) = (
        root.path().join("report.txt"),
        root.path().join("audit.jsonl"),
    );
    let write = json!({"path": report, "content": "42"}).to_string();
    let replies = [
        Reply::new()
            .text("Adding.")
            .call("c1", "all__get_sum", r#"{"a":19,"b":23}"#),
        Reply::new().text("It is 42."),
        Reply::new().text("Still 42."),
        Reply::status(400, "No."),
        Reply::new().call("c2", "files__write_file", write),
        Reply::new().text("Written."),
        Reply::new().call(
            "c3",
            "all__trigger_long_running_operation",
            r#"{"duration":600}"#,
        ),
    ];
    let vendor = MockVendor::listen(Wire::OpenAi, replies).await.unwrap();
    let rack = Toolrack::new(&json!({
        "servers": {"files": peers::filesystem(root.path()), "all": peers::everything("stdio")},
        "models": {"main": {"provider": "openai", "model": "stand-in", "base_url": vendor.url()}},
        "agents": {"clerk": {"model": "main", "plugins": {"mcp_client": {"servers": ["files", "all"]}}}},
        "permissions": {"ask": ["plugin:mcp_client/files__write_*"]},
        "serve": {"ag_ui": ["clerk"], "a2a": "clerk", "api_keys": [{"key": "the-callers-test-key", "agent": "clerk"}]},
        "audit": {"file": audit},
    }));
    let gateway = rack.serve_http().await;
    let url = gateway.url.replace("/mcp", path);
    let approve = rack.command(&["approvals", "approve"]);
    let seen = client
        .args([&url, "the-callers-test-key", &approve.command])
        .args(approve.args)
        .run()
        .await
        .json();

    let second_turn = vendor.requests()[2].body()["messages"].to_string();
    assert!(
        second_turn.contains("The sum of 19 and 23 is 42."),
        "{second_turn}"
    );
    assert_eq!(fs::read_to_string(&report).unwrap(), "42");
    let cancelled = async {
        let is_it = |line: &str| line.contains("long_running") && line.contains("CANCELLED");
        while !fs::read_to_string(&audit).unwrap().lines().any(is_it) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(DEADLINE / 6, cancelled)
        .await
        .expect("the long call went on");
    seen
}
