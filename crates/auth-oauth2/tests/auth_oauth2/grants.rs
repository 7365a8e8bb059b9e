//! What a token request holds.

use std::sync::Arc;

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, ECDSA_P384_SHA384_FIXED_SIGNING};
use base64::prelude::{BASE64_STANDARD, Engine};
use jsonwebtoken::{Algorithm, Validation};
use parking_lot::Mutex;
use serde_json::{Value, json};
use toolrack_auth_oauth2::{AuthMethod, ClientCredentials, ClientCredentialsBuilder, SecretSource};
use toolrack_core::{
    CredentialProvider, ErrorKind, MemoryCredentials, Result, Secret, async_trait,
};

use crate::keys::{self, Key};
use crate::mock::*;

async fn request_of(issuer: &Mock, client: ClientCredentialsBuilder) -> Seen {
    sign(&client.build().unwrap(), &issuer.url("/mcp"))
        .await
        .unwrap();
    issuer.token_requests().pop().unwrap()
}

#[tokio::test]
async fn the_secret_is_form_encoded_and_sent_in_one_place() {
    let issuer = Mock::start().await;
    let client =
        ClientCredentials::with_secret("a:b", "\u{feff}p+q:%r\r\n").token_url(issuer.url("/token"));

    let basic = request_of(&issuer, client.clone()).await;
    let encoded = BASE64_STANDARD.encode("a%3Ab:p%2Bq%3A%25r");
    assert_eq!(basic.authorization, Some(format!("Basic {encoded}")));
    assert_eq!(basic.body, "grant_type=client_credentials");

    let post = request_of(&issuer, client.auth_method("post".parse().unwrap())).await;
    assert_eq!(post.authorization, None);
    assert_eq!(
        post.body,
        "grant_type=client_credentials&client_id=a%3Ab&client_secret=p%2Bq%3A%25r"
    );
}

#[tokio::test]
async fn the_method_follows_the_metadata_unless_it_is_set() {
    let issuer = Mock::start().await;
    let (post, basic) = ("client_secret_post", "client_secret_basic");
    for (offered, chosen, in_header) in [
        (json!([post]), None, false),
        (json!([post, basic]), None, true),
        (Value::Null, None, true),
        (json!([post]), Some(AuthMethod::Basic), true),
    ] {
        issuer.publish(json!({"token_endpoint_auth_methods_supported": offered}));
        let client = ClientCredentials::with_secret("agent", "secret").issuer(issuer.url(""));
        let client = chosen
            .into_iter()
            .fold(client, ClientCredentialsBuilder::auth_method);
        let request = request_of(&issuer, client).await;
        assert_eq!(request.authorization.is_some(), in_header, "{offered}");
        assert_eq!(request.field("client_secret").is_some(), !in_header);
    }
}

#[tokio::test]
async fn fields_are_sent_as_written() {
    let issuer = Mock::start().await;
    let client = issuer
        .client()
        .scope("a  b/.default")
        .audience("api://x")
        .resource("https://MCP.test:443")
        .field("tenant", "é&=");
    let request = request_of(&issuer, client).await;
    let sent = ["scope", "audience", "resource", "tenant"].map(|name| request.field(name).unwrap());
    assert_eq!(
        sent,
        ["a  b/.default", "api://x", "https://MCP.test:443", "é&="]
    );
}

fn verified(
    request: &Seen,
    key: &Key,
    algorithm: Algorithm,
    audience: &str,
) -> jsonwebtoken::TokenData<Value> {
    let mut checks = Validation::new(algorithm);
    checks.set_audience(&[audience]);
    checks.set_issuer(&["agent"]);
    jsonwebtoken::decode(
        request.field("client_assertion").unwrap(),
        &key.public,
        &checks,
    )
    .unwrap()
}

#[tokio::test]
async fn each_kind_of_key_signs_a_fresh_assertion() {
    let issuer = Mock::issuer().await;
    let mut on_one_line = keys::ed25519();
    on_one_line.pem = on_one_line.pem.replace("\r\n", "\\n");
    let mut ids = std::collections::HashSet::new();
    for (key, algorithm) in [
        (keys::rsa(), Algorithm::RS256),
        (keys::ec(&ECDSA_P256_SHA256_FIXED_SIGNING), Algorithm::ES256),
        (keys::ec(&ECDSA_P384_SHA384_FIXED_SIGNING), Algorithm::ES384),
        (keys::ec_from_openssl(), Algorithm::ES256),
        (keys::ed25519(), Algorithm::EdDSA),
        (on_one_line, Algorithm::EdDSA),
    ] {
        let client = ClientCredentials::with_private_key("agent", &key.pem).key_id("k1");
        let request = request_of(&issuer, client.issuer(issuer.url(""))).await;
        let jwt = verified(&request, &key, algorithm, &issuer.url(""));
        assert_eq!(jwt.header.kid.as_deref(), Some("k1"));
        assert_eq!(jwt.claims["sub"], "agent");
        assert!(ids.insert(jwt.claims["jti"].to_string()));
        assert_eq!(request.authorization, None);
        assert_eq!(
            request.field("client_assertion_type").unwrap(),
            "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
        );
    }
}

