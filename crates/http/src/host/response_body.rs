//! Counts a response against its request's ticket for as long as it waits for its reader.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::{Response, StatusCode};
use http_body::{Frame, SizeHint};
use toolrack_core::{Error, Result};

use super::ticket::Ticket;
use crate::refusal::plain;
use crate::{Body, LongLived};

pub(super) fn counted(response: Response<Body>, ticket: Arc<Ticket>) -> Response<Body> {
    if response.extensions().get::<LongLived>().is_some() {
        ticket.release_in_flight();
    }
    let Some(bytes) = response.body().whole() else {
        return response.map(|body| Body::new(Counted { body, ticket }));
    };
    match ticket.hold_response(bytes.clone()) {
        Ok(held) => response.map(|_| held.into()),
        // Not 429 or 503, which clients take as leave to send the request again.
        Err(full) => plain(StatusCode::INSUFFICIENT_STORAGE, &full.to_string()),
    }
}

/// A stream, which breaks off if there is no room for a frame.
struct Counted {
    body: Body,
    ticket: Arc<Ticket>,
}

impl http_body::Body for Counted {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx)?);
        Poll::Ready(frame.map(|frame| match frame.into_data() {
            Ok(data) => self.ticket.hold_response(data).map(Frame::data),
            Err(trailers) => Ok(trailers),
        }))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
