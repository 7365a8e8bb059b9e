//! Agents, tasks and runs.

use serde_json::json;
use toolrack_agent::{
    AgentExt, Agents, Delegates, RunEventKind, RunLimits, RuntimeBuilderExt, RuntimeExt, Task,
};
use toolrack_core::{
    Agent, Backoff, CallContext, ErrorKind, FnTool, Lock, MemoryStore, Permissions, Result, Runtime,
};
use toolrack_protocol_ag_ui::EventMapper;
use toolrack_testkit::model::{Reply, ScriptedModel};

use super::{MIB, MINUTE, Order, Quiet, approve, limits, secrets, ship, view};

#[tokio::test]
async fn agents_and_tasks() -> Result<()> {
    let model = ScriptedModel::from_fn(|_| Reply::text(r#"{"lamps":3}"#).usage(5, 2));
    let run_limits = RunLimits::new()
        .max_steps(5)
        .max_repairs(1)
        .max_depth(2)
        .max_calls_per_step(4)
        .max_concurrent_calls(2)
        .retries(Backoff::new(1).first_delay(MINUTE).max_delay(MINUTE))
        .max_retry_after(MINUTE)
        .idle_timeout(MINUTE)
        .answer_timeout(MINUTE)
        .skills_timeout(MINUTE)
        .max_input_bytes(MIB)
        .max_answer_bytes(MIB)
        .max_thread_bytes(MIB)
        .max_threads(9)
        .thread_lifetime(MINUTE)
        .max_suspended_bytes(MIB)
        .suspended_lifetime(MINUTE)
        .view(view())
        .portable_schemas(true);
    let task = Task::new("count", "Counts.")
        .prompt("Count.")
        .model(model.clone())
        .input_schema(json!({}))
        .output_schema(json!({}))
        .input::<Order>()
        .output::<Order>()
        .hook(Quiet);
    let clerk = Agent::new("clerk")
        .model(model.clone())
        .prompt("Sell.")
        .description("Sells.")
        .input_schema(json!({}))
        .output_schema(json!({}))
        .input::<Order>()
        .output::<Order>()
        .max_steps(3)
        .run_limits(run_limits.clone())
        .hook(Quiet)
        .tool(ship())
        .permissions(Permissions::new())
        .allow("tool:*")
        .ask("tool:ship")
        .deny("tool:scrap")
        .extension(7_u8);
    let lead = Agent::new("lead").with(Delegates::new().agent("clerk").task("count"));
    let rack = Runtime::builder()
        .model(model)
        .run_limits(run_limits)
        .plugin(Agents::new().task(task.clone()))
        .agent(clerk)
        .agent(lead)
        .agent(Agent::new("raw").plugin_config("agents", json!({})))
        .tool(FnTool::new("now", "Tells the time.", |(), _| async {
            Ok("noon")
        }))
        .permissions(Permissions::new())
        .hook(Quiet)
        .approver(approve)
        .credentials(secrets())
        .store(MemoryStore::new())
        .lock(Lock::new())
        .limits(limits())
        .validate_output(false)
        .extension(7_u8)
        .start()
        .await?;

    let counted = rack
        .run_task("lead", &task, json!({"lamps": 1}))
        .context(CallContext::new())
        .await?;
    assert_eq!(counted.parse::<Order>()?.lamps, 3);
    let mut events = rack
        .run("clerk", json!({"lamps": 1}))
        .context(CallContext::new())
        .thread("t")
        .id("r")
        .stream();
    let (mut mapper, mut last) = (
        EventMapper::new("t", "r").allow_self_approval(false),
        Vec::new(),
    );
    while let Some(event) = events.recv().await {
        last = mapper.map(&event);
        if let RunEventKind::RunEnd { usage, .. } = event.kind() {
            assert_eq!((usage.input_tokens(), usage.output_tokens()), (5, 2));
        }
    }
    assert_eq!(
        last.last().unwrap().get_string("type").as_deref(),
        Some("RUN_FINISHED")
    );
    assert_eq!(
        rack.run("lead", "Go.")
            .skill("none")
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::SkillNotFound
    );
    assert_eq!(
        Delegates::new()
            .skill("clerk", "none")
            .tools(&rack.handle())
            .await
            .err()
            .map(|error| error.kind()),
        Some(ErrorKind::SkillNotFound)
    );
    rack.stop().await
}
