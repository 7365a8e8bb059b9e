//! Puts a deadline on a store, so that no implementation has to.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::limits::within;
use crate::run::shielded;
use crate::{Error, ErrorKind, Insertion, Limits, Record, Result, Store};

pub(crate) struct Bounded {
    store: Arc<dyn Store>,
    limit: Duration,
}

impl Bounded {
    pub(crate) fn wrap(store: Arc<dyn Store>, limits: &Limits) -> Arc<dyn Store> {
        let limit = limits.store_timeout;
        Arc::new(Self { store, limit })
    }

    fn parts(&self, collection: &str) -> (Arc<dyn Store>, String) {
        (Arc::clone(&self.store), collection.to_owned())
    }

    /// The work has a task of its own, because a run is polled only as fast as its events are read,
    /// and must not hold a transaction open meanwhile.
    ///
    /// Whatever goes wrong, no tool has run, so the error must not be of a kind that says one may.
    async fn bound<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let unavailable = |problem| Err(Error::new(ErrorKind::StoreUnavailable, problem));
        let limit = self.limit;
        let work = async move { within(limit, shielded("the store", work)).await };
        let work = AbortOnDropHandle::new(tokio::spawn(work.in_current_span()));
        let Ok(outcome) = work.await else {
            return unavailable("the program is ending".to_owned());
        };
        match outcome {
            Some(Err(error)) if error.may_have_run() => {
                let failed = Error::new(ErrorKind::StoreUnavailable, error.to_string());
                Err(error.causes().into_iter().fold(failed, Error::with_source))
            }
            Some(outcome) => outcome,
            None => {
                let limit = humantime::format_duration(self.limit);
                unavailable(format!(
                    "the store did not answer within `store_timeout` ({limit})"
                ))
            }
        }
    }
}

#[async_trait]
impl Store for Bounded {
    async fn get(&self, collection: &str, key: &str) -> Result<Option<Record>> {
        let ((store, collection), key) = (self.parts(collection), key.to_owned());
        self.bound(async move { store.get(&collection, &key).await })
            .await
    }

    async fn insert(
        &self,
        collection: &str,
        record: &Record,
        group_limit: Option<u32>,
    ) -> Result<Insertion> {
        let ((store, collection), record) = (self.parts(collection), record.clone());
        self.bound(async move { store.insert(&collection, &record, group_limit).await })
            .await
    }

    async fn replace(&self, collection: &str, record: &Record, revision: i64) -> Result<bool> {
        let ((store, collection), record) = (self.parts(collection), record.clone());
        self.bound(async move { store.replace(&collection, &record, revision).await })
            .await
    }

    async fn remove(&self, collection: &str, key: &str, revision: i64) -> Result<bool> {
        let ((store, collection), key) = (self.parts(collection), key.to_owned());
        self.bound(async move { store.remove(&collection, &key, revision).await })
            .await
    }

    async fn list(
        &self,
        collection: &str,
        group: Option<&str>,
        after: &str,
        limit: u32,
    ) -> Result<Vec<Record>> {
        let (store, collection) = self.parts(collection);
        let (group, after) = (group.map(str::to_owned), after.to_owned());
        self.bound(async move {
            store
                .list(&collection, group.as_deref(), &after, limit)
                .await
        })
        .await
    }

    fn scope(&self) -> Option<&str> {
        self.store.scope()
    }

    fn files(&self) -> Vec<PathBuf> {
        self.store.files()
    }
}
