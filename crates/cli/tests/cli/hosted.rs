//! A hosted server that wants a log-in, and is its own issuer.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{Form, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::RwLock;

type Fields = HashMap<String, String>;

/// Its tools `read` and `write` need the scope of their name, and answer with the token. A code is
/// the scope that it grants, and a refresh token works once.
#[derive(Default)]
pub(crate) struct Hosted {
    origin: String,
    pub(crate) token_requests: Mutex<Vec<Fields>>,
    /// The one token that it takes, and its scope.
    pub(crate) valid: Mutex<(String, String)>,
    /// Holds back the answers of the token endpoint.
    pub(crate) gate: RwLock<()>,
}

impl Hosted {
    pub(crate) async fn start() -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let metadata = Json(json!({
            "issuer": origin,
            "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"),
            "registration_endpoint": format!("{origin}/register"),
            "code_challenge_methods_supported": ["S256"],
        }));
        let hosted = Arc::new(Self {
            origin,
            ..Self::default()
        });
        let app = Router::new()
            .route("/.well-known/oauth-authorization-server", get(metadata))
            .route("/register", post(Json(json!({"client_id": "registered"}))))
            .route("/token", post(token))
            .route("/mcp", post(mcp))
            .with_state(Arc::clone(&hosted));
        tokio::spawn(async { axum::serve(listener, app).await });
        hosted
    }

    pub(crate) fn url(&self) -> String {
        format!("{}/mcp", self.origin)
    }

    pub(crate) fn table(&self, name: &str) -> String {
        format!("[servers.{name}]\nurl = '{}'\n", self.url())
    }

    pub(crate) fn revoke_access_token(&self) {
        self.valid.lock().0.clear();
    }
}

async fn token(State(hosted): State<Arc<Hosted>>, Form(form): Form<Fields>) -> Response {
    let number = {
        let mut requests = hosted.token_requests.lock();
        requests.push(form.clone());
        requests.len()
    };
    let sent = form.get("refresh_token");
    if sent.is_some_and(|sent| *sent != format!("refresh-{}", number - 1)) {
        let refusal = Json(json!({"error": "invalid_grant"}));
        return (StatusCode::BAD_REQUEST, refusal).into_response();
    }
    let (access, refresh) = (format!("access-{number}"), format!("refresh-{number}"));
    let scope = form.get("code").cloned();
    let scope = scope.unwrap_or_else(|| hosted.valid.lock().1.clone());
    *hosted.valid.lock() = (access.clone(), scope);
    drop(hosted.gate.read().await);
    Json(json!({"access_token": access, "refresh_token": refresh})).into_response()
}

async fn mcp(
    State(hosted): State<Arc<Hosted>>,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    let refuse = |status, challenge: String| (status, [("www-authenticate", challenge)]);
    let (token, scope) = hosted.valid.lock().clone();
    let sent = headers.get("authorization").map(|it| it.to_str().unwrap());
    if sent != Some(&format!("Bearer {token}")) {
        return refuse(StatusCode::UNAUTHORIZED, "Bearer scope=read".into()).into_response();
    }
    let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}});
    let result = match (
        request["method"].as_str(),
        request["params"]["name"].as_str(),
    ) {
        (Some("initialize"), _) => json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "hosted", "version": "1"},
        }),
        (Some("tools/list"), _) => json!({"tools": [tool("read"), tool("write")]}),
        (_, Some(name)) if !scope.contains(name) => {
            let challenge = format!("Bearer error=insufficient_scope, scope={name}");
            return refuse(StatusCode::FORBIDDEN, challenge).into_response();
        }
        (_, Some(_)) => json!({"content": [{"type": "text", "text": token}]}),
        _ => return StatusCode::ACCEPTED.into_response(),
    };
    Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": result})).into_response()
}
