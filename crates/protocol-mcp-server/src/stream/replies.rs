//! Sends replies on a stream, within a cap, and those to a batch as one line.

use std::sync::Arc;

use parking_lot::Mutex;
use toolrack_http::{Quota, Share};
use toolrack_mcp_wire::Outbox;

use crate::reply::Reply;

#[derive(Clone)]
pub(super) struct Replies {
    pub(super) outbox: Arc<Outbox>,
    /// Caps the replies that wait for a client which reads too slowly, or not at all.
    pub(super) unread_bytes: Quota,
    pub(super) batch: Option<Arc<Batch>>,
}

/// Each request of a batch holds this until it is answered or cancelled. The last to let go sends
/// the replies: an array that is not yet closed, with the room that it takes.
pub(super) struct Batch(Arc<Outbox>, Mutex<(Vec<u8>, Vec<Share>)>);

impl Replies {
    pub(super) fn open_batch(&mut self) {
        self.batch = Some(Arc::new(Batch(Arc::clone(&self.outbox), Mutex::default())));
    }

    /// Takes room for `reply` until it is sent, or else swaps it for an error.
    pub(super) fn hold(&self, reply: Reply) -> (Reply, Option<Share>) {
        if let Some(room) = self.unread_bytes.take_bytes(None, reply.size()) {
            return (reply, Some(room));
        }
        let cause = "unread replies fill the server's `max_buffered_bytes`; read them sooner, or \
                     raise that under `[serve.mcp_limits]`";
        tracing::warn!("dropping a reply: {cause}");
        (reply.dropped(cause), None)
    }

    pub(super) fn send(&self, (reply, room): (Reply, Option<Share>)) {
        let Some(batch) = &self.batch else {
            self.outbox.push(|out| reply.write(out));
            return;
        };
        let (array, rooms) = &mut *batch.1.lock();
        rooms.extend(room);
        array.push(if array.is_empty() { b'[' } else { b',' });
        reply.write(array);
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        let (array, _) = self.1.get_mut();
        if !array.is_empty() {
            array.push(b']');
            self.0.push(|out| out.append(array));
        }
    }
}
