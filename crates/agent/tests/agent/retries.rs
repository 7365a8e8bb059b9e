//! Models that fail, stall or break off.

use std::time::Duration;

use serde_json::json;
use toolrack_agent::{AgentExt, ModelFailure, RunLimits, RuntimeExt, StopReason};
use toolrack_core::{Agent, Error, ErrorKind};
use toolrack_testkit::model::{Reply, ScriptedModel};

use crate::fixtures::*;

fn busy(seconds: u64) -> Reply {
    Reply::fail(ModelFailure::transient("429").with_retry_after(Duration::from_secs(seconds)))
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_is_waited_out_and_repeats_no_tool() {
    let model = ScriptedModel::new([call("pay"), busy(40), Reply::text("Paid.")]);
    let paid = Counter::default();
    let rack = start(&model, Agent::new("a").tool(paid.tool("pay"))).await;
    let began = tokio::time::Instant::now();

    let events = collect(rack.run("a", "Go.").stream()).await;

    assert_eq!(
        types(&events),
        "run_start tool_call tool_result retry text_delta run_end"
    );
    assert_eq!(events[3]["delay_ms"], 40_000);
    assert_eq!((began.elapsed().as_secs(), paid.get()), (40, 1));
    assert_eq!(model.requests()[1], model.requests()[2]);
}

#[tokio::test(start_paused = true)]
async fn a_broken_answer_makes_no_call_and_its_text_is_announced_as_void() {
    let partial = || Reply::text("Paying").and_call("pay", json!({}));
    let reset = ModelFailure::transient("reset");
    for broken in [
        partial().cut(),
        partial().stall(),
        partial().then_fail(reset),
    ] {
        let (model, paid) = (
            ScriptedModel::new([broken, Reply::text("No.")]),
            Counter::default(),
        );
        let rack = start(&model, Agent::new("a").tool(paid.tool("pay"))).await;

        let events = collect(rack.run("a", "Go.").stream()).await;

        assert_eq!(
            types(&events),
            "run_start text_delta retry text_delta run_end"
        );
        assert_eq!(
            (&events[1]["step"], &events[2]["step"]),
            (&json!(1), &json!(1))
        );
        assert_eq!(events[4]["output"]["content"][0]["text"], "No.");
        assert_eq!((paid.get(), transcript(&model).len()), (0, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn each_failure_gets_no_more_attempts_than_it_deserves() {
    let refused_key = Reply::fail(Error::new(ErrorKind::AuthFailed, "401").into());
    let cases = [
        (busy(0), 5, ErrorKind::ModelError, "attempt 5"),
        (
            Reply::empty().stall(),
            5,
            ErrorKind::ModelError,
            "idle_timeout",
        ),
        (busy(3600), 1, ErrorKind::ModelError, "max_retry_after"),
        (refused_key, 1, ErrorKind::AuthFailed, "401"),
        (
            call("pay").stop(StopReason::Length),
            1,
            ErrorKind::ModelError,
            "output tokens",
        ),
        (
            call("pay").stop(StopReason::Refused),
            1,
            ErrorKind::ModelError,
            "refused",
        ),
        (
            Reply::text("word ".repeat(30)),
            1,
            ErrorKind::LimitExceeded,
            "max_answer_bytes",
        ),
        (
            call("pay").and_call("pay", json!({})),
            1,
            ErrorKind::LimitExceeded,
            "max_calls_per_step",
        ),
    ];
    for (reply, attempts, kind, words) in cases {
        let (model, paid) = (
            ScriptedModel::from_fn(move |_| reply.clone()),
            Counter::default(),
        );
        let limits = RunLimits::new().max_answer_bytes(100).max_calls_per_step(1);
        let rack = start(
            &model,
            Agent::new("a").tool(paid.tool("pay")).run_limits(limits),
        )
        .await;

        let error = rack.run("a", "Go.").await.unwrap_err();

        assert!(error.to_string().contains(words), "{error}");
        assert_eq!(
            (error.kind(), model.requests().len(), paid.get()),
            (kind, attempts, 0)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_has_a_deadline_of_its_own() {
    let limits = RunLimits::new().answer_timeout(Duration::from_secs(5));
    let model = ScriptedModel::new([Reply::text("Well").stall()]);
    let rack = start(&model, Agent::new("a").run_limits(limits)).await;
    let error = rack.run("a", "Go.").await.unwrap_err();
    assert!(error.to_string().contains("answer_timeout"), "{error}");
}
