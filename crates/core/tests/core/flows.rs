//! Rules on what came before.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use toolrack_core::ErrorKind::{
    ApprovalRequired, InvalidPermission, PermissionDenied, StoreUnavailable,
};
use toolrack_core::*;

use crate::fixtures::*;

fn builder(flow: Flow) -> ToolSetBuilder {
    let tools = feed_of(&["read_mail", "read_notes", "fetch", "send"], "done");
    ToolSet::builder()
        .feed(tools)
        .permissions(Permissions::new().flow(flow))
}

fn leak(flow: fn(&'static str) -> Flow) -> Flow {
    flow("tool:send").after("tool:read_*").after("tool:fetch")
}

fn fresh() -> CallContext {
    CallContext::new().with_conversation(Conversation::new())
}

async fn call(tools: &ToolSet, name: &str, context: &CallContext) -> Result<Output> {
    tools.call_with(name, no_arguments(), context.clone()).await
}

async fn taint(tools: &ToolSet, context: &CallContext) {
    for name in ["read_mail", "fetch"] {
        call(tools, name, context).await.unwrap();
    }
}

#[tokio::test]
async fn a_flow_applies_once_each_selector_has_had_a_call_and_names_those() {
    let (tools, context) = (builder(leak(Flow::ask)).build().unwrap(), fresh());
    for name in ["send", "read_notes", "send", "fetch"] {
        call(&tools, name, &context).await.unwrap();
    }
    let rule = "permissions.flows[0]: ask tool:send, after tool:read_notes and tool:fetch";
    fails(
        call(&tools, "send", &context).await,
        ApprovalRequired,
        &[rule],
    );
    let explained = tools
        .explain_with("send", no_arguments(), &context)
        .await
        .unwrap();
    assert_eq!((explained.rule(), explained.flows()), (Some(rule), &[][..]));

    call(&tools, "send", &fresh()).await.unwrap();
    let explained = tools.explain("send", no_arguments()).unwrap();
    assert_eq!(explained.verdict(), Verdict::Allow);
    assert_eq!(explained.flows(), [rule.replace("read_notes", "read_*")]);
}

#[tokio::test]
async fn a_refused_call_does_not_count_and_one_that_fails_or_a_hook_answers_does() {
    let flow = || Permissions::new().flow(Flow::deny("tool:send").after("tool:flaky"));
    let set = || {
        let tools = ToolSet::builder().tool(Journal::default().flaky(&[ErrorKind::ToolError]));
        tools.tool(answering("send", "")).permissions(flow())
    };
    let cache = Journal::default()
        .hook("cache")
        .before(BeforeRun::Answer(Output::from_text("")));
    for (tools, counts) in [
        (
            set().permissions(Permissions::new().ask("tool:flaky")),
            false,
        ),
        (set(), true),
        (set().hook(cache), true),
    ] {
        let (tools, context) = (tools.build().unwrap(), fresh());
        let _ = call(&tools, "flaky", &context).await;
        assert_eq!(call(&tools, "send", &context).await.is_err(), counts);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_in_flight_counts_on_every_replica() {
    let store = MemoryStore::new();
    let [one, other] = [(); 2].map(|()| {
        let tools = builder(Flow::deny("tool:send").after("tool:slow")).tool(slow(60));
        tools.store(store.clone()).build().unwrap()
    });
    let ada = CallContext::new().with_caller("ada");
    let meanwhile = async {
        settle().await;
        fails(
            call(&other, "send", &ada).await,
            PermissionDenied,
            &["in this conversation", "after tool:slow"],
        );
        call(&other, "send", &CallContext::new().with_caller("bob"))
            .await
            .unwrap();
        call(&other, "send", &fresh().with_caller("ada"))
            .await
            .unwrap();
    };
    tokio::join!(call(&one, "slow", &ada), meanwhile).0.unwrap();
}

#[tokio::test]
async fn a_callers_calls_count_for_their_lifetime_from_the_latest() {
    let (store, hour) = (MemoryStore::new(), Duration::from_secs(3600));
    let lasting = |lifetime| {
        let limits = Limits::new().conversation_lifetime(lifetime);
        builder(leak(Flow::deny))
            .store(store.clone())
            .limits(limits)
            .build()
            .unwrap()
    };
    let nobody = CallContext::new();
    taint(&lasting(Duration::ZERO), &nobody).await;
    call(&lasting(hour), "send", &nobody).await.unwrap();

    for lifetime in [hour, 2 * hour] {
        let least = std::time::SystemTime::now() + lifetime;
        taint(&lasting(lifetime), &nobody).await;
        let records = store.list("conversations", None, "", 10).await.unwrap();
        assert!(records.len() == 2 && records.iter().all(|it| it.expires_at() >= Some(least)));
    }
    assert!(call(&lasting(hour), "send", &nobody).await.is_err());
}

#[tokio::test]
async fn a_flow_that_comes_later_knows_of_earlier_calls() {
    let tools = ["read_mail", "fetch", "send"].map(|name| answering(name, ""));
    let builder = tools
        .into_iter()
        .fold(Runtime::builder(), RuntimeBuilder::tool);
    let rack = builder.agent(Agent::new("a")).start().await.unwrap();
    let (tools, context) = (rack.tools("a").await.unwrap(), fresh());
    taint(&tools, &context).await;
    rack.set_permissions(Permissions::new().flow(leak(Flow::deny)))
        .unwrap();
    fails(call(&tools, "send", &context).await, PermissionDenied, &[]);
}

#[tokio::test]
async fn one_agents_flow_hears_of_anothers_calls() {
    let reader = Agent::new("reader")
        .tool(answering("read_mail", ""))
        .tool(answering("fetch", ""));
    let sender = Agent::new("sender").tool(answering("send", ""));
    let sender = sender.permissions(Permissions::new().flow(leak(Flow::deny)));
    let rack = Runtime::builder()
        .agent(reader)
        .agent(sender)
        .start()
        .await
        .unwrap();
    taint(&rack.tools("reader").await.unwrap(), &CallContext::new()).await;
    let sent = rack
        .tools("sender")
        .await
        .unwrap()
        .call("send", no_arguments())
        .await;
    fails(
        sent,
        PermissionDenied,
        &["agents.sender.permissions.flows[0]"],
    );
}

struct Slow(Arc<Notify>);

#[async_trait]
impl Approver for Slow {
    async fn decide(&self, _: &ApprovalRequest) -> Result<Approval> {
        self.0.notified().await;
        Ok(Approval::Approved)
    }
}

#[tokio::test]
async fn a_yes_does_not_lift_a_flow_that_came_to_apply_meanwhile() {
    let (yes, context) = (Arc::new(Notify::new()), fresh());
    let tools = builder(leak(Flow::deny)).permissions(Permissions::new().ask("tool:send"));
    let tools = tools.approver(Slow(Arc::clone(&yes))).build().unwrap();
    let meanwhile = async {
        taint(&tools, &context).await;
        yes.notify_one();
    };
    let (sent, ()) = tokio::join!(biased; call(&tools, "send", &context), meanwhile);
    fails(sent, PermissionDenied, &["flows[0]"]);
}

#[tokio::test]
async fn a_stored_conversation_that_cannot_be_read_stops_only_the_calls_that_it_governs() {
    let store = MemoryStore::new();
    let tools = builder(leak(Flow::deny))
        .store(store.clone())
        .build()
        .unwrap();
    text_of(&tools, "fetch").await;
    let old = store
        .list("conversations", None, "", 1)
        .await
        .unwrap()
        .remove(0);
    let broken = Record::new(old.key(), Json::NULL).with_group(old.group());
    store
        .replace("conversations", &broken, old.revision())
        .await
        .unwrap();
    fails(
        tools.call("send", no_arguments()).await,
        StoreUnavailable,
        &["conversation"],
    );
    text_of(&tools, "read_mail").await;
}

#[test]
fn a_flow_that_would_never_apply_fails_the_start() {
    for (flow, words) in [
        (
            Flow::ask("tool:send"),
            "permissions.flows[0]: a flow needs a selector in `after`",
        ),
        (
            Flow::ask("tool:send").after("fetch"),
            "flows[0].after: the selector \"fetch\" is malformed",
        ),
        (
            Flow::ask("tool:send").after("tool:fetchh"),
            "flows[0].after: tool:fetchh: it matches no tool",
        ),
        (
            Flow::ask("tool:sendd").after("tool:fetch"),
            "write \"tool:sendd?\"",
        ),
    ] {
        let tools = ToolSet::builder()
            .tool(answering("fetch", ""))
            .tool(answering("send", ""));
        fails(
            tools.permissions(Permissions::new().flow(flow)).build(),
            InvalidPermission,
            &[words],
        );
    }
}
