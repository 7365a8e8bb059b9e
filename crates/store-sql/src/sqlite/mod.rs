//! The store in a SQLite file.
//!
//! Each transaction opens the file anew and uses the rollback journal. That costs little beside
//! the syncs. In return the one file is the whole store whenever nobody is writing, and a
//! long-lived process follows a file that was deleted, restored or migrated under it.

mod file;

use std::fmt;
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use sqlx::query::Query;
use sqlx::sqlite::{SqliteArguments, SqliteConnectOptions, SqliteConnection, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, Executor, FromRow, Row as _};
use tokio::sync::{Mutex, MutexGuard};
use toolrack_core::{Error, Result, async_trait};

use self::file::Found;
use crate::database::{Access, Database, Parameter, Row, Transaction, unavailable};
use crate::schema::{self, Migration};

const FOREIGN: &str = "the file is not a toolrack store, so it was left untouched; \
                       choose another path, or move the file away";

pub(crate) struct Sqlite {
    path: PathBuf,
    /// SQLite polls for its lock, so callers in one process queue here instead.
    turn: Mutex<()>,
}

impl Sqlite {
    pub(crate) fn new(path: &Path) -> Self {
        Self {
            // This also keeps SQLite from reading `file:` or `:memory:` as anything but a name.
            path: path::absolute(path).unwrap_or_else(|_| Path::new(".").join(path)),
            turn: Mutex::new(()),
        }
    }

    async fn find(&self, or_make: bool) -> Result<Found> {
        let path = self.path.clone();
        let found = tokio::task::spawn_blocking(move || file::find(&path, or_make)).await;
        let found = found.unwrap_or_else(|error| Err(error.into()));
        found.map_err(|error| unavailable(error.to_string()))
    }

    async fn open<'a>(
        &self,
        turn: MutexGuard<'a, ()>,
        read_only: bool,
        patience: Duration,
    ) -> Result<Open<'a>> {
        let options = SqliteConnectOptions::new()
            .filename(&self.path)
            .read_only(read_only)
            .busy_timeout(patience)
            // FULL, and a sync of the folder too, since deleting the journal is what commits.
            .synchronous(SqliteSynchronous::Extra)
            .pragma("fullfsync", "ON")
            // Records hold the arguments of calls, which should go when the record does.
            .pragma("secure_delete", "ON")
            // A connection lasts for one transaction, and its thread's heap keeps what it has cached.
            .pragma("cache_size", "32")
            .disable_statement_logging();
        Ok(Open {
            connection: options.connect().await.map_err(failed)?,
            turn,
        })
    }
}

#[async_trait]
impl Database for Sqlite {
    /// SQLite applies a journal that it finds beside the file, whoever wrote it.
    fn files(&self) -> Vec<PathBuf> {
        let beside = |suffix| {
            let mut name = self.path.clone().into_os_string();
            name.push(suffix);
            name.into()
        };
        ["", "-journal", "-wal"].map(beside).into()
    }

    async fn begin(
        &self,
        access: Access,
        patience: Duration,
    ) -> Result<Option<Box<dyn Transaction + '_>>> {
        // Before the look, or each caller that waits would start a thread, whose heap then stays.
        let mut turn = self.turn.lock().await;
        match self.find(access == Access::Add).await? {
            Found::Nothing => return Ok(None),
            Found::File => {}
            // A connection that may write would fold the log into a file that we then refuse.
            Found::FileWithLog => {
                let mut reader = self.open(turn, true, patience).await?;
                reader.begin("BEGIN").await?;
                turn = reader.turn;
            }
        }

        // A writer locks at once, because SQLite will not wait to upgrade a reader's lock.
        let mut open = self.open(turn, false, patience).await?;
        let reading = access == Access::Read;
        let mut pending = (open.begin(if reading { "BEGIN" } else { "BEGIN IMMEDIATE" })).await?;
        if pending.len() == schema::MIGRATIONS.len() && access != Access::Add {
            open.script("ROLLBACK").await?;
            return Ok(None);
        }
        if reading && !pending.is_empty() {
            pending = open.begin("ROLLBACK; BEGIN IMMEDIATE").await?;
        }
        schema::migrate(&mut open, pending, |migration| migration.sqlite).await?;
        Ok(Some(Box::new(open)))
    }
}

