//! An OAuth2 issuer of short-lived tokens, and a proxy that asks for one in front of an upstream.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::body::{Body, Bytes};
use axum::extract::{Query, State};
use axum::http::header::{AUTHORIZATION, HOST, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::serve::ListenerExt;
use axum::{Form, Json, Router, routing};
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::TcpListener;

pub(crate) const TOKEN_LIFETIME: Duration = Duration::from_secs(3);
pub(crate) const CLIENT_SECRET: &str = "soak-client-secret";
const CODE: &str = "soak-code";

type Fields = HashMap<String, String>;

pub(crate) struct Issuer {
    pub(crate) origin: String,
    upstream: String,
    http: reqwest::Client,
    /// When each `Authorization` value lapses.
    tokens: Mutex<HashMap<String, Instant>>,
    pub(crate) refresh_tokens: Mutex<RefreshTokens>,
    pub(crate) is_down: AtomicBool,
    pub(crate) issued: AtomicU64,
    /// Requests that came to the proxy without a live token.
    pub(crate) refused: AtomicU64,
}

/// Those of the browser log-in. Each works once.
#[derive(Debug, Default)]
pub(crate) struct RefreshTokens {
    /// `None` once the log-in has ended.
    pub(crate) live: Option<String>,
    pub(crate) spent: HashSet<String>,
    pub(crate) reused: Vec<String>,
}

impl RefreshTokens {
    fn spend(&mut self, token: &str) -> bool {
        if self.spent.contains(token) {
            self.reused.push(token.into());
        }
        let live = self.live.take_if(|live| live == token);
        live.is_some_and(|live| self.spent.insert(live))
    }
}

impl Issuer {
    pub(crate) async fn guard(upstream_origin: &str) -> Result<Arc<Self>> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let issuer = Arc::new(Self {
            origin: format!("http://{}", listener.local_addr()?),
            upstream: format!("{upstream_origin}/mcp"),
            http: reqwest::Client::builder().no_proxy().build()?,
            tokens: Mutex::default(),
            refresh_tokens: Mutex::default(),
            is_down: AtomicBool::new(false),
            issued: AtomicU64::new(0),
            refused: AtomicU64::new(0),
        });
        let origin = &issuer.origin;
        let metadata = routing::get(Json(json!({
            "issuer": origin,
            "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"),
            "registration_endpoint": format!("{origin}/register"),
            "code_challenge_methods_supported": ["S256"],
        })));
        let register = routing::post(Json(json!({"client_id": "soak"})));
        let routes = Router::new()
            .route("/.well-known/oauth-authorization-server", metadata)
            .route("/register", register)
            .route("/authorize", routing::get(authorize))
            .route("/token", routing::post(issue))
            .route("/mcp", routing::any(forward))
            .with_state(Arc::clone(&issuer));
        // Otherwise the last bytes of a streamed answer wait for an acknowledgement.
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(issuer)
    }

    /// Ends every access token ahead of its time, which the gateway learns only from a 401.
    pub(crate) fn revoke_tokens(&self) {
        self.tokens.lock().clear();
    }
}

/// The person agrees at once.
async fn authorize(Query(asked): Query<Fields>) -> Redirect {
    let (back, state) = (field(&asked, "redirect_uri"), field(&asked, "state"));
    Redirect::to(&format!("{back}?code={CODE}&state={state}"))
}

async fn issue(State(issuer): State<Arc<Issuer>>, Form(form): Form<Fields>) -> Response {
    if issuer.is_down.load(Relaxed) {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    let (grant, mut refresh_tokens) = (field(&form, "grant_type"), issuer.refresh_tokens.lock());
    let is_granted = match grant {
        "authorization_code" => field(&form, "code") == CODE,
        "refresh_token" => refresh_tokens.spend(field(&form, "refresh_token")),
        _ => field(&form, "client_secret") == CLIENT_SECRET,
    };
    if !is_granted {
        let error = Json(json!({"error": "invalid_grant"}));
        return (StatusCode::BAD_REQUEST, error).into_response();
    }
    let number = issuer.issued.fetch_add(1, Relaxed);
    let (token, seconds) = (format!("soak-token-{number}"), TOKEN_LIFETIME.as_secs());
    let (mut tokens, now) = (issuer.tokens.lock(), Instant::now());
    tokens.retain(|_, lapses| *lapses > now);
    tokens.insert(format!("Bearer {token}"), now + TOKEN_LIFETIME);
    let mut answer = json!({"access_token": token, "token_type": "Bearer", "expires_in": seconds});
    if grant != "client_credentials" {
        let next = refresh_tokens.live.insert(format!("soak-refresh-{number}"));
        answer["refresh_token"] = json!(next);
    }
    Json(answer).into_response()
}

fn field<'a>(fields: &'a Fields, name: &str) -> &'a str {
    fields.get(name).map_or("", String::as_str)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refresh_token_that_was_traded_counts_as_reused() {
        let mut tokens = RefreshTokens::default();
        assert!(!tokens.spend("ended") && !tokens.spend("ended"));
        tokens.live = Some("first".into());
        assert!(tokens.spend("first") && !tokens.spend("first"));
        assert_eq!(tokens.reused, ["first"]);
    }
}
