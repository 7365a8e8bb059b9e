//! When a lazy server is needed.

use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{Shared, State};

/// When a [`Server`](crate::Server) is started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// With the runtime. It then keeps running.
    #[default]
    Eager,
    /// At its first call. Until then it is listed from its
    /// [last known definitions](crate::Server::definitions_in), and it stops when
    /// [idle](crate::Server::idle_timeout).
    Lazy,
}

/// Keeps a connection from going idle, and from closing once it has retired.
pub(super) struct InUse<'a> {
    shared: &'a Shared,
    _request: TaskTrackerToken,
}

impl Drop for InUse<'_> {
    fn drop(&mut self) {
        if self.shared.is_lazy() {
            *self.shared.last_used.lock() = Instant::now();
        }
    }
}

impl Shared {
    pub(super) fn is_lazy(&self) -> bool {
        self.settings.common.start == Start::Lazy
    }

    pub(super) fn is_idle(&self) -> bool {
        self.live.borrow().status.state == State::Idle
    }

    pub(super) fn in_use(&self) -> InUse<'_> {
        InUse {
            shared: self,
            _request: self.requests.token(),
        }
    }

    fn is_needed(&self) -> bool {
        !self.requests.is_empty() || self.subscriptions.load(Ordering::Acquire) > 0
    }

    pub(super) async fn needed(&self) {
        while !self.is_needed() {
            self.demand.notified().await;
        }
    }

    /// Waits until nobody has used the session for `limit`, and takes it away from later requests.
    pub(super) async fn unneeded(&self, limit: Duration) {
        *self.last_used.lock() = Instant::now();
        loop {
            let due = *self.last_used.lock() + limit;
            if due > Instant::now() {
                sleep_until(due).await;
                continue;
            }
            // Under this lock, a request that has the session already has its token too.
            let is_idle = self.live.send_if_modified(|live| {
                let is_idle = !self.is_needed();
                if is_idle {
                    (live.session, live.status.state) = (None, State::Idle);
                }
                is_idle
            });
            if is_idle {
                return;
            }
            sleep(limit).await;
        }
    }
}
