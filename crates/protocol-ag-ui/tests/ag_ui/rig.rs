//! A front end, and the agents behind it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use http::{Request, Response};
use serde_json::{Value, json};
use toolrack_agent::{AgentExt, Agents, Delegates, Router, RuntimeBuilderExt};
use toolrack_auth_api_key::{ApiKey, ApiKeys};
use toolrack_core::{Agent, Approvals, FnTool, MemoryStore, Runtime, RuntimeBuilder, Store};
use toolrack_http::{Auth, Body, Host, HostService};
use toolrack_protocol_a2ui::A2ui;
use toolrack_protocol_ag_ui::AgUi;
use toolrack_testkit::model::{Reply, ScriptedModel};
use tower::ServiceExt;

pub(crate) struct Rig {
    pub(crate) rack: Runtime,
    pub(crate) model: ScriptedModel,
    pub(crate) operator: Approvals,
    refunds: Arc<AtomicUsize>,
    store: MemoryStore,
    host: HostService,
}

impl Rig {
    pub(crate) async fn new(replies: impl IntoIterator<Item = Reply>) -> Self {
        Self::with(replies, |plugin| plugin, |builder| builder).await
    }

    /// `clerk` has `count`, and `refund`, which asks. `artist` shows surfaces. `lead` calls both,
    /// and `front` routes to both.
    pub(crate) async fn with(
        replies: impl IntoIterator<Item = Reply>,
        plugin: fn(AgUi) -> AgUi,
        more: impl FnOnce(RuntimeBuilder) -> RuntimeBuilder,
    ) -> Self {
        let (model, store, host) = (
            ScriptedModel::new(replies),
            MemoryStore::new(),
            Host::embedded(),
        );
        let (refunds, service) = (Arc::<AtomicUsize>::default(), host.service());
        let made = Arc::clone(&refunds);
        let refund = FnTool::new("refund", "Refunds.", move |_: Value, _call| {
            std::future::ready(Ok(made.fetch_add(1, Ordering::SeqCst) + 1))
        });
        let count = FnTool::new("count", "Counts.", |_: Value, _call| async { Ok("12") });
        let keys = ApiKeys::new([
            ApiKey::new("the-api-key-of-ann")
                .name("ann")
                .agent("clerk")
                .may_run(["lead", "front", "artist"]),
            ApiKey::new("the-api-key-of-bob")
                .name("bob")
                .agent("clerk")
                .may_run(["front"]),
            ApiKey::new("the-api-key-of-kim")
                .name("kim")
                .agent("clerk")
                .actions(["ag_ui"]),
            ApiKey::new("the-api-key-of-mcp-only")
                .agent("clerk")
                .actions(["mcp"]),
        ]);
        let builder = Runtime::builder()
            .model(model.clone())
            .store(store.clone())
            .agent(
                Agent::new("clerk")
                    .tool(count)
                    .tool(refund)
                    .ask("tool:refund"),
            )
            .agent(Agent::new("lead").with(Delegates::new().agent("clerk").agent("artist")))
            .agent(Agent::new("artist").with(A2ui))
            .agent(Agent::new("front").router(Router::new(["clerk", "artist"])))
            .plugin(A2ui)
            .plugin(Agents::new())
            .plugin(plugin(AgUi::new(["clerk", "lead", "front"])))
            .plugin(Auth::new().strategy(keys.unwrap()))
            .plugin(host);
        let rack = more(builder).start().await.unwrap();
        Self {
            rack,
            model,
            operator: Approvals::new(store.clone()),
            store,
            refunds,
            host: service,
        }
    }

    pub(crate) fn refunds(&self) -> usize {
        self.refunds.load(Ordering::SeqCst)
    }

    /// Does to an approval what the store does once its lifetime is over.
    pub(crate) async fn expire(&self, approval_id: &str) {
        // An id is its record's key and eight digits of salt.
        let key = &approval_id[..approval_id.len() - 8];
        let record = self.store.get("approvals", key).await.unwrap();
        let revision = record.unwrap().revision();
        let removed = self.store.remove("approvals", key, revision);
        assert!(removed.await.unwrap());
    }

    pub(crate) async fn post(
        &self,
        caller: &str,
        agent: &str,
        body: impl ToString,
    ) -> Response<Body> {
        let request = Request::post(format!("http://localhost/ag-ui/{agent}"));
        let request = request.header("authorization", format!("Bearer the-api-key-of-{caller}"));
        let request = request.body(Body::from(body.to_string())).unwrap();
        self.host.clone().oneshot(request).await.unwrap()
    }

    pub(crate) async fn run_as(&self, caller: &str, agent: &str, input: Value) -> Events {
        let response = self.post(caller, agent, input).await;
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        let body = response.into_body().bytes().await.unwrap();
        let lines = str::from_utf8(&body).unwrap().lines();
        let data = lines.filter_map(|line| line.strip_prefix("data: "));
        Events(
            data.map(|data| serde_json::from_str(data).unwrap())
                .collect(),
        )
    }

    pub(crate) async fn run(&self, input: Value) -> Events {
        self.run_as("ann", "clerk", input).await
    }
}

pub(crate) fn says(text: &str) -> Value {
    let messages = json!([{"id": "u", "role": "user", "content": text}]);
    json!({"threadId": "t", "runId": format!("run {text}"), "messages": messages})
}

#[derive(Debug)]
pub(crate) struct Events(pub(crate) Vec<Value>);

impl Events {
    /// The types in order, with each stretch of one type given once.
    pub(crate) fn outline(&self) -> String {
        let mut types: Vec<_> = self
            .0
            .iter()
            .map(|event| event["type"].as_str().unwrap())
            .collect();
        types.dedup();
        types.join(" ")
    }

    pub(crate) fn all(&self, kind: &str, field: &str) -> Vec<&str> {
        let events = self.0.iter().filter(|event| event["type"] == kind);
        events.map(|event| event[field].as_str().unwrap()).collect()
    }

    pub(crate) fn last(&self) -> &Value {
        self.0.last().unwrap()
    }

    /// The type of the outcome, or the code of the error.
    pub(crate) fn ending(&self) -> &str {
        let last = self.last();
        last["outcome"]["type"]
            .as_str()
            .or(last["code"].as_str())
            .unwrap()
    }

    pub(crate) fn interrupts(&self) -> Vec<String> {
        let interrupts = self.last()["outcome"]["interrupts"].as_array();
        let interrupts = interrupts.unwrap_or_else(|| panic!("{self:?}")).iter();
        interrupts
            .map(|one| one["id"].as_str().unwrap().to_owned())
            .collect()
    }
}
