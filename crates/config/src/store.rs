//! The store that a config names, or the default one beside it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OnceCell;
use toolrack_core::file::OWN_FOLDER;
use toolrack_core::{Error, ErrorKind, Insertion, Record, Result, ScopedStore, Store, async_trait};
use toolrack_store_sql::SqlStore;

use crate::Config;
use crate::text::{Expander, Setting, Text};

const DEFAULT_FILE: &str = "state.db";

/// The part of `store` that `[store] scope` names.
pub(crate) async fn scoped(config: &Config, store: impl Store) -> Result<Arc<dyn Store>> {
    let section = config.document.store.as_ref();
    Ok(
        match section.and_then(|section| section.value.scope.as_ref()) {
            Some(scope) => Arc::new(ScopedStore::new(store, config.expander.text(scope).await?)),
            None => Arc::new(store),
        },
    )
}

/// Reads its URL at first use, and again after a failure, so that a secret which cannot be had
/// fails only the calls that need the store.
pub(crate) struct StoreOnDemand {
    url: Option<Text>,
    timeout: Option<Setting<Duration>>,
    expand: Expander,
    store: OnceCell<SqlStore>,
}

impl StoreOnDemand {
    /// A config with no file has no folder to keep a store in.
    pub(crate) fn of(config: &Config) -> Option<Self> {
        let section = config.document.store.as_ref();
        config.has_file.then(|| Self {
            url: section.and_then(|section| section.value.url.clone()),
            timeout: config.document.limits.store_timeout.clone(),
            expand: config.expander.clone(),
            store: OnceCell::new(),
        })
    }

    /// Connects to nothing and makes no file.
    pub(crate) async fn build(&self) -> Result<SqlStore> {
        let timeout = self.expand.setting(&self.timeout).await?;
        let store = self.locate().await?;
        Ok(timeout.into_iter().fold(store, SqlStore::timeout))
    }

    /// Its files. A URL that is kept in Vault is taken to be no file's.
    pub(crate) async fn files(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        if !self.url.as_ref().is_some_and(Text::reads_vault) {
            files.extend(self.locate().await.iter().flat_map(Store::files));
        }
        files
    }

    async fn locate(&self) -> Result<SqlStore> {
        let source = &self.expand.source;
        let Some(text) = &self.url else {
            return Ok(SqlStore::sqlite(
                source.resolve(OWN_FOLDER).join(DEFAULT_FILE),
            ));
        };
        let url = self.expand.text(text).await?;
        let store = SqlStore::new(url.as_str());
        let store = store.map_err(|error| error.context(source.place(text.offset)))?;
        // On its own, the store would start a relative path at the working folder.
        Ok(match url.trim().split_once("://") {
            Some((scheme, path)) if scheme.eq_ignore_ascii_case("sqlite") => {
                SqlStore::sqlite(source.resolve(path))
            }
            _ => store,
        })
    }

    async fn store(&self) -> Result<&SqlStore> {
        let built = self.store.get_or_try_init(|| self.build()).await;
        built.map_err(|error| {
            let message = format!("the store cannot be used: {error:#}");
            Error::new(ErrorKind::StoreUnavailable, message)
        })
    }
}

#[async_trait]
impl Store for StoreOnDemand {
    async fn get(&self, collection: &str, key: &str) -> Result<Option<Record>> {
        self.store().await?.get(collection, key).await
    }

    async fn insert(
        &self,
        collection: &str,
        record: &Record,
        group_limit: Option<u32>,
    ) -> Result<Insertion> {
        let store = self.store().await?;
        store.insert(collection, record, group_limit).await
    }

    async fn replace(&self, collection: &str, record: &Record, revision: i64) -> Result<bool> {
        let store = self.store().await?;
        store.replace(collection, record, revision).await
    }

    async fn remove(&self, collection: &str, key: &str, revision: i64) -> Result<bool> {
        self.store().await?.remove(collection, key, revision).await
    }

    async fn list(
        &self,
        collection: &str,
        group: Option<&str>,
        after: &str,
        limit: u32,
    ) -> Result<Vec<Record>> {
        let store = self.store().await?;
        store.list(collection, group, after, limit).await
    }
}
