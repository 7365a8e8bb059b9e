//! Picks up an event stream where it broke off.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::ACCEPT;
use http::{HeaderMap, HeaderValue, Method};
use tokio::time::{Instant, sleep, timeout};
use toolrack_core::Backoff;

use crate::link::Failure;
use crate::link::event_stream::EventStream;
use crate::link::http::{EVENT_STREAM, Http, has_type};

/// How long a response may stay open after its answer before its connection is given up.
const LINGER: Duration = Duration::from_secs(1);

/// The pause before resuming a response, where the server names none.
const DEFAULT_PAUSE: Duration = Duration::from_millis(500);

/// The least pause, which grows with each try that fails.
const RESUME: Backoff = Backoff::new(u32::MAX).max_delay(Duration::from_secs(5));

/// The longest pause that a server can ask for.
const MAX_PAUSE: Duration = Duration::from_secs(10 * 60);

/// A server that takes no connection for this long has gone, and its answer with it.
const UNREACHABLE: Duration = Duration::from_secs(10);

/// Where and when to resume a stream.
#[derive(Clone, Default)]
pub(super) struct Cursor {
    pub(super) last_id: Option<Bytes>,
    /// The stream's `retry` field.
    retry: Option<Duration>,
    /// The `Retry-After` of the last try.
    retry_after: Option<Duration>,
}

impl Cursor {
    /// Where `events` stopped.
    pub(super) fn after(events: EventStream) -> Self {
        Self {
            last_id: events.last_id,
            retry: events.retry,
            retry_after: None,
        }
    }

    /// The pause that the server asked for, and up to a tenth more, so that its clients do not
    /// all come back at once.
    pub(super) fn pause(&self) -> Option<Duration> {
        let asked = self.retry.max(self.retry_after)?.min(MAX_PAUSE);
        Some(asked.mul_f64(1.0 + fastrand::f64() / 10.0))
    }
}

impl Http {
    /// Opens an event stream at `cursor`.
    pub(super) async fn get(
        &self,
        cursor: &mut Cursor,
        optional: bool,
    ) -> Result<EventStream, Failure> {
        let mut headers = HeaderMap::new();
        headers.insert(ACCEPT, HeaderValue::from_static(EVENT_STREAM));
        if let Some(Ok(id)) = cursor.last_id.as_deref().map(HeaderValue::from_bytes) {
            headers.insert("last-event-id", id);
        }
        let response = self.send(Method::GET, headers, Bytes::new()).await?;
        cursor.retry_after = toolrack_net::retry_after(response.headers());
        let response = self.accepted(response, optional).await?;
        if !has_type(&response, EVENT_STREAM) {
            let problem = "it answered a GET with no event stream";
            return Err(Failure::Garbled(problem.to_owned()));
        }
        let mut events = EventStream::new(self.body(response));
        (events.last_id, events.retry) = (cursor.last_id.clone(), cursor.retry);
        Ok(events)
    }

    /// Reads `events` until the request `id` is answered, resuming them where the server allows.
    pub(super) async fn follow(
        self: &Arc<Self>,
        mut events: EventStream,
        id: u64,
    ) -> Result<(), Failure> {
        let state = &self.state;
        loop {
            let ended = loop {
                match self.receive_event(&mut events, Some(id)).await {
                    Ok(true) => {}
                    Ok(false) => break Failure::Lost("its event stream ended early".to_owned()),
                    Err(broken @ Failure::Lost(_)) => break broken,
                    Err(unusable) => return Err(unusable),
                }
                if !state.peer.is_waiting(id) {
                    tokio::spawn(timeout(LINGER, events.discard_rest()));
                    return Ok(());
                }
            };
            if events.last_id.is_none() || state.is_modern() {
                return Err(ended);
            }
            // The request was sent, so no failure here proves that it did not run.
            let resumed = Box::pin(self.resume(Cursor::after(events))).await;
            events = resumed.map_err(|failure| {
                self.note(&failure);
                Failure::Lost(format!("{ended}, and could not be resumed: {failure}"))
            })?;
        }
    }

    /// Tries for as long as the failures may pass. The request's own deadline ends it.
    pub(super) async fn resume(&self, mut cursor: Cursor) -> Result<EventStream, Failure> {
        let (mut failures, mut down_since) = (0, None);
        loop {
            let least = RESUME.delay(failures).unwrap_or_default();
            sleep(cursor.pause().unwrap_or(DEFAULT_PAUSE).max(least)).await;
            match self.get(&mut cursor, false).await {
                Err(Failure::NotSent(_))
                    if down_since.get_or_insert_with(Instant::now).elapsed() < UNREACHABLE => {}
                Err(failure) if failure.may_pass() => down_since = None,
                settled => return settled,
            }
            failures += 1;
        }
    }
}
