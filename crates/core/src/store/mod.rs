//! State that outlives a process: the contract, and a store in memory.

mod bounded;
mod memory;
mod record;
mod scoped;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;

pub(crate) use bounded::Bounded;
pub use memory::MemoryStore;
pub use record::Record;
pub use scoped::ScopedStore;

use crate::{Error, ErrorKind, Result};

/// How often a change is tried again after another process got there first. Each loss means that
/// someone else made progress, so this is reached only by a store that breaks its contract.
pub(crate) const MAX_RACES: usize = 16;

/// Keeps [`Record`]s where other processes, and later ones, can find them.
///
/// It knows nothing of what they mean. Approvals are one collection in it, and other crates keep
/// their own beside that, so a new kind of state needs no new method and no migration.
///
/// # The contract
///
/// - A record is named by its collection and key. Names, groups and values come back exactly as
///   they were given, whatever text they hold. None has a NUL in it. A store may refuse a
///   collection's name over 256 bytes, a key or group over 1,024, and a value over 64 MiB.
/// - Each method is atomic, also between processes. Of those who race to change one revision of
///   a record, exactly one succeeds.
/// - A change is durable by the time that its method returns.
/// - A record whose time has passed is absent to every method, and its space is freed in time.
/// - A store that cannot answer fails with
///   [`StoreUnavailable`](crate::ErrorKind::StoreUnavailable), and never says "absent" instead.
///
/// `toolrack-testkit` has a suite that checks all of this.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// The record under `key`.
    async fn get(&self, collection: &str, key: &str) -> Result<Option<Record>>;

    /// Adds `record`, unless its key is taken or its group has `group_limit` records already.
    async fn insert(
        &self,
        collection: &str,
        record: &Record,
        group_limit: Option<u32>,
    ) -> Result<Insertion>;

    /// Puts `record` in place of the one under its key, if that still has `revision`. Says whether
    /// it did.
    async fn replace(&self, collection: &str, record: &Record, revision: i64) -> Result<bool>;

    /// Removes the record under `key`, if it still has `revision`. Says whether it did.
    async fn remove(&self, collection: &str, key: &str, revision: i64) -> Result<bool>;

    /// Up to `limit` records whose keys come after `after`, in the order of their keys' bytes.
    /// With a `group`, only that group's.
    async fn list(
        &self,
        collection: &str,
        group: Option<&str>,
        after: &str,
        limit: u32,
    ) -> Result<Vec<Record>>;

    /// The name of its [scope](ScopedStore), if it has been given one.
    fn scope(&self) -> Option<&str> {
        None
    }

    /// The files that it keeps records in, to be [protected](crate::RuntimeBuilder::protect).
    fn files(&self) -> Vec<PathBuf> {
        Vec::new()
    }
}

pub(crate) fn contended(what: &str) -> Error {
    let message = format!("the store keeps refusing a change to {what}; nothing ran");
    Error::new(ErrorKind::StoreUnavailable, message)
}

/// Visits all that [`Store::list`] gives, with `page_size` records in memory at a time.
pub(crate) async fn each_record(
    store: &dyn Store,
    collection: &str,
    group: Option<&str>,
    page_size: u32,
    mut visit: impl FnMut(Record),
) -> Result<()> {
    let mut after = Some(String::new());
    while let Some(key) = after {
        let page = store.list(collection, group, &key, page_size).await?;
        let last = page.last().filter(|_| page.len() >= page_size as usize);
        after = last.map(|it| it.key().to_owned());
        page.into_iter().for_each(&mut visit);
    }
    Ok(())
}

pub(crate) async fn whole_group(
    store: &dyn Store,
    collection: &str,
    group: &str,
) -> Result<Vec<Record>> {
    const PAGE: u32 = 1000;
    let mut all = Vec::new();
    each_record(store, collection, Some(group), PAGE, |it| all.push(it)).await?;
    Ok(all)
}

/// What came of [`Store::insert`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Insertion {
    /// The record was added.
    Inserted,
    /// Another record has its key. This is told in preference to a full group.
    KeyTaken,
    /// Its group is at the limit.
    GroupFull,
}

#[async_trait]
impl<S: Store + ?Sized> Store for Arc<S> {
    async fn get(&self, collection: &str, key: &str) -> Result<Option<Record>> {
        (**self).get(collection, key).await
    }

    async fn insert(
        &self,
        collection: &str,
        record: &Record,
        group_limit: Option<u32>,
    ) -> Result<Insertion> {
        (**self).insert(collection, record, group_limit).await
    }

    async fn replace(&self, collection: &str, record: &Record, revision: i64) -> Result<bool> {
        (**self).replace(collection, record, revision).await
    }

    async fn remove(&self, collection: &str, key: &str, revision: i64) -> Result<bool> {
        (**self).remove(collection, key, revision).await
    }

    async fn list(
        &self,
        collection: &str,
        group: Option<&str>,
        after: &str,
        limit: u32,
    ) -> Result<Vec<Record>> {
        (**self).list(collection, group, after, limit).await
    }

    fn scope(&self) -> Option<&str> {
        (**self).scope()
    }

    fn files(&self) -> Vec<PathBuf> {
        (**self).files()
    }
}
