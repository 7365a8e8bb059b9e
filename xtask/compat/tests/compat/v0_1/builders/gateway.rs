//! The host, its auth and the protocols that it serves.

use std::time::SystemTime;

use http::{Request, Response};
use serde_json::json;
use toolrack_agent::RuntimeBuilderExt;
use toolrack_auth_api_key::{ApiKey, ApiKeys};
use toolrack_auth_jwt::{Algorithm, Expected, Jwt};
use toolrack_auth_oauth2::BearerTokens;
use toolrack_core::{Agent, Cancellation, JsonObject, MemoryStore, Result, Runtime};
use toolrack_http::{Auth, Body, Host, Identity, Middleware, Route};
use toolrack_protocol_a2a_server::A2aServer;
use toolrack_protocol_ag_ui::AgUi;
use toolrack_protocol_mcp_client::Server;
use toolrack_protocol_mcp_server::McpServer;
use toolrack_testkit::model::ScriptedModel;
use tower::ServiceExt;

use super::{MIB, MINUTE, Order, ship};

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
