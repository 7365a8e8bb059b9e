//! The public type.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use toolrack_core::{Error, ErrorKind, Insertion, Record, Result, Secret, Store, async_trait};

use crate::database::{Access, Database, Transaction, unavailable};
use crate::records;

/// Both databases take their timeouts as 32 bits of milliseconds.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

type Work<'t, T> = Pin<Box<dyn Future<Output = Result<T>> + Send + 't>>;

/// A [`Store`] in a SQLite file or a PostgreSQL database. Clones share its connections.
///
/// Making one opens nothing. Each operation connects and migrates if it has to, so a store that
/// was down is used again as soon as it is back. Every failure of an operation is
/// [`StoreUnavailable`](ErrorKind::StoreUnavailable).
///
/// It displays as where it is, without a password.
///
/// ```
/// use serde_json::json;
/// use toolrack_core::{Record, Store};
/// use toolrack_store_sql::SqlStore;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> toolrack_core::Result<()> {
/// # let folder = tempfile::tempdir()?;
/// let path = folder.path().join("state.db");
/// let store = SqlStore::sqlite(&path);
/// assert_eq!(store.get("jobs", "job-1").await?, None);
/// assert!(!path.exists(), "only a write makes the file");
///
/// let job = Record::new("job-1", json!({"state": "queued"}));
/// store.insert("jobs", &job, None).await?;
/// assert_eq!(SqlStore::sqlite(&path).get("jobs", "job-1").await?, Some(job));
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct SqlStore {
    database: Arc<dyn Database>,
    timeout: Duration,
}

impl SqlStore {
    /// The store at `sqlite://PATH`, `postgres://...` or `postgresql://...`.
    ///
    /// All that follows `sqlite://` is the path, as [`sqlite`](Self::sqlite) takes it: there are
    /// no escapes and no parameters.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](ErrorKind::InvalidConfig) if the URL is malformed, or needs a feature
    /// that is off. The error does not quote it.
    pub fn new(url: impl Into<Secret>) -> Result<Self> {
        let url = url.into();
        let (scheme, rest) = url.expose().trim().split_once("://").unwrap_or_default();
        let problem = match (scheme.to_ascii_lowercase().as_str(), rest) {
            ("sqlite", "" | ":memory:") => "must name a file, as in `sqlite://.toolrack/state.db`",
            #[cfg(feature = "sqlite")]
            ("sqlite", path) => return Ok(Self::sqlite(path)),
            #[cfg(not(feature = "sqlite"))]
            ("sqlite", _) => "needs the `sqlite` feature, which this build lacks",
            #[cfg(feature = "postgres")]
            ("postgres" | "postgresql", _) => {
                return crate::postgres::Postgres::new(&url).map(Self::on);
            }
            #[cfg(not(feature = "postgres"))]
            ("postgres" | "postgresql", _) => {
                "needs the `postgres` feature, which this build lacks"
            }
            _ => "must start with `sqlite://`, `postgres://` or `postgresql://`",
        };
        Err(invalid_url(problem))
    }

    /// The store in the SQLite file at `path`. A relative path starts at the directory that is
    /// current now.
    ///
    /// The first insertion makes the file and any missing folders, for their owner alone. Until
    /// then the store reads as empty.
    #[cfg(feature = "sqlite")]
    pub fn sqlite(path: impl AsRef<std::path::Path>) -> Self {
        Self::on(crate::sqlite::Sqlite::new(path.as_ref()))
    }

    fn on(database: impl Database + 'static) -> Self {
        Self {
            database: Arc::new(database),
            timeout: Duration::from_secs(30),
        }
    }

    /// How long one operation may take, with its waits for a connection and for locks. The default
    /// is 30 seconds, and the most is a day. A runtime also applies its own `store_timeout`.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout.min(LONGEST_TIMEOUT);
        self
    }

    /// Finds out now whether the store can be read and written, and migrates it if need be.
    ///
    /// A SQLite file that does not exist yet passes, and is not made.
    pub async fn check(&self) -> Result<()> {
        // Each statement needs its privilege, and changes no row.
        let sql = "INSERT INTO toolrack_records SELECT * FROM toolrack_records WHERE false; \
                   UPDATE toolrack_records SET revision = 0 WHERE false; \
                   DELETE FROM toolrack_records WHERE false";
        let probed = self.transact(Access::Change, |transaction| transaction.script(sql));
        probed.await.map(drop)
    }

    /// Runs `work` in one transaction, or gives `None` if no store has been made yet.
    async fn transact<'a, T>(
        &'a self,
        access: Access,
        work: impl for<'t> FnOnce(&'t mut (dyn Transaction + 'a)) -> Work<'t, T>,
    ) -> Result<Option<T>> {
        let whole = async {
            let Some(mut transaction) = self.database.begin(access, self.timeout).await? else {
                return Ok(None);
            };
            let outcome = work(&mut *transaction).await?;
            transaction.commit().await?;
            Ok(Some(outcome))
        };
        let outcome = tokio::time::timeout(self.timeout, whole).await;
        let outcome = outcome.unwrap_or_else(|_| {
            let timeout = humantime::format_duration(self.timeout);
            Err(unavailable(format!(
                "no answer within {timeout}; it may be overloaded, or locked by another program"
            )))
        });
        outcome.map_err(|error| error.context(format_args!("cannot use the store at {self}")))
    }
}

pub(crate) fn invalid_url(problem: impl fmt::Display) -> Error {
    Error::new(
        ErrorKind::InvalidConfig,
        format!("the store's URL {problem}"),
    )
}

#[async_trait]
impl Store for SqlStore {
    fn files(&self) -> Vec<std::path::PathBuf> {
        self.database.files()
    }

    async fn get(&self, collection: &str, key: &str) -> Result<Option<Record>> {
        let found = self.transact(Access::Read, |transaction| {
            Box::pin(records::get(transaction, collection, key))
        });
        Ok(found.await?.flatten())
    }

    async fn insert(
        &self,
        collection: &str,
        record: &Record,
        group_limit: Option<u32>,
    ) -> Result<Insertion> {
        records::check_fits(collection, record)?;
        let insertion = self.transact(Access::Add, |transaction| {
            Box::pin(records::insert(
                transaction,
                collection,
                record,
                group_limit,
            ))
        });
        (insertion.await?).ok_or_else(|| unavailable(format!("the store at {self} was not made")))
    }

    async fn replace(&self, collection: &str, record: &Record, revision: i64) -> Result<bool> {
        records::check_fits(collection, record)?;
        let replaced = self.transact(Access::Change, |transaction| {
            Box::pin(records::replace(transaction, collection, record, revision))
        });
        Ok(replaced.await?.unwrap_or(false))
    }

    async fn remove(&self, collection: &str, key: &str, revision: i64) -> Result<bool> {
        let removed = self.transact(Access::Change, |transaction| {
            Box::pin(records::remove(transaction, collection, key, revision))
        });
        Ok(removed.await?.unwrap_or(false))
    }

    async fn list(
        &self,
        collection: &str,
        group: Option<&str>,
        after: &str,
        limit: u32,
    ) -> Result<Vec<Record>> {
        let listed = self.transact(Access::Read, |transaction| {
            Box::pin(records::list(transaction, collection, group, after, limit))
        });
        Ok(listed.await?.unwrap_or_default())
    }
}

impl fmt::Display for SqlStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.database.fmt(f)
    }
}

impl fmt::Debug for SqlStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SqlStore").field(&self.to_string()).finish()
    }
}
