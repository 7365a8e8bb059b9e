//! Suspending and resuming.

use std::time::Duration;

use serde_json::{Value, json};
use toolrack_agent::{Message, RuntimeExt, SuspendedRun};
use toolrack_core::{
    Agent, Approval, ApprovalRequest, ApprovalState, Approvals, BeforeRun, ErrorKind, FnTool, Hook,
    Json, MemoryStore, Output, Permissions, Record, Result, Run, RunKind, Runtime, RuntimeBuilder,
    Store, ToolDefinition, ToolSet, async_trait,
};
use toolrack_testkit::model::{Reply, ScriptedModel};

use crate::fixtures::*;

/// Each of its runtimes stands for a process: they share only the store and the world's counters.
struct Shop {
    model: ScriptedModel,
    store: MemoryStore,
    approvals: Approvals,
    looked: Counter,
    paid: Counter,
}

impl Shop {
    /// The model answers an input with `calls`, and results with `Done.`.
    fn new(calls: Reply) -> Self {
        let store = MemoryStore::new();
        Self {
            model: ScriptedModel::from_fn(move |request| match request.messages().last() {
                Some(Message::User(_)) => calls.clone(),
                _ => Reply::text("Done."),
            }),
            approvals: Approvals::new(store.clone()),
            store,
            looked: Counter::default(),
            paid: Counter::default(),
        }
    }

    fn with_pay(&self, pay: FnTool) -> RuntimeBuilder {
        let agent = Agent::new("a")
            .tool(self.looked.tool("look"))
            .tool(pay)
            .ask("tool:pay");
        builder(&self.model, agent).store(self.store.clone())
    }

    async fn process(&self) -> Runtime {
        self.with_pay(self.paid.tool("pay")).start().await.unwrap()
    }

    async fn suspend(&self) -> Vec<String> {
        ids(&collect(self.process().await.run("a", "Go.").stream()).await)
    }

    async fn suspend_and_approve(&self) -> String {
        let id = self.suspend().await.remove(0);
        self.approvals.approve(&id).await.unwrap();
        id
    }
}

fn ids(events: &[Value]) -> Vec<String> {
    let ids = events
        .iter()
        .filter_map(|event| event["approval"]["id"].as_str());
    ids.map(str::to_owned).collect()
}

#[tokio::test]
async fn a_run_is_kept_while_an_approved_tool_is_missing_unless_the_call_is_denied() {
    let shop = Shop::new(call("pay"));
    let lacking = shop
        .with_pay(shop.paid.tool("other"))
        .start()
        .await
        .unwrap();
    let id = shop.suspend_and_approve().await;
    let kept = lacking.resume(&id).await.unwrap_err();
    assert_eq!(kept.kind(), ErrorKind::ServerUnavailable);
    assert!(!kept.may_have_run());
    shop.process().await.resume(&id).await.unwrap();
    assert_eq!(shop.paid.get(), 1);

    let id = shop.suspend_and_approve().await;
    shop.approvals.deny(&id).await.unwrap();
    assert_eq!(lacking.resume(&id).await.unwrap().text(), "Done.");
    assert_eq!(shop.paid.get(), 1);
}

#[tokio::test]
async fn a_run_goes_on_in_another_process_without_repeating_a_tool() {
    let shop = Shop::new(call("pay").and_call("look", json!({})));
    let before = collect(shop.process().await.run("a", "Go.").thread("t").stream()).await;
    assert_eq!(
        types(&before),
        "run_start tool_call tool_call tool_result approval_required run_end"
    );
    assert_eq!(before[5]["status"], "suspended");
    assert_eq!((shop.looked.get(), shop.paid.get()), (1, 0));
    let id = &ids(&before)[0];
    assert_eq!(before[5]["error"]["approval_id"], **id);

    shop.approvals.approve(id).await.unwrap();
    let after = collect(shop.process().await.resume(id).stream()).await;

    assert_eq!(
        types(&after),
        "run_start resumed tool_result text_delta run_end"
    );
    assert_eq!(after[0], before[0]);
    assert_eq!(after[2]["call_id"], before[1]["call_id"]);
    assert_eq!(last_texts(&shop.model), ["pay ran", "look ran"]);
    assert_eq!((shop.looked.get(), shop.paid.get()), (1, 1));
    for collection in ["runs", "run_approvals", "approvals"] {
        assert_eq!(shop.store.list(collection, None, "", 10).await.unwrap(), []);
    }
    shop.process()
        .await
        .run("a", "More.")
        .thread("t")
        .await
        .unwrap_err();
    assert_eq!(
        transcript(&shop.model),
        ["Go.", "call pay", "pay ran", "Done.", "More."]
    );
}

