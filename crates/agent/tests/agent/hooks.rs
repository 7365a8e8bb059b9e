//! Hooks around runs.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use toolrack_agent::{AgentExt, ModelFailure, RuntimeExt};
use toolrack_core::{
    Agent, Backoff, BeforeRun, Error, Hook, Json, MemoryStore, OnError, Output, Result, Run,
    async_trait,
};
use toolrack_testkit::model::{Reply, ScriptedModel};

use crate::fixtures::*;

struct Log(&'static str, Arc<Mutex<Vec<String>>>);

impl Log {
    fn note(&self, step: &str, run: &Run) {
        self.1
            .lock()
            .push(format!("{} {step} {}", self.0, run.id()));
    }
}

#[async_trait]
impl Hook for Log {
    async fn before_run(&self, run: &Run, _: &Json) -> Result<BeforeRun> {
        self.note("before", run);
        Ok(BeforeRun::Continue)
    }

    async fn after_run(&self, run: &Run, _: &Json, output: Output) -> Result<Output> {
        self.note("after", run);
        Ok(output)
    }

    async fn on_suspend(&self, run: &Run, _: &Json, _: &Error) {
        self.note("suspend", run);
    }
}

/// Rewrites the input, and retries every failure.
struct Insistent;

#[async_trait]
impl Hook for Insistent {
    async fn before_run(&self, _: &Run, _: &Json) -> Result<BeforeRun> {
        Ok(BeforeRun::Replace(json!("Please.").into()))
    }

    async fn on_error(&self, _: &Run, _: &Json, _: &Error) -> OnError {
        OnError::Retry(Backoff::new(3))
    }
}

fn broken() -> Reply {
    Reply::text("Well").then_fail(ModelFailure::permanent("400"))
}

#[tokio::test]
async fn an_agents_own_hook_goes_first_and_sees_only_its_runs() {
    let (model, log) = (
        ScriptedModel::new([call("look"), Reply::text("Done.")]),
        Arc::default(),
    );
    let agent = Agent::new("a")
        .tool(Counter::default().tool("look"))
        .hook(Log("own", Arc::clone(&log)));
    let rack = builder(&model, agent)
        .hook(Log("all", Arc::clone(&log)))
        .start()
        .await
        .unwrap();

    rack.run("a", "Go.").await.unwrap();

    let expected = [
        "own before agent:a",
        "all before agent:a",
        "all before tool:look",
        "all after tool:look",
        "own after agent:a",
        "all after agent:a",
    ];
    assert_eq!(*log.lock(), expected);
}

#[tokio::test]
async fn a_suspension_fires_on_suspend_once() {
    let (model, log) = (ScriptedModel::new([call("pay")]), Arc::default());
    let agent = Agent::new("a")
        .tool(Counter::default().tool("pay"))
        .ask("tool:pay");
    let rack = builder(&model, agent.hook(Log("own", Arc::clone(&log))));
    let rack = rack.store(MemoryStore::new()).start().await.unwrap();

    let waiting = rack.run("a", "Go.").await.unwrap_err();
    rack.resume(waiting.approval_id().unwrap())
        .await
        .unwrap_err();

    assert_eq!(*log.lock(), ["own before agent:a", "own suspend agent:a"]);
}

#[tokio::test(start_paused = true)]
async fn a_hook_may_change_the_input_and_retry_a_run_that_called_nothing() {
    let model = ScriptedModel::new([broken(), Reply::text("Done.")]);
    let rack = start(&model, Agent::new("a").hook(Insistent)).await;
    let events = collect(rack.run("a", "Go.").stream()).await;
    assert_eq!(
        types(&events),
        "run_start text_delta retry text_delta run_end"
    );
    assert_eq!(transcript(&model), ["Please."]);
}

#[tokio::test(start_paused = true)]
async fn a_hook_cannot_retry_a_run_in_which_a_tool_ran() {
    let (model, paid) = (
        ScriptedModel::new([call("pay"), broken(), call("pay")]),
        Counter::default(),
    );
    let rack = start(
        &model,
        Agent::new("a").tool(paid.tool("pay")).hook(Insistent),
    )
    .await;
    assert!(rack.run("a", "Go.").await.unwrap_err().may_have_run());
    assert_eq!((paid.get(), model.requests().len()), (1, 2));
}
