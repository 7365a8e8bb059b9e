//! What counts as one conversation.

use serde_json::json;
use toolrack_agent::{AgentExt, Agents, Delegates, RuntimeExt};
use toolrack_core::{Agent, Approvals, Flow, MemoryStore, Permissions, Runtime};
use toolrack_testkit::model::{Reply, ScriptedModel};

use crate::fixtures::*;

/// A process of its own, whose model makes `calls` and then stops. `clerk` only ever reads.
async fn replica(store: &MemoryStore, sent: &Counter, calls: Vec<Reply>) -> Runtime {
    let model = ScriptedModel::new(calls.into_iter().chain([Reply::text("Done.")]));
    let clerks = ScriptedModel::new([call("read"), Reply::text("Read.")]);
    let lead = Agent::new("lead")
        .with(Delegates::new().agent("clerk"))
        .ask("tool:pause");
    builder(&model, lead)
        .agent(Agent::new("clerk").model(clerks))
        .plugin(Agents::new())
        .tool(Counter::default().tool("read"))
        .tool(Counter::default().tool("pause"))
        .tool(sent.tool("send"))
        .permissions(Permissions::new().flow(Flow::deny("tool:send").after("tool:read")))
        .store(store.clone())
        .start()
        .await
        .unwrap()
}

#[tokio::test]
async fn a_run_is_one_conversation_with_those_that_it_delegates_to() {
    let (store, sent) = (MemoryStore::new(), Counter::default());
    for (calls, total) in [
        (vec![call("read"), call("send")], 0),
        (vec![call("read").and_call("send", json!({}))], 0),
        (
            vec![
                Reply::call("clerk", json!({"input": "Read."})),
                call("send"),
            ],
            0,
        ),
        (vec![call("send")], 1),
    ] {
        replica(&store, &sent, calls)
            .await
            .run("lead", "Go.")
            .await
            .unwrap();
        assert_eq!(sent.get(), total);
    }
}

#[tokio::test]
async fn a_thread_remembers_its_calls_in_another_process() {
    let (store, sent) = (MemoryStore::new(), Counter::default());
    for (thread, tool, total) in [
        ("a", "read", 0),
        ("a", "send", 0),
        ("a", "send", 0),
        ("b", "send", 1),
    ] {
        let rack = replica(&store, &sent, vec![call(tool)]).await;
        rack.run("lead", "Go.").thread(thread).await.unwrap();
        assert_eq!(sent.get(), total);
    }
}

#[tokio::test]
async fn a_resumed_run_remembers_its_calls() {
    let (store, sent) = (MemoryStore::new(), Counter::default());
    let first = replica(&store, &sent, vec![call("read"), call("pause")]).await;
    let waiting = first.run("lead", "Go.").await.unwrap_err();
    let id = waiting.approval_id().unwrap();
    Approvals::new(store.clone()).approve(id).await.unwrap();
    let second = replica(&store, &sent, vec![call("send")]).await;
    assert_eq!(second.resume(id).await.unwrap().text(), "Done.");
    assert_eq!(sent.get(), 0);
}
