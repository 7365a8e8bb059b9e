//! Turns frames into HTTP responses.

use std::{convert::Infallible, future::ready, io::Write, mem, sync::Arc};

use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use futures_util::{Stream, StreamExt, stream};
use http::{
    HeaderValue, StatusCode,
    header::{CONTENT_ENCODING, CONTENT_TYPE},
};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::listener::Listener;
use crate::mcp::{
    Fault, HttpReply,
    engine::{Frame, Refusal},
    json::one_line,
};

pub(super) type Response = http::Response<UnsyncBoxBody<Bytes, Infallible>>;

pub(super) const JSON: &str = "application/json";
pub(super) const EVENT_STREAM: &str = "text/event-stream";

pub(super) fn fixed(reply: HttpReply) -> Response {
    let mut head = http::Response::builder().status(reply.status);
    for (name, value) in reply.headers {
        head = head.header(name, value.as_bytes());
    }
    head.body(Full::from(reply.body).boxed_unsync())
        .unwrap_or_else(|error| {
            let text =
                format!("The mock server was given an HttpReply that it cannot send: {error}");
            let mut response = Response::new(Full::from(text).boxed_unsync());
            *response.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
            response
        })
}

pub(super) fn empty(status: u16) -> Response {
    fixed(HttpReply::new(status))
}

pub(super) fn plain(status: u16, text: &str) -> Response {
    fixed(HttpReply::new(status).body("text/plain", text))
}

pub(super) fn json(status: u16, text: String) -> Response {
    fixed(HttpReply::new(status).body(JSON, text))
}

pub(super) fn refused(refusal: &Refusal) -> Response {
    json(refusal.status, refusal.render("null"))
}

/// `id` is that of the request, if it has one.
pub(super) fn unknown_session(listener: &Listener, id: Option<&str>) -> Response {
    let faulty = listener.state.fault(|fault| match fault {
        Fault::UnknownSessionStatus(status) => Some(refused(&Refusal::new(
            *status,
            -32000,
            "Bad Request: no valid session ID",
        ))),
        Fault::UnknownSession(reply) => Some(fixed(HttpReply {
            body: reply.body.replace("$ID", id.unwrap_or("null")),
            ..reply.clone()
        })),
        _ => None,
    });
    faulty.unwrap_or_else(|| refused(&Refusal::new(404, -32001, "Session not found")))
}

/// Flushes after each chunk, so that no event is held back.
pub(super) fn gzipped(response: Response) -> Response {
    let (mut head, body) = response.into_parts();
    head.headers
        .insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    let chunks = body
        .into_data_stream()
        .map(Some)
        .chain(stream::once(ready(None)));
    let frames = chunks.map(move |chunk| {
        // Writing to memory cannot fail.
        let _ = match chunk {
            Some(Ok(chunk)) => encoder.write_all(&chunk).and_then(|()| encoder.flush()),
            None => encoder.try_finish(),
        };
        Ok(hyper::body::Frame::data(
            mem::take(encoder.get_mut()).into(),
        ))
    });
    Response::from_parts(head, StreamBody::new(frames).boxed_unsync())
}

pub(super) fn streamed(
    content_type: &'static str,
    chunks: impl Stream<Item = Bytes> + Send + 'static,
) -> Response {
    let body = StreamBody::new(chunks.map(|chunk| Ok(hyper::body::Frame::data(chunk))));
    let mut response = Response::new(body.boxed_unsync());
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub(super) fn endless(start: String) -> impl Stream<Item = Bytes> {
    stream::once(ready(start.into())).chain(stream::repeat(Bytes::from_static(Frame::FILLER)))
}

/// Frames on their way into an event stream.
pub(super) struct Events {
    pub(super) first: Option<Frame>,
    pub(super) frames: mpsc::Receiver<Frame>,
    /// Present if the stream belongs to one request, and so can end or be suspended.
    pub(super) of_request: Option<Arc<Listener>>,
}

impl Events {
    pub(super) fn into_stream(
        self,
        connection: CancellationToken,
    ) -> impl Stream<Item = Bytes> + Send {
        // A connection that is about to be dropped must not look as if it ended cleanly.
        let end = stream::once(async move {
            if connection.is_cancelled() {
                std::future::pending::<()>().await;
            }
        });
        stream::unfold(Some(self), |events| async { events?.next().await })
            .flatten()
            .chain(end.filter_map(|()| ready(None)))
    }

    async fn next(mut self) -> Option<(stream::BoxStream<'static, Bytes>, Option<Self>)> {
        let chunk = |bytes: Bytes| stream::once(ready(bytes)).boxed();
        let event =
            |text: &str| chunk(format!("event: message\ndata: {}\n\n", one_line(text)).into());
        loop {
            let frame = match self.first.take() {
                Some(frame) => frame,
                None => self.frames.recv().await?,
            };
            return match (frame, &self.of_request) {
                (Frame::Reply { text, .. }, Some(_)) => Some((event(&text), None)),
                (Frame::Message(text) | Frame::Reply { text, .. }, _) => {
                    Some((event(&text), Some(self)))
                }
                (Frame::Bytes(bytes), _) => Some((chunk(bytes.into()), Some(self))),
                (Frame::Endless(start), _) => Some((
                    endless(format!("event: message\ndata: {start}")).boxed(),
                    None,
                )),
                (Frame::End | Frame::Http(_), Some(_)) => None,
                (Frame::Suspend(retry), Some(listener)) => {
                    let id = listener.state.fresh_id();
                    let priming = format!("id: {id}\nretry: {}\ndata: \n\n", retry.as_millis());
                    listener.suspended.lock().insert(id, self.frames);
                    Some((chunk(priming.into()), None))
                }
                (
                    Frame::Open | Frame::Flush(_) | Frame::End | Frame::Http(_) | Frame::Suspend(_),
                    _,
                ) => {
                    continue;
                }
            };
        }
    }
}

/// Keeps `guard` until the stream is dropped.
pub(super) fn holding<G: Send>(
    guard: G,
    chunks: impl Stream<Item = Bytes> + Send,
) -> impl Stream<Item = Bytes> + Send {
    chunks.inspect(move |_| {
        let _ = &guard;
    })
}
