//! Streamable HTTP: one POST for each message.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use reqwest::Response;
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;
use toolrack_mcp_wire::headers;

use super::body::{Body, Turns};
use super::endpoint::{ASIDE_TIMEOUT, has_type};
use super::event_stream::EventStream;
use super::refusal::{Standing, accepted};
use super::{
    Endpoint, Exchange, Failure, Link, Notices, Outcome, Reply, Request, write_cancellation,
};
use crate::settings::Settings;

const EVENT_STREAM: &str = "text/event-stream";

/// How long requests in flight get after their session is found to be gone. Most are about to
/// hear the same, which proves that they did not run.
const EXPIRY_GRACE: Duration = Duration::from_secs(2);

/// How long a response may stay open after its answer before its connection is given up.
const LINGER: Duration = Duration::from_secs(1);

/// The pause before resuming a response, where the server names none, and the shortest one.
const RESUME_DELAY: Duration = Duration::from_millis(500);
const MIN_RESUME_DELAY: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub(crate) struct Streamable(Arc<Shared>);

struct Shared {
    exchange: Arc<Exchange>,
    endpoint: Endpoint,
    session: OnceLock<HeaderValue>,
    tasks: TaskTracker,
    turns: Turns,
}

impl Streamable {
    pub(crate) fn new(settings: &Arc<Settings>, endpoint: &Endpoint) -> Self {
        Self(Arc::new(Shared {
            exchange: Exchange::new(settings),
            endpoint: endpoint.clone(),
            session: OnceLock::new(),
            tasks: TaskTracker::new(),
            turns: Turns::default(),
        }))
    }

    /// Sends one HTTP request within the session, and gives a successful response. A server may
    /// refuse an `optional` one in any words without that meaning that it has forgotten us.
    async fn http(
        &self,
        method: Method,
        mut headers: HeaderMap,
        body: Bytes,
        optional: bool,
    ) -> Result<Response, Failure> {
        let Shared {
            exchange, endpoint, ..
        } = &*self.0;
        if let Some(revision) = exchange.revision() {
            headers.insert(
                headers::PROTOCOL_VERSION,
                HeaderValue::from_static(revision),
            );
        }
        let session = self.0.session.get();
        headers.extend(session.map(|id| (headers::SESSION_ID, id.clone())));
        let response = endpoint
            .send(exchange, method, &endpoint.url, headers, body)
            .await?;
        let standing = match session {
            Some(_) => Standing::InSession,
            None if exchange.has_answered() => Standing::Agreed,
            None => Standing::Greeting,
        };
        accepted(
            response,
            exchange,
            if optional {
                Standing::Greeting
            } else {
                standing
            },
        )
        .await
    }

    async fn post(
        &self,
        mut headers: HeaderMap,
        body: Vec<u8>,
        optional: bool,
    ) -> Result<Response, Failure> {
        let accept = "application/json, text/event-stream";
        headers.insert(ACCEPT, HeaderValue::from_static(accept));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let sent = self
            .http(Method::POST, headers, body.into(), optional)
            .await;
        sent.inspect_err(|failure| self.note(failure))
    }

    async fn get(&self, last_event: Option<&[u8]>, optional: bool) -> Result<EventStream, Failure> {
        let mut headers = HeaderMap::new();
        headers.insert(ACCEPT, HeaderValue::from_static(EVENT_STREAM));
        if let Some(id) = last_event.and_then(|id| HeaderValue::from_bytes(id).ok()) {
            headers.insert("last-event-id", id);
        }
        let response = self
            .http(Method::GET, headers, Bytes::new(), optional)
            .await?;
        if !has_type(&response, EVENT_STREAM) {
            return Err(Failure::Garbled(
                "it answered a GET with no event stream".to_owned(),
            ));
        }
        Ok(EventStream::new(self.body(response), self.max_bytes()))
    }

    /// Retires the connection if `failure` shows that the server has gone or has forgotten us.
    fn note(&self, failure: &Failure) {
        let exchange = &self.0.exchange;
        match failure {
            // A server that is draining refuses new connections and still answers old ones.
            Failure::NotSent(cause) => exchange.retire(cause),
            Failure::SessionExpired(cause) if !exchange.is_retired() => {
                exchange.retire(cause);
                let exchange = Arc::clone(exchange);
                tokio::spawn(async move {
                    sleep(EXPIRY_GRACE).await;
                    exchange.end(&Failure::Lost("its session ended".to_owned()));
                });
            }
            _ => {}
        }
    }

