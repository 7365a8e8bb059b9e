//! Splits a byte stream into lines, in bounded memory.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::{Outline, Pace};

/// One pipe's worth on Linux.
const READ_SIZE: usize = 64 << 10;

/// Short lines share a block of this size, which is the most that one of them can pin.
const BLOCK_SIZE: usize = 1000;

/// What [`LineReader::next`] found.
#[derive(Debug, PartialEq, Eq)]
pub enum Line {
    /// A line that is not blank, without its ending.
    Complete(Bytes),
    /// The [`Outline`] of a line that passed the cap.
    TooLong(Bytes),
    /// More has been skipped of a line that seems to have no end.
    Endless,
}

/// Reads newline-delimited messages.
#[derive(Debug)]
pub struct LineReader<R> {
    reader: R,
    buffer: BytesMut,
    block: BytesMut,
    /// How much of `buffer` is known to hold no line break.
    searched: usize,
    max_bytes: usize,
    /// What has been skipped of the current line, once that has passed the cap.
    skipped: Option<Outline>,
    pace: Pace,
    has_ended: bool,
}

impl<R: AsyncRead + Unpin> LineReader<R> {
    /// Reads lines of up to `max_bytes` from `reader`.
    pub fn new(reader: R, max_bytes: usize) -> Self {
        Self {
            reader,
            buffer: BytesMut::new(),
            block: BytesMut::new(),
            searched: 0,
            max_bytes,
            skipped: None,
            pace: Pace::default(),
            has_ended: false,
        }
    }

    /// The next line, or `None` at the end. Dropping the future loses nothing.
    pub async fn next(&mut self) -> io::Result<Option<Line>> {
        loop {
            self.pace.step().await;
            if let Some(found) = memchr::memchr(b'\n', &self.buffer[self.searched..]) {
                match self.take(self.searched + found, 1) {
                    None => continue,
                    line => return Ok(line),
                }
            }
            self.searched = self.buffer.len();
            let length = self.searched - usize::from(self.buffer.ends_with(b"\r"));
            if self.searched > 0 && self.skipped.is_some() || length > self.max_bytes {
                let outline = self.skipped.get_or_insert_default();
                outline.push(&std::mem::take(&mut self.buffer));
                self.searched = 0;
                if outline.is_endless(self.max_bytes) {
                    return Ok(Some(Line::Endless));
                }
            }
            if self.buffer.capacity() - self.buffer.len() < READ_SIZE / 4 {
                self.buffer.reserve(READ_SIZE);
            }
            if self.reader.read_buf(&mut self.buffer).await? == 0 {
                self.has_ended = true;
                // The last line need not end in a line break.
                return Ok(self.take(self.buffer.len(), 0));
            }
        }
    }

    /// Whether the stream has ended, so that the last line may be only a part of one.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    fn take(&mut self, length: usize, ending: usize) -> Option<Line> {
        // A short line is copied, so that a result which is kept does not pin the whole buffer.
        let mut line = if length < READ_SIZE / 8 {
            if self.block.capacity() < length {
                self.block = BytesMut::with_capacity(length.max(BLOCK_SIZE));
            }
            self.block.extend_from_slice(&self.buffer[..length]);
            self.buffer.advance(length);
            self.block.split().freeze()
        } else {
            self.buffer.split_to(length).freeze()
        };
        self.buffer.advance(ending);
        self.searched = 0;
        let length = length - usize::from(line.ends_with(b"\r"));
        if self.skipped.is_some() || length > self.max_bytes {
            let mut outline = self.skipped.take().unwrap_or_default();
            outline.push(&line);
            return Some(Line::TooLong(outline.finish()));
        }
        line.truncate(length);
        (!line.trim_ascii().is_empty()).then_some(Line::Complete(line))
    }
}
