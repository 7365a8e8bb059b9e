//! Every builder, with every setter.

use std::time::{Duration, SystemTime};

use http::{Request, Response};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tempfile::TempDir;
use toolrack_adapter_agentxchain::{Project, TurnRequest};
use toolrack_agent::{
    AgentExt, Agents, Delegates, RunEventKind, RunLimits, RuntimeBuilderExt, RuntimeExt, Task,
};
use toolrack_auth_api_key::{ApiKey, ApiKeySigner, ApiKeys};
use toolrack_auth_jwt::{Algorithm, Expected, Jwks, Jwt};
use toolrack_auth_oauth2::{AuthMethod, BearerTokens, ClientCredentials, JwtIssuer, SecretSource};
use toolrack_config::{Config, DEFAULT_AGENT, Scope};
use toolrack_core::{
    Agent, Approval, ApprovalRequest, AuditFile, Backoff, CallContext, Cancellation, Content,
    CredentialChain, CredentialProvider, EnvCredentials, ErrorKind, FileCredentials, FnTool, Hook,
    JsonObject, Limits, Lock, MemoryCredentials, MemoryStore, Origin, Output, Permissions, Record,
    Result, Rule, RunSpec, Runtime, Store, ToolDefinition, ToolFeed, ToolSet, Verdict,
};
use toolrack_formats::{Structured, Vendor, VendorTools, ViewOptions};
use toolrack_http::{Auth, Body, Host, Identity, Middleware, Route, signer_fn};
use toolrack_model_genai::{GenaiModel, Provider};
use toolrack_otel::Otel;
use toolrack_protocol_a2a_server::A2aServer;
use toolrack_protocol_ag_ui::{AgUi, EventMapper};
use toolrack_protocol_mcp_client::import::ServerList;
use toolrack_protocol_mcp_client::{self as mcp, External, McpClient, Protocol, Server, Transport};
use toolrack_protocol_mcp_server::McpServer;
use toolrack_provider_vault::{KvVersion, Vault};
use toolrack_store_sql::SqlStore;
use toolrack_testkit::mcp::{Fault, HttpMode, MockServer, MockTool, Revision, Step};
use toolrack_testkit::model::{Reply, ScriptedModel};
use tower::ServiceExt;

const MINUTE: Duration = Duration::from_secs(60);
const MIB: usize = 1 << 20;
/// Nothing listens here, and nothing below connects to it.
const NOWHERE: &str = "http://127.0.0.1:9/";

#[derive(Serialize, Deserialize, JsonSchema)]
struct Order {
    lamps: u32,
}

struct Quiet;

impl Hook for Quiet {}

fn secrets() -> MemoryCredentials {
    MemoryCredentials::new().with("token", "s3cret")
}

fn ship() -> FnTool {
    FnTool::new("ship", "Ships lamps.", |order: Order, _| async {
        Ok(order)
    })
    .with_hook(Quiet)
    .with_credential("token")
    .with_credential_provider(secrets())
    .with_retry_safe(false)
    .with_max_duration(MINUTE)
}

fn limits() -> Limits {
    Limits::new()
        .hook_timeout(MINUTE)
        .approval_timeout(MINUTE)
        .approval_lifetime(MINUTE)
        .max_pending_approvals(9)
        .store_timeout(MINUTE)
        .drain_timeout(MINUTE)
        .close_timeout(MINUTE)
        .event_capacity(64)
}

fn view() -> ViewOptions {
    ViewOptions::new()
        .max_text_bytes(MIB)
        .max_images(2)
        .max_image_bytes(MIB)
        .structured(Structured::IfNoText)
}

fn approve(_: &ApprovalRequest) -> Approval {
    Approval::Approved
}