    /// Posts `request` and feeds the response to the exchange. It ends when the response has.
    async fn round_trip(&self, mut request: Request<'_>) -> Result<(), Failure> {
        let exchange = &self.0.exchange;
        let mut headers = request.mirrored.take().unwrap_or_default();
        let modern = exchange.is_modern();
        if modern {
            headers.insert(headers::METHOD, headers::encode_value(request.method));
        }
        let response = self.post(headers, request.to_bytes(), false).await?;
        if request.method == "initialize"
            && let Some(id) = response.headers().get(headers::SESSION_ID)
        {
            let mut id = id.clone();
            id.set_sensitive(true);
            self.0.session.get_or_init(|| id);
        }

        if has_type(&response, EVENT_STREAM) {
            let events = EventStream::new(self.body(response), self.max_bytes());
            return self.follow(events, request.id, !modern).await;
        }
        let status = response.status();
        let body = self.body(response).message(self.max_bytes()).await?;
        if status == StatusCode::ACCEPTED || body.is_empty() {
            return Err(Failure::Garbled(format!(
                "it answered HTTP {status} with no result"
            )));
        }
        exchange.receive(body.clone(), Some(request.id)).await;
        if exchange.is_waiting(request.id) {
            let sample = exchange.settings.redactor.excerpt(&body);
            return Err(Failure::Garbled(format!(
                "its response is no answer to the request: {sample}"
            )));
        }
        Ok(())
    }

    /// Reads `events` until the request `id` is answered, resuming them where the server allows.
    async fn follow(
        &self,
        mut events: EventStream,
        id: u64,
        resumable: bool,
    ) -> Result<(), Failure> {
        let exchange = &self.0.exchange;
        let (mut last_id, mut delay) = (None, RESUME_DELAY);
        loop {
            let ended = loop {
                match events.next().await {
                    Ok(Some(message)) => exchange.receive(message, Some(id)).await,
                    Ok(None) => break Failure::Lost("its event stream ended early".to_owned()),
                    Err(broken @ Failure::Lost(_)) => break broken,
                    Err(unusable) => return Err(unusable),
                }
                if !exchange.is_waiting(id) {
                    tokio::spawn(timeout(LINGER, events.discard_rest()));
                    return Ok(());
                }
            };
            last_id = events.last_id.or(last_id);
            delay = events.retry.unwrap_or(delay).max(MIN_RESUME_DELAY);
            let Some(last_id) = last_id.as_deref().filter(|_| resumable) else {
                return Err(ended);
            };
            sleep(delay).await;
            // The request was sent, so no failure here proves that it did not run.
            events = self.get(Some(last_id), false).await.map_err(|failure| {
                self.note(&failure);
                Failure::Lost(format!("{ended}, and could not be resumed: {failure}"))
            })?;
        }
    }

    fn body(&self, response: Response) -> Body {
        Body::new(response, &self.0.turns)
    }

    fn max_bytes(&self) -> usize {
        self.0.exchange.settings.conduct.max_message_bytes
    }
}

#[async_trait]
impl Link for Streamable {
    fn exchange(&self) -> &Exchange {
        &self.0.exchange
    }

    async fn request(&self, request: Request<'_>, mut reply: Reply) -> Outcome {
        let finished = tokio::select! {
            biased;
            finished = self.round_trip(request) => finished,
            // From the GET stream, or because the session ended.
            outcome = reply.wait() => return outcome,
        };
        match finished {
            Ok(()) => reply.wait().await,
            Err(failure) => reply.take().filter(Result::is_ok).unwrap_or(Err(failure)),
        }
    }

    async fn send(&self, message: Vec<u8>) -> Result<(), Failure> {
        self.post(HeaderMap::new(), message, true).await.map(drop)
    }

    fn cancel(&self, id: u64) {
        // On 2026-07-28, closing the response has said it already.
        if !self.0.exchange.is_modern() && !self.0.exchange.is_retired() {
            let (link, mut message) = (self.clone(), Vec::new());
            write_cancellation(&mut message, id);
            (self.0.endpoint).aside(&self.0.tasks, async move { link.send(message).await });
        }
    }

    async fn open_notices(&self, worked_before: bool) -> Notices<'_> {
        match self.get(None, !worked_before).await {
            Ok(mut events) => Notices::Open(Box::pin(async move {
                let mut heard = false;
                while let Ok(Some(message)) = events.next().await {
                    self.0.exchange.receive(message, None).await;
                    heard = true;
                }
                heard
            })),
            Err(Failure::Lost(_)) => Notices::Failed,
            Err(Failure::Doubtful(status, _)) if status != StatusCode::NOT_IMPLEMENTED => {
                Notices::Failed
            }
            // A server that turns down the first GET takes only POSTs, whatever status it picks.
            Err(failure) if !worked_before && !matches!(failure, Failure::NotSent(_)) => {
                Notices::NotNeeded
            }
            Err(failure) => {
                self.note(&failure);
                Notices::Failed
            }
        }
    }

    fn session_id(&self) -> Option<&[u8]> {
        self.0.session.get().map(HeaderValue::as_bytes)
    }

    async fn close(&self) {
        let exchange = &self.0.exchange;
        let has_session = self.0.session.get().is_some() && !exchange.is_retired();
        exchange.end(&Failure::Lost("the connection was closed".to_owned()));
        if has_session {
            // Cancellations must arrive while their session still exists.
            self.0.tasks.close();
            self.0.tasks.wait().await;
            let goodbye = self.http(Method::DELETE, HeaderMap::new(), Bytes::new(), true);
            let _ = timeout(ASIDE_TIMEOUT, goodbye).await;
        }
    }
}
