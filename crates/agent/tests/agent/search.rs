//! Runs that search for their tools, and read long results in pages.

use serde_json::{Value, json};
use toolrack_agent::{AgentExt, Message, ModelRequest, RunLimits, RuntimeExt};
use toolrack_core::{Agent, Approvals, FnTool, MemoryStore, Output, Selector, ToolDefinition};
use toolrack_formats::ViewOptions;
use toolrack_search::Search;
use toolrack_testkit::model::{Reply, ScriptedModel};

use crate::fixtures::{Counter, builder, call, collect, last_texts, start};

fn offered(request: &ModelRequest) -> String {
    Vec::from_iter(request.tools().iter().map(|it| it.name())).join(" ")
}

fn wrapped(tool: &str, arguments: Value) -> Reply {
    Reply::call("call_tool", json!({"name": tool, "arguments": arguments}))
}

#[tokio::test]
async fn a_model_finds_a_tool_mends_its_arguments_and_calls_it_under_its_own_name() {
    let schema = json!({"properties": {"order": {"type": "integer"}, "note": {"type": "string"}}});
    let refund = ToolDefinition::new("refund", "Pays a customer back.").with_input_schema(&schema);
    let refund = FnTool::from_definition(refund, |call| async move {
        Ok(Output::from_text(call.arguments().as_str()))
    });
    let model = ScriptedModel::new([
        Reply::call("search_tools", json!({"query": "paying customers"})),
        wrapped("refund", json!({"order": []})),
        wrapped("refund", json!({"order": 7, "note": null})),
        Reply::text("Done."),
    ]);
    let search = Search::new().pinned([Selector::parse("tool:look").unwrap()]);
    let agent = Agent::new("a").tool(refund).search(search);
    let rack = start(&model, agent.tool(Counter::default().tool("look"))).await;

    let events = collect(rack.run("a", "Go.").stream()).await;

    for request in model.requests() {
        assert_eq!(offered(&request), "look call_tool read_result search_tools");
    }
    let request = model.requests().pop().unwrap();
    let results = request.messages().iter().filter_map(|it| match it {
        Message::ToolResults(results) => Some(results[0].text()),
        _ => None,
    });
    let [hits, wrong, done] = Vec::from_iter(results).try_into().unwrap();
    assert_eq!(
        hits.parse::<Value>().unwrap()["tools"][0]["inputSchema"],
        schema
    );
    assert!(
        wrong.ends_with(&format!("Its inputSchema: {schema}")),
        "{wrong}"
    );
    assert_eq!(done, r#"{"order":7}"#);
    let calls = events.iter().filter(|it| it["type"] == "tool_call");
    let calls = Vec::from_iter(calls.map(|it| &it["tool"]));
    assert_eq!(calls, ["search_tools", "refund", "refund"]);
}

#[tokio::test]
async fn a_wrapped_call_waits_for_the_real_tools_approval_and_runs_once() {
    let (ran, store) = (Counter::default(), MemoryStore::new());
    let model = ScriptedModel::new([wrapped("deploy", json!({})), Reply::text("Done.")]);
    let agent = Agent::new("a").tool(ran.tool("deploy")).ask("tool:deploy");
    let rack = builder(&model, agent.search(Search::new())).store(store.clone());
    let rack = rack.start().await.unwrap();

    let waiting = rack.run("a", "Go.").await.unwrap_err();
    let id = waiting.approval_id().unwrap();
    let approval = Approvals::new(store).approve(id).await.unwrap();
    assert_eq!((approval.tool(), ran.get()), ("deploy", 0));
    rack.resume(id).await.unwrap();
    assert_eq!(
        (last_texts(&model).concat(), ran.get()),
        ("deploy ran".into(), 1)
    );
}

#[tokio::test]
async fn a_long_result_is_read_to_its_end_in_later_turns_on_other_replicas() {
    let (ran, store) = (Counter::default(), MemoryStore::new());
    let text = String::from_iter((0..400).map(|n| format!("Zeile {n} – ü\n")));
    let replica = async |model: &ScriptedModel| {
        let (ran, text) = (ran.clone(), text.clone());
        let dump = FnTool::new("dump", "Dumps.", move |(), _call| {
            ran.bump();
            std::future::ready(Ok(text.clone()))
        });
        let limits = RunLimits::new().view(ViewOptions::new().max_text_bytes(2000));
        let rack = builder(model, Agent::new("a").tool(dump).run_limits(limits));
        let rack = rack.store(store.clone()).start().await.unwrap();
        rack.run("a", "Go.").thread("t").await.unwrap();
    };
    let (mut next, mut whole) = (Some(call("dump")), String::new());
    while let Some(reply) = next {
        let model = ScriptedModel::new([reply, Reply::text("So far.")]);
        replica(&model).await;
        let before = if whole.is_empty() {
            "dump"
        } else {
            "dump read_result"
        };
        assert_eq!(offered(&model.requests()[0]), before);
        assert_eq!(offered(&model.requests()[1]), "dump read_result");
        let seen = last_texts(&model).concat();
        assert!(seen.len() <= 2000);
        let (page, note) = seen.rsplit_once("\n[Paged result: ").unwrap();
        whole += page;
        let arguments = note.find('{').zip(note.find('}'));
        let arguments = arguments.map(|(start, end)| note[start..=end].parse::<Value>().unwrap());
        next = arguments.map(|it| Reply::call("read_result", it));
    }
    assert_eq!((whole, ran.get()), (text, 1));
}
