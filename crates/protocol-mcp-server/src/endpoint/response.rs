//! Writes replies as one JSON body, or as server-sent events.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderValue, Response, StatusCode};
use http_body::Frame;
use http_body_util::StreamBody;
use toolrack_http::{Body, LongLived, Share};
use toolrack_mcp_wire::encode;

use crate::exchange::{Exchange, Reply, Step};

/// How long a stream stays silent. Proxies close idle ones, and only a write finds a dead client.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub(super) fn accepted() -> Response<Body> {
    let mut response = Response::new(Body::empty());
    *response.status_mut() = StatusCode::ACCEPTED;
    response
}

pub(super) fn json(status: StatusCode, reply: &Reply) -> Response<Body> {
    let mut body = Vec::new();
    reply.write(&mut body);
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    (response.headers_mut()).insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

/// A subscription passes its `slot`, which is free again when the stream is dropped.
pub(super) fn events(first: Step, exchange: Exchange, slot: Option<Share>) -> Response<Body> {
    let (first, rest) = event(first, exchange);
    let rest = stream::unfold(rest, |rest| async {
        let mut exchange = rest?;
        Some(
            match tokio::time::timeout(KEEP_ALIVE, exchange.next()).await {
                Ok(step) => event(step, exchange),
                Err(_) => (Bytes::from_static(b":\n\n"), Some(exchange)),
            },
        )
    });
    let long_lived = slot.is_some();
    let mut response = event_stream(stream::iter([first]).chain(rest).inspect(move |_| {
        let _held = &slot;
    }));
    if long_lived {
        response.extensions_mut().insert(LongLived);
    }
    response
}

/// Writes `replies`, of which there is at least one, as a JSON array or else as events.
pub(super) fn batch(
    replies: impl Stream<Item = Reply> + Send + 'static,
    as_json: bool,
) -> Response<Body> {
    if !as_json {
        return event_stream(replies.map(|reply| frame(|out| reply.write(out))));
    }
    let items = replies.enumerate().map(|(index, reply)| {
        let mut item = vec![if index == 0 { b'[' } else { b',' }];
        reply.write(&mut item);
        item.into()
    });
    let mut response = streamed(items.chain(stream::iter([Bytes::from_static(b"]")])));
    (response.headers_mut()).insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

fn streamed(chunks: impl Stream<Item = Bytes> + Send + 'static) -> Response<Body> {
    let frames = chunks.map(|chunk| Ok::<_, Infallible>(Frame::data(chunk)));
    Response::new(Body::new(StreamBody::new(frames)))
}

fn event_stream(events: impl Stream<Item = Bytes> + Send + 'static) -> Response<Body> {
    let mut response = streamed(events);
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

/// The event for `step`, and the exchange if it goes on.
fn event(step: Step, exchange: Exchange) -> (Bytes, Option<Exchange>) {
    match step {
        Step::Notification(message) => (frame(|out| out.extend(message)), Some(exchange)),
        Step::Reply(reply) => (frame(|out| reply.write(out)), None),
    }
}

fn frame(write_message: impl FnOnce(&mut Vec<u8>)) -> Bytes {
    let mut event = b"event: message\ndata: ".to_vec();
    let start = event.len();
    write_message(&mut event);
    encode::onto_one_line(&mut event[start..]);
    event.extend(b"\n\n");
    event.into()
}
