//! The event stream.

use serde_json::{Value, json};
use toolrack_core::*;

use crate::fixtures::*;

fn types(events: &[Value]) -> Vec<&str> {
    events
        .iter()
        .map(|event| event["type"].as_str().unwrap())
        .collect()
}

#[tokio::test]
async fn a_call_is_told_as_flat_objects_in_order() {
    let tools = set_of(FnTool::new("t", "", |(), call| async move {
        call.report(Progress::new(1.0).with_total(2.0).with_message("half"));
        call.run()
            .emit(EventKind::Custom("cache_miss".into(), raw("[1]")));
        Ok("done")
    }));
    let mut events = tools.subscribe();
    let journal = Journal::default();
    let sink = journal.clone();
    let context = CallContext::new()
        .with_run_id("r1")
        .on_progress(move |progress| sink.note(progress.message().unwrap()));
    tools
        .call_with("t", json!({"n": 1}), context)
        .await
        .unwrap();
    assert_eq!(journal.take(), ["half"]);

    let told = waiting(&mut events);
    let expected = [
        ("tool_call", "arguments", json!({"n": 1})),
        (
            "tool_progress",
            "progress",
            json!({"progress": 1.0, "total": 2.0, "message": "half"}),
        ),
        ("cache_miss", "data", json!([1])),
        (
            "tool_result",
            "output",
            json!({"content": [{"type": "text", "text": "done"}]}),
        ),
    ];
    assert_eq!(told.len(), expected.len());
    for ((event, (kind, field, value)), seq) in told.iter().zip(expected).zip(1..) {
        humantime::parse_rfc3339(event["time"].as_str().unwrap()).unwrap();
        let call = told[0]["call"].as_u64().unwrap();
        assert_eq!(
            *event,
            json!({"type": kind, "seq": seq, "time": event["time"], "agent": "default", "tool": "t", "call": call, "run_id": "r1", field: value})
        );
    }
}

#[tokio::test(start_paused = true)]
async fn every_call_has_one_beginning_and_one_end_however_it_fails() {
    let journal = Journal::default();
    let tools = ToolSet::builder()
        .feed(feed_of(&["denied", "asked", "plain"], ""))
        .tool(journal.flaky(&[ErrorKind::ToolError; 3]))
        .hook(journal.hook("h").erring(OnError::Retry(Backoff::new(2))))
        .permissions(Permissions::new().deny("tool:denied").ask("tool:asked"))
        .build()
        .unwrap();
    let mut events = tools.subscribe();
    for (name, arguments, code) in [
        ("nothing", "{}", "TOOL_NOT_FOUND"),
        ("denied", "{}", "PERMISSION_DENIED"),
        ("asked", "{}", "APPROVAL_REQUIRED"),
        ("plain", "[]", "INVALID_ARGUMENTS"),
        ("flaky", "{}", "TOOL_ERROR"),
    ] {
        let error = tools.call(name, raw(arguments)).await.unwrap_err();
        let told = waiting(&mut events);
        assert_eq!(types(&told), ["tool_call", "tool_error"]);
        assert_eq!(
            told[1]["error"],
            json!({"code": code, "message": error.to_string()})
        );
    }
}

#[tokio::test]
async fn progress_after_the_result_is_dropped() {
    let (sender, kept) = std::sync::mpsc::channel();
    let tools = set_of(FnTool::new("t", "", move |(), call| {
        sender.send(call).unwrap();
        async { Ok(()) }
    }));
    let mut events = tools.subscribe();
    let context = CallContext::new().on_progress(|_| panic!("the caller has gone"));
    tools.call_with("t", no_arguments(), context).await.unwrap();
    kept.recv().unwrap().report(Progress::new(1.0));
    assert_eq!(types(&waiting(&mut events)), ["tool_call", "tool_result"]);
}

#[tokio::test]
async fn an_event_fits_on_one_line_and_keeps_its_numbers() {
    let pretty = "{\r\n  \"n\": 123456789012345678901234567890\n}";
    let tools = set_of(FnTool::new("t", "", |(), call| async move {
        Ok(Output::empty().with_structured(call.arguments()))
    }));
    let mut events = tools.subscribe();
    tools.call("t", raw(pretty)).await.unwrap();
    for _ in 0..2 {
        let line = serde_json::to_string(&events.recv().await.unwrap()).unwrap();
        assert!(
            !line.contains(['\n', '\r']) && line.contains("123456789012345678901234567890"),
            "{line}"
        );
    }
}

#[tokio::test]
async fn a_slow_subscriber_blocks_nobody_and_learns_how_many_it_missed() {
    let tools = ToolSet::builder()
        .tool(answering("t", ""))
        .limits(Limits::new().event_capacity(4))
        .build()
        .unwrap();
    let (mut slow, mut prompt) = (tools.subscribe(), tools.subscribe());
    for _ in 0..50 {
        text_of(&tools, "t").await;
        assert_eq!(types(&waiting(&mut prompt)), ["tool_call", "tool_result"]);
    }
    let told = waiting(&mut slow);
    assert_eq!(
        told[0],
        json!({"type": "missed", "seq": 0, "time": told[0]["time"], "count": 96})
    );
    let rest: Vec<_> = told[1..].iter().map(|event| &event["seq"]).collect();
    assert_eq!(rest, [97, 98, 99, 100]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn concurrent_calls_give_every_subscriber_the_same_order() {
    let tools = set_of(answering("t", ""));
    let (mut first, mut second) = (tools.subscribe(), tools.subscribe());
    let calls = (0..200).map(|_| {
        let tools = tools.clone();
        tokio::spawn(async move { text_of(&tools, "t").await })
    });
    futures_util::future::try_join_all(calls).await.unwrap();
    let told = waiting(&mut first);
    assert_eq!(told, waiting(&mut second));
    assert!(
        told.iter()
            .map(|event| event["seq"].as_u64().unwrap())
            .eq(1..=400)
    );
}

#[tokio::test]
async fn a_plugin_hears_every_agent_from_init_until_the_stop() {
    let (sender, kept) = std::sync::mpsc::channel();
    let plugin = Journal::default().plugin("p").setup(move |setup| {
        sender.send(setup.handle().subscribe()).unwrap();
        setup
            .handle()
            .emit(EventKind::Custom("started".into(), Json::NULL));
    });
    let rack = Runtime::builder()
        .plugin(plugin)
        .tool(answering("t", ""))
        .agent(Agent::new("a"))
        .agent(Agent::new("b"));
    let rack = rack.start().await.unwrap();
    for agent in ["a", "b"] {
        text_of(&rack.tools(agent).await.unwrap(), "t").await;
    }
    rack.stop().await.unwrap();
    let (mut events, mut agents) = (kept.recv().unwrap(), Vec::new());
    while let Some(event) = events.recv().await {
        agents.push(event.agent().unwrap_or("none").to_owned());
    }
    assert_eq!(agents, ["none", "a", "a", "b", "b"]);
    assert!(rack.subscribe().recv().await.is_none());
}
