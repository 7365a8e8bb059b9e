//! Every trait that users may implement, once with all its methods and once with the fewest.

use std::sync::{Arc, Mutex};

use futures_util::stream;
use http::request::Parts;
use http::{HeaderMap, HeaderName, Request, Response, StatusCode};
use serde_json::{Value, json};
use toolrack_agent::{
    AgentExt, Model, ModelEvent, ModelFailure, ModelRequest, ModelStream, RuntimeExt, StopReason,
    ToolUse, Usage,
};
use toolrack_core::{
    Agent, AgentView, Approval, ApprovalRequest, Approver, AuditRecord, AuditSink, BeforeRun,
    CredentialProvider, Error, FnTool, Hook, Insertion, IntoOutput, Json, JsonObject,
    MemoryCredentials, MemoryStore, OnError, Output, Plugin, PluginConfig, Progress, Propagator,
    Record, Result, Run, Runtime, Secret, Setup, Skill, SkillListing, SkillSource, Store, Tool,
    ToolCall, ToolDefinition, ToolFeed, async_trait,
};
use toolrack_http::{
    Auth, AuthStrategy, Authentication, Body, Challenge, Host, Identity, Middleware,
    OutgoingRequest, Route, Signer, StrategyProfile, bearer_token, respond,
};
use toolrack_protocol_mcp_client::Server;
use toolrack_testkit::credentials::{self, Backend};
use toolrack_testkit::mcp::MockServer;
use tower::ServiceExt;
use tracing::Span;

