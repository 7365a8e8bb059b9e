//! Approvals that wait in a store.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Barrier;
use toolrack_core::ErrorKind::{ApprovalNotFound, ApprovalRequired, PermissionDenied};
use toolrack_core::*;

use crate::fixtures::*;

/// A store that lets other tasks in before each step, and can have trouble with one method.
#[derive(Clone, Default)]
pub(crate) struct Shared {
    records: MemoryStore,
    trouble: Arc<Mutex<Option<(&'static str, Trouble)>>>,
}

impl Shared {
    async fn enter(&self, method: &str) -> Result<&MemoryStore> {
        tokio::task::yield_now().await;
        let trouble = self.trouble.lock().filter(|(at, _)| *at == method);
        match trouble {
            None => Ok(&self.records),
            Some((_, Trouble::Fail)) => Err(Error::new(ErrorKind::StoreUnavailable, "it is down")),
            Some((_, Trouble::Panic)) => panic!("the driver blew up"),
            Some((_, Trouble::Hang)) => std::future::pending().await,
        }
    }
}

#[async_trait]
impl Store for Shared {
    async fn get(&self, name: &str, key: &str) -> Result<Option<Record>> {
        self.enter("get").await?.get(name, key).await
    }

    async fn insert(&self, name: &str, record: &Record, limit: Option<u32>) -> Result<Insertion> {
        self.enter("insert")
            .await?
            .insert(name, record, limit)
            .await
    }

    async fn replace(&self, name: &str, record: &Record, revision: i64) -> Result<bool> {
        self.enter("replace")
            .await?
            .replace(name, record, revision)
            .await
    }

    async fn remove(&self, name: &str, key: &str, revision: i64) -> Result<bool> {
        self.enter("remove")
            .await?
            .remove(name, key, revision)
            .await
    }

    async fn list(
        &self,
        name: &str,
        group: Option<&str>,
        after: &str,
        limit: u32,
    ) -> Result<Vec<Record>> {
        self.enter("list")
            .await?
            .list(name, group, after, limit)
            .await
    }
}

/// A store, the operator who decides what is in it, and a note of what ran.
pub(crate) struct Desk {
    pub(crate) store: Shared,
    pub(crate) approvals: Approvals,
    journal: Journal,
}

impl Desk {
    pub(crate) fn new() -> Self {
        let (store, journal) = (Shared::default(), Journal::default());
        let approvals = Approvals::new(store.clone());
        Self {
            store,
            approvals,
            journal,
        }
    }

    fn builder(&self) -> ToolSetBuilder {
        ToolSet::builder()
            .tool(self.journal.tool_for(ToolDefinition::new("send", "Sends.")))
            .tool(answering("free", "ran"))
            .permissions(Permissions::new().ask("tool:send"))
            .store(self.store.clone())
    }

    pub(crate) fn tools(&self) -> ToolSet {
        self.builder().build().unwrap()
    }

    async fn runtime(&self, agent: &str, definition: ToolDefinition) -> (Runtime, ToolSet) {
        let rack = Runtime::builder()
            .tool(self.journal.tool_for(definition))
            .agent(Agent::new(agent).ask("tool:*").ask("plugin:*"))
            .store(self.store.clone());
        let rack = rack.start().await.unwrap();
        let tools = rack.tools(agent).await.unwrap();
        (rack, tools)
    }

