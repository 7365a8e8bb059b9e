//! The call counter, as a program that depends on it would use it.

use std::process::Command;

use serde_json::json;
use toolrack_core::{Agent, FnTool, Json, Output, Result, RunSpec, Runtime};
use toolrack_example_plugin::{CallCounter, Counts};

#[tokio::test]
async fn each_agent_has_its_own_count_of_tool_calls_that_passed_the_checks() -> Result<()> {
    let counter = CallCounter::default();
    let rack = Runtime::builder()
        .plugin(counter.clone())
        .tool(FnTool::new("ping", "Answers.", |(), _call| async {
            Ok("pong")
        }))
        .agent(Agent::new("busy"))
        .agent(Agent::new("barred").deny("tool:ping"))
        .start()
        .await?;
    let (busy, barred) = (rack.tools("busy").await?, rack.tools("barred").await?);

    busy.call("ping", json!({})).await?;
    busy.call("ping", json!({})).await?;
    busy.call("ping", json!([])).await.unwrap_err();
    busy.run(RunSpec::task("plan"), Json::NULL, |_, _| async {
        Ok(Output::empty())
    })
    .await?;
    barred.call("ping", json!({})).await.unwrap_err();

    assert_eq!(counter.counts("busy"), [("ping".into(), 2)].into());
    let seen: Counts = barred.call("call_counts", json!({})).await?.parse()?;
    assert_eq!(seen, [("call_counts".into(), 1)].into());
    rack.stop().await
}

#[test]
fn the_program_shows_the_counts() {
    let output = Command::new(env!("CARGO_BIN_EXE_toolrack-example-plugin"))
        .output()
        .unwrap();
    assert!(output.status.success());
    assert_eq!(
        String::from_utf8_lossy(&output.stdout)
            .lines()
            .collect::<Vec<_>>(),
        [
            "ping: pong",
            "ping: pong",
            "wipe: PERMISSION_DENIED",
            r#"call_counts: {"call_counts":1,"ping":2}"#,
            r#"the program reads: {"call_counts": 1, "ping": 2}"#,
        ]
    );
}
