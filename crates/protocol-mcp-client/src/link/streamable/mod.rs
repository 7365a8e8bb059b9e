//! Streamable HTTP: one POST for each message.

mod resume;
mod standing;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::{HeaderValue, StatusCode};
use toolrack_mcp_wire::{Line, Message, headers};

use standing::StandingStream;

use super::event_stream::EventStream;
use super::http::{EVENT_STREAM, Http, has_type};
use super::{Failure, Link, LinkState, Notices, Outgoing};
use crate::settings::{Endpoint, Settings};

pub(crate) struct Streamable {
    http: Arc<Http>,
    standing: StandingStream,
}

impl Streamable {
    pub(crate) fn new(settings: &Arc<Settings>, endpoint: &Arc<Endpoint>) -> Self {
        let (http, standing) = (Http::new(settings, endpoint), StandingStream::default());
        Self { http, standing }
    }

    /// Posts `request` and feeds the response to the inbox. It ends when the response has.
    async fn round_trip(&self, request: Outgoing<'_>) -> Result<(), Failure> {
        let (http, id) = (&self.http, request.pending.id);
        let mut headers = (request.mirrored)().unwrap_or_default();
        if http.state.is_modern() {
            headers.insert(headers::METHOD, headers::encode_value(request.method));
        }
        let response = http.post(headers, request.to_bytes(), false).await?;
        if request.method == "initialize"
            && let Some(mut session) = response.headers().get(headers::SESSION_ID).cloned()
        {
            session.set_sensitive(true);
            http.session.get_or_init(|| session);
        }

        let status = response.status();
        let is_deferred = status == StatusCode::ACCEPTED;
        if has_type(&response, EVENT_STREAM) {
            return match http.follow(EventStream::new(http.body(response)), id).await {
                Err(Failure::Lost(_)) if is_deferred => Box::pin(self.await_on_standing(id)).await,
                ended => ended,
            };
        }
        let body = http.body(response).message().await?;
        // The body of a 202 is a courtesy such as "Accepted", unless it is the answer after all.
        let is_message = || Message::decode(&body, toolrack_mcp_wire::MAX_DEPTH).is_ok();
        if !body.is_empty() && (!is_deferred || is_message()) {
            http.receive(Line::Complete(body.clone()), Some(id)).await?;
        }
        Err(Failure::Garbled(match &*body {
            _ if !http.state.peer.is_waiting(id) => return Ok(()),
            _ if is_deferred => return Box::pin(self.await_on_standing(id)).await,
            [] => format!("it answered HTTP {status} with no result"),
            other => format!(
                "its response is no answer to the request: {}",
                http.state.excerpt(other)
            ),
        }))
    }
}

#[async_trait]
impl Link for Streamable {
    fn state(&self) -> &LinkState {
        &self.http.state
    }

    async fn send(&self, request: Outgoing<'_>) -> Result<Message, Failure> {
        let pending = request.pending;
        let finished = tokio::select! {
            biased;
            finished = self.round_trip(request) => finished,
            // From the GET stream, or because the session ended.
            answer = pending.answer() => return answer,
        };
        match finished {
            Ok(()) => pending.answer().await,
            Err(failure) => pending.take_answer().and_then(Result::ok).ok_or(failure),
        }
    }

    async fn notify(&self, message: Vec<u8>) -> Result<(), Failure> {
        self.http.notify(message).await
    }

    fn cancel(&self, message: Vec<u8>) {
        self.http.cancel(message);
    }

    async fn open_notices(&self, worked_before: bool) -> Notices<'_> {
        self.open_standing(worked_before).await
    }

    fn notices_pause(&self) -> Option<Duration> {
        self.standing.pause()
    }

    fn session_id(&self) -> Option<&[u8]> {
        self.http.session.get().map(HeaderValue::as_bytes)
    }

    async fn close(&self) {
        self.http.close().await;
    }
}
