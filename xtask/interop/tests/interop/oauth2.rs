//! The OAuth2 signer and the bearer-token strategy against a real issuer.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::time::{sleep, timeout};
use toolrack_auth_oauth2::{AuthMethod, ClientCredentials, ClientCredentialsBuilder, SecretSource};
use toolrack_core::{ErrorKind, MemoryCredentials, Result};
use toolrack_protocol_mcp_client::{Connection, Server};

use crate::guarded::Guarded;
use crate::issuer::Issuer;
use crate::process::DEADLINE;

const LONG: Duration = Duration::from_secs(600);

impl Guarded {
    async fn connect(&self, client: ClientCredentialsBuilder) -> Result<Connection> {
        Server::http("s", &self.url)
            .signer(client.build()?)
            .connect()
            .await
    }
}

async fn ping(connection: &Connection) {
    let output = connection.tools().unwrap().call("s__ping", json!({})).await;
    assert_eq!(output.unwrap().text(), "pong");
}

#[tokio::test]
async fn every_kind_of_client_gets_in_with_only_the_servers_url() {
    let issuer = Issuer::start(LONG).await;
    let server = Guarded::start(&issuer).await;
    issuer.set_secret("agent", "p+q:%r").await;
    let secret = ClientCredentials::with_secret("agent", "p+q:%r");
    let mut clients = vec![secret.clone(), secret.auth_method(AuthMethod::Post)];
    for algorithm in ["RS256", "ES256", "EdDSA"] {
        let pem = issuer.new_key(algorithm, algorithm).await;
        clients.push(ClientCredentials::with_private_key(algorithm, pem).key_id(algorithm));
    }
    for client in clients {
        let connection = server.connect(client.issuer("discover")).await.unwrap();
        ping(&connection).await;
        connection.close().await;
    }
    assert_eq!(issuer.token_requests().await, 5);
}

#[tokio::test]
async fn refusals_name_their_cause() {
    let issuer = Issuer::start(LONG).await;
    let server = Guarded::start(&issuer).await;
    issuer.set_secret("agent", "right-secret").await;
    let right = ClientCredentials::with_secret("agent", "right-secret");
    let wrong = ClientCredentials::with_secret("agent", "wrong-secret");
    let at_issuer = right.clone().issuer(issuer.url());
    for (client, cause) in [
        (wrong.issuer(issuer.url()), "invalid_client"),
        (at_issuer.clone().resource("not a URL"), "invalid_target"),
        (at_issuer.scope("admin"), "403"),
        // With no `resource`, the token is for the issuer's default audience.
        (right.token_url(issuer.token_url()).scope("tools"), "401"),
    ] {
        let error = server.connect(client).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::AuthFailed, "{error:#}");
        assert!(format!("{error:#}").contains(cause), "{error:#}");
    }
}

#[tokio::test]
async fn a_live_connection_outlasts_its_tokens_and_its_secret() {
    let issuer = Issuer::start(Duration::from_secs(2)).await;
    let server = Guarded::start(&issuer).await;
    issuer.set_secret("agent", "first").await;
    let secrets = Arc::new(MemoryCredentials::new().with("secret", "first"));
    let source = SecretSource::provider(Arc::clone(&secrets), "secret");
    let connection = server
        .connect(ClientCredentials::with_secret("agent", source).issuer("discover"))
        .await
        .unwrap();

    issuer.set_secret("agent", "second").await;
    secrets.set("secret", "second");
    let enough = issuer.token_requests().await + 3;
    let calls = async {
        while issuer.token_requests().await < enough {
            ping(&connection).await;
            sleep(Duration::from_millis(50)).await;
        }
    };
    timeout(DEADLINE, calls).await.expect("tokens are renewed");
    ping(&connection).await;
    connection.close().await;
}
