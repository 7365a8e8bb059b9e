//! A lock between replicas, as a record that its holder keeps replacing.
//!
//! No clocks are compared. One who has seen the same record for `ABANDONED_AFTER` takes it over.

use std::time::Duration;

use serde_json::json;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use toolrack_core::{Insertion, Record, Result, Store};

use super::{LOCK_TIMEOUT, still_locked};

const COLLECTION: &str = "login_locks";

const POLL_INTERVAL: Duration = Duration::from_millis(25);
const HEARTBEAT: Duration = Duration::from_secs(2);

/// Longer than a heartbeat that is held up for the store's whole timeout.
const ABANDONED_AFTER: Duration = Duration::from_secs(15);

pub(super) async fn holding(
    store: &dyn Store,
    key: &str,
    work: impl Future<Output = ()>,
) -> Result<()> {
    let taken = timeout(LOCK_TIMEOUT, take(store, key)).await;
    let lease = taken.map_err(|_| still_locked())??;
    let done = Notify::new();
    let work = async {
        work.await;
        done.notify_one();
    };
    let keep = async {
        while timeout(HEARTBEAT, done.notified()).await.is_err() {
            if let Some(revision) = revision_if_held(store, &lease).await {
                let beat = Record::new(key, lease.value().clone());
                let _ = store.replace(COLLECTION, &beat, revision).await;
            }
        }
    };
    tokio::join!(work, keep);
    // If this fails, the next to come waits until the lease counts as abandoned.
    if let Some(revision) = revision_if_held(store, &lease).await {
        let _ = store.remove(COLLECTION, key, revision).await;
    }
    Ok(())
}

async fn take(store: &dyn Store, key: &str) -> Result<Record> {
    let holder = Record::new(key, json!(null)).revision();
    let lease = Record::new(key, json!({"version": 1, "holder": holder}));
    let mut seen = None;
    loop {
        let is_taken = match store.get(COLLECTION, key).await?.map(|it| it.revision()) {
            None => store.insert(COLLECTION, &lease, None).await? == Insertion::Inserted,
            Some(revision) => {
                seen.take_if(|(known, _)| *known != revision);
                let (_, since) = seen.get_or_insert((revision, Instant::now()));
                since.elapsed() >= ABANDONED_AFTER
                    && store.replace(COLLECTION, &lease, revision).await?
            }
        };
        if is_taken {
            return Ok(lease);
        }
        sleep(POLL_INTERVAL).await;
    }
}

/// The store is asked, since a heartbeat that seemed to fail may have been written.
async fn revision_if_held(store: &dyn Store, lease: &Record) -> Option<i64> {
    let stored = store.get(COLLECTION, lease.key()).await.ok()??;
    (stored.value() == lease.value()).then(|| stored.revision())
}
