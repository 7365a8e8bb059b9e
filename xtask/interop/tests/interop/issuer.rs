//! A real OAuth2 issuer, `oidc-provider`, on loopback.
//!
//! It has no clients until a test adds them or they register. Its tokens are RS256 JWTs whose `sub` is
//! the client's id or the person's name, and whose audience is the `resource` that was asked for, or
//! else [`AUDIENCE`]. It grants the scopes `tools` and `admin`.

use std::time::Duration;

use tokio::time::timeout;
use toolrack_net::{Client, Request};

use crate::peers;
use crate::process::{DEADLINE, Listening};

pub(crate) const AUDIENCE: &str = "tools";

/// It runs until this is dropped.
pub(crate) struct Issuer(Listening);

impl Issuer {
    pub(crate) async fn start(token_lifetime: Duration) -> Self {
        let seconds = token_lifetime.as_secs().to_string();
        Self(peers::listen(&peers::issuer().arg(seconds), "").await)
    }

    /// The `iss` of its tokens, under which it also serves its metadata.
    pub(crate) fn url(&self) -> &str {
        &self.0.url
    }

    pub(crate) fn token_url(&self) -> String {
        format!("{}/token", self.url())
    }

    pub(crate) fn jwks_url(&self) -> String {
        format!("{}/jwks", self.url())
    }

    /// Adds a client with a secret, or replaces its secret. The old one stops working at once.
    pub(crate) async fn set_secret(&self, client_id: &str, secret: &str) {
        self.control(&format!("secret?id={client_id}"), secret)
            .await;
    }

    /// Adds a client with a key for `RS256`, `ES256` or `EdDSA`, or replaces its key. Returns the
    /// private key as PEM. Its `kid` is the client's id.
    pub(crate) async fn new_key(&self, client_id: &str, algorithm: &str) -> String {
        self.control(&format!("key?id={client_id}&alg={algorithm}"), "")
            .await
    }

    /// How many token requests have come, refused ones included.
    pub(crate) async fn token_requests(&self) -> usize {
        self.control("requests", "").await.parse().unwrap()
    }

    /// How many log-ins it has revoked, when asked to or because a refresh token came twice.
    pub(crate) async fn revoked(&self) -> usize {
        self.control("revoked", "").await.parse().unwrap()
    }

    /// Each code and token that has passed through its token endpoint.
    pub(crate) async fn issued(&self) -> Vec<String> {
        let issued = self.control("issued", "").await;
        issued.lines().map(String::from).collect()
    }

    async fn control(&self, command: &str, body: &str) -> String {
        let request = Request {
            method: http::Method::POST,
            url: format!("{}/control/{command}", self.url()).parse().unwrap(),
            headers: http::HeaderMap::new(),
            body: body.to_owned().into(),
        };
        let answer = async {
            let client = Client::new(&request.url).unwrap();
            let response = client.send(request).await.unwrap();
            response.error_for_status().unwrap().text().await.unwrap()
        };
        timeout(DEADLINE, answer).await.expect("the issuer answers")
    }
}
