//! One collection of the store under test, reached through each of its handles in turn.

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::json;
use toolrack_core::{Insertion, Record, Result, Store};

/// Part of every value, and of no name.
pub(super) const CANARY: &str = "c4n4ry";

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(super) struct Collection {
    name: String,
    handles: Arc<[Arc<dyn Store>]>,
    turn: Arc<AtomicUsize>,
}

impl Collection {
    pub(super) fn new(handles: &[Arc<dyn Store>]) -> Self {
        Self {
            // A new record's revision is random.
            name: format!("contract_{:x}", record("any").revision()),
            handles: handles.into(),
            turn: Arc::default(),
        }
    }

    /// Another collection, with a name made from this one's.
    pub(super) fn renamed(&self, rename: impl Fn(&str) -> String) -> Self {
        Self {
            name: rename(&self.name),
            ..self.clone()
        }
    }

    fn store(&self) -> &dyn Store {
        &*self.handles[self.turn.fetch_add(1, Ordering::Relaxed) % self.handles.len()]
    }

    pub(super) async fn get(&self, key: &str) -> Option<Record> {
        success(self.store().get(&self.name, key)).await
    }

    pub(super) async fn insert(&self, record: &Record, limit: Option<u32>) -> Insertion {
        success(self.store().insert(&self.name, record, limit)).await
    }

    pub(super) async fn add(&self, record: &Record) {
        let rule = "a key that is not in use can be inserted";
        expect(rule, self.insert(record, None).await, Insertion::Inserted);
    }

    pub(super) async fn replace(&self, record: &Record, revision: i64) -> bool {
        success(self.store().replace(&self.name, record, revision)).await
    }

    pub(super) async fn remove(&self, key: &str, revision: i64) -> bool {
        success(self.store().remove(&self.name, key, revision)).await
    }

    pub(super) async fn list(&self, group: Option<&str>, after: &str, limit: u32) -> Vec<Record> {
        success(self.store().list(&self.name, group, after, limit)).await
    }

    pub(super) async fn all(&self) -> Vec<Record> {
        self.list(None, "", u32::MAX).await
    }
}

pub(super) fn record(key: &str) -> Record {
    Record::new(key, json!({ "secret": CANARY }))
}

#[track_caller]
pub(super) fn expect<T: PartialEq + Debug>(rule: &str, found: T, expected: T) {
    if found != expected {
        let (found, expected) = (format!("{found:?}"), format!("{expected:?}"));
        panic!("broken rule: {rule}; expected {expected:.1000}, found {found:.1000}");
    }
}

pub(super) async fn answer<T>(call: impl Future<Output = T>) -> T {
    let answer = tokio::time::timeout(PATIENCE, call).await;
    answer.expect("broken rule: each method ends, also after one was cancelled")
}

async fn success<T>(call: impl Future<Output = Result<T>>) -> T {
    (answer(call).await).expect("broken rule: a working store does not fail, also in a race")
}