#[tokio::test]
async fn a_run_waits_until_all_of_its_steps_approvals_are_decided() {
    // The two calls are the same but for their ids.
    let shop = Shop::new(call("pay").and_call("pay", json!({})));
    let [first, second] = &shop.suspend().await[..] else {
        panic!()
    };
    let rack = shop.process().await;

    shop.approvals.approve(first).await.unwrap();
    let waiting = rack.resume(first).await.unwrap_err();
    assert_eq!(
        (waiting.approval_id(), shop.paid.get()),
        (Some(&**second), 0)
    );

    shop.approvals.deny(second).await.unwrap();
    assert_eq!(rack.resume(first).await.unwrap().text(), "Done.");
    let seen = last_texts(&shop.model);
    assert!(
        seen[0] == "pay ran" && seen[1].starts_with("PERMISSION_DENIED"),
        "{seen:?}"
    );
    assert_eq!(shop.paid.get(), 1);
}

#[tokio::test]
async fn an_approval_is_good_for_no_other_run_or_call() {
    let shop = Shop::new(call("pay"));
    let id = shop.suspend_and_approve().await;

    assert_ne!(shop.suspend().await, [id]);
    let tools = shop.process().await.tools("a").await.unwrap();
    tools.call("pay", json!({})).await.unwrap_err();
    assert_eq!(shop.paid.get(), 0);
}

#[tokio::test]
async fn an_expired_approval_reaches_the_model_as_a_result() {
    let shop = Shop::new(call("pay"));
    let id = shop.suspend().await.remove(0);
    let record = shop
        .store
        .list("approvals", None, "", 1)
        .await
        .unwrap()
        .remove(0);
    let expired = record
        .clone()
        .with_expiry(std::time::SystemTime::now() - Duration::from_secs(1));
    assert!(
        shop.store
            .replace("approvals", &expired, record.revision())
            .await
            .unwrap()
    );

    shop.process().await.resume(&id).await.unwrap();

    assert!(last_texts(&shop.model)[0].ends_with("the approval expired"));
    assert_eq!(shop.paid.get(), 0);
}

#[tokio::test]
async fn of_two_resumes_that_have_both_read_the_run_one_wins() {
    let shop = Shop::new(call("pay"));
    let id = shop.suspend_and_approve().await;
    let gate = std::sync::Arc::new(Gate(tokio::sync::Barrier::new(2)));
    let mut resumes = Vec::new();
    for _ in 0..2 {
        let rack = shop
            .with_pay(shop.paid.tool("pay"))
            .hook(gate.clone())
            .start()
            .await
            .unwrap();
        let id = id.clone();
        resumes.push(async move { rack.resume(&id).await });
    }

    let outcomes = futures_util::future::join_all(resumes).await;

    let lost = Vec::from_iter(
        outcomes
            .iter()
            .filter_map(|one| Some(one.as_ref().err()?.kind())),
    );
    assert_eq!(lost, [ErrorKind::ApprovalNotFound]);
    assert_eq!((shop.paid.get(), shop.model.requests().len()), (1, 2));
}

/// Holds agents' runs until two have come.
struct Gate(tokio::sync::Barrier);

#[async_trait]
impl Hook for Gate {
    async fn before_run(&self, run: &Run, _: &Json) -> Result<BeforeRun> {
        if run.kind() == RunKind::Agent {
            self.0.wait().await;
        }
        Ok(BeforeRun::Continue)
    }
}