#[tokio::test]
async fn the_assertion_suits_the_issuer() {
    let (issuer, key) = (Mock::start().await, keys::rsa());
    issuer.publish(json!({"token_endpoint_auth_signing_alg_values_supported": ["ES256", "PS256"]}));
    let client = ClientCredentials::with_private_key("agent", &key.pem);

    let request = request_of(&issuer, client.clone().token_url(issuer.url("/token"))).await;
    verified(&request, &key, Algorithm::RS256, &issuer.url("/token"));
    let request = request_of(
        &issuer,
        client.issuer(issuer.url("")).assertion_audience("x"),
    )
    .await;
    verified(&request, &key, Algorithm::PS256, "x");
}

#[tokio::test]
async fn a_certificate_makes_the_assertion_that_entra_wants() {
    let (issuer, key) = (Mock::issuer().await, keys::rsa());
    let chain = [b"abc", b"its"]
        .map(|der| keys::armour("CERTIFICATE", der))
        .concat();
    let client = ClientCredentials::with_private_key("agent", &key.pem)
        .certificate(format!("{}{chain}", key.pem))
        .issuer(issuer.url(""));
    let request = request_of(&issuer, client.clone()).await;
    let jwt = verified(&request, &key, Algorithm::PS256, &issuer.url("/token"));
    // The SHA-256 of `abc`.
    let thumbprint = "ungWv48Bz-pBQUDeXa4iI7ADYaOWF3qctBD_YfIAFa0";
    assert_eq!(jwt.header.x5t_s256.unwrap(), thumbprint);
    assert!(jwt.claims["nbf"].as_u64().unwrap() <= jwt.claims["iat"].as_u64().unwrap());

    issuer.publish(json!({"token_endpoint_auth_signing_alg_values_supported": ["RS256"]}));
    let request = request_of(&issuer, client.assertion_audience("x")).await;
    verified(&request, &key, Algorithm::RS256, "x");
}

#[tokio::test]
async fn a_workload_shows_its_current_jwt_in_place_of_a_secret() {
    let issuer = Mock::start().await;
    let platform = Arc::new(MemoryCredentials::new());
    let source = SecretSource::provider(Arc::clone(&platform), "jwt");
    let client = ClientCredentials::with_client_assertion("job", source);
    let signer = client.token_url(issuer.url("/token")).build().unwrap();
    for jwt in ["a.b.c", "d.e.f"] {
        platform.set("jwt", jwt);
        refuse(&signer, &sign(&signer, SERVER).await.unwrap(), "Bearer").await;
        let request = issuer.token_requests().pop().unwrap();
        let sent = [
            "grant_type",
            "client_id",
            "client_assertion_type",
            "client_assertion",
        ];
        let kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
        assert_eq!(
            sent.map(|it| request.field(it).unwrap()),
            ["client_credentials", "job", kind, jwt]
        );
        assert_eq!(request.authorization, None);
    }
}

#[tokio::test]
async fn a_workload_trades_its_current_jwt() {
    let issuer = Mock::start().await;
    let platform = Arc::new(MemoryCredentials::new());
    let source = SecretSource::provider(Arc::clone(&platform), "jwt");
    let client = ClientCredentials::with_assertion("job", source).token_url(issuer.url("/token"));
    let signer = client.scope("tools").build().unwrap();
    for jwt in ["a.b.c", "d.e.f"] {
        platform.set("jwt", jwt);
        refuse(&signer, &sign(&signer, SERVER).await.unwrap(), "Bearer").await;
        let request = issuer.token_requests().pop().unwrap();
        let sent =
            ["grant_type", "assertion", "client_id", "scope"].map(|it| request.field(it).unwrap());
        assert_eq!(
            sent,
            [
                "urn:ietf:params:oauth:grant-type:jwt-bearer",
                jwt,
                "job",
                "tools"
            ]
        );
    }
}

/// Gives its last secret until that is invalidated.
struct Stale(Mutex<Vec<&'static str>>);

#[async_trait]
impl CredentialProvider for Stale {
    async fn get(&self, name: &str) -> Result<Secret> {
        assert_eq!(name, "apps/search");
        Ok((*self.0.lock().last().unwrap()).into())
    }

    async fn invalidate(&self, _: &str) {
        self.0.lock().pop();
    }
}

#[tokio::test]
async fn a_refused_secret_is_read_again_once() {
    for (secrets, fetches, failure) in [
        (vec!["new", "old"], 2, None),
        (vec!["old", "old"], 1, Some(ErrorKind::AuthFailed)),
        (vec!["new", "old", "older"], 2, Some(ErrorKind::AuthFailed)),
    ] {
        let issuer = Mock::start().await;
        issuer.on("/token", |request| {
            match request.field("client_secret").as_deref() {
                Some("new") => token(request),
                _ => invalid_client(),
            }
        });
        let source = SecretSource::provider(Stale(secrets.into()), "apps/search");
        let client = ClientCredentials::with_secret("agent", source).auth_method(AuthMethod::Post);
        let signer = client.token_url(issuer.url("/token")).build().unwrap();
        assert_eq!(
            sign(&signer, SERVER).await.err().map(|it| it.kind()),
            failure
        );
        assert_eq!(issuer.fetches(), fetches);
    }
}

#[tokio::test]
async fn a_bearer_token_is_taken_under_each_of_its_names() {
    for name in ["bearer", "BearerToken", ""] {
        let issuer = Mock::start().await;
        issuer.serve("/token", json!({"access_token": "a", "token_type": name}));
        assert_eq!(current(&issuer.client().build().unwrap()).await, "a");
    }
}
