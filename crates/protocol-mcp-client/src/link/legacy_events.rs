//! Cuts the legacy transport's stream into whole events, since its parser would buffer one without
//! end and could not skip it.

use bytes::Bytes;
use reqwest::Response;
use toolrack_mcp_wire::{Outline, Pace};

use super::Failure;

#[derive(Debug)]
pub(super) enum RawEvent {
    /// Its lines, with the blank one that ends it.
    Whole(Bytes),
    /// The outline of the message in one that passed the cap.
    TooLong(Bytes),
}

pub(super) struct RawEvents {
    response: Response,
    max_bytes: usize,
    unread: Bytes,
    /// The last byte that was read.
    previous: u8,
    pace: Pace,
}

impl RawEvents {
    pub(super) fn new(response: Response, max_bytes: usize) -> Self {
        Self {
            response,
            max_bytes,
            unread: Bytes::new(),
            previous: b'\n',
            pace: Pace::default(),
        }
    }

    /// The next event, or `None` at the end.
    pub(super) async fn next(&mut self) -> Result<Option<RawEvent>, Failure> {
        let mut event = Vec::new();
        let mut skipped = None::<Outline>;
        while let Some((piece, is_blank_line)) = self.piece().await? {
            event.extend_from_slice(&piece);
            if skipped.is_some() || event.len() > self.max_bytes {
                let outline = skipped.get_or_insert_default();
                outline.push(&std::mem::take(&mut event));
                if outline.is_endless(self.max_bytes) {
                    return Err(Failure::too_large(self.max_bytes));
                }
            }
            if is_blank_line {
                return Ok(Some(match skipped {
                    Some(outline) => RawEvent::TooLong(outline.finish()),
                    None => RawEvent::Whole(event.into()),
                }));
            }
        }
        Ok(None)
    }

    /// What has come, up to and with the next CR or LF, and whether that is a blank line.
    async fn piece(&mut self) -> Result<Option<(Bytes, bool)>, Failure> {
        self.pace.step().await;
        while self.unread.is_empty() {
            let chunk = self.response.chunk().await.map_err(toolrack_net::describe);
            match chunk {
                Ok(Some(chunk)) => self.unread = chunk,
                Ok(None) => return Ok(None),
                Err(cause) => {
                    return Err(Failure::Lost(format!("its event stream broke: {cause}")));
                }
            }
        }
        let last = memchr::memchr2(b'\n', b'\r', &self.unread).unwrap_or(self.unread.len() - 1);
        let piece = self.unread.split_to(last + 1);
        let previous = std::mem::replace(&mut self.previous, piece[last]);
        let is_blank_line = matches!(
            (previous, piece[0]),
            (b'\n', b'\n') | (b'\n' | b'\r', b'\r')
        );
        Ok(Some((piece, is_blank_line)))
    }
}
