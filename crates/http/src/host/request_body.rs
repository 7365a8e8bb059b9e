//! Bounds a request's body in size and time.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::{Response, StatusCode};
use http_body::{Frame, SizeHint};
use tokio::time::Sleep;
use toolrack_core::{Error, ErrorKind, Result};

use super::settings::Limits;
use super::ticket::Ticket;
use crate::Body;
use crate::refusal::{plain, try_later};

pub(super) struct Bounded {
    body: Body,
    ticket: Arc<Ticket>,
    received: u64,
    /// The size that the ticket has room for.
    held: u64,
    max_bytes: u64,
    timeout: Duration,
    /// Set by the first wait. Most bodies come with their headers and need no timer.
    deadline: Option<Pin<Box<Sleep>>>,
}

impl Bounded {
    pub(super) fn new(body: Body, limits: &Limits, ticket: Arc<Ticket>) -> Self {
        Self {
            body,
            ticket,
            received: 0,
            held: 0,
            max_bytes: limits.max_body_bytes as u64,
            timeout: limits.body_timeout,
            deadline: None,
        }
    }

    /// Counts what is announced too, so that a body known to be too large is not read.
    fn check_size(&mut self) -> Result<()> {
        let announced = http_body::Body::size_hint(&self.body).lower();
        let (size, limit) = (self.received.saturating_add(announced), self.max_bytes);
        if size > limit {
            let message = format!("the body is past the server's `max_body_bytes` of {limit}");
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        if size > self.held {
            self.ticket.hold_request(size as usize)?;
            self.held = size;
        }
        Ok(())
    }
}

impl http_body::Body for Bounded {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>>>> {
        self.check_size()?;
        if let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(cx)? {
            let data = frame.as_ref().and_then(Frame::data_ref);
            self.received += data.map_or(0, Bytes::len) as u64;
            self.check_size()?;
            return Poll::Ready(frame.map(Ok));
        }
        let timeout = self.timeout;
        let deadline = self
            .deadline
            .get_or_insert_with(|| Box::pin(tokio::time::sleep(timeout)));
        ready!(deadline.as_mut().poll(cx));
        let message = "the body did not arrive within the server's `body_timeout`";
        Poll::Ready(Some(Err(Error::new(ErrorKind::Timeout, message))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// The answer to a request that there is no room for, or whose body could not be read.
pub(super) fn refusal(error: &Error) -> Response<Body> {
    let status = match error.kind() {
        ErrorKind::ServerUnavailable => {
            return try_later(StatusCode::TOO_MANY_REQUESTS, &error.to_string());
        }
        ErrorKind::LimitExceeded => StatusCode::PAYLOAD_TOO_LARGE,
        ErrorKind::Timeout => StatusCode::REQUEST_TIMEOUT,
        _ => StatusCode::BAD_REQUEST,
    };
    plain(status, &error.to_string())
}
