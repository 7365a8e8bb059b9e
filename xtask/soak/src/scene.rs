//! What the clients and the faults share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use anyhow::Result;
use parking_lot::Mutex;
use toolrack_testkit::vendor::MockVendor;

use crate::client::Client;
use crate::config::Config;
use crate::folder::Folder;
use crate::tally::{Outcome, Tally};
use crate::upstream::Upstream;

pub(crate) struct Scene {
    pub(crate) folder: Arc<Folder>,
    /// Locked for the whole of a reload.
    pub(crate) config: tokio::sync::Mutex<Config>,
    pub(crate) client: Client,
    pub(crate) upstreams: Vec<Upstream>,
    pub(crate) vendor: MockVendor,
    pub(crate) vendor_is_out_of_step: AtomicBool,
    pub(crate) tally: Mutex<Tally>,
    pub(crate) numbers: AtomicU64,
}

impl Scene {
    pub(crate) fn next_number(&self) -> u64 {
        self.numbers.fetch_add(1, Relaxed)
    }

    /// Awaits a request and tallies it, in the light of what befell its upstream meanwhile.
    pub(crate) async fn observe(
        &self,
        kind: &str,
        upstream: &Upstream,
        request: impl Future<Output = Result<Outcome>>,
    ) -> Outcome {
        let (had_fault, was_absent) = (upstream.faults.watch(), upstream.absences.watch());
        let began = Instant::now();
        let outcome = Outcome::of(request).await.given_absence(was_absent());
        let was_calm = !had_fault() && !was_absent();
        (self.tally.lock()).add(kind, &outcome, began.elapsed(), was_calm);
        outcome
    }
}
