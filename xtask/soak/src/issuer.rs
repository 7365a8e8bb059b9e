//! An OAuth2 issuer of short-lived tokens, and a proxy that asks for one in front of an upstream.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::header::{AUTHORIZATION, HOST, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Form, Json, Router, routing};
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::TcpListener;

pub(crate) const TOKEN_LIFETIME: Duration = Duration::from_secs(3);
const CLIENT_SECRET: &str = "soak-client-secret";

pub(crate) struct Issuer {
    origin: String,
    upstream: String,
    http: reqwest::Client,
    /// When each `Authorization` value lapses.
    tokens: Mutex<HashMap<String, Instant>>,
    pub(crate) is_down: AtomicBool,
    pub(crate) issued: AtomicU64,
    /// Requests that came to the proxy without a live token.
    pub(crate) refused: AtomicU64,
}

impl Issuer {
    pub(crate) async fn guard(upstream_origin: &str) -> Result<Arc<Self>> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let issuer = Arc::new(Self {
            origin: format!("http://{}", listener.local_addr()?),
            upstream: format!("{upstream_origin}/mcp"),
            http: reqwest::Client::builder().no_proxy().build()?,
            tokens: Mutex::default(),
            is_down: AtomicBool::new(false),
            issued: AtomicU64::new(0),
            refused: AtomicU64::new(0),
        });
        let routes = Router::new()
            .route("/token", routing::post(issue))
            .route("/mcp", routing::any(forward))
            .with_state(Arc::clone(&issuer));
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(issuer)
    }

    /// The keys of `[servers.NAME]` that say how to reach the guarded upstream.
    pub(crate) fn source(&self) -> String {
        let origin = &self.origin;
        format!(
            "url = '{origin}/mcp'\n\
             oauth2 = {{ token_url = '{origin}/token', client_id = 'soak', \
             client_secret = '{CLIENT_SECRET}', auth_method = 'post', timeout = '5s' }}"
        )
    }

    /// Ends every token ahead of its time, which the gateway learns only from a 401.
    pub(crate) fn revoke_tokens(&self) {
        self.tokens.lock().clear();
    }
}

async fn issue(
    State(issuer): State<Arc<Issuer>>,
    Form(form): Form<HashMap<String, String>>,
) -> Response {
    if issuer.is_down.load(Relaxed) {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    if form.get("client_secret").map(String::as_str) != Some(CLIENT_SECRET) {
        let error = Json(json!({"error": "invalid_client"}));
        return (StatusCode::UNAUTHORIZED, error).into_response();
    }
    let token = format!("soak-token-{}", issuer.issued.fetch_add(1, Relaxed));
    let (mut tokens, now) = (issuer.tokens.lock(), Instant::now());
    tokens.retain(|_, lapses| *lapses > now);
    tokens.insert(format!("Bearer {token}"), now + TOKEN_LIFETIME);
    let seconds = TOKEN_LIFETIME.as_secs();
    Json(json!({"access_token": token, "token_type": "Bearer", "expires_in": seconds}))
        .into_response()
}

async fn forward(
    State(issuer): State<Arc<Issuer>>,
    method: Method,
    mut headers: HeaderMap,
    body: Bytes,
) -> Response {
    let token = headers.remove(AUTHORIZATION);
    let lapses = token.and_then(|token| issuer.tokens.lock().get(token.to_str().ok()?).copied());
    if lapses.is_none_or(|lapses| lapses <= Instant::now()) {
        issuer.refused.fetch_add(1, Relaxed);
        let challenge = [(WWW_AUTHENTICATE, r#"Bearer error="invalid_token""#)];
        return (StatusCode::UNAUTHORIZED, challenge).into_response();
    }
    headers.remove(HOST);
    let request = issuer.http.request(method, &issuer.upstream);
    match request.headers(headers).body(body).send().await {
        Ok(response) => axum::http::Response::from(response).map(Body::new),
        Err(_) => StatusCode::BAD_GATEWAY.into_response(),
    }
}
