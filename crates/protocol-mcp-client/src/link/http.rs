//! What both HTTP transports share: sending to a server, and reading what it sends back.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use reqwest::Response;
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;
use toolrack_mcp_wire::Line;
use toolrack_mcp_wire::headers::{PROTOCOL_VERSION, SESSION_ID};
use url::Url;

use super::body::{Body, Turns};
use super::event_stream::EventStream;
use super::failure::Failure;
use super::inbox::{Inbox, Outlet};
use super::state::LinkState;
use crate::settings::{Endpoint, Settings};

pub(super) const EVENT_STREAM: &str = "text/event-stream";

/// How long a message that nobody waits for may take.
const BACKGROUND_TIMEOUT: Duration = Duration::from_secs(5);

/// How many of those may be under way before a cancellation is dropped, and before an answer to the
/// server is. A flood of its requests must leave room for our cancellations.
const MAX_CANCELLATIONS: usize = 1024;
const MAX_ANSWERS: usize = 32;

/// How long requests in flight get after their session is found to be gone. Most are about to
/// hear the same, which proves that they did not run.
const EXPIRY_GRACE: Duration = Duration::from_secs(2);

/// One connection over HTTP.
pub(super) struct Http {
    pub(super) state: Arc<LinkState>,
    pub(super) endpoint: Arc<Endpoint>,
    /// The session that a Streamable HTTP server gave us.
    pub(super) session: OnceLock<HeaderValue>,
    /// Where a legacy server takes messages, which stands for its session.
    pub(super) legacy_url: OnceLock<Url>,
    background: TaskTracker,
    turns: Turns,
}

impl Http {
    pub(super) fn new(settings: &Arc<Settings>, endpoint: &Arc<Endpoint>) -> Arc<Self> {
        Arc::new(Self {
            state: LinkState::new(settings),
            endpoint: Arc::clone(endpoint),
            session: OnceLock::new(),
            legacy_url: OnceLock::new(),
            background: TaskTracker::new(),
            turns: Turns::default(),
        })
    }

    /// Where messages go.
    pub(super) fn url(&self) -> &Url {
        self.legacy_url.get().unwrap_or(&self.endpoint.url)
    }

