//! Calls go on while tokens expire and the client secret changes.

use std::time::{Duration, Instant};

use serde_json::json;
use tokio::task::JoinSet;
use toolrack_core::{Error, ToolSet};
use toolrack_protocol_mcp_client::Server;
use toolrack_testkit::mcp::{MockServer, MockTool, Step};

use crate::issuer::{AUDIENCE, Issuer};
use crate::toolrack::Toolrack;
use crate::vault_server::VaultServer;

const RUN: Duration = Duration::from_secs(30);
const LIFETIME: Duration = Duration::from_secs(5);
const CALLERS: usize = 16;

#[tokio::test]
async fn no_call_fails_while_tokens_expire_and_the_secret_rotates() {
    let (vault, issuer) = tokio::join!(VaultServer::start(), Issuer::start(LIFETIME));
    vault.put("apps/agent", json!({"secret": "first"})).await;
    issuer.set_secret("agent", "first").await;
    // Vault's own token runs out during the run too, before the secret has to be read again.
    let role = json!({"token_ttl": "5s", "token_max_ttl": "12s"});
    let (role_id, secret_id) = vault.approle(role).await;

    let work = MockTool::new("work", [Step::Sleep(Duration::from_millis(50)), Step::Echo]);
    let upstream = MockServer::new().tool(work).start();
    let guarded = Toolrack::new(&json!({
        "servers": {"up": {"url": upstream.listen().await.unwrap()}},
        "serve": {"jwt": {
            "jwks_url": issuer.jwks_url(), "issuer": issuer.url(), "audience": AUDIENCE,
            "leeway": "0s",
        }},
    }));
    let gateway = guarded.serve_http().await;
    let stranger = Toolrack::new(&json!({"servers": {"gateway": {"url": gateway.url}}}));
    assert_eq!(stranger.run(&["list"]).await.code, Some(3));

    // The long-lived client under test. With this cache, only a refusal makes it ask Vault again.
    let client = Toolrack::new(&json!({
        "vault": {
            "address": vault.address(), "cache": "1h",
            "approle": {"role_id": role_id, "secret_id": secret_id},
        },
        "servers": {"gateway": {"url": gateway.url, "oauth2": {
            "issuer": issuer.url(), "client_id": "agent", "scope": "tools",
            "resource": "",
            "client_secret": "${vault:apps/agent#secret}",
        }}},
    }));
    let started = Instant::now();
    let client = client.serve_http().await;
    let connection = Server::http("client", &client.url).connect().await.unwrap();
    let tools = ToolSet::builder().feed(connection.feed()).build().unwrap();

    let end = Instant::now() + RUN;
    let callers: JoinSet<_> = (0..CALLERS)
        .map(|id| call(tools.clone(), id, end))
        .collect();
    tokio::time::sleep(RUN / 2).await;
    vault.put("apps/agent", json!({"secret": "second"})).await;
    issuer.set_secret("agent", "second").await;
    let before_rotation = issuer.token_requests().await;
    let outcomes: Vec<_> = callers.join_all().await.into_iter().flatten().collect();

    let requests = issuer.token_requests().await;
    let lifetimes = started.elapsed().div_duration_f64(LIFETIME);
    let failures: Vec<_> = outcomes.iter().filter_map(|o| o.as_ref().err()).collect();
    println!(
        "{} calls by {CALLERS} callers, {} failed; {requests} token requests in {lifetimes:.1} \
         lifetimes, {} of them after the rotation",
        outcomes.len(),
        failures.len(),
        requests - before_rotation,
    );
    assert!(failures.is_empty(), "{:?}", failures[0]);
    assert_eq!(upstream.record().seen().calls().len(), outcomes.len());
    // One with the old secret is refused, and the rest of the run needs at least two new tokens.
    assert!(requests - before_rotation >= 3);
    // A token is renewed before its end, and one request is spent on finding the secret changed.
    assert!(requests as f64 <= lifetimes * 1.5 + 2.0);
    connection.close().await;
}

async fn call(tools: ToolSet, caller: usize, end: Instant) -> Vec<Result<(), Error>> {
    let name = tools
        .list()
        .iter()
        .map(|tool| tool.name().to_owned())
        .find(|name| name.ends_with("work"));
    let name = name.expect("the tool is listed");
    let mut outcomes = Vec::new();
    while Instant::now() < end {
        let arguments = json!({"call": outcomes.len(), "caller": caller});
        let output = tools.call(&name, arguments.clone()).await;
        let output = output.and_then(|output| output.into_result());
        outcomes.push(output.map(|output| assert_eq!(output.text(), arguments.to_string())));
    }
    outcomes
}
