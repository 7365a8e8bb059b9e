//! Gathers the replies to a batch into one line.

use std::sync::Arc;

use parking_lot::Mutex;
use toolrack_http::Share;
use toolrack_mcp_wire::Outbox;

use super::unread::Unread;

/// Each request of the batch holds this until it is answered or cancelled. The last to let go
/// sends the replies.
pub(super) struct Batch {
    outbox: Arc<Outbox>,
    /// An array that is not yet closed, or nothing.
    replies: Mutex<Vec<u8>>,
    rooms: Mutex<Vec<Share>>,
}

impl Batch {
    pub(super) fn new(outbox: &Arc<Outbox>) -> Arc<Self> {
        Arc::new(Self {
            outbox: Arc::clone(outbox),
            replies: Mutex::default(),
            rooms: Mutex::default(),
        })
    }

    pub(super) fn add(&self, Unread { reply, room }: Unread) {
        self.rooms.lock().extend(room);
        let mut replies = self.replies.lock();
        let separator = if replies.is_empty() { b'[' } else { b',' };
        replies.push(separator);
        reply.write(&mut replies);
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        let replies = self.replies.get_mut();
        if !replies.is_empty() {
            replies.push(b']');
            self.outbox.push(|out| out.append(replies));
        }
    }
}
