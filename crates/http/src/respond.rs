//! The answers that most routes give.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures_core::Stream;
use futures_util::{StreamExt, stream};
use http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Response, StatusCode};
use http_body::Frame;
use http_body_util::StreamBody;
use toolrack_core::Json;

use crate::Body;

/// How long a stream stays silent. Proxies close idle ones, and only a write finds a dead client.
pub const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// One line of plain text, which no browser takes for a page.
pub fn text(status: StatusCode, message: &str) -> Response<Body> {
    let mut response = typed("text/plain; charset=utf-8", format!("{message}\n").into());
    *response.status_mut() = status;
    response
}

/// A JSON body, with the status 200.
pub fn json(value: &Json) -> Response<Body> {
    typed("application/json", value.as_str().to_owned().into())
}

/// Server-sent events, each with one JSON value as its data.
///
/// `values` is read only as fast as the client reads, and is dropped when the client leaves. A
/// comment is sent after each 15 seconds of silence.
///
/// ```
/// use futures_util::stream;
/// use serde_json::json;
/// use toolrack_http::respond;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> toolrack_core::Result<()> {
/// let response = respond::events(stream::iter([json!({"n": 1}).into()]));
/// assert_eq!(response.into_body().bytes().await?, "data: {\"n\":1}\n\n");
/// # Ok(())
/// # }
/// ```
pub fn events(values: impl Stream<Item = Json> + Send + 'static) -> Response<Body> {
    // In JSON a line break can only be white space.
    let event = |value: Json| format!("data: {}\n\n", value.as_str().replace(['\r', '\n'], " "));
    event_stream(values.map(move |value| event(value).into()))
}

/// As [`events`], for events that are written already. An empty one is sent as a comment.
pub fn event_stream(events: impl Stream<Item = Bytes> + Send + 'static) -> Response<Body> {
    kept_alive("text/event-stream", events, b":\n\n")
}

/// A JSON body that is sent as its `parts` come. A line break is sent for an empty part, and after
/// each 15 seconds of silence, so a part must not end inside a token.
pub fn json_stream(parts: impl Stream<Item = Bytes> + Send + 'static) -> Response<Body> {
    kept_alive("application/json", parts, b"\n")
}

fn kept_alive(
    content_type: &'static str,
    chunks: impl Stream<Item = Bytes> + Send + 'static,
    filler: &'static [u8],
) -> Response<Body> {
    let frames = stream::unfold(Box::pin(chunks), move |mut chunks| async move {
        let chunk = match tokio::time::timeout(KEEP_ALIVE, chunks.next()).await {
            Ok(Some(chunk)) if !chunk.is_empty() => chunk,
            Ok(None) => return None,
            _ => Bytes::from_static(filler),
        };
        Some((Ok::<_, Infallible>(Frame::data(chunk)), chunks))
    });
    let mut response = typed(content_type, Body::new(StreamBody::new(frames)));
    let headers = response.headers_mut();
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

/// The 405 for a route that takes only `method`.
pub fn only(method: http::Method) -> Response<Body> {
    let mut response = text(
        StatusCode::METHOD_NOT_ALLOWED,
        &format!("this route takes {method}"),
    );
    let allowed = HeaderValue::from_str(method.as_str()).ok();
    response
        .headers_mut()
        .extend(allowed.map(|value| (http::header::ALLOW, value)));
    response
}

fn typed(content_type: &'static str, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
