//! Reads the responses of one connection, with only a few large messages under way at once.

use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use reqwest::Response;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::failure::Failure;

const LARGE_BYTES: usize = 1 << 20;
const LARGE_AT_ONCE: usize = 8;

/// The turns at reading a large message. The others wait in the server's memory, and not in ours.
#[derive(Clone)]
pub(super) struct Turns(Arc<Semaphore>);

impl Default for Turns {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(LARGE_AT_ONCE)))
    }
}

pub(super) struct Body {
    response: Response,
    /// The cap on one message.
    pub(super) max_bytes: usize,
    turns: Turns,
    turn: Option<OwnedSemaphorePermit>,
}

impl Body {
    pub(super) fn new(response: Response, max_bytes: usize, turns: &Turns) -> Self {
        Self {
            response,
            max_bytes,
            turns: turns.clone(),
            turn: None,
        }
    }

    /// The next chunk for a reader that holds `held` bytes, or else why the response broke off.
    pub(super) async fn chunk(&mut self, held: usize) -> Result<Option<Bytes>, String> {
        if held < LARGE_BYTES {
            self.turn = None;
        } else if self.turn.is_none() {
            self.turn = Arc::clone(&self.turns.0).acquire_owned().await.ok();
        }
        self.response.chunk().await.map_err(toolrack_net::describe)
    }

    /// All of it, as one message.
    pub(super) async fn message(mut self) -> Result<Bytes, Failure> {
        let max_bytes = self.max_bytes;
        if self.response.content_length() > Some(max_bytes as u64) {
            return Err(Failure::too_large(max_bytes));
        }
        let broken = |cause| Failure::Lost(format!("its answer broke off: {cause}"));
        let mut message = BytesMut::new();
        while let Some(chunk) = self.chunk(message.len()).await.map_err(broken)? {
            if message.len() + chunk.len() > max_bytes {
                return Err(Failure::too_large(max_bytes));
            }
            message.extend_from_slice(&chunk);
        }
        Ok(message.freeze())
    }
}
