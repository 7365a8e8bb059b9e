//! Tools that a run's caller makes itself.

use serde_json::json;
use toolrack_agent::{
    AgentExt, ModelEvent, ModelTool, RunLimits, RuntimeExt, SuspendedRun, ToolUse,
};
use toolrack_core::{
    Agent, Hook, Json, MemoryStore, Output, Result, Run, RunKind, Runtime, async_trait,
};
use toolrack_testkit::model::{Reply, ScriptedModel};

use crate::fixtures::*;

fn tools() -> [ModelTool; 1] {
    let schema = json!({"type": "object", "required": ["field"]});
    [ModelTool::new(
        "read-Field",
        "Reads a field of the page.",
        schema,
    )]
}

fn reads(id: &str) -> Reply {
    let call = ToolUse::new(id, "read_Field", r#"{"field": "card"}"#);
    Reply::empty().and(ModelEvent::ToolUse(call))
}

async fn waiting(rack: &Runtime) -> SuspendedRun {
    let handle = rack.handle();
    let found = SuspendedRun::in_thread(&handle, "clerk", None, "t").await;
    found.unwrap().unwrap()
}

#[tokio::test]
async fn a_callers_result_passes_the_hooks_and_is_taken_once() {
    struct Redact;

    #[async_trait]
    impl Hook for Redact {
        async fn after_run(&self, run: &Run, input: &Json, output: Output) -> Result<Output> {
            if run.kind() != RunKind::Tool {
                return Ok(output);
            }
            Ok(output.map_strings(|text| text.replace("4111", &format!("{} {input}", run.id()))))
        }
    }

    let model = ScriptedModel::new([reads("c1"), Reply::text("Noted.")]);
    let builder = builder(&model, Agent::new("clerk")).store(MemoryStore::new());
    let rack = builder.hook(Redact).start().await.unwrap();
    let run = rack.run("clerk", "Go.").thread("t").callers_tools(tools());
    let events = collect(run.stream()).await;
    assert_eq!(types(&events), "run_start tool_call run_end");
    assert_eq!(events[1]["tool"], "read-Field");

    let [mut first, second] = [waiting(&rack).await, waiting(&rack).await];
    first.give_result("c1", Output::from_text("4111"));
    assert_eq!(first.resume(&rack.handle()).await.unwrap().text(), "Noted.");
    assert_eq!(
        last_texts(&model),
        [r#"plugin:caller/read_field {"field": "card"}"#]
    );
    assert!(second.resume(&rack.handle()).await.is_err());
    assert_eq!(model.requests().len(), 2);
}

#[tokio::test]
async fn a_call_id_is_not_used_twice_in_a_thread() {
    let model = ScriptedModel::new([reads("c1"), reads("c1")]);
    let limits = RunLimits::new().max_history_bytes(1);
    let agent = Agent::new("clerk").run_limits(limits);
    let rack = builder(&model, agent)
        .store(MemoryStore::new())
        .start()
        .await
        .unwrap();
    let mut ids = Vec::new();
    for _ in 0..2 {
        rack.run("clerk", "Go.")
            .thread("t")
            .callers_tools(tools())
            .await
            .unwrap();
        ids.extend(waiting(&rack).await.awaited_calls().map(String::from));
    }
    assert!(ids.len() == 2 && ids[0] != ids[1], "{ids:?}");
}
