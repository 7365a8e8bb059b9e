//! The clients of issuers, Vault, vendors and collectors.

use toolrack_auth_jwt::{Expected, Jwks, Jwt};
use toolrack_auth_oauth2::{AuthMethod, ClientCredentials, JwtIssuer, SecretSource};
use toolrack_core::{CredentialProvider, ErrorKind, Result};
use toolrack_model_genai::{GenaiModel, Provider};
use toolrack_otel::Otel;
use toolrack_provider_vault::{KvVersion, Vault};

use super::{MIB, MINUTE, NOWHERE, secrets};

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