#[tokio::test]
async fn a_resume_that_dies_half_way_cannot_be_repeated() {
    let shop = Shop::new(call("pay"));
    let id = shop.suspend_and_approve().await;
    let dying = shop.with_pay(shop.paid.hanging_tool("pay"));
    let dying = dying.start().await.unwrap();
    let mut resume = dying.resume(&id).into_future();
    tokio::select! {
        ended = &mut resume => panic!("{ended:?}"),
        () = shop.paid.bumped() => {}
    }
    // As in a crash, nothing gets to clean up.
    std::mem::forget(resume);

    let error = shop.process().await.resume(&id).await.unwrap_err();

    assert_eq!(
        (error.kind(), shop.paid.get()),
        (ErrorKind::ApprovalNotFound, 1)
    );
}

#[tokio::test]
async fn a_process_that_cannot_go_on_leaves_the_run_in_the_store() {
    let shop = Shop::new(call("pay"));
    let id = shop.suspend_and_approve().await;
    let modelless = Runtime::builder()
        .agent(Agent::new("a"))
        .store(shop.store.clone());
    let error = modelless
        .start()
        .await
        .unwrap()
        .resume(&id)
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidConfig);
    assert_eq!(
        shop.process().await.resume(&id).await.unwrap().text(),
        "Done."
    );
}

#[tokio::test]
async fn only_its_caller_or_the_operator_resumes_a_run_which_keeps_its_context() {
    let shop = Shop::new(call("pay"));
    let pay = FnTool::from_definition(ToolDefinition::new("pay", "Pays."), |call| async move {
        let context = call.run().context();
        let (caller, tenant) = (context.caller().unwrap(), context.value("tenant").unwrap());
        Ok(Output::from_text(format!("{caller} {tenant}")))
    });
    let rack = shop.with_pay(pay).start().await.unwrap();
    for resumer in [
        caller("ada").with_value("tenant", json!(8)),
        Default::default(),
    ] {
        let context = caller("ada").with_value("tenant", json!(7));
        let waiting = rack.run("a", "Go.").context(context).await.unwrap_err();
        let id = waiting.approval_id().unwrap();
        shop.approvals.approve(id).await.unwrap();

        let refused = rack.resume(id).context(caller("eve")).await.unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::ApprovalNotFound);
        rack.resume(id).context(resumer).await.unwrap();
        assert_eq!(last_texts(&shop.model), ["ada 7"]);
    }
}

#[tokio::test]
async fn an_abandoned_run_cannot_be_resumed() {
    let shop = Shop::new(call("pay"));
    let id = shop.suspend().await.remove(0);
    let run = SuspendedRun::find(shop.store.clone(), &id).await.unwrap();
    assert_eq!((run.agent(), run.approvals().count()), ("a", 1));

    run.abandon().await.unwrap();

    assert_eq!(
        shop.approvals.get(&id).await.unwrap().state(),
        ApprovalState::Denied
    );
    let error = shop.process().await.resume(&id).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::ApprovalNotFound);
}

#[tokio::test]
async fn the_stored_form_of_a_run_is_read() {
    let shop = Shop::new(Reply::empty());
    let id = shop.suspend_with_form().await;
    assert_eq!(
        shop.process().await.resume(id).await.unwrap().text(),
        "Done."
    );
    assert_eq!(last_texts(&shop.model)[0], "as stored");
    assert_eq!(shop.looked.get(), 0);
}

impl Shop {
    /// Stores a run as version 1 has it. Its approval has expired.
    async fn suspend_with_form(&self) -> &'static str {
        let look = json!({"id": "c1", "name": "look", "arguments": "{}"});
        let pay = json!({"id": "c2", "name": "pay", "arguments": "{}"});
        let done = json!({"id": "c1", "name": "look", "parts": [{"text": "as stored"}], "is_error": false});
        let state = json!({
            "opening": {"run_id": "r", "key": "k", "agent": "a", "input": "Go.", "thread": null, "skill": null},
            "messages": [{"user": "Go."}, {"assistant": {"text": "", "tool_uses": [look, pay]}}],
            "steps": 1,
            "repairs": 0,
            "calls": [[look, {"done": done}], [pay, {"waiting": {"approval_id": "abc"}}]],
        });
        let run = json!({"version": 1, "caller": null, "values": {}, "state": state});
        self.store
            .insert("runs", &Record::new("k", run), None)
            .await
            .unwrap();
        // The SHA-256 of `["abc"]`.
        let key = "02f393ea9358560882c1fe797bf99d600aa4643a68276d8e3d714d1c4f19aecc";
        let pointer = Record::new(key, json!({"version": 1, "run": "k"}));
        self.store
            .insert("run_approvals", &pointer, None)
            .await
            .unwrap();
        "abc"
    }
}

