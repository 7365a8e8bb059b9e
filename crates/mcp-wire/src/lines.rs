//! Splits a byte stream into lines, in bounded memory.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

/// One pipe's worth on Linux.
const READ_SIZE: usize = 64 << 10;

/// What [`LineReader::next`] found.
#[derive(Debug, PartialEq, Eq)]
pub enum Line {
    /// A line that is not blank, without its ending or a byte-order mark.
    Complete(Bytes),
    /// A line passed the cap. The rest of it is skipped if reading goes on.
    TooLong,
}

/// Reads newline-delimited messages.
#[derive(Debug)]
pub struct LineReader<R> {
    reader: R,
    buffer: BytesMut,
    /// How much of `buffer` is known to hold no line break.
    searched: usize,
    max_bytes: usize,
    skipping: bool,
}

impl<R: AsyncRead + Unpin> LineReader<R> {
    /// Reads lines of up to `max_bytes` from `reader`.
    pub fn new(reader: R, max_bytes: usize) -> Self {
        Self {
            reader,
            buffer: BytesMut::new(),
            searched: 0,
            max_bytes,
            skipping: false,
        }
    }

    /// The next line, or `None` at the end. Dropping the future loses nothing.
    pub async fn next(&mut self) -> io::Result<Option<Line>> {
        loop {
            if let Some(line) = self.buffered() {
                return Ok(Some(line));
            }
            if self.buffer.capacity() - self.buffer.len() < READ_SIZE / 4 {
                self.buffer.reserve(READ_SIZE);
            }
            if self.reader.read_buf(&mut self.buffer).await? == 0 {
                // The last line need not end in a line break.
                return Ok(self.take(self.buffer.len(), 0));
            }
        }
    }

    /// The next line, if all of it has been read already.
    pub fn buffered(&mut self) -> Option<Line> {
        while let Some(found) = memchr::memchr(b'\n', &self.buffer[self.searched..]) {
            if let Some(line) = self.take(self.searched + found, 1) {
                return Some(line);
            }
        }
        self.searched = self.buffer.len();
        let may_be_ending = usize::from(self.buffer.ends_with(b"\r"));
        if self.skipping || self.buffer.len() - may_be_ending > self.max_bytes {
            (self.buffer, self.searched) = (BytesMut::new(), 0);
            if !std::mem::replace(&mut self.skipping, true) {
                return Some(Line::TooLong);
            }
        }
        None
    }

    fn take(&mut self, length: usize, ending: usize) -> Option<Line> {
        // A short line is copied, so that a result which is kept does not pin the whole buffer.
        let mut line = if length < READ_SIZE / 8 {
            let line = Bytes::copy_from_slice(&self.buffer[..length]);
            self.buffer.advance(length);
            line
        } else {
            self.buffer.split_to(length).freeze()
        };
        self.buffer.advance(ending);
        self.searched = 0;
        if std::mem::take(&mut self.skipping) {
            return None;
        }
        if line.ends_with(b"\r") {
            line.truncate(length - 1);
        }
        if line.len() > self.max_bytes {
            return Some(Line::TooLong);
        }
        if line.starts_with("\u{feff}".as_bytes()) {
            line.advance(3);
        }
        (!line.trim_ascii().is_empty()).then_some(Line::Complete(line))
    }
}
