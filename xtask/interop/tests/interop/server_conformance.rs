//! The official conformance suite's server scenarios, run on the MCP server's example
//! `conformance_server`.
//!
//! The suite calls tools by fixed names, and `toolrack serve` puts a server's name in front of
//! each. The example has the same endpoint and host as that command, without the prefix.

use std::env::consts::EXE_SUFFIX;

use crate::conformance_suite::Suite;
use crate::peers::{self, NEW, OLD};
use crate::process::{CommandLine, Listening};

#[tokio::test]
async fn the_server_conforms_to_the_old_revision() {
    // It runs no check on a server without sessions.
    let unexercised = ["server-session-lifecycle"];
    assert_eq!(passed(OLD, &unexercised).await, (12, 31));
}

#[tokio::test]
async fn the_server_conforms_to_the_new_revision() {
    let unexercised = [
        // It takes "there is no such tool" for a refusal of its input.
        "input-required-result-validate-input",
        // The suite skips its only check.
        "tasks-status-notifications",
    ];
    assert_eq!(passed(NEW, &unexercised).await, (14, 55));
}

/// The number of scenarios that passed, and of their checks.
async fn passed(revision: &str, unexercised: &[&str]) -> (usize, usize) {
    let server = start_example().await;
    let suite = Suite {
        side: "server",
        revision,
        arguments: &["--url", &server.url],
        baselines: "server-conformance",
        unexercised,
    };
    suite.assert_conforms().await
}

async fn start_example() -> Listening {
    let name = "conformance_server";
    // With no deadline, since it may wait for another build.
    let built = tokio::process::Command::new(env!("CARGO"))
        .args(["build", "--quiet", "--workspace", "--example", name])
        .status();
    assert!(built.await.unwrap().success());
    let program = peers::target_dir().join(format!("debug/examples/{name}{EXE_SUFFIX}"));
    let server = CommandLine::new(program).arg("127.0.0.1:0");
    Listening::start(&server, |line| {
        line.starts_with("http://").then(|| line.into())
    })
    .await
}
