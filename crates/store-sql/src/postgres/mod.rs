//! The store in a PostgreSQL database.

mod address;
mod driver;
mod pool;
mod tls;

use std::fmt;
use std::time::Duration;

use toolrack_core::{Result, Secret, async_trait};

use self::address::Address;
use self::driver::{bind, failed, row};
use self::pool::{Lease, Pool};
use crate::database::{Access, Database, Parameter, Row, Transaction, unavailable};
use crate::schema::{self, Migration};

/// The advisory lock that a migration holds alone, and that every other transaction shares.
const SCHEMA_LOCK: i64 = i64::from_be_bytes(*b"toolrack");

pub(crate) struct Postgres {
    address: Address,
    pool: Pool,
}

impl Postgres {
    pub(crate) fn new(url: &Secret) -> Result<Self> {
        Ok(Self {
            address: Address::new(url)?,
            pool: Pool::new(),
        })
    }
}

#[async_trait]
impl Database for Postgres {
    async fn begin(
        &self,
        _: Access,
        patience: Duration,
    ) -> Result<Option<Box<dyn Transaction + '_>>> {
        let mut lease = self.pool.lease(&self.address).await?;
        let shared = begin(&mut lease, "pg_advisory_xact_lock_shared", patience);
        if !shared.await?.is_empty() {
            // Two who both tried to upgrade their shared lock would deadlock.
            lease.script("ROLLBACK").await?;
            let pending = begin(&mut lease, "pg_advisory_xact_lock", patience).await?;
            check_encoding(&mut lease).await?;
            schema::migrate(&mut lease, pending, |migration| migration.postgres).await?;
        }
        Ok(Some(Box::new(lease)))
    }
}

/// Begins a transaction that takes the schema's lock with the function `lock`, and returns the
/// migrations that the database lacks.
async fn begin(
    lease: &mut Lease<'_>,
    lock: &'static str,
    patience: Duration,
) -> Result<&'static [Migration]> {
    // Whatever the database's defaults, a statement sees what was committed while it waited for a
    // lock, a commit is durable, and the locks of a replica that vanishes are soon released.
    let patience = patience.as_millis().max(1);
    let sql = format!(
        "BEGIN ISOLATION LEVEL READ COMMITTED; \
         SET LOCAL statement_timeout = {patience}; \
         SET LOCAL idle_in_transaction_session_timeout = {patience}; \
         SELECT set_config('synchronous_commit', 'on', true) \
         WHERE current_setting('synchronous_commit') = 'off'; \
         SELECT {lock}({SCHEMA_LOCK})"
    );
    lease.client().batch_execute(&sql).await.map_err(failed)?;

    // Not `to_regclass`, whose cache can miss a table that was made while we waited.
    let ours = "SELECT count(*) FROM pg_catalog.pg_class \
                WHERE relname = 'toolrack_schema' AND pg_catalog.pg_table_is_visible(oid)";
    match lease.number(ours, &[]).await? {
        0 => Ok(schema::MIGRATIONS),
        _ => schema::pending(lease).await,
    }
}

/// In another encoding some text could not be kept, and keys would sort otherwise.
async fn check_encoding(lease: &mut Lease<'_>) -> Result<()> {
    let sql = "SELECT count(*) WHERE current_setting('server_encoding') IN ('UTF8', 'SQL_ASCII')";
    match lease.number(sql, &[]).await? {
        0 => Err(unavailable(
            "the database's encoding is not UTF8; use one that is",
        )),
        _ => Ok(()),
    }
}

impl fmt::Display for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}

#[async_trait]
impl Transaction for Lease<'_> {
    async fn script(&mut self, sql: &'static str) -> Result<()> {
        self.client().batch_execute(sql).await.map_err(failed)
    }

    async fn execute(&mut self, sql: &'static str, parameters: &[Parameter<'_>]) -> Result<u64> {
        let done = self.client().execute_typed(sql, &bind(parameters)).await;
        done.map_err(failed)
    }

    async fn number(&mut self, sql: &'static str, parameters: &[Parameter<'_>]) -> Result<i64> {
        let row = self.client().query_typed_one(sql, &bind(parameters)).await;
        row.and_then(|row| row.try_get(0)).map_err(failed)
    }

    async fn rows(&mut self, sql: &'static str, parameters: &[Parameter<'_>]) -> Result<Vec<Row>> {
        let rows = self.client().query_typed(sql, &bind(parameters)).await;
        rows.and_then(|rows| rows.iter().map(row).collect())
            .map_err(failed)
    }

    async fn lock_group(&mut self, collection: &str, group: &str, counting: bool) -> Result<()> {
        // Groups whose hashes collide only take turns.
        let sql = if counting {
            "SELECT pg_advisory_xact_lock(hashtext($1), hashtext($2))"
        } else {
            "SELECT pg_advisory_xact_lock_shared(hashtext($1), hashtext($2))"
        };
        let parameters = [collection, group].map(Parameter::Text);
        self.execute(sql, &parameters).await.map(drop)
    }

    async fn sweep(&mut self, now: i64, limit: i64) -> Result<()> {
        let sql = "DELETE FROM toolrack_records WHERE ctid = ANY (ARRAY( \
                       SELECT ctid FROM toolrack_records WHERE expires_at_ms <= $1 \
                       ORDER BY expires_at_ms LIMIT $2 FOR UPDATE SKIP LOCKED))";
        let parameters = [now, limit].map(Parameter::Number);
        self.execute(sql, &parameters).await.map(drop)
    }

    async fn commit(mut self: Box<Self>) -> Result<()> {
        self.script("COMMIT").await?;
        self.give_back();
        Ok(())
    }
}