#[tokio::test]
async fn an_approver_is_asked_only_after_the_call_was_shown() {
    let (shop, asked) = (Shop::new(call("pay")), Counter::default());
    let counter = asked.clone();
    let rack = shop
        .with_pay(shop.paid.tool("pay"))
        .approver(move |_: &ApprovalRequest| {
            counter.bump();
            Approval::Approved
        });
    let rack = rack.start().await.unwrap();
    let mut events = rack.run("a", "Go.").stream();
    while events.recv().await.unwrap().kind().name() != "tool_call" {}
    assert_eq!(asked.get(), 0);
    assert_eq!(
        types(&collect(events).await),
        "tool_result text_delta run_end"
    );
    assert_eq!(shop.paid.get(), 1);
}

#[tokio::test]
async fn without_a_store_the_model_hears_that_approval_is_needed() {
    let shop = Shop::new(call("pay"));
    let rack = start(
        &shop.model,
        Agent::new("a").tool(shop.paid.tool("pay")).ask("tool:pay"),
    )
    .await;
    rack.run("a", "Go.").await.unwrap();
    assert!(last_texts(&shop.model)[0].starts_with("APPROVAL_REQUIRED"));
    assert_eq!(shop.paid.get(), 0);
}

#[tokio::test]
async fn an_ask_inside_a_plain_tool_is_a_result_since_that_tool_has_begun() {
    let shop = Shop::new(call("checkout"));
    let inner = ToolSet::builder()
        .tool(shop.paid.tool("pay"))
        .store(shop.store.clone());
    let inner = inner
        .permissions(Permissions::new().ask("tool:pay"))
        .build()
        .unwrap();
    let checkout = FnTool::from_definition(ToolDefinition::new("checkout", "Pays."), move |call| {
        let inner = inner.clone();
        async move {
            inner
                .call_with("pay", json!({}), call.run().nested_context())
                .await
        }
    });
    let rack = shop
        .with_pay(shop.paid.tool("pay"))
        .tool(checkout)
        .start()
        .await
        .unwrap();
    rack.run("a", "Go.").await.unwrap();
    assert!(last_texts(&shop.model)[0].starts_with("APPROVAL_REQUIRED"));
}

#[tokio::test]
async fn a_denial_holds_in_a_process_that_would_not_have_asked() {
    let shop = Shop::new(call("pay"));
    let id = shop.suspend().await.remove(0);
    shop.approvals.deny(&id).await.unwrap();
    let lenient = builder(&shop.model, Agent::new("a").tool(shop.paid.tool("pay")));
    let rack = lenient.store(shop.store.clone()).start().await.unwrap();

    rack.resume(&id).await.unwrap();

    assert_eq!(shop.paid.get(), 0);
    assert!(last_texts(&shop.model)[0].starts_with("PERMISSION_DENIED"));
}

#[tokio::test]
async fn a_run_whose_approved_call_was_not_sent_is_kept_with_its_approval() {
    let shop = Shop::new(call("pay"));
    let definition = toolrack_core::Tool::definition(&shop.paid.tool("pay")).clone();
    let unreachable = FnTool::from_definition(definition, |call| async move {
        call.mark_unsent();
        Err(toolrack_core::Error::new(
            ErrorKind::ServerUnavailable,
            "down",
        ))
    });
    let down = shop.with_pay(unreachable).start().await.unwrap();
    let id = shop.suspend_and_approve().await;
    let kept = down.resume(&id).await.unwrap_err();
    assert_eq!(kept.approval_id(), Some(&*id));
    assert!(kept.to_string().contains("stays approved"), "{kept}");
    shop.process().await.resume(&id).await.unwrap();
    assert_eq!(shop.paid.get(), 1);
}
