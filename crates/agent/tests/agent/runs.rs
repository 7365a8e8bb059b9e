//! Steps, events, calls and cancellation.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use serde_json::json;
use tokio::sync::{Barrier, mpsc};
use toolrack_agent::{
    AgentExt, Message, Model, ModelEvent, ModelFailure, ModelRequest, ModelStream, Part, RunLimits,
    RuntimeBuilderExt, RuntimeExt, ToolUse,
};
use toolrack_core::{
    Agent, CallContext, Cancellation, Content, Error, ErrorKind, FnTool, Limits, Output, Runtime,
    ToolDefinition,
};
use toolrack_formats::ViewOptions;
use toolrack_testkit::model::{Reply, ScriptedModel};

use crate::fixtures::*;

#[tokio::test]
async fn a_run_streams_its_events_in_order() {
    let look = ToolUse::new("c1", "look", "{\n}");
    let model = ScriptedModel::new([
        Reply::text("Looking.")
            .and(ModelEvent::ToolUse(look))
            .usage(10, 2),
        Reply::text("Twelve lamps.").usage(20, 3),
    ]);
    let agent = Agent::new("a")
        .prompt("Be brief.")
        .tool(Counter::default().tool("look"));
    let rack = start(&model, agent).await;

    let mut events = collect(rack.handle().run("a", "How many?").id("r1").stream()).await;

    for event in &mut events {
        assert_eq!(
            event.as_object_mut().unwrap().remove("run_id").unwrap(),
            "r1"
        );
    }
    let text = |text| json!({"content": [{"type": "text", "text": text}]});
    let usage = |input, output| json!({"input_tokens": input, "output_tokens": output});
    let expected = [
        json!({"type": "run_start", "agent": "a", "thread": null}),
        json!({"type": "text_delta", "step": 1, "text": "Looking."}),
        json!({"type": "usage", "usage": usage(10, 2)}),
        json!({"type": "tool_call", "call_id": "c1", "tool": "look", "arguments": {}}),
        json!({"type": "tool_result", "call_id": "c1", "tool": "look", "output": text("look ran")}),
        json!({"type": "text_delta", "step": 2, "text": "Twelve "}),
        json!({"type": "text_delta", "step": 2, "text": "lamps."}),
        json!({"type": "usage", "usage": usage(20, 3)}),
        json!({"type": "run_end", "status": "completed", "output": text("Twelve lamps."), "usage": usage(30, 5)}),
    ];
    assert_eq!(events, expected);
    assert_eq!(model.requests()[0].system(), Some("Be brief."));
    assert_eq!(transcript(&model), ["How many?", "call look", "look ran"]);
}

#[tokio::test]
async fn the_runtimes_stream_has_each_event_once_under_the_runs_id() {
    let model = ScriptedModel::new([call("look"), Reply::text("Done.")]);
    let rack = start(
        &model,
        Agent::new("a").tool(Counter::default().tool("look")),
    )
    .await;
    let mut events = rack.subscribe();

    rack.run("a", "Go.").id("r1").await.unwrap();
    rack.stop().await.unwrap();

    let mut names = Vec::new();
    while let Some(event) = events.recv().await {
        assert_eq!(event.run_id(), Some("r1"));
        names.push(event.kind().name().to_owned());
    }
    assert_eq!(
        names,
        [
            "run_start",
            "tool_call",
            "tool_result",
            "text_delta",
            "run_end"
        ]
    );
}

#[tokio::test]
async fn a_runs_own_stream_loses_nothing_where_the_runtimes_would() {
    let model = ScriptedModel::new([Reply::text("word ".repeat(5000))]);
    let rack = builder(&model, Agent::new("a")).limits(Limits::new().event_capacity(4));
    let rack = rack.start().await.unwrap();
    assert_eq!(collect(rack.run("a", "Go.").stream()).await.len(), 5002);
}

#[tokio::test]
async fn a_run_that_cannot_begin_still_starts_and_ends() {
    let rack = Runtime::builder()
        .agent(Agent::new("a"))
        .start()
        .await
        .unwrap();
    for (agent, code) in [("a", "INVALID_CONFIG"), ("b", "AGENT_NOT_FOUND")] {
        let events = collect(rack.run(agent, "Go.").stream()).await;
        assert_eq!(types(&events), "run_start error run_end");
        assert_eq!(events[2]["status"], "failed");
        assert_eq!(events[2]["error"]["code"], code);
    }
}

#[tokio::test]
async fn an_agents_model_goes_before_the_runtimes() {
    let own = ScriptedModel::new([Reply::text("own")]);
    let rack = start(&ScriptedModel::new([]), Agent::new("a").model(own)).await;
    assert_eq!(rack.run("a", "Go.").await.unwrap().text(), "own");
}