    pub(crate) async fn records(&self) -> Vec<Record> {
        self.store.list("approvals", None, "", 1000).await.unwrap()
    }
}

pub(crate) async fn send(tools: &ToolSet) -> Result<Output> {
    tools.call("send", no_arguments()).await
}

pub(crate) fn by(caller: &str) -> CallContext {
    CallContext::new().with_caller(caller)
}

#[track_caller]
pub(crate) fn pending(outcome: Result<Output>) -> String {
    let error = fails(outcome, ApprovalRequired, &[]);
    let id = error.approval_id().unwrap();
    assert!(error.to_string().contains(id) && !error.may_have_run());
    id.to_owned()
}

#[tokio::test]
async fn a_call_keeps_its_id_until_it_is_approved_and_then_runs_once() {
    let desk = Desk::new();
    let id = pending(send(&desk.tools()).await);
    assert_eq!(pending(send(&desk.tools()).await), id);
    assert_eq!(desk.approvals.list().await.unwrap().len(), 1);

    for pasted in [id.clone(), format!(" {}\n", id.to_uppercase())] {
        let approved = desk.approvals.approve(&pasted).await.unwrap();
        assert_eq!(approved.state(), ApprovalState::Approved);
    }
    send(&desk.tools()).await.unwrap();
    let next = pending(send(&desk.tools()).await);
    fails(
        desk.approvals.approve(&id).await,
        ApprovalNotFound,
        &["spent"],
    );
    assert_eq!(pending(send(&desk.tools()).await), next);
    assert_eq!(desk.journal.take(), ["ran {}"]);
}

#[tokio::test]
async fn an_id_that_is_partial_or_malformed_decides_nothing() {
    let desk = Desk::new();
    let id = pending(send(&desk.tools()).await);
    for wrong in [
        "",
        &id[..16],
        &format!("{id}0"),
        "aéééééééééé",
        &"\0".repeat(24),
    ] {
        fails(desk.approvals.approve(wrong).await, ApprovalNotFound, &[]);
    }
    assert_eq!(pending(send(&desk.tools()).await), id);
}

#[tokio::test]
async fn an_approval_is_for_one_agent_caller_tool_definition_and_arguments() {
    let desk = Desk::new();
    let call = async |agent, context, definition: ToolDefinition, arguments| {
        let name = definition.name().to_owned();
        let (_rack, tools) = desk.runtime(agent, definition).await;
        tools.call_with(&name, raw(arguments), context).await
    };
    let (tool, ops) = (|| ToolDefinition::new("send", "Sends."), || by("ops"));
    let given = r#"{"n":1,"to":{"a":["x","\ud800"],"b":9007199254740993}}"#;
    let id = pending(call("a", ops(), tool(), given).await);
    desk.approvals.approve(&id).await.unwrap();

    let mut others = vec![
        call("b", ops(), tool(), given).await,
        call("a", by("guest"), tool(), given).await,
        call("a", CallContext::new(), tool(), given).await,
        call("a", ops().with_call_id("1"), tool(), given).await,
    ];
    for definition in [
        ToolDefinition::new("post", "Sends."),
        ToolDefinition::new("send", "Sends twice."),
        tool().with_origin(Origin::Plugin("p".into())),
        tool().with_server("s", "send"),
        tool().with_input_schema(json!({"required": ["n"]})),
    ] {
        others.push(call("a", ops(), definition, given).await);
    }
    for arguments in [
        r#"{"n":1.0,"to":{"a":["x","\ud800"],"b":9007199254740993}}"#,
        r#"{"n":1,"to":{"a":["\ud800","x"],"b":9007199254740993}}"#,
        r#"{"n":1,"to":{"a":["x","\ud801"],"b":9007199254740993}}"#,
        r#"{"n":1,"to":{"a":["x","\ud800"],"b":9007199254740992}}"#,
    ] {
        others.push(call("a", ops(), tool(), arguments).await);
    }
    assert!(others.into_iter().map(pending).all(|other| other != id));

    let respelt = r#"{ "to": {"b": 9007199254740993, "a": ["\u0078", "\uD800"]}, "n": 1 }"#;
    call("a", ops().with_run_id("any"), tool(), respelt)
        .await
        .unwrap();
    assert_eq!(desk.journal.take(), [format!("ran {respelt}")]);
}

#[tokio::test]
async fn inside_a_run_an_approval_is_for_that_run_and_call() {
    let desk = Desk::new();
    let tools = desk.tools();
    let call = |run, call| {
        let context = CallContext::new().with_run_id(run).with_call_id(call);
        tools.call_with("send", no_arguments(), context)
    };
    let id = pending(call("r1", "c1").await);
    let approval = desk.approvals.approve(&id).await.unwrap();
    assert_eq!(
        (approval.run_id(), approval.call_id()),
        (Some("r1"), Some("c1"))
    );
    pending(call("r2", "c1").await);
    pending(call("r1", "c2").await);
    pending(send(&tools).await);
    call("r1", "c1").await.unwrap();
}

#[tokio::test]
async fn an_approval_is_for_the_arguments_that_a_hook_left() {
    let desk = Desk::new();
    let sending = |arguments| {
        let hook = Journal::default()
            .hook("h")
            .before(BeforeRun::Replace(raw(arguments)));
        desk.builder().hook(hook).build().unwrap()
    };
    let id = pending(send(&sending(r#"{"n":1}"#)).await);
    let approval = desk.approvals.approve(&id).await.unwrap();
    assert_eq!(approval.arguments().as_str(), r#"{"n":1}"#);
    pending(send(&sending(r#"{"n":2}"#)).await);
    send(&sending(r#"{"n":1}"#)).await.unwrap();
}

#[tokio::test]
async fn an_approval_does_not_lift_a_later_deny() {
    let desk = Desk::new();
    let id = pending(send(&desk.tools()).await);
    desk.approvals.approve(&id).await.unwrap();
    let denying = desk
        .builder()
        .permissions(Permissions::new().deny("tool:send"));
    fails(send(&denying.build().unwrap()).await, PermissionDenied, &[]);
}

#[tokio::test]
async fn a_denial_takes_back_an_approval_and_holds_until_it_is_taken_back() {
    let desk = Desk::new();
    let id = pending(send(&desk.tools()).await);
    desk.approvals.approve(&id).await.unwrap();
    desk.approvals.deny(&id).await.unwrap();
    let eager = desk
        .builder()
        .approver(|_: &ApprovalRequest| Approval::Approved);
    for tools in [desk.tools(), eager.build().unwrap()] {
        let error = fails(send(&tools).await, PermissionDenied, &["was denied"]);
        assert_eq!(error.approval_id(), Some(&*id));
    }
    desk.approvals.approve(&id).await.unwrap();
    send(&desk.tools()).await.unwrap();
}

#[tokio::test]
async fn a_decision_starts_the_lifetime_over_and_an_expired_approval_is_gone() {
    let (desk, hour) = (Desk::new(), Duration::from_secs(3600));
    let tools = desk.builder().limits(Limits::new().approval_lifetime(hour));
    let tools = tools.build().unwrap();
    let expire_at = async |time| {
        let record = desk.records().await.remove(0).with_expiry(time);
        assert!(
            desk.store
                .replace("approvals", &record, record.revision())
                .await
                .unwrap()
        );
    };
    let id = pending(send(&tools).await);
    let asked = desk.approvals.get(&id).await.unwrap();
    assert_eq!(asked.expires_at(), asked.requested_at() + hour);
    assert_eq!(
        desk.records().await[0].expires_at(),
        Some(asked.expires_at())
    );

    expire_at(SystemTime::now() + hour / 2).await;
    desk.approvals.approve(&id).await.unwrap();
    assert!(desk.records().await[0].expires_at() >= Some(asked.expires_at()));

    expire_at(UNIX_EPOCH).await;
    assert_ne!(pending(send(&tools).await), id);
    fails(
        desk.approvals.approve(&id).await,
        ApprovalNotFound,
        &["expired"],
    );
}

#[tokio::test]
async fn pending_approvals_are_capped_for_each_caller_and_all_are_listed() {
    let desk = Desk::new();
    let tools = desk.tools();
    let call = |caller, n| tools.call_with("send", json!({"n": n}), by(caller));
    let first = pending(call("noisy", 0).await);
    for n in 1..100 {
        pending(call("noisy", n).await);
    }
    let full = ["`max_pending_approvals` (100)"];
    fails(call("noisy", 100).await, ErrorKind::LimitExceeded, &full);
    assert_eq!(pending(call("noisy", 0).await), first);
    pending(call("quiet", 100).await);
    desk.approvals.deny(&first).await.unwrap();
    pending(call("noisy", 100).await);

    let listed = desk.approvals.list().await.unwrap();
    assert_eq!(listed.len(), 102);
    assert!(listed.is_sorted_by_key(StoredApproval::requested_at));
}

#[tokio::test]
async fn huge_arguments_are_not_kept() {
    let desk = Desk::new();
    let outcome = desk
        .tools()
        .call("send", json!({"a": "x".repeat(1 << 20)}))
        .await;
    fails(outcome, ErrorKind::LimitExceeded, &["1 MiB"]);
    assert!(desk.records().await.is_empty());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn of_fifty_racers_on_five_runtimes_exactly_one_runs() {
    let (desk, mut replicas) = (Desk::new(), Vec::new());
    for _ in 0..5 {
        replicas.push(desk.runtime("a", ToolDefinition::new("send", "")).await);
    }
    for approved in [0].into_iter().chain([1; 20]) {
        let start = Arc::new(Barrier::new(50));
        let mut racers = tokio::task::JoinSet::new();
        for (_, tools) in replicas.iter().cycle().take(50) {
            let (tools, start) = (tools.clone(), Arc::clone(&start));
            racers.spawn(async move {
                start.wait().await;
                send(&tools).await
            });
        }
        let losers = racers.join_all().await.into_iter().filter(Result::is_err);
        let ids: Vec<_> = losers.map(pending).collect();
        assert_eq!(desk.journal.take().len(), approved);
        assert_eq!(ids, vec![ids[0].clone(); 50 - approved]);
        desk.approvals.approve(&ids[0]).await.unwrap();
    }
}

/// Gives `answer`, once an operator has decided the pending approval in the way given.
struct Overtaken(Approvals, Option<ApprovalState>, Approval);

#[async_trait]
impl Approver for Overtaken {
    async fn decide(&self, _: &ApprovalRequest) -> Result<Approval> {
        let Self(approvals, meanwhile, answer) = self;
        let waiting = approvals.list().await?.remove(0);
        match meanwhile {
            Some(ApprovalState::Approved) => drop(approvals.approve(waiting.id()).await?),
            Some(_) => drop(approvals.deny(waiting.id()).await?),
            None => {}
        }
        Ok(answer.clone())
    }
}

#[tokio::test]
async fn an_answer_on_the_spot_neither_leaves_a_second_run_nor_beats_a_stored_denial() {
    use ApprovalState::{Approved, Denied, Pending};
    let no = || Approval::Denied("no".into());
    for (meanwhile, answer, refusal, left) in [
        (None, Approval::Approved, None, None),
        (Some(Approved), Approval::Approved, None, None),
        (
            Some(Denied),
            Approval::Approved,
            Some(PermissionDenied),
            Some(Denied),
        ),
        (
            None,
            Approval::Undecided,
            Some(ApprovalRequired),
            Some(Pending),
        ),
        (Some(Approved), Approval::Undecided, None, None),
        (None, no(), Some(PermissionDenied), Some(Pending)),
    ] {
        let desk = Desk::new();
        pending(send(&desk.tools()).await);
        let approver = Overtaken(desk.approvals.clone(), meanwhile, answer);
        let outcome = send(&desk.builder().approver(approver).build().unwrap()).await;
        assert_eq!(outcome.err().map(|error| error.kind()), refusal);
        assert_eq!(desk.journal.take().len(), usize::from(refusal.is_none()));
        let listed = desk.approvals.list().await.unwrap();
        assert_eq!(listed.first().map(StoredApproval::state), left);
    }
}

#[tokio::test]
async fn only_an_undecided_call_is_stored_and_a_stored_yes_asks_nobody() {
    let desk = Desk::new();
    let saying = |answer: Approval| {
        let approver = move |_: &ApprovalRequest| answer.clone();
        desk.builder().approver(approver).build().unwrap()
    };
    let refusing = saying(Approval::Denied("no".into()));
    send(&saying(Approval::Approved)).await.unwrap();
    fails(send(&refusing).await, PermissionDenied, &[]);
    assert!(desk.records().await.is_empty());

    let id = pending(send(&saying(Approval::Undecided)).await);
    desk.approvals.approve(&id).await.unwrap();
    send(&refusing).await.unwrap();
    assert!(desk.records().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_store_in_trouble_fails_ask_calls_closed_and_other_calls_go_on() {
    for (trouble, problem) in [
        (Trouble::Fail, "it is down"),
        (Trouble::Hang, "`store_timeout` (10s)"),
        (Trouble::Panic, "blew up"),
    ] {
        for method in ["get", "insert", "remove"] {
            let desk = Desk::new();
            let tools = desk.tools();
            if method != "insert" {
                desk.approvals
                    .approve(&pending(send(&tools).await))
                    .await
                    .unwrap();
            }
            *desk.store.trouble.lock() = Some((method, trouble));
            let (asked, free) = tokio::join!(send(&tools), text_of(&tools, "free"));
            let error = fails(
                asked,
                ErrorKind::StoreUnavailable,
                &["was not run", problem],
            );
            assert!(!error.may_have_run() && desk.journal.take().is_empty());
            assert_eq!(free, "ran");

            *desk.store.trouble.lock() = None;
            assert_eq!(send(&tools).await.is_ok(), method != "insert");
        }
    }
}
