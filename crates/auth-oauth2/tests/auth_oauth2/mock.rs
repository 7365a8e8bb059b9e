//! A web server that plays an issuer or a resource, and ways to drive a signer and the clock.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::{HeaderMap, Method, StatusCode, Uri};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::{RwLock, RwLockWriteGuard};
use tokio::task::JoinHandle;
use toolrack_auth_oauth2::{ClientCredentials, ClientCredentialsBuilder};
use toolrack_core::Result;
use toolrack_http::{OutgoingRequest, Signer};

/// Requests to it are signed, and never sent.
pub(crate) const SERVER: &str = "https://mcp.test/mcp";

type Answer = Arc<dyn Fn(&Seen) -> Response + Send + Sync>;

#[derive(Clone, Debug)]
pub(crate) struct Seen {
    /// Counts from 1 among the requests to its path.
    pub(crate) number: usize,
    pub(crate) uri: Uri,
    pub(crate) authorization: Option<String>,
    pub(crate) body: String,
}

impl Seen {
    pub(crate) fn field(&self, name: &str) -> Option<String> {
        let mut fields = url::form_urlencoded::parse(self.body.as_bytes());
        fields
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.into())
    }
}

#[derive(Default)]
struct Shared {
    answers: Mutex<HashMap<String, Answer>>,
    seen: Mutex<Vec<Seen>>,
    gate: RwLock<()>,
}

pub(crate) struct Mock {
    origin: String,
    shared: Arc<Shared>,
    task: JoinHandle<()>,
}

impl Mock {
    /// `/token` gives `token-1`, `token-2` and so on, for 100 seconds each. All else is 404.
    pub(crate) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let shared = Arc::<Shared>::default();
        let app = axum::Router::new()
            .fallback(answer)
            .with_state(Arc::clone(&shared));
        let task = tokio::spawn(async { axum::serve(listener, app).await.unwrap() });
        let mock = Self {
            origin,
            shared,
            task,
        };
        mock.on("/token", token);
        mock
    }

    /// One that also has an issuer's metadata.
    pub(crate) async fn issuer() -> Self {
        let mock = Self::start().await;
        mock.publish(json!({}));
        mock
    }

    /// Serves an issuer's metadata, with `extra` in it.
    pub(crate) fn publish(&self, extra: Value) {
        let mut metadata = json!({"issuer": self.url(""), "token_endpoint": self.url("/token")});
        metadata
            .as_object_mut()
            .unwrap()
            .extend(extra.as_object().unwrap().clone());
        self.serve("/.well-known/oauth-authorization-server", metadata);
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }

    pub(crate) fn on(
        &self,
        path: &str,
        answer: impl Fn(&Seen) -> Response + Send + Sync + 'static,
    ) {
        self.shared
            .answers
            .lock()
            .insert(path.into(), Arc::new(answer));
    }

    pub(crate) fn serve(&self, path: &str, document: Value) {
        self.on(path, move |_| reply(200, document.clone()));
    }

    /// Keeps requests unanswered until the guard is dropped.
    pub(crate) async fn hold(&self) -> RwLockWriteGuard<'_, ()> {
        self.shared.gate.write().await
    }

    pub(crate) fn seen(&self) -> Vec<Seen> {
        self.shared.seen.lock().clone()
    }

    pub(crate) fn token_requests(&self) -> Vec<Seen> {
        self.seen()
            .into_iter()
            .filter(|seen| seen.uri.path() == "/token")
            .collect()
    }

    pub(crate) fn fetches(&self) -> usize {
        self.token_requests().len()
    }

    /// A client of `/token` whose deadline is past any jump of the clock.
    pub(crate) fn client(&self) -> ClientCredentialsBuilder {
        ClientCredentials::with_secret("agent", "its-secret")
            .token_url(self.url("/token"))
            .timeout(Duration::from_secs(3600))
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn answer(
    State(shared): State<Arc<Shared>>,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Response {
    let request = {
        let mut seen = shared.seen.lock();
        let number = 1 + seen.iter().filter(|it| it.uri.path() == uri.path()).count();
        let authorization = headers
            .get(AUTHORIZATION)
            .map(|it| it.to_str().unwrap().into());
        let request = Seen {
            number,
            uri,
            authorization,
            body,
        };
        seen.push(request.clone());
        request
    };
    drop(shared.gate.read().await);
    let answer = shared.answers.lock().get(request.uri.path()).cloned();
    answer.map_or_else(|| reply(404, json!({})), |answer| answer(&request))
}

pub(crate) fn reply(status: u16, body: Value) -> Response {
    (StatusCode::from_u16(status).unwrap(), axum::Json(body)).into_response()
}

pub(crate) fn token(request: &Seen) -> Response {
    let token = format!("token-{}", request.number);
    reply(
        200,
        json!({"access_token": token, "token_type": "Bearer", "expires_in": 100}),
    )
}

pub(crate) fn invalid_client() -> Response {
    reply(401, json!({"error": "invalid_client"}))
}

pub(crate) async fn sign(signer: &impl Signer, url: &str) -> Result<OutgoingRequest> {
    let mut request = OutgoingRequest::new(
        Method::POST,
        url.parse().unwrap(),
        HeaderMap::new(),
        Bytes::new(),
    );
    signer.sign(&mut request).await.map(|()| request)
}

pub(crate) fn token_of(request: &OutgoingRequest) -> Option<&str> {
    let header = request.headers().get(AUTHORIZATION)?;
    assert!(header.is_sensitive());
    header.to_str().unwrap().strip_prefix("Bearer ")
}

/// The token that a request to [`SERVER`] gets now.
pub(crate) async fn current(signer: &ClientCredentials) -> String {
    token_of(&sign(signer, SERVER).await.unwrap())
        .unwrap()
        .into()
}

pub(crate) async fn refuse(signer: &impl Signer, request: &OutgoingRequest, challenge: &str) {
    let headers = HeaderMap::from_iter([(WWW_AUTHENTICATE, challenge.parse().unwrap())]);
    signer.refused(request, &headers).await.unwrap();
}

/// Moves the clock on. It runs in between, since a paused one would jump during socket waits.
pub(crate) async fn skip(seconds: u64) {
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(seconds)).await;
    tokio::time::resume();
}

/// Lets a fetch that has begun in the background come to its end: one that starts later, on the
/// same thread and with more steps, has done so.
pub(crate) async fn settle() {
    let other = Mock::issuer().await;
    let signer = ClientCredentials::with_secret("other", "secret").issuer(other.url(""));
    sign(&signer.build().unwrap(), &other.url("/mcp"))
        .await
        .unwrap();
}

pub(crate) async fn until(mut holds: impl AsyncFnMut() -> bool) {
    let started = std::time::Instant::now();
    while !holds().await {
        assert!(started.elapsed() < Duration::from_secs(60), "it never held");
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}
