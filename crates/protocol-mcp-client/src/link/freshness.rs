//! Whether the tools and prompts in the feed reflect every change that the server has announced.

use tokio::sync::{Notify, watch};

#[derive(Default)]
pub(crate) struct Freshness {
    counts: watch::Sender<Counts>,
    /// Wakes the task that lists the tools, when they may have changed.
    pub(crate) changed: Notify,
    /// Wakes it from a pause, when a call waits for the list.
    pub(crate) wanted: Notify,
}

/// How many notices have come, and had come when the last listing began, and the last good one.
#[derive(Default)]
struct Counts {
    notices: u64,
    tried: u64,
    listed: u64,
}

impl Freshness {
    pub(crate) fn mark_stale(&self) {
        self.counts.send_modify(|counts| counts.notices += 1);
        self.changed.notify_one();
    }

    /// Runs a `listing`, and records that it covers the notices which came before it.
    pub(crate) async fn record<T, E>(
        &self,
        listing: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let notices = self.counts.borrow().notices;
        let outcome = listing.await;
        self.counts.send_modify(|counts| {
            counts.tried = notices;
            if outcome.is_ok() {
                counts.listed = notices;
            }
        });
        outcome
    }

    /// Whether the last good listing covers every notice.
    pub(crate) fn is_current(&self) -> bool {
        let counts = self.counts.borrow();
        counts.listed >= counts.notices
    }

    /// Waits for a listing that began after the notices so far, and says whether one succeeded.
    pub(crate) async fn caught_up(&self) -> bool {
        let notices = self.counts.borrow().notices;
        if self.counts.borrow().tried < notices {
            self.wanted.notify_one();
            let mut counts = self.counts.subscribe();
            drop(counts.wait_for(|counts| counts.tried >= notices).await);
        }
        self.counts.borrow().listed >= notices
    }
}
