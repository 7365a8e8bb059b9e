//! A gateway and its client that are told as little as they can be.

use std::time::Duration;

use serde_json::json;
use toolrack_testkit::mcp::MockServer;

use crate::issuer::Issuer;
use crate::process::Listening;
use crate::toolrack::Toolrack;

#[tokio::test]
async fn the_gateway_finds_the_keys_and_its_client_finds_the_issuer() {
    let issuer = Issuer::start(Duration::from_secs(3600)).await;
    issuer.set_secret("agent", "its-secret").await;
    let upstream = MockServer::new().start();

    // The gateway publishes its own URL, so the port has to be known before it starts.
    let free = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let url = format!("http://{free}/mcp");
    let gateway = Toolrack::new(&json!({
        "servers": {"up": {"url": upstream.listen().await.unwrap()}},
        "serve": {
            "jwt": {"issuer": issuer.url(), "audience": url},
            "oauth2": {"resource": url, "scope": "tools"},
        },
    }));
    let command = gateway.command(&["serve", "--http", &free.to_string()]);
    let is_ready = |line: &str| line.strip_prefix("listening on ").map(String::from);
    let _gateway = Listening::start(&command, is_ready).await;

    let oauth2 = json!({"issuer": "discover", "client_id": "agent", "client_secret": "its-secret"});
    let client = Toolrack::new(&json!({"servers": {"g": {"url": url, "oauth2": oauth2}}}));
    assert_eq!(
        client.run(&["call", "g__up_echo", "n:=7"]).await.json(),
        json!({"n": 7})
    );
    assert_eq!(issuer.token_requests().await, 1);
}