impl fmt::Display for Sqlite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sqlite://{}", self.path.display())
    }
}

struct Open<'a> {
    connection: SqliteConnection,
    turn: MutexGuard<'a, ()>,
}

impl Open<'_> {
    /// Begins a transaction with `sql`, and returns the migrations that the file lacks.
    async fn begin(&mut self, sql: &'static str) -> Result<&'static [Migration]> {
        self.script(sql).await?;
        let ours = "SELECT count(*) FROM sqlite_schema WHERE name = 'toolrack_schema'";
        if self.number(ours, &[]).await? > 0 {
            return schema::pending(self).await;
        }
        let used = "SELECT EXISTS (SELECT 1 FROM sqlite_schema) OR application_id OR user_version \
                    FROM pragma_application_id, pragma_user_version";
        match self.number(used, &[]).await? {
            0 => Ok(schema::MIGRATIONS),
            _ => Err(unavailable(FOREIGN)),
        }
    }
}

#[async_trait]
impl Transaction for Open<'_> {
    async fn script(&mut self, sql: &'static str) -> Result<()> {
        self.connection.execute(sql).await.map(drop).map_err(failed)
    }

    async fn execute(&mut self, sql: &'static str, parameters: &[Parameter<'_>]) -> Result<u64> {
        let done = self.connection.execute(bind(sql, parameters)).await;
        Ok(done.map_err(failed)?.rows_affected())
    }

    async fn number(&mut self, sql: &'static str, parameters: &[Parameter<'_>]) -> Result<i64> {
        let row = self.connection.fetch_one(bind(sql, parameters)).await;
        row.and_then(|row| row.try_get(0)).map_err(failed)
    }

    async fn rows(&mut self, sql: &'static str, parameters: &[Parameter<'_>]) -> Result<Vec<Row>> {
        let rows = self.connection.fetch_all(bind(sql, parameters)).await;
        (rows.and_then(|rows| rows.iter().map(Row::from_row).collect())).map_err(failed)
    }

    async fn lock_group(&mut self, _: &str, _: &str, _: bool) -> Result<()> {
        // A writer has the whole file to itself.
        Ok(())
    }

    async fn sweep(&mut self, now: i64, limit: i64) -> Result<()> {
        let sql = "DELETE FROM toolrack_records WHERE rowid IN \
                   (SELECT rowid FROM toolrack_records WHERE expires_at_ms <= $1 LIMIT $2)";
        let parameters = [now, limit].map(Parameter::Number);
        self.execute(sql, &parameters).await.map(drop)
    }

    async fn commit(mut self: Box<Self>) -> Result<()> {
        self.script("COMMIT").await?;
        // The change is durable, so a failure to close must not report it as lost.
        let _ = self.connection.close().await;
        Ok(())
    }
}

fn bind<'q>(
    sql: &'static str,
    parameters: &[Parameter<'q>],
) -> Query<'q, sqlx::Sqlite, SqliteArguments> {
    parameters
        .iter()
        .fold(sqlx::query(sql), |query, parameter| match *parameter {
            Parameter::Text(text) => query.bind(text),
            Parameter::Number(number) => query.bind(number),
            Parameter::MaybeNumber(number) => query.bind(number),
        })
}

fn failed(error: sqlx::Error) -> Error {
    let code = error.as_database_error().and_then(|error| error.code());
    match code.as_deref() {
        // SQLITE_BUSY
        Some("5") => unavailable("the file stayed locked by another program"),
        // SQLITE_CANTOPEN
        Some("14") => unavailable("the file cannot be opened; check its owner and permissions"),
        // SQLITE_NOTADB
        Some("26") => unavailable(FOREIGN),
        _ => unavailable(match error {
            sqlx::Error::Database(error) => error.message().to_owned(),
            error => error.to_string(),
        }),
    }
}
