//! Each example server takes a turn.

use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use toolrack_adapter_agentxchain::{Project, TurnRequest};
use toolrack_testkit::vendor::{MockVendor, Reply, Wire};

const ECHO: &str = env!("CARGO_BIN_EXE_example-turn-echo");
const MODEL: &str = env!("CARGO_BIN_EXE_example-turn-model");

/// The staged result of a turn that had no lapse.
async fn take_turn(runtime: Value) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("agentxchain.json");
    std::fs::write(&config, json!({"runtimes": {"it": runtime}}).to_string()).unwrap();
    let request = TurnRequest::new("run_1", "turn_7", "qa", "review");
    let request = request
        .with("prompt", "Check the login.\nBe brief.")
        .unwrap();
    let request = request.with("context", "It is new.").unwrap();

    let project = Project::load(config).unwrap();
    let report = project.turn("it", &request).await.unwrap();

    assert!(report.warnings().is_empty(), "{report:?}");
    serde_json::from_slice(&std::fs::read(report.staged_at()).unwrap()).unwrap()
}

#[tokio::test]
async fn the_echo_server_answers_on_stdio() {
    let result = take_turn(json!({"type": "mcp", "command": ECHO})).await;
    assert_eq!(result["summary"], "Echo: Check the login.");
}

#[tokio::test]
async fn the_echo_server_answers_on_http() {
    let mut server = (Command::new(ECHO).arg("127.0.0.1:0"))
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let url = tokio::time::timeout(Duration::from_secs(60), lines.next_line()).await;
    let url = url.unwrap().unwrap().unwrap();

    let result =
        take_turn(json!({"type": "mcp", "transport": "streamable_http", "url": url})).await;
    assert_eq!(result["summary"], "Echo: Check the login.");
}

#[tokio::test]
async fn the_model_server_stages_what_its_model_says() {
    let review = json!({"status": "blocked", "summary": "No tests.", "proposed_next_role": "dev"});
    let replies = [Reply::new().text(review.to_string())];
    let vendor = MockVendor::listen(Wire::OpenAi, replies).await.unwrap();

    let command = [MODEL, "openai", "any", vendor.url()];
    let result = take_turn(json!({"type": "mcp", "command": command})).await;

    for (key, value) in review.as_object().unwrap() {
        assert_eq!(&result[key], value);
    }
    let asked = vendor.requests()[0].body().to_string();
    assert!(asked.contains("Check the login.") && asked.contains("It is new."));
}