    /// Sends one request within the session, and gives any response that came.
    pub(super) async fn send(
        &self,
        method: Method,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response, Failure> {
        let revision = self.state.peer.revision().map(HeaderValue::from_static);
        headers.extend(revision.map(|revision| (PROTOCOL_VERSION, revision)));
        headers.extend(self.session.get().map(|id| (SESSION_ID, id.clone())));
        for (name, value) in &self.endpoint.headers {
            headers.entry(name).or_insert_with(|| value.clone());
        }
        self.follow_redirects(toolrack_net::Request {
            method,
            url: self.url().clone(),
            headers,
            body,
        })
        .await
    }

    /// A server may refuse an `optional` request with a 404, and not have forgotten us.
    pub(super) async fn post(
        &self,
        mut headers: HeaderMap,
        body: Vec<u8>,
        optional: bool,
    ) -> Result<Response, Failure> {
        if self.legacy_url.get().is_none() {
            headers.insert(
                ACCEPT,
                HeaderValue::from_static("application/json, text/event-stream"),
            );
        }
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let sent = match self.send(Method::POST, headers, body.into()).await {
            Ok(response) => self.accepted(response, optional).await,
            unsent => unsent,
        };
        sent.inspect_err(|failure| self.note(failure))
    }

    /// Posts a message whose response says no more than that it was taken.
    pub(super) async fn hand_over(&self, message: Vec<u8>) -> Result<(), Failure> {
        let is_legacy = self.legacy_url.get().is_some();
        let response = self.post(HeaderMap::new(), message, !is_legacy).await?;
        if is_legacy {
            // Reading the body, which says "Accepted" at most, frees the connection.
            let _ = toolrack_net::read_body(response, 1024).await;
        }
        Ok(())
    }

    /// Posts a notification or a response. A legacy server may reply to it on the stream.
    pub(super) async fn notify(&self, message: Vec<u8>) -> Result<(), Failure> {
        if self.legacy_url.get().is_some() {
            self.state.note_one_way();
        }
        self.hand_over(message).await
    }

    pub(super) fn cancel(self: &Arc<Self>, message: Vec<u8>) {
        // On 2026-07-28, closing the response has said it already.
        if !self.state.is_modern() && !self.state.liveness.is_retired() {
            self.notify_soon(message, MAX_CANCELLATIONS);
        }
    }

    fn notify_soon(self: &Arc<Self>, message: Vec<u8>, limit: usize) {
        // A future may be dropped outside any runtime, where there is nobody left to tell.
        if let Ok(runtime) = tokio::runtime::Handle::try_current()
            && self.background.len() < limit
        {
            let http = Arc::clone(self);
            let post = async move { timeout(BACKGROUND_TIMEOUT, http.notify(message)).await };
            self.background.spawn_on(post, &runtime);
        }
    }

    /// Retires the connection if `failure` shows that the server has gone or has forgotten us.
    pub(super) fn note(&self, failure: &Failure) {
        // A server that is draining refuses new connections and still answers old ones.
        let (Failure::NotSent(cause) | Failure::SessionExpired(cause)) = failure else {
            return;
        };
        let has_expired = matches!(failure, Failure::SessionExpired(_));
        if has_expired && self.session.get().is_some() && !self.state.liveness.is_retired() {
            let state = Arc::clone(&self.state);
            tokio::spawn(async move {
                sleep(EXPIRY_GRACE).await;
                state.end(&Failure::Lost("its session ended".to_owned()));
            });
        }
        self.state.liveness.retire(cause);
    }

    pub(super) fn body(&self, response: Response) -> Body {
        let max_bytes = self.state.settings.common.max_message_bytes;
        Body::new(response, max_bytes, &self.turns)
    }

    pub(super) async fn receive(
        self: &Arc<Self>,
        message: Line,
        answering: Option<u64>,
    ) -> Result<(), Failure> {
        Inbox::new(self).receive(message, answering).await
    }

    /// Takes the next message of `events`, and says whether there was one.
    pub(super) async fn receive_event(
        self: &Arc<Self>,
        events: &mut EventStream,
        answering: Option<u64>,
    ) -> Result<bool, Failure> {
        match events.next("message").await? {
            Some(message) => self.receive(message, answering).await.map(|()| true),
            None => Ok(false),
        }
    }

    pub(super) async fn close(&self) {
        let has_session = self.session.get().is_some() && !self.state.liveness.is_retired();
        self.state.end(&Failure::closed());
        if has_session || self.legacy_url.get().is_some() {
            // Cancellations must arrive while their session still exists.
            self.background.close();
            self.background.wait().await;
        }
        if has_session {
            let goodbye = self.send(Method::DELETE, HeaderMap::new(), Bytes::new());
            let _ = timeout(BACKGROUND_TIMEOUT, goodbye).await;
        }
        self.endpoint.pool_for(self.url()).rest();
    }
}

impl Outlet for Http {
    fn state(&self) -> &LinkState {
        &self.state
    }

    fn reply(self: &Arc<Self>, message: Vec<u8>) {
        self.notify_soon(message, MAX_ANSWERS);
    }

    async fn answer(&self, message: Vec<u8>) {
        let settings = &self.state.settings;
        let posted = timeout(settings.common.timeout, self.notify(message)).await;
        if let Ok(Err(failure)) = posted {
            tracing::warn!(server = settings.name, "an answer was not taken: {failure}");
        }
    }
}

/// Whether the response's body is of `media_type`.
pub(super) fn has_type(response: &Response, media_type: &str) -> bool {
    let header = response.headers().get(CONTENT_TYPE);
    let essence = header.and_then(|value| value.to_str().ok()?.split(';').next());
    essence.is_some_and(|essence| essence.trim().eq_ignore_ascii_case(media_type))
}
