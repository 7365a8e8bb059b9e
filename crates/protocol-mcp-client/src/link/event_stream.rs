//! Reads the Server-Sent Events of a response, for both HTTP transports, in bounded memory.
//!
//! eventsource-client parses them. It would buffer an event without end, so it is handed one whole
//! event at a time. It never sees a URL or a header: the request is ours, and is signed,
//! redirected and reported like every other.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use eventsource_client::{BoxStream, Client, ClientBuilder, SSE};
use futures_util::{FutureExt, StreamExt, stream};
use http::HeaderValue;
use launchdarkly_sdk_transport::{ByteStream, HttpTransport, ResponseFuture};
use parking_lot::Mutex;
use toolrack_mcp_wire::{Line, Outline, Pace};

use super::body::Body;
use super::failure::Failure;

/// What an event may hold beside its message: field names, an id and comments.
pub(super) const FIELD_BYTES: usize = 4096;

pub(super) struct EventStream {
    body: Body,
    /// Whether to read on past a message that is too long, since other requests share the stream.
    pub(super) skips_long: bool,
    unread: Bytes,
    /// The last byte that was read.
    previous: u8,
    pace: Pace,
    input: Input,
    parser: Option<BoxStream<eventsource_client::Result<SSE>>>,
    /// Where the stream can be resumed from.
    pub(super) last_id: Option<Bytes>,
    /// How long the server wants us to wait before resuming.
    pub(super) retry: Option<Duration>,
}

impl EventStream {
    pub(super) fn new(body: Body) -> Self {
        let input = Input::default();
        let parser = ClientBuilder::for_url("http://localhost/").ok();
        Self {
            body,
            skips_long: false,
            unread: Bytes::new(),
            previous: b'\n',
            pace: Pace::default(),
            parser: parser.map(|it| it.build_with_transport(input.clone()).stream()),
            input,
            last_id: None,
            retry: None,
        }
    }

    /// The data of the next event of the type `kind`, or `None` at a clean end.
    pub(super) async fn next(&mut self, kind: &str) -> Result<Option<Line>, Failure> {
        let (mut text, mut skipped, max_bytes) = (Vec::new(), None::<Outline>, self.body.max_bytes);
        while let Some((piece, is_end)) = self.piece(text.len()).await? {
            if !is_end {
                text.extend_from_slice(&piece);
            } else if skipped.is_none() {
                match self.parse(std::mem::take(&mut text), kind) {
                    Some(data) if data.len() > max_bytes => text = data.into(),
                    Some(data) => return Ok(Some(Line::Complete(data.into()))),
                    None => continue,
                }
            }
            if is_end || skipped.is_some() || text.len().saturating_sub(FIELD_BYTES) > max_bytes {
                let outline = skipped.get_or_insert_default();
                outline.push(&std::mem::take(&mut text));
                if !self.skips_long || outline.is_endless(max_bytes) {
                    return Ok(Some(Line::Endless));
                } else if is_end {
                    return Ok(skipped.map(|outline| Line::TooLong(outline.finish())));
                }
            }
        }
        Ok(None)
    }

    /// Reads to the end, which is what lets the connection be used again.
    pub(super) async fn discard_rest(mut self) {
        while let Ok(Some(_)) = self.body.chunk(0).await {
            self.pace.step().await;
        }
    }

    /// Notes where the event with the lines `text` leaves the stream, and gives its data if that is
    /// of the type `kind`.
    fn parse(&mut self, text: Vec<u8>, kind: &str) -> Option<String> {
        // What is not UTF-8 would end the stream. As a control character, it spoils one message.
        let mut text = String::from_utf8(text).unwrap_or_else(|error| {
            String::from_utf8_lossy(error.as_bytes()).replace(char::REPLACEMENT_CHARACTER, "\u{1}")
        });
        // Without one more line of data, the `id` and `retry` of an event with none would be dropped.
        text.push_str("data\n\n");
        *self.input.0.lock() = Some(text.into());
        let mut event = loop {
            if let SSE::Event(event) = self.parser.as_mut()?.next().now_or_never()??.ok()? {
                break event;
            }
        };
        event.data.pop();
        self.retry = event.retry.map(Duration::from_millis).or(self.retry);
        if let Some(id) = event
            .id
            .filter(|id| HeaderValue::from_bytes(id.as_bytes()).is_ok())
        {
            self.last_id = (!id.is_empty()).then(|| id.into());
        }
        (event.event_type == kind && !event.data.trim_ascii().is_empty()).then_some(event.data)
    }

    /// What has come, up to and with the next CR or LF, and whether that is a blank line.
    async fn piece(&mut self, held: usize) -> Result<Option<(Bytes, bool)>, Failure> {
        self.pace.step().await;
        while self.unread.is_empty() {
            let broken = |cause| Failure::Lost(format!("its event stream broke: {cause}"));
            let Some(chunk) = self.body.chunk(held).await.map_err(broken)? else {
                return Ok(None);
            };
            self.unread = chunk;
        }
        let last = memchr::memchr2(b'\n', b'\r', &self.unread).unwrap_or(self.unread.len() - 1);
        let piece = self.unread.split_to(last + 1);
        let previous = std::mem::replace(&mut self.previous, piece[last]);
        let is_blank = matches!(piece[0], b'\n' | b'\r') && matches!(previous, b'\n' | b'\r');
        // The LF of a CRLF ends no line of its own.
        let is_blank = is_blank && [previous, piece[0]] != *b"\r\n";
        Ok(Some((piece, is_blank)))
    }
}

/// The parser's transport: the one event that it is to read next.
#[derive(Clone, Default)]
struct Input(Arc<Mutex<Option<Bytes>>>);

impl HttpTransport for Input {
    fn request(&self, _: http::Request<Option<Bytes>>) -> ResponseFuture {
        let input = self.clone();
        let body: ByteStream = Box::pin(stream::poll_fn(move |_| match input.0.lock().take() {
            Some(event) => Poll::Ready(Some(Ok(event))),
            None => Poll::Pending,
        }));
        Box::pin(std::future::ready(Ok(http::Response::new(body))))
    }
}
