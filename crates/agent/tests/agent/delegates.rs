//! Agents and tasks as tools.

use serde_json::{Value, json};
use toolrack_agent::{AgentExt, Agents, Delegates, Message, RuntimeExt, Task};
use toolrack_core::{Agent, Approvals, ErrorKind, MemoryStore, Runtime};
use toolrack_testkit::model::{Reply, ScriptedModel};

use crate::fixtures::*;

fn lead() -> Agent {
    Agent::new("lead").with(Delegates::new().agent("clerk"))
}

fn ask_clerk() -> Reply {
    Reply::call("clerk", json!({"input": "Pay."}))
}

#[tokio::test]
async fn an_agent_calls_another_and_counts_its_tokens() {
    let model = ScriptedModel::new([ask_clerk().usage(1, 1), Reply::text("Done.")]);
    let inner = ScriptedModel::new([Reply::text("Paid.").usage(10, 10)]);
    let clerk = Agent::new("clerk").model(inner.clone());
    let rack = builder(&model, lead())
        .agent(clerk)
        .plugin(Agents::new())
        .start()
        .await
        .unwrap();

    let events = collect(rack.run("lead", "Go.").stream()).await;

    assert_eq!(
        types(&events),
        "run_start usage tool_call tool_result text_delta run_end"
    );
    assert_eq!(events[5]["usage"]["input_tokens"], 11);
    assert_eq!(
        (transcript(&inner), last_texts(&model)),
        (vec!["Pay.".into()], vec!["Paid.".into()])
    );
}

#[tokio::test]
async fn delegates_have_their_ids_and_real_schemas_and_obey_permissions() {
    let order = json!({"type": "object", "required": ["id"]});
    let list = json!({"type": "array", "items": {"$ref": "#/$defs/n"}, "$defs": {"n": {"type": "integer"}}});
    let clerk = Agent::new("clerk")
        .description("Pays.")
        .input_schema(&order)
        .output_schema(&order);
    let sum = Task::new("sum", "Adds.")
        .input_schema(list)
        .output_schema(json!({"type": "integer"}));
    let delegates = Delegates::new().agent("clerk").task("sum");
    let model = ScriptedModel::new([Reply::text("3")]);
    let rack = builder(
        &model,
        Agent::new("lead").with(delegates).deny("agent:clerk"),
    );
    let rack = rack
        .agent(clerk)
        .agent(Agent::new("boss").with(Delegates::new().agent("clerk")));
    let rack = rack.plugin(Agents::new().task(sum)).start().await.unwrap();

    let listed = rack.tools("boss").await.unwrap().list();
    let clerk = listed.get("clerk").unwrap();
    assert_eq!(
        (clerk.id().as_str(), clerk.definition().description()),
        ("agent:clerk", "Pays.")
    );
    assert_eq!(
        clerk.definition().input_schema().parse::<Value>().unwrap(),
        order
    );
    assert_eq!(
        clerk
            .definition()
            .output_schema()
            .unwrap()
            .parse::<Value>()
            .unwrap(),
        order
    );

    let tools = rack.tools("lead").await.unwrap();
    assert_eq!(
        Vec::from_iter(tools.list().iter().map(|tool| tool.id().to_string())),
        ["task:sum"]
    );
    let wrong = tools
        .call("sum", json!({"input": ["one"]}))
        .await
        .unwrap_err();
    assert!(
        wrong.to_string().starts_with("invalid arguments for `sum`"),
        "{wrong}"
    );
    let output = tools.call("sum", json!({"input": [1, 2]})).await.unwrap();
    assert_eq!(
        (output.parse::<u32>().unwrap(), transcript(&model)),
        (3, vec!["[1,2]".into()])
    );
}

#[tokio::test]
async fn an_agent_that_calls_itself_stops_at_the_depth_limit() {
    let model = ScriptedModel::from_fn(|request| match request.messages().last() {
        Some(Message::ToolResults(results)) => Reply::text(results[0].text()),
        _ => ask_clerk(),
    });
    let clerk = Agent::new("clerk").with(Delegates::new().agent("clerk"));
    let rack = builder(&model, clerk)
        .plugin(Agents::new())
        .start()
        .await
        .unwrap();

    let answer = rack.run("clerk", "Go.").await.unwrap().text();

    assert!(
        answer.starts_with("LIMIT_EXCEEDED") && answer.contains("max_depth"),
        "{answer}"
    );
    assert_eq!(model.requests().len(), 10);
}

#[tokio::test]
async fn a_delegate_that_cannot_run_fails_the_start() {
    let cases = [
        (
            Delegates::new().agent("nobody"),
            "there is no agent `nobody`",
        ),
        (Delegates::new().task("nothing"), "there is no task"),
        (Delegates::new().agent("lead"), "has no model"),
    ];
    for (delegates, words) in cases {
        let rack = Runtime::builder()
            .plugin(Agents::new())
            .agent(Agent::new("lead").with(delegates));
        let error = rack.start().await.unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[tokio::test]
async fn an_ask_in_a_nested_agent_suspends_and_resumes_the_whole_run() {
    let (store, looked, paid) = (MemoryStore::new(), Counter::default(), Counter::default());
    let outer = ScriptedModel::new([ask_clerk(), Reply::text("Done.")]);
    let inner = ScriptedModel::new([call("look"), call("pay"), call("pay"), Reply::text("Paid.")]);
    let process = async || {
        let clerk = Agent::new("clerk")
            .tool(looked.tool("look"))
            .tool(paid.tool("pay"));
        let rack = builder(&outer, lead().ask("agent:clerk")).store(store.clone());
        let rack = rack.agent(clerk.model(inner.clone()).ask("tool:pay"));
        rack.plugin(Agents::new()).start().await.unwrap()
    };
    let approvals = Approvals::new(store.clone());

    // The call of the agent is asked about once, and its yes does not reach the agent's own calls.
    let mut outcome = process().await.run("lead", "Go.").await;
    for (tool, payments) in [("clerk", 0), ("pay", 0), ("pay", 1)] {
        let waiting = outcome.unwrap_err();
        assert!(
            waiting.to_string().starts_with("agent `lead` waits"),
            "{waiting}"
        );
        let approval = approvals
            .approve(waiting.approval_id().unwrap())
            .await
            .unwrap();
        assert_eq!((approval.tool(), paid.get()), (tool, payments));
        outcome = process().await.resume(approval.id()).await;
    }

    assert_eq!(outcome.unwrap().text(), "Done.");
    assert_eq!(last_texts(&outer), ["Paid."]);
    assert_eq!(
        (looked.get(), paid.get(), inner.requests().len()),
        (1, 2, 4)
    );
}

#[tokio::test]
async fn an_agent_called_as_a_tool_from_outside_a_run_is_suspended_on_its_own() {
    let (store, paid) = (MemoryStore::new(), Counter::default());
    let model = ScriptedModel::new([call("pay"), Reply::text("Refused.")]);
    let clerk = Agent::new("clerk").tool(paid.tool("pay")).ask("tool:pay");
    let rack = builder(&model, lead())
        .agent(clerk)
        .plugin(Agents::new())
        .store(store.clone());
    let rack = rack.start().await.unwrap();

    let tools = rack.tools("lead").await.unwrap();
    let waiting = tools
        .call("clerk", json!({"input": "Pay."}))
        .await
        .unwrap_err();
    assert_eq!(waiting.kind(), ErrorKind::ApprovalRequired);
    let id = waiting.approval_id().unwrap();
    Approvals::new(store).deny(id).await.unwrap();

    assert_eq!(rack.resume(id).await.unwrap().text(), "Refused.");
    assert_eq!(paid.get(), 0);
}
