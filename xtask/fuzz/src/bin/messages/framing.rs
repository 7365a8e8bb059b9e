//! Incremental readers agree with splitting the whole input, however it arrives.

use std::collections::VecDeque;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::{FutureExt, stream};
use tokio::io::{AsyncRead, ReadBuf};
use toolrack_mcp_wire::{Line, LineReader};

use crate::body::{Body, Turns};
use crate::event_stream::{EventStream, FIELD_BYTES};
use crate::outlines::outline;

/// Each chunk's first byte chooses its length.
pub(crate) fn chunks(data: &[u8]) -> VecDeque<Bytes> {
    let mut rest = Bytes::copy_from_slice(data);
    let next = || {
        let length = 1 + usize::from(rest.first()? % 13);
        Some(rest.split_to(length.min(rest.len())))
    };
    std::iter::from_fn(next).collect()
}

fn cap(data: &[u8]) -> usize {
    [8, 40, 1 << 20][data.len() % 3]
}

/// The input is always ready, so `reading` waits only to let others run.
fn finish<T>(reading: impl Future<Output = T>) -> T {
    let mut reading = pin!(reading);
    loop {
        if let Some(done) = reading.as_mut().now_or_never() {
            return done;
        }
    }
}

fn response(data: &[u8]) -> reqwest::Response {
    let body = stream::iter(chunks(data).into_iter().map(io::Result::Ok));
    http::Response::new(reqwest::Body::wrap_stream(body)).into()
}

struct Pipe(VecDeque<Bytes>);

impl AsyncRead for Pipe {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        buffer.put_slice(&self.0.pop_front().unwrap_or_default());
        Poll::Ready(Ok(()))
    }
}

pub(crate) fn check_lines(data: &[u8]) {
    let expected = data.split(|&byte| byte == b'\n').filter_map(|whole| {
        let line = whole.strip_suffix(b"\r").unwrap_or(whole);
        if line.len() > cap(data) {
            return Some(Line::TooLong(outline([whole])));
        }
        (!line.trim_ascii().is_empty()).then(|| Line::Complete(Bytes::copy_from_slice(line)))
    });
    let mut reader = LineReader::new(Pipe(chunks(data)), cap(data));
    let found = std::iter::from_fn(|| finish(reader.next()).unwrap());
    assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
}

/// The messages are those of the whole input, and each one past the cap is told as too long.
pub(crate) fn check_events(data: &[u8]) {
    let mut events = EventStream::new(Body::new(response(data), cap(data), &Turns::default()));
    events.skips_long = true;
    let mut found = Vec::new();
    while let Some(line) = finish(events.next("message")).unwrap() {
        found.push(match line {
            Line::Complete(message) => Some(spoil(&message)),
            Line::TooLong(_) => None,
            Line::Endless => return assert!(data.len() > cap(data)),
        });
    }
    let (messages, last_id) = whole_events(&String::from_utf8_lossy(data));
    let expected = messages.iter().map(|message| spoil(message.as_bytes()));
    if data.len() <= cap(data) || data.len() <= FIELD_BYTES && data.is_ascii() {
        let expected = expected.map(|message| (message.len() <= cap(data)).then_some(message));
        assert_eq!(found, Vec::from_iter(expected));
        assert!(str::from_utf8(data).is_err() || events.last_id.unwrap_or_default() == last_id);
    } else {
        let mut expected = expected;
        let mut kept = found.iter().flatten();
        assert!(kept.all(|message| expected.any(|one| one == *message)));
    }
}

/// Gives what is not UTF-8 one spelling.
fn spoil(message: &[u8]) -> String {
    String::from_utf8_lossy(message).replace(char::REPLACEMENT_CHARACTER, "\u{1}")
}

/// The messages and the last id, by the steps of the HTML standard. We also drop blank messages,
/// and ids that no header can carry.
fn whole_events(text: &str) -> (Vec<String>, String) {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (mut messages, mut lines) = (Vec::new(), Vec::new());
    let (mut kind, mut id, mut last_id) = ("", "", "");
    let whole_lines = text.split_inclusive('\n');
    for line in whole_lines.filter_map(|line| line.strip_suffix('\n')) {
        if line.is_empty() {
            if matches!(kind, "" | "message") {
                messages.push(lines.join("\n"));
            }
            if !id.contains(|c: char| c.is_ascii_control() && c != '\t') {
                last_id = id;
            }
            (kind, lines) = ("", Vec::new());
        }
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        match field {
            "data" => lines.push(value),
            "event" => kind = value,
            "id" if !value.contains('\0') => id = value,
            _ => {}
        }
    }
    messages.retain(|message| !message.trim_ascii().is_empty());
    (messages, last_id.to_owned())
}
