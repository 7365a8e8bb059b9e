//! Remembers which links each caller was given.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use serde_json::json;

use crate::store::each_record;
use crate::{Insertion, Json, Record, Result, Store};

/// The newest this many links are always known, and twice as many at most.
const GENERATION: usize = 100_000;

/// In the store, a record has the links of one result, and a caller has its newest records.
const COLLECTION: &str = "resource_links";
const MAX_RECORDS: u32 = 1000;
const MAX_LINKS_IN_RECORD: usize = 1000;
const PAGE: u32 = 100;
const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Default)]
pub(crate) struct Links {
    /// The newer marks, and the older.
    known: Mutex<(HashSet<u128>, HashSet<u128>)>,
    /// Where other replicas find them.
    store: Option<Arc<dyn Store>>,
}

/// One caller, as a digest.
pub(super) struct Holder(pub(super) String);

impl Holder {
    /// Stands for the link to `uri` that this caller got from `server`. A URI may be long, and
    /// private.
    pub(super) fn mark(&self, server: &str, uri: &str) -> u128 {
        let digest = Json::from(json!([self.0, server, uri])).digest();
        u128::from_str_radix(&digest[..32], 16).unwrap_or_default()
    }
}

impl Links {
    pub(crate) fn shared_through(store: Option<Arc<dyn Store>>) -> Self {
        let known = Mutex::default();
        Self { known, store }
    }

    pub(super) fn is_known_here(&self, mark: u128) -> bool {
        let (newer, older) = &*self.known.lock();
        newer.contains(&mark) || older.contains(&mark)
    }

    /// The result has been made, so a store that fails must not lose it.
    pub(super) async fn add(&self, holder: &Holder, marks: &[u128]) {
        marks.iter().for_each(|&mark| self.add_here(mark));
        let Some(store) = &self.store else { return };
        for marks in marks.chunks(MAX_LINKS_IN_RECORD) {
            if let Err(error) = save(&**store, holder, marks).await {
                return tracing::warn!(?error, "other replicas will not know a result's links");
            }
        }
    }

    /// Learns which of `marks` the holder got from another replica.
    pub(super) async fn fetch(&self, holder: &Holder, marks: &[u128]) -> Result<()> {
        let Some(store) = &self.store else {
            return Ok(());
        };
        let learn = |record: Record| {
            let theirs: Vec<u128> = record.value().parse().unwrap_or_default();
            let wanted = theirs.into_iter().filter(|mark| marks.contains(mark));
            wanted.for_each(|mark| self.add_here(mark));
        };
        each_record(&**store, COLLECTION, Some(&holder.0), PAGE, learn).await
    }

    fn add_here(&self, mark: u128) {
        let (newer, older) = &mut *self.known.lock();
        if newer.len() == GENERATION {
            *older = std::mem::take(newer);
        }
        newer.insert(mark);
    }
}

async fn save(store: &dyn Store, holder: &Holder, marks: &[u128]) -> Result<()> {
    let now = SystemTime::now();
    let age = now.duration_since(UNIX_EPOCH).unwrap_or_default();
    // In the order of time, so that a list starts with the oldest.
    let key = format!("{:016}-{:016x}", age.as_millis(), fastrand::u64(..));
    let record = Record::new(key, Json::new(marks)?).with_group(&holder.0);
    let record = record.with_expiry(now + LIFETIME);
    if store.insert(COLLECTION, &record, Some(MAX_RECORDS)).await? == Insertion::GroupFull {
        for oldest in store.list(COLLECTION, Some(&holder.0), "", 2).await? {
            let removal = store.remove(COLLECTION, oldest.key(), oldest.revision());
            removal.await?;
        }
        store.insert(COLLECTION, &record, None).await?;
    }
    Ok(())
}
