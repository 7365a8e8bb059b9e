//! The messages that wait for one HTTP response.
//!
//! Every call in a session has one and few use it. A tokio channel takes more to make and drop.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;
use tokio::sync::Notify;

pub(crate) struct Backlog {
    state: Mutex<State>,
    limit: usize,
    has_room: Notify,
}

#[derive(Default)]
struct State {
    messages: VecDeque<Vec<u8>>,
    reader: Option<Waker>,
    is_closed: bool,
}

/// Dropping it closes the backlog.
pub(crate) struct Reader(Arc<Backlog>);

impl Backlog {
    pub(crate) fn open(limit: usize) -> (Arc<Self>, Reader) {
        let backlog = Arc::new(Self {
            state: Mutex::default(),
            limit,
            has_room: Notify::new(),
        });
        (Arc::clone(&backlog), Reader(backlog))
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.state.lock().is_closed
    }

    /// Gives `message` back if there is no room. A closed backlog drops it.
    pub(crate) fn try_send(&self, message: Vec<u8>) -> Option<Vec<u8>> {
        let mut state = self.state.lock();
        if state.is_closed {
            return None;
        } else if state.messages.len() == self.limit {
            return Some(message);
        }
        state.messages.push_back(message);
        state.reader.take().into_iter().for_each(Waker::wake);
        None
    }

    pub(crate) async fn send(&self, mut message: Vec<u8>) {
        loop {
            let room = self.has_room.notified();
            let Some(refused) = self.try_send(message) else {
                return;
            };
            message = refused;
            room.await;
        }
    }
}

impl Reader {
    /// Gives `None` once it is closed and empty.
    pub(crate) fn poll_recv(&mut self, cx: &Context<'_>) -> Poll<Option<Vec<u8>>> {
        let mut state = self.0.state.lock();
        if state.messages.len() == self.0.limit {
            self.0.has_room.notify_waiters();
        }
        match state.messages.pop_front() {
            None if !state.is_closed => {
                state.reader = Some(cx.waker().clone());
                Poll::Pending
            }
            next => Poll::Ready(next),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.state.lock().messages.is_empty()
    }

    /// What has been sent can still be read.
    pub(crate) fn close(&mut self) {
        let mut state = self.0.state.lock();
        (state.is_closed, state.reader) = (true, None);
        if state.messages.len() == self.0.limit {
            self.0.has_room.notify_waiters();
        }
    }
}

/// A server may keep a call's context, and so its backlog, for long.
impl Drop for Reader {
    fn drop(&mut self) {
        self.close();
        self.0.state.lock().messages = VecDeque::new();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, StreamExt, stream};

    use super::*;

    #[tokio::test]
    async fn a_sender_waits_for_room_or_for_the_end_and_nothing_is_lost() {
        let (backlog, mut reader) = Backlog::open(2);
        let sending = stream::iter(0..9).for_each(|number| backlog.send(vec![number]));
        let reading = stream::poll_fn(|cx| reader.poll_recv(cx)).take(7).concat();
        assert_eq!(tokio::join!(sending, reading).1, [0, 1, 2, 3, 4, 5, 6]);

        let mut late = Box::pin(backlog.send(vec![9]));
        assert!((&mut late).now_or_never().is_none());
        drop(reader);
        late.await;
    }
}