#[tokio::test]
async fn a_tool_set_with_its_policy() -> Result<()> {
    let folder = TempDir::new()?;
    let definition = ToolDefinition::new("look", "Looks.")
        .with_input_schema(json!({"type": "object"}))
        .with_output_schema(json!({"type": "object"}))
        .with_details(JsonObject::new())
        .with_origin(Origin::Tool)
        .with_server("shop", "Look")
        .with_credential("token")
        .with_retry_safe(true)
        .with_max_duration(MINUTE);
    let mut lock = Lock::new();
    lock.add(&definition);
    let look = FnTool::from_definition(definition, |_| async {
        Ok(Output::empty()
            .with_content([
                Content::from_text("Lamps."),
                Content::from_audio(b"", "audio/wav"),
            ])
            .with_structured(json!({}))
            .with_meta(json!({})))
    });
    let many = json!({"properties": {"lamps": {"minimum": 5}}});
    let permissions = Permissions::new()
        .allow("tool:*")
        .ask("tool:ship")
        .deny("tool:scrap")
        .rule(Rule::deny("tool:ship").when(many))
        .rule(Rule::ask("tool:ship").unless(json!({"required": ["lamps"]})));
    let files = FileCredentials::new(folder.path())
        .allow_any_path()
        .max_bytes(MIB)
        .timeout(MINUTE);
    let tools = ToolSet::builder()
        .tool(ship())
        .tool(look)
        .feed(ToolFeed::new())
        .permissions(permissions)
        .hook(Quiet)
        .approver(approve)
        .credentials(
            CredentialChain::new()
                .or(EnvCredentials::new().prefix("SHOP_"))
                .or(files)
                .or(secrets()),
        )
        .store(MemoryStore::new())
        .lock(lock.to_string().parse()?)
        .audit(AuditFile::open(folder.path().join("audit"))?.record_arguments(true))
        .limits(limits())
        .validate_output(true)
        .build()?;

    let context = CallContext::new()
        .with_caller("ann")
        .with_run_id("r")
        .with_call_id("c")
        .with_value("tenant", json!(7))
        .with_meta(JsonObject::new())
        .with_cancellation(Cancellation::new())
        .with_approver(approve)
        .with_extension(7_u8)
        .on_progress(|_| {});
    let shipped: Order = tools
        .call_with("ship", json!({"lamps": 2}), context.clone())
        .await?
        .into_result()?
        .parse()?;
    assert_eq!(shipped.lamps, 2);
    assert_eq!(
        tools.explain("ship", json!({"lamps": 9}))?.verdict(),
        Verdict::Deny
    );
    assert_eq!(
        tools.only(["look"]).call("look", json!({})).await?.text(),
        "Lamps."
    );
    let spec = RunSpec::task("tidy").context(context).hook(Quiet);
    assert_eq!(
        tools
            .run(spec, json!("x"), async |_, _| Ok(Output::from_text(
                "Tidy."
            )))
            .await?
            .text(),
        "Tidy."
    );

    let audit = std::fs::read_to_string(folder.path().join("audit"))?;
    let line: serde_json::Value = serde_json::from_str(audit.lines().next().unwrap())?;
    assert_eq!(
        (&line["caller"], &line["outcome"], &line["arguments"]),
        (&json!("ann"), &json!("OK"), &json!({"lamps": 2}))
    );

    let vendor = VendorTools::portable(&tools, Vendor::Anthropic)?
        .view(view())
        .max_concurrent_calls(2);
    let reply = json!({"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "ship", "input": {"lamps": 1}}]});
    assert_eq!(
        vendor.dispatch(reply).await?.calls()[0].view().text(),
        r#"{"lamps":1}"#
    );
    Ok(())
}

#[tokio::test]
async fn mcp_servers() -> Result<()> {
    let echo = MockTool::new("Echo", [Step::Echo])
        .description("Echoes.")
        .input_schema(json!({"type": "object"}))
        .field("title", json!("Echo"));
    let mock = MockServer::new()
        .name("mock")
        .revisions([Revision::V2025_11_25])
        .capabilities(json!({"tools": {}}))
        .tools([])
        .tool(echo)
        .page_size(1)
        .resource("a://b", "text")
        .http(HttpMode::Sse)
        .sessions(true)
        .path("/tools")
        .fault(Fault::NoCacheHints)
        .start();
    let url = mock.listen().await?;
    let shop = Server::http("shop", &url)
        .header("x-tenant", "7")
        .signer(ApiKeySigner::new("key").header("x-key"))
        .signer(ApiKeySigner::from_provider(secrets(), "token"))
        .signer(signer_fn(async |request| Ok(request)))
        .redact("s3cret")
        .include(["*"])
        .exclude(["Drop*"])
        .rename("Echo", "say")
        .retry_safe(["Echo"])
        .skills(false)
        .protocol(Protocol::V2025_11_25)
        .required(true)
        .reconnect(true)
        .startup_timeout(MINUTE)
        .probe_timeout(MINUTE)
        .timeout(MINUTE)
        .max_duration(MINUTE)
        .max_message_bytes(MIB)
        .max_depth(64)
        .max_tools(9);
    let client = McpClient::new()
        .server(shop)
        .servers([Server::stream("piped", mock.connect())]);
    let connections = client.connections();
    let wiki = External::new("wiki", &url)
        .header("x-key", "key")
        .redact("key");
    let rack = Runtime::builder()
        .plugin(client)
        .agent(Agent::new("clerk").with(mcp::servers(["shop", "piped"]).external(wiki)))
        .start()
        .await?;

    let tools = rack.tools("clerk").await?;
    let list = tools.list();
    let ids: Vec<_> = list.iter().map(|tool| tool.id().as_str()).collect();
    assert_eq!(
        ids,
        [
            "plugin:mcp_client/piped__echo",
            "plugin:mcp_client/shop__say",
            "plugin:mcp_client/wiki__echo"
        ]
    );
    assert_eq!(
        connections.get("shop").unwrap().status().protocol(),
        Some("2025-11-25")
    );
    rack.stop().await?;

    let child = Server::stdio("files", "npx")
        .arg("-y")
        .args(["server"])
        .env("A", "b")
        .pass_env("C")
        .inherit_env(false)
        .cwd(".");
    let legacy = Server::sse("old", NOWHERE)
        .sse_endpoint(NOWHERE)
        .ca_certificate("");
    let reopened = Server::streams("again", move || std::future::ready(Ok(mock.connect())));
    let list = ServerList::parse(r#"{"mcpServers": {"A b": {"url": "${URL}"}}}"#, ".mcp.json")?;
    let imported = list.entries()[0].server_with(|_| Some(NOWHERE.to_owned()))?;
    assert_eq!(
        [child, legacy, reopened, imported].map(|server| server.transport()),
        [
            Transport::Stdio,
            Transport::Sse,
            Transport::Stream,
            Transport::Http
        ]
    );
    Ok(())
}

#[tokio::test]
async fn agents_and_tasks() -> Result<()> {
    let model = ScriptedModel::from_fn(|_| Reply::text(r#"{"lamps":3}"#).usage(5, 2));
    let run_limits = RunLimits::new()
        .max_steps(5)
        .max_repairs(1)
        .max_depth(2)
        .max_calls_per_step(4)
        .max_concurrent_calls(2)
        .retries(Backoff::new(1).first_delay(MINUTE).max_delay(MINUTE))
        .max_retry_after(MINUTE)
        .idle_timeout(MINUTE)
        .answer_timeout(MINUTE)
        .skills_timeout(MINUTE)
        .max_input_bytes(MIB)
        .max_answer_bytes(MIB)
        .max_thread_bytes(MIB)
        .max_threads(9)
        .thread_lifetime(MINUTE)
        .max_suspended_bytes(MIB)
        .suspended_lifetime(MINUTE)
        .view(view())
        .portable_schemas(true);
    let task = Task::new("count", "Counts.")
        .prompt("Count.")
        .model(model.clone())
        .input_schema(json!({}))
        .output_schema(json!({}))
        .input::<Order>()
        .output::<Order>()
        .hook(Quiet);
    let clerk = Agent::new("clerk")
        .model(model.clone())
        .prompt("Sell.")
        .description("Sells.")
        .input_schema(json!({}))
        .output_schema(json!({}))
        .input::<Order>()
        .output::<Order>()
        .max_steps(3)
        .run_limits(run_limits.clone())
        .hook(Quiet)
        .tool(ship())
        .permissions(Permissions::new())
        .allow("tool:*")
        .ask("tool:ship")
        .deny("tool:scrap")
        .extension(7_u8);
    let lead = Agent::new("lead").with(Delegates::new().agent("clerk").task("count"));
    let rack = Runtime::builder()
        .model(model)
        .run_limits(run_limits)
        .plugin(Agents::new().task(task.clone()))
        .agent(clerk)
        .agent(lead)
        .agent(Agent::new("raw").plugin_config("agents", json!({})))
        .tool(FnTool::new("now", "Tells the time.", |(), _| async {
            Ok("noon")
        }))
        .permissions(Permissions::new())
        .hook(Quiet)
        .approver(approve)
        .credentials(secrets())
        .store(MemoryStore::new())
        .lock(Lock::new())
        .limits(limits())
        .validate_output(false)
        .extension(7_u8)
        .start()
        .await?;

    let counted = rack
        .run_task("lead", &task, json!({"lamps": 1}))
        .context(CallContext::new())
        .await?;
    assert_eq!(counted.parse::<Order>()?.lamps, 3);
    let mut events = rack
        .run("clerk", json!({"lamps": 1}))
        .context(CallContext::new())
        .thread("t")
        .id("r")
        .stream();
    let (mut mapper, mut last) = (
        EventMapper::new("t", "r").allow_self_approval(false),
        Vec::new(),
    );
    while let Some(event) = events.recv().await {
        last = mapper.map(&event);
        if let RunEventKind::RunEnd { usage, .. } = event.kind() {
            assert_eq!((usage.input_tokens(), usage.output_tokens()), (5, 2));
        }
    }
    assert_eq!(
        last.last().unwrap().get_string("type").as_deref(),
        Some("RUN_FINISHED")
    );
    assert_eq!(
        rack.run("lead", "Go.")
            .skill("none")
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::SkillNotFound
    );
    assert_eq!(
        Delegates::new()
            .skill("clerk", "none")
            .tools(&rack.handle())
            .await
            .err()
            .map(|error| error.kind()),
        Some(ErrorKind::SkillNotFound)
    );
    rack.stop().await
}

#[tokio::test]
async fn a_gateway_and_its_routes() -> Result<()> {
    let host = Host::bind("127.0.0.1:0")
        .allowed_hosts(["tools.test"])
        .allowed_origins(["https://app.test"])
        .allow_unauthenticated(false)
        .max_body_bytes(MIB)
        .max_in_flight(9)
        .max_connections(9)
        .header_timeout(MINUTE)
        .body_timeout(MINUTE)
        .drain_timeout(MINUTE);
    let (listening, service) = (host.handle(), host.service());
    let keys = ApiKeys::new([ApiKey::new("key")
        .name("ann")
        .agent("clerk")
        .may_run(["clerk"])
        .actions(["mcp", "ag_ui", "a2a"])])?
    .header("x-key")?;
    let jwt = Jwt::shared_secret(
        "a shared secret of at least 32 bytes",
        Expected::issuer("https://id.test").and_audience("tools"),
    )?
    .algorithms([Algorithm::HS256])?
    .leeway(MINUTE)
    .header("authorization")?
    .agent("clerk")
    .may_run(["clerk"])
    .grant(Some);
    let tokens = BearerTokens::new("https://tools.test/mcp", jwt)?.require_scope("tools");
    let server = McpServer::agent("clerk")
        .only(["ship"])
        .path("/mcp")
        .server_info("shop", "1")
        .instructions("Ship.")
        .max_message_bytes(MIB)
        .max_depth(64)
        .max_in_flight(9)
        .max_subscriptions(9)
        .max_batch(9)
        .until(Cancellation::new());
    let a2a = A2aServer::new("clerk")
        .path("/a2a")
        .url("https://tools.test/a2a")
        .version("2.0.0")
        .public_card(true)
        .allow_self_approval(false)
        .max_running(9)
        .max_followers(9)
        .max_tasks(9)
        .max_message_bytes(MIB)
        .task_lifetime(60 * MINUTE)
        .sync_interval(MINUTE)
        .lease(4 * MINUTE);
    let rack = Runtime::builder()
        .model(ScriptedModel::new([]))
        .store(MemoryStore::new())
        .agent(Agent::new("clerk").tool(ship()))
        .plugin(server)
        .plugin(a2a)
        .plugin(
            AgUi::new(["clerk"])
                .prefix("/ag-ui")
                .allow_self_approval(false),
        )
        .plugin(
            Auth::new()
                .strategy(keys)
                .strategy(tokens)
                .authorize(|_, action| action != "admin"),
        )
        .plugin(host)
        .start()
        .await?;

    for (path, status) in [
        ("/healthz", 200),
        ("/readyz", 200),
        ("/.well-known/agent-card.json", 200),
        ("/.well-known/oauth-protected-resource/mcp", 200),
        ("/mcp", 405),
        ("/a2a", 405),
        ("/ag-ui/clerk", 405),
        ("/other", 404),
    ] {
        let request = Request::get(format!("http://tools.test{path}")).header("x-key", "key");
        let Ok(response) = service
            .clone()
            .oneshot(request.body(Body::empty()).unwrap())
            .await;
        assert_eq!(response.status(), status, "{path}");
    }
    let url = format!("http://{}/mcp", listening.address().unwrap());
    let connection = Server::http("shop", url)
        .header("x-key", "key")
        .connect()
        .await?;
    assert_eq!(
        connection
            .tools()?
            .call("shop__ship", json!({"lamps": 1}))
            .await?
            .parse::<Order>()?
            .lamps,
        1
    );
    connection.close().await;

    let fine = tower::service_fn(async |_: Request<Body>| {
        Ok::<_, std::io::Error>(Response::new(Body::empty()))
    });
    assert_eq!(
        [Route::new("/a", fine).public(), Route::nest("/b", fine)]
            .each_ref()
            .map(Route::path),
        ["/a", "/b"]
    );
    let _layered = Middleware::new(tower::layer::util::Identity::new());
    let identity = Identity::new("ann")
        .with_agent("clerk")
        .with_may_run(["lead"])
        .with_actions(["mcp"])
        .with_claims(JsonObject::new())
        .with_expiry(SystemTime::now());
    assert!(identity.may_run("lead") && !identity.may_perform("a2a"));
    rack.stop().await
}

#[tokio::test]
async fn clients_of_other_services() -> Result<()> {
    ClientCredentials::with_secret("id", SecretSource::provider(secrets(), "token"))
        .token_url(NOWHERE)
        .scope("a")
        .audience("b")
        .resource("c")
        .field("d", "e")
        .auth_method(AuthMethod::Post)
        .default_lifetime(MINUTE)
        .timeout(MINUTE)
        .allow_http(false)
        .build()?;
    ClientCredentials::with_private_key("id", SecretSource::provider(secrets(), "pem"))
        .issuer(NOWHERE)
        .key_id("k")
        .assertion_audience("a")
        .build()?;
    let keys = Jwks::new(NOWHERE)
        .allow_http(false)
        .timeout(MINUTE)
        .max_bytes(MIB)
        .refresh_interval(10 * MINUTE)
        .cooldown(MINUTE)
        .outage_grace(MINUTE);
    assert_eq!(
        Jwt::jwks(keys.clone(), Expected::audience("tools"))?.audience(),
        Some("tools")
    );
    let vault = || {
        Vault::builder()
            .variables(|_| None)
            .address(NOWHERE)
            .auth_mount("approle")
            .namespace("a")
            .auth_namespace("b")
            .mount("secret")
            .kv_version(KvVersion::V1)
            .cache(MINUTE)
            .cache_capacity(9)
            .timeout(MINUTE)
            .max_response_bytes(MIB)
    };
    for login in [
        vault().token("t"),
        vault().token_file("token"),
        vault().approle("r", "s"),
        vault().approle_from("r", secrets(), "token"),
    ] {
        let _provider: Box<dyn CredentialProvider> = Box::new(login.build()?);
    }
    let model = || {
        GenaiModel::builder(Provider::OpenAi, "m")
            .base_url(NOWHERE)
            .max_tokens(9)
            .temperature(0.5)
            .send_output_schema(true)
            .max_answer_bytes(MIB)
    };
    model().api_key("key").build()?;
    model().api_key_from(secrets(), "token").build()?;
    let otel = Otel::builder()
        .endpoint(NOWHERE)
        .header("x-key", "key")
        .default_service_name("shop")
        .spans_of("shop")
        .record_content(false)
        .export_timeout(MINUTE)
        .flush_timeout(MINUTE);
    assert!(otel.build()?.is_some());

    let refused = [
        ClientCredentials::with_assertion("id", "jwt")
            .token_url(NOWHERE)
            .ca_certificate("no PEM")
            .build()
            .err(),
        Jwt::jwks(keys.ca_certificate("no PEM"), Expected::issuer("id")).err(),
        JwtIssuer::new(NOWHERE)
            .timeout(MINUTE)
            .allow_http(false)
            .ca_certificate("no PEM")
            .tokens_for("tools")
            .await
            .err(),
        vault().token("t").ca_certificate("no PEM").build().err(),
    ];
    assert_eq!(
        refused.map(|error| error.map(|error| error.kind())),
        [Some(ErrorKind::InvalidConfig); 4]
    );
    Ok(())
}

#[tokio::test]
async fn files_and_plans() -> Result<()> {
    let folder = TempDir::new()?;
    let store =
        SqlStore::new(format!("sqlite://{}/state.db", folder.path().display()))?.timeout(MINUTE);
    let record = Record::new("k", json!(1))
        .with_group("g")
        .with_expiry(SystemTime::now() + 60 * MINUTE)
        .with_revision(7);
    store.insert("mine", &record, None).await?;
    assert_eq!(
        store.get("mine", "k").await?.map(|found| found.revision()),
        Some(7)
    );

    let result = json!({"schema_version": "1.0", "turn_id": "t", "status": "completed"});
    let mock = MockServer::new()
        .tool(MockTool::new(
            "agentxchain_turn",
            [Step::Text(result.to_string())],
        ))
        .start();
    let url = mock.listen().await?;
    let config = Config::parse(
        &format!("servers.a.url = '{url}'"),
        folder.path().join("toolrack.toml"),
    )?;
    let plan = config
        .plan(&Scope::agent(DEFAULT_AGENT).server("a").tool("a__echo"))
        .await?;
    let rack = plan
        .with(|builder| builder.tool(ship()))
        .wait_for_optional(true)
        .without_audit()
        .cancellation(Cancellation::new())
        .start()
        .await?;
    assert_eq!(
        rack.tools(DEFAULT_AGENT)
            .await?
            .call("a__echo", json!({"n": 1}))
            .await?
            .text(),
        r#"{"n":1}"#
    );
    let checks = Config::single(Server::http("a", &url))?
        .plan(&Scope::all())
        .await?
        .check()
        .await?;
    assert!(checks[0].outcome().is_ok());
    assert_eq!(
        config.plan(&Scope::run("nobody")).await.unwrap_err().kind(),
        ErrorKind::AgentNotFound
    );
    assert_eq!(
        config.plan_stdio(DEFAULT_AGENT).await?.served_agent(),
        DEFAULT_AGENT
    );
    config
        .plan_http(DEFAULT_AGENT, Host::embedded())
        .await?
        .start()
        .await?
        .stop()
        .await?;

    let path = folder.path().join("agentxchain.json");
    std::fs::write(
        &path,
        json!({"runtimes": {"dev": {"type": "mcp", "url": url}}}).to_string(),
    )?;
    let request = TurnRequest::new("r", "t", "dev", "qa").with("prompt", "Fix it.")?;
    let report = Project::load(path)?
        .timeout(Project::DEFAULT_TIMEOUT)
        .turn("dev", &request)
        .await?;
    assert_eq!(json!(report.result()), result);
    rack.stop().await
}
