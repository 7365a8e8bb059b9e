//! The signer under the MCP client.

use futures_util::future::join_all;
use serde_json::json;
use toolrack_auth_oauth2::ClientCredentials;
use toolrack_core::ErrorKind;
use toolrack_protocol_mcp_client::Server;
use toolrack_testkit::mcp::{Fault, HttpMode, HttpReply, MockServer};

use crate::mock::*;

fn wanting(token: &str) -> MockServer {
    MockServer::new().fault(Fault::RequireHeader {
        name: "authorization".into(),
        value: format!("Bearer {token}"),
    })
}

#[tokio::test]
async fn a_revoked_token_costs_fifty_calls_one_fetch() {
    let (issuer, server) = (Mock::start().await, wanting("token-1").start());
    let url = server.listen().await.unwrap();
    let signer = issuer.client().build().unwrap();
    let connection = Server::http("s", url)
        .signer(signer)
        .connect()
        .await
        .unwrap();
    let tools = connection.tools().unwrap();

    server.reconfigure(wanting("token-2"));
    for outcome in join_all((0..50).map(|_| tools.call("s__write", json!({})))).await {
        outcome.unwrap().into_result().unwrap();
    }
    assert_eq!(issuer.fetches(), 2);
    assert_eq!(server.record().seen().writes().len(), 50);
    connection.close().await;
}

#[tokio::test]
async fn refused_credentials_fail_the_connection_with_the_oauth_code() {
    let (issuer, server) = (Mock::start().await, wanting("token-1").start());
    issuer.on("/token", |_| invalid_client());
    let server = Server::http("s", server.listen().await.unwrap());
    let error = server
        .signer(issuer.client().build().unwrap())
        .connect()
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::AuthFailed);
    assert!(format!("{error:#}").contains("invalid_client"), "{error:#}");
}

#[tokio::test]
async fn a_server_names_its_issuer_in_a_challenge_on_either_transport() {
    for mode in [HttpMode::Json, HttpMode::LegacySse] {
        let issuer = Mock::issuer().await;
        let challenge = format!(r#"Bearer resource_metadata="{}""#, issuer.url("/about"));
        let refusal = HttpReply::new(401).header("www-authenticate", challenge);
        let server = MockServer::new()
            .http(mode)
            .fault(Fault::Post(refusal).times(1))
            .start();
        let url = server.listen().await.unwrap();
        issuer.serve(
            "/about",
            json!({"resource": url, "authorization_servers": [issuer.url("")]}),
        );

        let signer = ClientCredentials::with_secret("agent", "secret")
            .issuer("discover")
            .build()
            .unwrap();
        let connection = Server::http("s", url)
            .signer(signer)
            .connect()
            .await
            .unwrap();
        connection
            .tools()
            .unwrap()
            .call("s__echo", json!({}))
            .await
            .unwrap();
        let seen = server.record().seen();
        assert_eq!(
            seen.requests("tools/call")[0].header("authorization"),
            Some("Bearer token-1")
        );
        connection.close().await;
    }
}
