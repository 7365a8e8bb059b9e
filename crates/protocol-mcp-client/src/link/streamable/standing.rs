//! The standing GET stream, which carries notices, and some servers' answers too.

use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::Streamable;
use super::resume::Cursor;
use crate::link::event_stream::EventStream;
use crate::link::{Failure, Notices};

#[derive(Default)]
pub(super) struct StandingStream {
    cursor: Mutex<Cursor>,
    /// The stream, if the handshake had to open it.
    opened_early: Mutex<Option<EventStream>>,
    /// Cancelled once the server is known to offer none.
    absent: CancellationToken,
}

impl StandingStream {
    pub(super) fn pause(&self) -> Option<Duration> {
        self.cursor.lock().pause()
    }
}

impl Streamable {
    pub(super) async fn open_standing(&self, worked_before: bool) -> Notices<'_> {
        let standing = &self.standing;
        if let Some(events) = standing.opened_early.lock().take() {
            return Notices::Open(Box::pin(self.read_standing(events)));
        }
        let mut cursor = standing.cursor.lock().clone();
        // A refusal may be of the id alone.
        let optional = !worked_before || cursor.last_id.is_some();
        let failure = match self.http.get(&mut cursor, optional).await {
            Ok(events) => return Notices::Open(Box::pin(self.read_standing(events))),
            Err(failure) => failure,
        };
        if !failure.is_outage() {
            cursor.last_id = None;
        }
        *standing.cursor.lock() = cursor;
        // A server that turns down the first GET takes only POSTs, whatever status it picks.
        if !worked_before && !failure.may_pass() && !matches!(failure, Failure::NotSent(_)) {
            standing.absent.cancel();
            return Notices::NotNeeded;
        }
        self.http.note(&failure);
        Notices::Failed
    }

    /// Reads to the end, and says whether a message or a new id came.
    async fn read_standing(&self, mut events: EventStream) -> bool {
        let (first_id, mut heard) = (events.last_id.clone(), false);
        let end = loop {
            match self.http.receive_event(&mut events, None).await {
                Ok(true) => heard = true,
                end => break end,
            }
        };
        heard |= events.last_id != first_id;
        // Resuming would only bring the same unusable event again.
        if let Err(Failure::Garbled(_)) = end {
            events.last_id = None;
        }
        *self.standing.cursor.lock() = Cursor::after(events);
        heard
    }

    /// Waits for as long as the answer to the request `id`, which got a 202, can still come here.
    pub(super) async fn await_on_standing(&self, id: u64) -> Result<(), Failure> {
        let (state, standing) = (&self.http.state, &self.standing);
        let problem = "it answered HTTP 202 with no result, and no GET stream brought one";
        let no_stream = || Failure::Garbled(problem.to_owned());
        if state.is_modern() {
            return Err(no_stream());
        }
        if state.peer.revision().is_some() {
            return tokio::select! {
                () = standing.absent.cancelled() => Err(no_stream()),
                cause = state.liveness.retired() => Err(Failure::Lost(cause.to_owned())),
            };
        }
        // This is `initialize`, so nobody has opened the stream yet.
        let mut cursor = Cursor::default();
        let opened = match self.http.get(&mut cursor, true).await {
            Err(failure) if failure.may_pass() => self.http.resume(cursor).await,
            settled => settled,
        };
        let mut events = opened.map_err(|_| no_stream())?;
        while state.peer.is_waiting(id) {
            if !self.http.receive_event(&mut events, None).await? {
                return Err(no_stream());
            }
        }
        *standing.opened_early.lock() = Some(events);
        Ok(())
    }
}
