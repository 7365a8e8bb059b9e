//! Caps the replies that wait for a client which reads too slowly, or not at all.

use toolrack_http::{Quota, Share};

use crate::exchange::Reply;

/// A reply, with the room that it takes until it is in the outbox.
pub(super) struct Unread {
    pub(super) reply: Reply,
    pub(super) room: Option<Share>,
}

impl Unread {
    /// Holds `reply`, or else the error that says why it was dropped.
    pub(super) fn new(reply: Reply, quota: &Quota) -> Self {
        let room = quota.take_bytes(None, reply.size());
        if room.is_some() {
            return Self { reply, room };
        }
        let cause = "unread replies fill the server's `max_buffered_bytes`; read them sooner, or \
                     raise that under `[serve.mcp_limits]`";
        tracing::warn!("dropping a reply: {cause}");
        let reply = reply.dropped(cause);
        Self { reply, room }
    }
}
