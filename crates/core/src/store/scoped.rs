//! One tenant's part of a store.

use std::path::PathBuf;

use async_trait::async_trait;

use crate::{Insertion, Record, Result, Store};

/// The part of a [`Store`] that belongs to one tenant or environment.
///
/// Runtimes with the same scope are replicas, which share approvals, threads and tasks. Those with
/// different scopes see nothing of each other's. The scope `default` has what was stored with none.
///
/// ```
/// use toolrack_core::{MemoryStore, Runtime, ScopedStore};
///
/// let shared = MemoryStore::new();
/// let acme = Runtime::builder().store(ScopedStore::new(shared.clone(), "acme"));
/// let globex = Runtime::builder().store(ScopedStore::new(shared, "globex"));
/// ```
#[derive(Debug, Clone)]
pub struct ScopedStore<S> {
    store: S,
    scope: String,
}

impl<S: Store> ScopedStore<S> {
    /// The records of `scope` in `store`.
    pub fn new(store: S, scope: impl Into<String>) -> Self {
        let scope = scope.into();
        Self { store, scope }
    }

    /// The scope is quoted, so that no two of them share a name.
    fn name(&self, collection: &str) -> String {
        match self.scope.as_str() {
            "default" => collection.to_owned(),
            scope => format!("{}/{collection}", serde_json::Value::from(scope)),
        }
    }
}

#[async_trait]
impl<S: Store> Store for ScopedStore<S> {
    async fn get(&self, collection: &str, key: &str) -> Result<Option<Record>> {
        self.store.get(&self.name(collection), key).await
    }

    async fn insert(
        &self,
        collection: &str,
        record: &Record,
        group_limit: Option<u32>,
    ) -> Result<Insertion> {
        let collection = self.name(collection);
        self.store.insert(&collection, record, group_limit).await
    }

    async fn replace(&self, collection: &str, record: &Record, revision: i64) -> Result<bool> {
        let collection = self.name(collection);
        self.store.replace(&collection, record, revision).await
    }

    async fn remove(&self, collection: &str, key: &str, revision: i64) -> Result<bool> {
        let collection = self.name(collection);
        self.store.remove(&collection, key, revision).await
    }

    async fn list(
        &self,
        collection: &str,
        group: Option<&str>,
        after: &str,
        limit: u32,
    ) -> Result<Vec<Record>> {
        let collection = self.name(collection);
        self.store.list(&collection, group, after, limit).await
    }

    fn scope(&self) -> Option<&str> {
        Some(&self.scope)
    }

    fn files(&self) -> Vec<PathBuf> {
        self.store.files()
    }
}
