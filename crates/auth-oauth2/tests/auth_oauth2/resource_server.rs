//! A host that checks bearer tokens.

use std::sync::Arc;

use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::{HeaderMap, Method, Response};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use toolrack_auth_jwt::{Expected, Jwt};
use toolrack_auth_oauth2::{BearerTokens, ClientCredentials, JwtIssuer};
use toolrack_core::{ErrorKind, FnTool, Runtime, ToolSet};
use toolrack_http::{Auth, Host};
use toolrack_protocol_mcp_client::Server;
use toolrack_protocol_mcp_server::McpServer;

use crate::keys;
use crate::mock::*;

/// An issuer that grants what it is asked for, and an MCP server that wants its scope `a b`.
struct Guarded {
    issuer: Mock,
    mint: Arc<dyn Fn(Value) -> String + Send + Sync>,
    origin: String,
    _rack: Runtime,
}

impl Guarded {
    async fn start() -> Self {
        let issuer = Mock::start().await;
        let pem = keys::ec(&aws_lc_rs::signature::ECDSA_P256_SHA256_FIXED_SIGNING).pem;
        let key = EncodingKey::from_ec_pem(pem.as_bytes()).unwrap();
        issuer.serve(
            "/keys",
            json!({"keys": [Jwk::from_encoding_key(&key, Algorithm::ES256).unwrap()]}),
        );
        issuer.publish(json!({"jwks_uri": issuer.url("/keys")}));
        let name = issuer.url("");
        let mint = Arc::new(move |mut claims: Value| {
            (claims["iss"], claims["sub"]) = (json!(name), json!("agent"));
            claims["exp"] = json!(jsonwebtoken::get_current_timestamp() + 600);
            jsonwebtoken::encode(&Header::new(Algorithm::ES256), &claims, &key).unwrap()
        });
        let minting = Arc::clone(&mint);
        issuer.on("/token", move |asked| {
            let claims = json!({"aud": asked.field("resource"), "scope": asked.field("scope")});
            reply(200, json!({"access_token": minting(claims)}))
        });

        // The strategy needs the address before the start, so the host is mounted.
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let url = format!("{origin}/mcp");
        let jwt = JwtIssuer::new(issuer.url("/"))
            .tokens_for(&url)
            .await
            .unwrap();
        let tokens = BearerTokens::new(url, jwt).unwrap().require_scope("a b");
        let ping = FnTool::new("ping", "Answers.", |(), _| async { Ok("pong") });
        let host = Host::embedded();
        let app = axum::Router::new().fallback_service(host.service());
        let rack = Runtime::builder()
            .plugin(McpServer::tools(
                ToolSet::builder().tool(ping).build().unwrap(),
            ))
            .plugin(Auth::new().strategy(tokens))
            .plugin(host);
        let _rack = rack.start().await.unwrap();
        tokio::spawn(async { axum::serve(listener, app).await });
        Self {
            issuer,
            mint,
            origin,
            _rack,
        }
    }

    async fn send(&self, method: Method, path: &str, claims: Option<Value>) -> Response<Vec<u8>> {
        let header = claims.map(|claims| format!("Bearer {}", (self.mint)(claims)));
        let request = toolrack_net::Request {
            method,
            url: format!("{}{path}", self.origin).parse().unwrap(),
            headers: HeaderMap::from_iter(header.map(|it| (AUTHORIZATION, it.parse().unwrap()))),
            body: Default::default(),
        };
        let answer = toolrack_net::Client::new(&request.url)
            .unwrap()
            .send(request)
            .await
            .unwrap();
        let mut response = Response::new(Vec::new());
        (*response.status_mut(), *response.headers_mut()) =
            (answer.status(), answer.headers().clone());
        *response.body_mut() = answer.bytes().await.unwrap().into();
        response
    }
}

#[tokio::test]
async fn a_client_needs_only_the_url_and_its_credentials() {
    let guarded = Guarded::start().await;
    let signer = ClientCredentials::with_secret("agent", "secret")
        .issuer("discover")
        .build()
        .unwrap();
    let server = Server::http("s", format!("{}/mcp", guarded.origin)).signer(signer);
    let connection = server.connect().await.unwrap();
    let output = connection.tools().unwrap().call("s__ping", json!({})).await;
    assert_eq!(output.unwrap().text(), "pong");
    connection.close().await;
}

#[tokio::test]
async fn the_challenge_points_to_public_metadata() {
    let guarded = Guarded::start().await;
    let (origin, path) = (&guarded.origin, "/.well-known/oauth-protected-resource/mcp");
    let refusal = guarded.send(Method::POST, "/mcp", None).await;
    assert_eq!(refusal.status(), 401);
    assert_eq!(
        refusal.headers()[WWW_AUTHENTICATE],
        format!(r#"Bearer realm="toolrack", resource_metadata="{origin}{path}", scope="a b""#)
    );

    let metadata = guarded.send(Method::GET, path, None).await;
    assert_eq!(
        serde_json::from_slice::<Value>(metadata.body()).unwrap(),
        json!({
            "resource": format!("{origin}/mcp"),
            "authorization_servers": [guarded.issuer.url("")],
            "scopes_supported": ["a", "b"],
            "bearer_methods_supported": ["header"],
        })
    );
    assert_eq!(guarded.send(Method::POST, path, None).await.status(), 405);
}

#[tokio::test]
async fn a_token_needs_the_audience_and_every_scope() {
    let guarded = Guarded::start().await;
    let aud = format!("{}/mcp", guarded.origin);
    // A caller that is let in learns that the path does not exist.
    for (claims, status) in [
        (json!({"aud": aud, "scope": "b c a"}), 404),
        (json!({"aud": aud, "scp": ["a", "b"]}), 404),
        (json!({"aud": aud, "scope": "a bb"}), 403),
        (json!({"aud": aud}), 403),
        (json!({"aud": "other", "scope": "a b"}), 401),
    ] {
        let answer = guarded
            .send(Method::GET, "/nothing", Some(claims.clone()))
            .await;
        assert_eq!(answer.status(), status, "{claims}");
    }
}

#[tokio::test]
async fn unfit_settings_are_refused() {
    let jwt = |expected| Jwt::shared_secret("s".repeat(32), expected).unwrap();
    let issuer_only = Expected::issuer("https://id.test");
    let both = || jwt(issuer_only.clone().and_audience("tools"));
    let keyless = Mock::issuer().await;
    for (error, cause) in [
        (
            BearerTokens::new(SERVER, jwt(issuer_only.clone())).unwrap_err(),
            "an audience",
        ),
        (BearerTokens::new("tools", both()).unwrap_err(), "the URL"),
        (
            BearerTokens::new("https://mcp.test/?key=k", both()).unwrap_err(),
            "query",
        ),
        (
            JwtIssuer::new(keyless.url(""))
                .tokens_for("tools")
                .await
                .unwrap_err(),
            "`jwks_uri`",
        ),
    ] {
        assert_eq!(error.kind(), ErrorKind::InvalidConfig);
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[tokio::test]
async fn keys_that_only_the_openid_metadata_names_are_found() {
    let issuer = Mock::issuer().await;
    let place = "/.well-known/openid-configuration";
    let find = || JwtIssuer::new(issuer.url("")).tokens_for("tools");
    issuer.on(place, |_| reply(503, json!({})));
    assert_eq!(
        find().await.unwrap_err().kind(),
        ErrorKind::ServerUnavailable
    );

    issuer.serve(
        place,
        json!({"issuer": issuer.url(""), "jwks_uri": issuer.url("/keys")}),
    );
    assert_eq!(find().await.unwrap().issuer(), Some(&*issuer.url("")));
}
