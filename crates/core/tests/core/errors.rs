//! The error type.

use std::error::Error as _;
use std::io;

use serde_json::json;
use toolrack_core::{Error, ErrorKind, FnTool};

use crate::fixtures::{fails, no_arguments, set_of};

#[test]
fn context_and_causes_are_shown_and_leave_clones_alone() {
    let original =
        Error::new(ErrorKind::AuthFailed, "refused").with_source(io::Error::other("401"));
    let error = original.clone().context("server `a`");
    assert_eq!(original.to_string(), "refused");
    assert_eq!(error.to_string(), "server `a`: refused");
    assert_eq!(
        format!("{error:?}"),
        "AUTH_FAILED: server `a`: refused: 401"
    );
    assert_eq!(
        json!(error),
        json!({"code": "AUTH_FAILED", "message": "server `a`: refused: 401"})
    );
    assert!(error.source().unwrap().is::<io::Error>());
}

#[test]
fn a_tools_failure_keeps_the_kind_of_an_error_that_is_already_ours() {
    assert_eq!(Error::tool("no such row").kind(), ErrorKind::ToolError);
    assert_eq!(
        Error::tool(Error::new(ErrorKind::Timeout, "")).kind(),
        ErrorKind::Timeout
    );
}

#[test]
fn wrapping_does_not_hide_an_unknown_outcome() {
    for (kind, expected) in [
        (ErrorKind::OutcomeUnknown, true),
        (ErrorKind::ServerUnavailable, false),
    ] {
        let inner = Error::new(kind, "inner");
        let wrapped = Error::new(ErrorKind::Other, "outer").with_source(inner.clone());
        assert_eq!(wrapped.may_have_run(), expected);
        assert_eq!(
            Error::from(io::Error::other(inner)).may_have_run(),
            expected
        );
    }
}

#[tokio::test]
async fn a_tool_with_state_fails_with_any_error_and_keeps_the_kind_of_ours() {
    let tool = |state| {
        FnTool::with_state("t", "", &state, |state: &str, (), _| async move {
            match state.parse::<u8>()? {
                0 => Err(Error::new(ErrorKind::LimitExceeded, "none left").into()),
                count => Ok(count.to_string()),
            }
        })
    };
    let call = async |state| set_of(tool(state)).call("t", no_arguments()).await;
    assert_eq!(call("7").await.unwrap().text(), "7");
    fails(call("0").await, ErrorKind::LimitExceeded, &["none left"]);
    let foreign = fails(call("x").await, ErrorKind::ToolError, &["invalid digit"]);
    assert!(foreign.may_have_run());
}
