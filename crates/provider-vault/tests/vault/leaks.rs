//! Every token, ID and value here holds `canary`, and nothing that is shown may.

use std::fmt::Write as _;
use std::fs;

use serde_json::json;
use tempfile::NamedTempFile;
use toolrack_core::CredentialProvider;
use tracing_subscriber::fmt::format::FmtSpan;

use crate::checks::pass_seconds;
use crate::mock::{MockVault, reply};

#[tokio::test]
async fn no_secret_reaches_a_trace_log_an_error_or_debug_output() {
    // Global, so that it also hears of other threads and of the `log` crate.
    let log = NamedTempFile::new().unwrap();
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .with_span_events(FmtSpan::NEW)
        .with_writer(std::sync::Mutex::new(log.reopen().unwrap()))
        .init();

    let mock = MockVault::start().await;
    mock.put("db", json!({"value": "canary-value"}));
    let mut shown = String::new();
    let token = mock.state().issue();
    for builder in [mock.approle().token(token), mock.approle()] {
        let vault = builder.clone().build().unwrap();
        let mut show = async |name| {
            let fresh = builder.clone().build().unwrap();
            let outcomes = (vault.get(name).await, fresh.get(name).await);
            writeln!(shown, "{outcomes:?} {vault:#?} {builder:#?}").unwrap();
        };
        mock.intercept(|_| None);
        for name in ["db", "db#other", "missing", "forbidden"] {
            show(name).await;
        }
        pass_seconds(35).await;

        for (status, body) in [
            (
                200,
                r#"{"data":{"data":{"value":"canary-value"}},"warnings":["weak: canary-value"]}"#,
            ),
            (
                200,
                r#"{"auth":{"client_token":"canary-new"},"warnings":["issued canary-new"]}"#,
            ),
            (200, r#"{"data":"canary-value","auth":"canary-token"}"#),
            (200, r#"{"data":{"data":{"value":"canary-val"#),
            (502, "<p>canary</p>"),
        ] {
            mock.answer("", status, body);
            show("db").await;
        }
        for status in [400, 403, 404, 500] {
            mock.intercept(move |seen| {
                let echo = format!("you sent {:?} {}", seen.token, seen.body);
                Some(reply(status, json!({ "errors": [echo] })))
            });
            show("db").await;
            pass_seconds(10).await;
        }
    }

    let log = fs::read_to_string(log.path()).unwrap();
    for expected in [
        "vaultrs",
        "renewed the Vault token",
        "was not renewed",
        "weak: [redacted]",
    ] {
        assert!(log.contains(expected), "no {expected:?} in the log");
    }
    assert!(shown.contains(r#"you sent Some("[redacted]")"#), "{shown}");
    let leak = (log.lines().chain(shown.lines())).find(|line| line.contains("canary"));
    assert_eq!(leak, None);
}
