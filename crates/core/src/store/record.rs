//! One value in a store.

use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

use crate::Json;

/// One value in a [`Store`](crate::Store), with what the store needs to know about it.
///
/// ```
/// use serde_json::json;
/// use toolrack_core::{Insertion, MemoryStore, Record, Store};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> toolrack_core::Result<()> {
/// let store = MemoryStore::new();
/// let first = Record::new("job-1", json!({"state": "queued"}));
/// assert_eq!(store.insert("jobs", &first, None).await?, Insertion::Inserted);
///
/// let claimed = Record::new("job-1", json!({"state": "running"}));
/// assert!(store.replace("jobs", &claimed, first.revision()).await?);
/// assert!(!store.replace("jobs", &claimed, first.revision()).await?, "only one can claim it");
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    key: String,
    value: Json,
    group: String,
    revision: i64,
    expires_at: Option<SystemTime>,
}

impl Record {
    /// A record that never expires, in the group `""`. Its key must not be empty.
    ///
    /// Its revision is random rather than counted, so that a record which was removed and made
    /// again is never taken for the earlier one.
    pub fn new(key: impl Into<String>, value: impl Into<Json>) -> Self {
        Self {
            key: key.into(),
            value: value.into(),
            group: String::new(),
            revision: RandomState::new().hash_one(SystemTime::now()).cast_signed(),
            expires_at: None,
        }
    }

    /// Sets the group: a label to list and limit records by, such as their owner.
    #[must_use]
    pub fn with_group(mut self, group: impl Into<String>) -> Self {
        self.group = group.into();
        self
    }

    /// Sets when the record ceases to exist. A store may round it down to a millisecond.
    #[must_use]
    pub fn with_expiry(mut self, expires_at: SystemTime) -> Self {
        self.expires_at = Some(expires_at);
        self
    }

    /// Sets the revision, for a store that is reading a record back.
    #[must_use]
    pub fn with_revision(mut self, revision: i64) -> Self {
        self.revision = revision;
        self
    }

    /// Its name in its collection.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// What is kept.
    pub fn value(&self) -> &Json {
        &self.value
    }

    /// Its group.
    pub fn group(&self) -> &str {
        &self.group
    }

    /// What tells this state of the record from every other.
    pub fn revision(&self) -> i64 {
        self.revision
    }

    /// When it ceases to exist.
    pub fn expires_at(&self) -> Option<SystemTime> {
        self.expires_at
    }
}
