//! What SQLite and PostgreSQL each provide, so that the rest is written once.

use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use toolrack_core::{Error, ErrorKind, Result, async_trait};

/// It displays as where it is, without a password.
#[async_trait]
pub(crate) trait Database: Display + Send + Sync {
    /// A transaction on the current schema, or none if no store has been made and `access` does
    /// not call for one. The database waits for a lock no longer than `patience`.
    async fn begin(
        &self,
        access: Access,
        patience: Duration,
    ) -> Result<Option<Box<dyn Transaction + '_>>>;

    fn files(&self) -> Vec<PathBuf> {
        Vec::new()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Read,
    /// To records that exist.
    Change,
    Add,
}

/// Dropping one closes its connection, which rolls it back. So an operation that fails or is
/// cancelled leaves nothing behind for the next.
#[async_trait]
pub(crate) trait Transaction: Send {
    /// Runs statements that take no parameters.
    async fn script(&mut self, sql: &'static str) -> Result<()>;

    /// Returns how many rows changed.
    async fn execute(&mut self, sql: &'static str, parameters: &[Parameter<'_>]) -> Result<u64>;

    async fn number(&mut self, sql: &'static str, parameters: &[Parameter<'_>]) -> Result<i64>;

    async fn rows(&mut self, sql: &'static str, parameters: &[Parameter<'_>]) -> Result<Vec<Row>>;

    /// Waits until the group may grow. One who is `counting` it has that right alone.
    async fn lock_group(&mut self, collection: &str, group: &str, counting: bool) -> Result<()>;

    /// Deletes up to `limit` rows that have expired by `now`, and waits for no lock.
    async fn sweep(&mut self, now: i64, limit: i64) -> Result<()>;

    async fn commit(self: Box<Self>) -> Result<()>;
}

/// A record's key, group, revision, expiry and value.
pub(crate) type Row = (String, String, i64, Option<i64>, String);

#[derive(Clone, Copy)]
pub(crate) enum Parameter<'a> {
    Text(&'a str),
    Number(i64),
    MaybeNumber(Option<i64>),
}

pub(crate) fn unavailable(problem: impl Into<String>) -> Error {
    Error::new(ErrorKind::StoreUnavailable, problem)
}