/// Implements every method, and notes those that are called.
#[derive(Clone, Default)]
struct Full(Arc<Mutex<Vec<&'static str>>>);

impl Full {
    fn note<T>(&self, method: &'static str, answer: T) -> T {
        self.0.lock().unwrap().push(method);
        answer
    }

    fn assert_called(&self, methods: &str) {
        let called = self.0.lock().unwrap();
        for method in methods.split_whitespace() {
            assert!(called.contains(&method), "no {method} in {called:?}");
        }
    }
}

/// Implements only what it must, so a new method without a default breaks it.
#[derive(Debug, Default)]
struct Least {
    store: MemoryStore,
    secrets: MemoryCredentials,
}

struct Deploy(ToolDefinition, Full);

#[async_trait]
impl Tool for Deploy {
    fn definition(&self) -> &ToolDefinition {
        &self.0
    }

    async fn call(&self, call: ToolCall) -> Result<Output> {
        call.report(Progress::new(1.0).with_total(2.0).with_message("half"));
        Ok(Output::from_text(call.credential("token").await?.expose()))
    }

    fn hook(&self) -> Option<&dyn Hook> {
        Some(&self.1)
    }

    fn credential_provider(&self) -> Option<&dyn CredentialProvider> {
        Some(&self.1)
    }
}

struct Ping(ToolDefinition);

#[async_trait]
impl Tool for Ping {
    fn definition(&self) -> &ToolDefinition {
        &self.0
    }

    async fn call(&self, _: ToolCall) -> Result<Output> {
        Ok(Output::empty())
    }
}

impl IntoOutput for Full {
    fn into_output(self) -> Result<Output> {
        Output::from_structured(&json!({"full": true}))
    }

    fn schema() -> Option<Json> {
        Some(json!({"type": "object"}).into())
    }
}

impl IntoOutput for Least {
    fn into_output(self) -> Result<Output> {
        Ok(Output::error("least"))
    }
}

#[async_trait]
impl Plugin for Full {
    fn name(&self) -> &str {
        "full"
    }

    async fn init(&mut self, setup: &mut Setup) -> Result<()> {
        setup.add_tool(FnTool::new("full", "Gives all.", |(), _| async {
            Ok(Self::default())
        }));
        setup.add_tool(FnTool::new("least", "Gives little.", |(), _| async {
            Ok(Least::default())
        }));
        setup.add_feed(
            [Arc::new(Ping(ToolDefinition::new("ping", "Pings."))) as Arc<dyn Tool>]
                .into_iter()
                .collect(),
        );
        setup.announce_feed(ToolFeed::new());
        setup.add_hook(Least::default());
        setup.add_agent(Agent::new("spare"));
        setup.set_propagator(self.clone());
        setup.contribute(Route::from_fn("/who", who).action("who"));
        setup.contribute(Middleware::from_fn(
            async |request, next: toolrack_http::Next| next.run(request).await,
        ));
        let handle = setup.handle();
        setup.spawn(async move { handle.stopping().await });
        self.note("init", Ok(()))
    }

    fn check_agent(&self, agent: &AgentView) -> Result<()> {
        self.note(
            "check_agent",
            agent.plugin_config::<Value>("full").map(drop),
        )
    }

    async fn ready(&self) -> Result<()> {
        self.note("ready", Ok(()))
    }

    async fn resolve_agent_tools(&self, _: &AgentView) -> Result<Vec<ToolFeed>> {
        let definition = ToolDefinition::new("deploy", "Deploys.").with_credential("token");
        let feed = ToolFeed::new();
        feed.replace([Arc::new(Deploy(definition, self.clone())) as Arc<dyn Tool>]);
        self.note("resolve_agent_tools", Ok(vec![feed]))
    }

    fn skill_sources(&self, _: &AgentView) -> Result<Vec<Arc<dyn SkillSource>>> {
        Ok(vec![Arc::new(self.clone()), Arc::new(Least::default())])
    }

    async fn close(&self) -> Result<()> {
        self.note("close", Ok(()))
    }
}

async fn who(request: Request<Body>) -> Response<Body> {
    respond::text(
        StatusCode::OK,
        request.extensions().get::<Identity>().unwrap().caller(),
    )
}

impl Plugin for Least {
    fn name(&self) -> &str {
        "least"
    }
}

impl PluginConfig for Full {
    fn plugin(&self) -> &str {
        "full"
    }

    fn to_json(&self) -> Json {
        self.note("to_json", json!({}).into())
    }
}

#[async_trait]
impl Hook for Full {
    async fn before_run(&self, _: &Run, _: &Json) -> Result<BeforeRun> {
        self.note("before_run", Ok(BeforeRun::Continue))
    }

    async fn after_run(&self, _: &Run, _: &Json, output: Output) -> Result<Output> {
        self.note("after_run", Ok(output))
    }

    async fn on_error(&self, _: &Run, _: &Json, _: &Error) -> OnError {
        OnError::Continue
    }

    async fn on_suspend(&self, _: &Run, _: &Json, _: &Error) {}
}

impl Hook for Least {}

#[async_trait]
impl Approver for Full {
    async fn decide(&self, _: &ApprovalRequest) -> Result<Approval> {
        self.note("decide", Ok(Approval::Approved))
    }
}

impl AuditSink for Full {
    fn record(&self, record: &AuditRecord<'_>) -> Result<()> {
        self.note(
            "record",
            serde_json::from_str::<Value>(&record.to_line(true))
                .map(drop)
                .map_err(Error::from),
        )
    }
}

#[async_trait]
impl CredentialProvider for Full {
    async fn get(&self, _: &str) -> Result<Secret> {
        self.note("get", Ok("s3cret".into()))
    }

    async fn invalidate(&self, _: &str) {}
}

#[async_trait]
impl CredentialProvider for Least {
    async fn get(&self, name: &str) -> Result<Secret> {
        self.secrets.get(name).await
    }
}

#[async_trait]
impl Backend for Least {
    async fn put(&self, name: &str, value: &str) {
        self.secrets.set(name, value);
    }

    async fn remove(&self, name: &str) {
        self.secrets.remove(name);
    }
}

#[async_trait]
impl Store for Least {
    async fn get(&self, collection: &str, key: &str) -> Result<Option<Record>> {
        self.store.get(collection, key).await
    }

    async fn insert(
        &self,
        collection: &str,
        record: &Record,
        limit: Option<u32>,
    ) -> Result<Insertion> {
        self.store.insert(collection, record, limit).await
    }

    async fn replace(&self, collection: &str, record: &Record, revision: i64) -> Result<bool> {
        self.store.replace(collection, record, revision).await
    }

    async fn remove(&self, collection: &str, key: &str, revision: i64) -> Result<bool> {
        self.store.remove(collection, key, revision).await
    }

    async fn list(
        &self,
        collection: &str,
        group: Option<&str>,
        after: &str,
        limit: u32,
    ) -> Result<Vec<Record>> {
        self.store.list(collection, group, after, limit).await
    }
}

#[async_trait]
impl SkillSource for Full {
    fn name(&self) -> &str {
        "full"
    }

    async fn list(&self) -> Result<SkillListing> {
        let mut listing = SkillListing::new();
        listing.add(Skill::new("ship-it", "Ships things.")?);
        listing.skip("old", "it is an archive");
        Ok(listing)
    }

    async fn load(&self, _: &str) -> Result<String> {
        Ok("Ship.".to_owned())
    }

    async fn read_resource(&self, _: &str, resource: &str) -> Result<Output> {
        Ok(Output::from_text(resource))
    }

    async fn run_script(&self, _: &str, script: &str, _: &Json) -> Result<Output> {
        Ok(Output::from_text(script))
    }
}

#[async_trait]
impl SkillSource for Least {
    fn name(&self) -> &str {
        "least"
    }

    async fn list(&self) -> Result<SkillListing> {
        Ok(SkillListing::new())
    }

    async fn load(&self, _: &str) -> Result<String> {
        Ok(String::new())
    }
}

impl Propagator for Full {
    fn inject(&self, _: &Span, meta: &JsonObject) -> JsonObject {
        meta.with("traceparent", json!("00"))
    }

    fn extract(&self, _: &JsonObject, _: &Span) {}
}

#[async_trait]
impl Model for Full {
    fn name(&self) -> &str {
        "full"
    }

    fn max_tools(&self) -> Option<usize> {
        Some(128)
    }

    async fn stream(&self, request: &ModelRequest) -> Result<ModelStream, ModelFailure> {
        let said = match request.messages().len() {
            1 => ModelEvent::ToolUse(ToolUse::new("c1", "deploy", "{}")),
            _ => ModelEvent::Text("Live.".to_owned()),
        };
        let events = [
            ModelEvent::Alive,
            said,
            ModelEvent::Payload(Json::NULL),
            ModelEvent::Usage(Usage::new(3, 1)),
            ModelEvent::End(StopReason::Finished),
        ];
        Ok(Box::pin(stream::iter(events.map(Ok))))
    }
}

#[async_trait]
impl Model for Least {
    fn name(&self) -> &str {
        "least"
    }

    async fn stream(&self, _: &ModelRequest) -> Result<ModelStream, ModelFailure> {
        Err(ModelFailure::permanent("it has nothing to say"))
    }
}

#[async_trait]
impl AuthStrategy for Full {
    async fn authenticate(&self, head: &Parts) -> Result<Authentication> {
        let token = bearer_token(&head.headers, &HeaderName::from_static("x-name"));
        Ok(token.map_or(Authentication::NotMine, |name| {
            Identity::qualified(["full"], name).into()
        }))
    }

    fn challenge(&self, _: &Parts) -> Challenge {
        Challenge::new("Name").param("realm", "shop")
    }

    fn profile(&self) -> Result<StrategyProfile> {
        let about = Route::from_fn("/about", async |_| Response::new(Body::empty())).public();
        let profile = StrategyProfile::new().credential_header(HeaderName::from_static("x-name"));
        Ok(profile.agents(["spare"]).namespace("names").route(about))
    }
}

#[async_trait]
impl AuthStrategy for Least {
    async fn authenticate(&self, _: &Parts) -> Result<Authentication> {
        Ok(Authentication::NotMine)
    }
}

#[async_trait]
impl Signer for Full {
    async fn sign(&self, request: &mut OutgoingRequest) -> Result<()> {
        request.set_header(
            "x-signature",
            &format!("{} {}", request.method(), request.url().path()).into(),
        )
    }

    async fn refused(&self, _: &OutgoingRequest, _: &HeaderMap) -> Result<()> {
        Ok(())
    }
}

#[async_trait]
impl Signer for Least {
    async fn sign(&self, _: &mut OutgoingRequest) -> Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn a_runtime_runs_on_parts_of_our_own() {
    let (full, host) = (Full::default(), Host::embedded());
    let service = host.service();
    let rack = Runtime::builder()
        .plugin(full.clone())
        .plugin(Least::default())
        .plugin(toolrack_agent::Agents::new())
        .plugin(
            Auth::new()
                .strategy(Least::default())
                .strategy(full.clone()),
        )
        .plugin(host)
        .agent(
            Agent::new("ops")
                .model(full.clone())
                .with(full.clone())
                .ask("plugin:full/deploy"),
        )
        .agent(Agent::new("mute").model(Least::default()))
        .approver(full.clone())
        .audit(full.clone())
        .store(Least::default())
        .start()
        .await
        .unwrap();

    assert_eq!(
        rack.run("ops", "Go.").thread("t").await.unwrap().text(),
        "Live."
    );
    assert_eq!(
        rack.run("mute", "Go.").await.unwrap_err().code(),
        "MODEL_ERROR"
    );
    assert_eq!(
        rack.skills("ops").await.unwrap().skills()[0].name(),
        "ship-it"
    );
    let tools = rack.tools("ops").await.unwrap();
    for (tool, text) in [
        ("deploy", "s3cret"),
        ("ping", ""),
        ("least", "least"),
        ("full", r#"{"full":true}"#),
    ] {
        assert_eq!(tools.call(tool, json!({})).await.unwrap().text(), text);
    }
    let request = Request::get("http://localhost/who").header("x-name", "ann");
    let response = service
        .oneshot(request.body(Body::empty()).unwrap())
        .await
        .unwrap();
    assert_eq!(response.into_body().bytes().await.unwrap(), "full#ann\n");

    rack.stop().await.unwrap();
    full.assert_called("init to_json check_agent ready resolve_agent_tools before_run decide get after_run record close");
}

#[tokio::test]
async fn signers_of_our_own_sign_each_request() {
    let server = MockServer::new().start();
    let signed = Server::http("a", server.listen().await.unwrap())
        .signer(Least::default())
        .signer(Full::default());
    signed.connect().await.unwrap().close().await;
    assert_eq!(
        server.record().seen().requests("tools/list")[0].header("x-signature"),
        Some("POST /mcp")
    );
}

#[tokio::test]
async fn the_contract_suites_take_parts_of_our_own() {
    let least = Least::default();
    credentials::check(&least, &least).await;
    let shared = Arc::new(least);
    toolrack_testkit::store::check(|| Arc::clone(&shared)).await;
}
