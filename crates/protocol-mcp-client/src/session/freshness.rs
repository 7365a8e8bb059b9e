//! Whether the tools in the feed reflect every change that the server has announced.

use tokio::sync::{Notify, watch};

#[derive(Default)]
pub(crate) struct Freshness {
    covered: watch::Sender<Covered>,
    /// Holds a permit while a call waits for a listing.
    pub(crate) wanted: Notify,
}

/// How many change notices had come when the last listing began, and the last good one.
#[derive(Default)]
struct Covered {
    tried: u64,
    listed: u64,
}

impl Freshness {
    /// Records the end of a listing that began after `notices` notices.
    pub(crate) fn record(&self, notices: u64, succeeded: bool) {
        self.covered.send_modify(|covered| {
            covered.tried = notices;
            if succeeded {
                covered.listed = notices;
            }
        });
    }

    /// Waits for a listing that began after `notices` notices, and says whether one succeeded.
    pub(crate) async fn covers(&self, notices: u64) -> bool {
        if self.covered.borrow().tried < notices {
            self.wanted.notify_one();
            let mut covered = self.covered.subscribe();
            drop(covered.wait_for(|covered| covered.tried >= notices).await);
        }
        self.covered.borrow().listed >= notices
    }
}
