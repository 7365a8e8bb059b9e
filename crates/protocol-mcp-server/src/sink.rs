//! Where the messages to one caller go, other than replies.

use std::sync::Arc;

use tokio::sync::mpsc;
use toolrack_core::{Json, Progress};
use toolrack_mcp_wire::{Outbox, encode};

#[derive(Clone)]
pub(crate) enum Sink {
    Stream(Arc<Outbox>),
    /// The response to one HTTP request, if that can be a stream of events.
    Response(Option<mpsc::Sender<Vec<u8>>>),
}

impl Sink {
    /// Whether messages can go both ways outside of any one request.
    pub(crate) fn is_stream(&self) -> bool {
        matches!(self, Self::Stream(_))
    }

    /// Sends `message` once there is room.
    pub(crate) async fn send(&self, message: Vec<u8>) {
        match self {
            Self::Stream(outbox) => {
                outbox.room().await;
                outbox.push(|out| out.extend(message));
            }
            Self::Response(Some(events)) => _ = events.send(message).await,
            Self::Response(None) => {}
        }
    }

    /// Sends `message`, unless the client is too far behind.
    pub(crate) fn try_send(&self, message: Vec<u8>) {
        match self {
            Self::Stream(outbox) if !outbox.is_full() => _ = outbox.push(|out| out.extend(message)),
            Self::Response(Some(events)) => _ = events.try_send(message),
            _ => {}
        }
    }

    /// A report must not make the tool wait for a slow client.
    pub(crate) fn report(&self, token: Option<&Json>, progress: &Progress) {
        if let Some(message) = token.and_then(|token| encode::progress(token, progress)) {
            self.try_send(message);
        }
    }
}