#[tokio::test]
async fn the_step_limit_ends_a_run_without_making_calls_that_nobody_would_read() {
    for (agent, steps) in [(Agent::new("a"), 20), (Agent::new("a").max_steps(3), 3)] {
        let (model, calls) = (ScriptedModel::from_fn(|_| call("look")), Counter::default());
        let rack = start(&model, agent.tool(calls.tool("look"))).await;
        let error = rack.run("a", "Go.").await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::LimitExceeded);
        assert_eq!((model.requests().len(), calls.get()), (steps, steps - 1));
    }
}

#[tokio::test]
async fn failed_calls_reach_the_model_as_results_in_order() {
    let malformed = ModelEvent::ToolUse(ToolUse::new("c", "look", r#"{"a": "#));
    let calls = call("missing").and(malformed).and_call("secret", json!({}));
    let calls = calls
        .and_call("broken", json!({}))
        .and_call("look", json!({}));
    let model = ScriptedModel::new([calls, Reply::text("Sorry.")]);
    let broken = FnTool::new("broken", "Fails.", |(), _| async {
        Err::<(), _>(Error::tool("disk full"))
    });
    let ran = Counter::default();
    let agent = Agent::new("a")
        .tool(ran.tool("look"))
        .tool(ran.tool("secret"))
        .tool(broken);
    let rack = start(&model, agent.deny("tool:secret")).await;

    assert_eq!(rack.run("a", "Go.").await.unwrap().text(), "Sorry.");

    let starts = [
        "TOOL_NOT_FOUND",
        "INVALID_ARGUMENTS",
        "PERMISSION_DENIED",
        "TOOL_ERROR",
        "look ran",
    ];
    let results = last_results(&model);
    assert_eq!(results.len(), starts.len());
    for (result, start) in results.iter().zip(starts) {
        assert!(result.text().starts_with(start), "{result:?}");
        assert_eq!(result.is_error(), start != "look ran");
    }
    assert_eq!((ran.get(), model.requests()[0].tools().len()), (1, 2));
}

#[tokio::test(start_paused = true)]
async fn a_steps_calls_run_together_up_to_the_limit() {
    let state = Arc::new((Barrier::new(3), AtomicUsize::new(0), AtomicUsize::new(0)));
    let shared = Arc::clone(&state);
    let meet = FnTool::new("meet", "Waits for two others.", move |(), _| {
        let state = Arc::clone(&shared);
        async move {
            let (barrier, running, most) = &*state;
            most.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
            barrier.wait().await;
            tokio::time::sleep(Duration::from_secs(1)).await;
            running.fetch_sub(1, SeqCst);
            Ok("met")
        }
    });
    let nine = (0..9).fold(Reply::empty(), |reply, _| reply.and_call("meet", json!({})));
    let model = ScriptedModel::new([nine, Reply::text("Done.")]);
    let rack = builder(&model, Agent::new("a").tool(meet));
    let rack = rack
        .run_limits(RunLimits::new().max_concurrent_calls(3))
        .start()
        .await
        .unwrap();

    rack.run("a", "Go.").await.unwrap();

    assert!(last_results(&model).iter().all(|result| !result.is_error()));
    assert_eq!(state.2.load(SeqCst), 3);
}

#[tokio::test]
async fn a_long_name_is_routed_and_the_model_sees_a_first_page_with_its_image() {
    let name = "report_".repeat(12);
    let report = FnTool::from_definition(ToolDefinition::new(&name, "Reports."), |_| async {
        let png = Content::from_image(b"\x89PNG\r\n\x1a\n0000", "image/jpeg");
        Ok(Output::from_content([
            Content::from_text("x".repeat(1000)),
            png,
        ]))
    });
    let model = ScriptedModel::from_fn(|request| match request.messages().len() {
        1 => Reply::empty().and(ModelEvent::ToolUse(ToolUse::new(
            "c",
            request.tools()[0].name(),
            "",
        ))),
        _ => Reply::text("Done."),
    });
    let limits = RunLimits::new().view(ViewOptions::new().max_text_bytes(10));
    let rack = start(&model, Agent::new("a").tool(report).run_limits(limits)).await;

    let events = collect(rack.run("a", "Go.").stream()).await;

    assert_eq!(model.requests()[0].tools()[0].name().len(), 64);
    assert_eq!(events[2]["tool"], name);
    assert_eq!(events[2]["output"]["content"][0]["text"], "x".repeat(1000));
    let seen = last_results(&model).remove(0);
    let start = "xxxxx\n[Paged result: bytes 0 to 5 of 1000.";
    assert!(seen.text().starts_with(start), "{seen:?}");
    assert!(matches!(&seen.parts()[1], Part::Image { mime_type, .. } if mime_type == "image/png"));
}

#[tokio::test]
async fn a_vendors_payload_comes_back_and_repeated_ids_are_replaced() {
    let look = || ModelEvent::ToolUse(ToolUse::new("call_0", "look", "{}"));
    let payload = ModelEvent::Payload(json!({"signature": "abc"}).into());
    let first = Reply::empty().and(payload).and(look());
    let model = ScriptedModel::new([first, Reply::empty().and(look()), Reply::text("Done.")]);
    let rack = start(
        &model,
        Agent::new("a").tool(Counter::default().tool("look")),
    )
    .await;

    rack.run("a", "Go.").await.unwrap();

    let request = model.requests().pop().unwrap();
    let [
        _,
        Message::Assistant(first),
        _,
        Message::Assistant(second),
        _,
    ] = request.messages()
    else {
        panic!("{request:?}");
    };
    assert_eq!(first.payload().unwrap().as_str(), r#"{"signature":"abc"}"#);
    assert_eq!(first.tool_uses()[0].id(), "call_0");
    assert_ne!(second.tool_uses()[0].id(), "call_0");
    assert_eq!(last_results(&model)[0].id(), second.tool_uses()[0].id());
}

#[tokio::test]
async fn tools_get_the_callers_context() {
    let who = FnTool::from_definition(ToolDefinition::new("who", "Tells."), |call| async move {
        let context = call.run().context();
        let (caller, tenant) = (context.caller().unwrap(), context.value("tenant").unwrap());
        Ok(Output::from_text(format!(
            "{caller} {tenant} {}",
            context.run_id().unwrap()
        )))
    });
    let model = ScriptedModel::new([call("who"), Reply::text("Done.")]);
    let rack = start(&model, Agent::new("a").tool(who)).await;
    let context = caller("ada").with_value("tenant", json!(7));
    rack.run("a", "Go.")
        .id("r1")
        .context(context)
        .await
        .unwrap();
    assert_eq!(last_texts(&model), ["ada 7 r1"]);
}

#[tokio::test]
async fn a_signal_cancels_a_run_that_waits_for_its_model() {
    let rack = start(
        &ScriptedModel::new([Reply::text("Well").stall()]),
        Agent::new("a"),
    )
    .await;
    let signal = Cancellation::new();
    let context = CallContext::new().with_cancellation(signal.clone());
    let mut events = rack.run("a", "Go.").context(context).stream();
    while events.recv().await.unwrap().kind().name() != "text_delta" {}

    signal.cancel();

    let rest = collect(events).await;
    assert_eq!(types(&rest), "error run_end");
    assert_eq!(rest[1]["status"], "cancelled");
}

#[tokio::test]
async fn dropping_a_run_cancels_its_tool_and_ends_it_on_the_runtimes_stream() {
    let (sender, mut signals) = mpsc::unbounded_channel();
    let hang = FnTool::from_definition(ToolDefinition::new("hang", "Hangs."), move |call| {
        sender.send(call.run().cancellation()).unwrap();
        std::future::pending()
    });
    let rack = start(
        &ScriptedModel::new([call("hang")]),
        Agent::new("a").tool(hang),
    )
    .await;
    let mut events = rack.subscribe();

    let signal = tokio::select! {
        all = collect(rack.run("a", "Go.").stream()) => panic!("{all:?}"),
        signal = signals.recv() => signal.unwrap(),
    };

    assert!(signal.is_cancelled());
    rack.stop().await.unwrap();
    let mut last = json!(null);
    while let Some(event) = events.recv().await {
        last = json!(event);
    }
    assert_eq!(
        (&last["type"], &last["data"]["status"]),
        (&json!("run_end"), &json!("cancelled"))
    );
}

/// A model that takes two tools.
struct Narrow(ScriptedModel);

#[toolrack_core::async_trait]
impl Model for Narrow {
    fn name(&self) -> &str {
        "narrow"
    }

    fn max_tools(&self) -> Option<usize> {
        Some(2)
    }

    async fn stream(&self, request: &ModelRequest) -> Result<ModelStream, ModelFailure> {
        self.0.stream(request).await
    }
}

#[tokio::test]
async fn more_tools_than_the_model_takes_fail_before_it_is_asked() {
    let (model, tools) = (
        ScriptedModel::new([Reply::text("Done.")]),
        Counter::default(),
    );
    let two = |name| Agent::new(name).tool(tools.tool("x")).tool(tools.tool("y"));
    let rack = Runtime::builder()
        .model(Arc::new(Narrow(model.clone())))
        .agent(two("two"))
        .agent(two("three").tool(tools.tool("z")));
    let rack = rack.start().await.unwrap();

    let error = rack.run("three", "Go.").await.unwrap_err();

    assert_eq!(error.kind(), ErrorKind::LimitExceeded);
    let expected = "the model `narrow` takes 2 tools at most, and there are 3 (3 local)";
    assert!(error.to_string().contains(expected), "{error}");
    assert!(model.requests().is_empty());
    rack.run("two", "Go.").await.unwrap();
}
