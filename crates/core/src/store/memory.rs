//! A store that lasts as long as its process.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::ops::Bound;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::{Insertion, Record, Result, Store};

type Collection = BTreeMap<String, Record>;

/// A [`Store`] in memory, for tests. Clones share it.
#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Mutex<HashMap<String, Collection>>>);

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives `work` the records of a collection that have not expired.
    fn with<T>(&self, collection: &str, work: impl FnOnce(&mut Collection) -> T) -> Result<T> {
        let (mut collections, now) = (self.0.lock(), SystemTime::now());
        let records = collections.entry(collection.to_owned()).or_default();
        records.retain(|_, record| record.expires_at().is_none_or(|end| end > now));
        Ok(work(records))
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn get(&self, collection: &str, key: &str) -> Result<Option<Record>> {
        self.with(collection, |records| records.get(key).cloned())
    }

    async fn insert(
        &self,
        collection: &str,
        record: &Record,
        group_limit: Option<u32>,
    ) -> Result<Insertion> {
        self.with(collection, |records| {
            let peers = records
                .values()
                .filter(|other| other.group() == record.group());
            if records.contains_key(record.key()) {
                Insertion::KeyTaken
            } else if group_limit.is_some_and(|limit| peers.count() >= limit as usize) {
                Insertion::GroupFull
            } else {
                records.insert(record.key().to_owned(), record.clone());
                Insertion::Inserted
            }
        })
    }

    async fn replace(&self, collection: &str, record: &Record, revision: i64) -> Result<bool> {
        self.with(collection, |records| {
            let old = records
                .get_mut(record.key())
                .filter(|old| old.revision() == revision);
            old.map(|old| *old = record.clone()).is_some()
        })
    }

    async fn remove(&self, collection: &str, key: &str, revision: i64) -> Result<bool> {
        self.with(collection, |records| {
            let is_current = records
                .get(key)
                .is_some_and(|old| old.revision() == revision);
            is_current && records.remove(key).is_some()
        })
    }

    async fn list(
        &self,
        collection: &str,
        group: Option<&str>,
        after: &str,
        limit: u32,
    ) -> Result<Vec<Record>> {
        self.with(collection, |records| {
            let later = records.range::<str, _>((Bound::Excluded(after), Bound::Unbounded));
            let later = later.map(|(_, record)| record);
            let chosen = later.filter(|record| group.is_none_or(|group| record.group() == group));
            chosen.take(limit as usize).cloned().collect()
        })
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").finish_non_exhaustive()
    }
}
