//! The official conformance suite's client scenarios, run on `src/conformance_client.rs`.
//!
//! The suite ignores the client's exit status, so a scenario passes here only if the client also
//! finished it.

use crate::conformance_suite::Suite;
use crate::peers::{NEW, OLD};

#[tokio::test]
async fn the_client_conforms_to_the_old_revision() {
    assert_conforms(OLD).await;
}

#[tokio::test]
async fn the_client_conforms_to_the_new_revision() {
    assert_conforms(NEW).await;
}

async fn assert_conforms(revision: &str) {
    // The suite hands this to a shell.
    let client = env!("CARGO_BIN_EXE_conformance-client").replace('\'', r"'\''");
    let suite = Suite {
        side: "client",
        revision,
        arguments: &["--command", &format!("'{client}'"), "--timeout", "120000"],
        baselines: "conformance",
        unexercised: &[],
    };
    suite.assert_conforms().await;
}
