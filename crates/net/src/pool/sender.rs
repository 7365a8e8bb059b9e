//! Sends on an open connection, in either version of HTTP, and says what a failure proves.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use h2::Reason;
use http::header::HOST;
use http::{Response, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::TokioExecutor;
use parking_lot::Mutex;
use tower::BoxError;

use super::dialer::Stream;
use super::last_words::LastWords;
use crate::client::{causes, root_cause};

pub(super) type Request = http::Request<Full<Bytes>>;

/// The most requests at once on one connection. HTTP/2 asks servers to allow this many.
pub(super) const MAX_STREAMS: usize = 100;

/// What a server may send on one stream before we read it.
const STREAM_WINDOW: u32 = 2 << 20;

const MAX_HEADER_BYTES: u32 = 256 << 10;

/// How long an HTTP/1.1 connection may take to finish with its last request.
const TURNAROUND: Duration = Duration::from_millis(100);

pub(super) enum Sender {
    Http1(Mutex<http1::SendRequest<Full<Bytes>>>),
    Http2(http2::SendRequest<Full<Bytes>>, Weak<Mutex<Http2>>),
}

type Http2 = http2::Connection<LastWords<Box<dyn Stream>>, Full<Bytes>, TokioExecutor>;

/// Why no response came.
pub(super) struct Unanswered {
    pub(super) cause: String,
    /// Whether the server provably has not acted on the request.
    pub(super) is_untaken: bool,
    /// Whether the request would have fared better on HTTP/1.1.
    pub(super) blames_http2: bool,
}

impl Sender {
    /// Starts HTTP on `stream`. Until the server says otherwise, it takes `streams` requests at once.
    pub(super) async fn over(stream: Box<dyn Stream>, streams: usize) -> Result<Self, BoxError> {
        if !stream.connected().is_negotiated_h2() {
            let (sender, connection) = http1::handshake(stream).await?;
            tokio::spawn(connection);
            return Ok(Self::Http1(sender.into()));
        }
        let (sender, connection) = http2::Builder::new(TokioExecutor::new())
            .initial_max_send_streams(streams)
            .initial_stream_window_size(STREAM_WINDOW)
            // So that answers which wait to be read hold up no others.
            .initial_connection_window_size(STREAM_WINDOW * MAX_STREAMS as u32)
            .max_header_list_size(MAX_HEADER_BYTES)
            .handshake(LastWords(stream))
            .await?;
        let connection = Arc::new(Mutex::new(connection));
        let sender = Self::Http2(sender, Arc::downgrade(&connection));
        tokio::spawn(poll_fn(move |cx| {
            Pin::new(&mut *connection.lock()).poll(cx)
        }));
        Ok(sender)
    }

    /// How many requests it carries at once, unless it is closing.
    pub(super) fn streams(&self) -> Option<usize> {
        Some(match self {
            Self::Http1(_) => 1,
            Self::Http2(_, connection) => {
                let allowed = connection.upgrade()?.lock().current_max_send_streams();
                allowed.clamp(1, MAX_STREAMS)
            }
        })
    }

    pub(super) fn is_closed(&self) -> bool {
        match self {
            Self::Http1(sender) => sender.lock().is_closed(),
            Self::Http2(sender, _) => sender.is_closed(),
        }
    }

    pub(super) async fn send(&self, request: Request) -> Result<Response<Incoming>, Unanswered> {
        let response = match self {
            Self::Http1(sender) => {
                let ready = poll_fn(|cx| sender.lock().poll_ready(cx));
                // One that is not ready refuses the request.
                let _ = tokio::time::timeout(TURNAROUND, ready).await;
                let sending = sender.lock().send_request(request);
                sending.await
            }
            Self::Http2(sender, _) => {
                let request = for_http2(request).map_err(Unanswered::unsent)?;
                sender.clone().send_request(request).await
            }
        };
        response.map_err(|error| Unanswered::from(&error))
    }
}

/// Moves `Host` into the URI, which is where HTTP/2 has it.
fn for_http2(mut request: Request) -> http::Result<Request> {
    let host = request.headers_mut().remove(HOST);
    let uri = Uri::builder().scheme("https");
    let uri = host
        .iter()
        .fold(uri, |uri, host| uri.authority(host.as_bytes()));
    let target = request.uri().path_and_query().into_iter().cloned();
    *request.uri_mut() = target.fold(uri, |uri, it| uri.path_and_query(it)).build()?;
    Ok(request)
}

impl Unanswered {
    pub(super) fn unsent(cause: impl ToString) -> Self {
        Self {
            cause: cause.to_string(),
            is_untaken: true,
            blames_http2: false,
        }
    }
}

impl From<&hyper::Error> for Unanswered {
    fn from(error: &hyper::Error) -> Self {
        let frame = causes(error).find_map(|it| it.downcast_ref::<h2::Error>());
        let reason = frame.and_then(h2::Error::reason);
        // Only the streams after the last that a GOAWAY names get it as their error.
        let is_refusal = |frame: &h2::Error| {
            frame.is_go_away()
                || matches!(
                    reason,
                    Some(Reason::REFUSED_STREAM | Reason::HTTP_1_1_REQUIRED)
                )
        };
        // Node, for one, says `ENHANCE_YOUR_CALM` once a connection has 10 MB of answers waiting.
        let ordinary = [
            Reason::NO_ERROR,
            Reason::INTERNAL_ERROR,
            Reason::REFUSED_STREAM,
            Reason::CANCEL,
        ];
        Self {
            cause: root_cause(error),
            // hyper cancels a request only before it has written the body.
            is_untaken: error.is_canceled()
                || frame.is_some_and(|it| it.is_remote() && is_refusal(it)),
            blames_http2: reason.is_some_and(|it| !ordinary.contains(&it)),
        }
    }
}
