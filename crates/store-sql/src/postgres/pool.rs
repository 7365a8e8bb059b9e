//! A few connections, kept between transactions.
//!
//! sqlx's pool does not suit an outage: it retries a refused connection until its deadline and
//! then reports only a timeout, and it takes back connections whose work was cancelled.

use std::io;
use std::time::Duration;

use parking_lot::Mutex;
use sqlx::{ConnectOptions, Connection, PgConnection};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;
use toolrack_core::Result;

use super::address::Address;
use crate::database::{failed, unavailable};

const MAX_CONNECTIONS: usize = 8;

// Together these are under a runtime's default `store_timeout`, so that the cause is reported.
const PING_TIMEOUT: Duration = Duration::from_secs(1);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);

pub(super) struct Pool {
    idle: Mutex<Vec<PgConnection>>,
    permits: Semaphore,
}

/// Dropping it closes the connection.
pub(super) struct Lease<'a> {
    pub(super) connection: PgConnection,
    pool: &'a Pool,
    _permit: SemaphorePermit<'a>,
}

impl Pool {
    pub(super) fn new() -> Self {
        Self {
            idle: Mutex::default(),
            permits: Semaphore::new(MAX_CONNECTIONS),
        }
    }

    pub(super) async fn lease(&self, address: &Address) -> Result<Lease<'_>> {
        let permit = self.permits.acquire().await;
        let permit = permit.map_err(|error| unavailable(error.to_string()))?;
        let connection = match self.reuse().await {
            Some(connection) => connection,
            None => connect(address).await?,
        };
        Ok(Lease {
            connection,
            pool: self,
            _permit: permit,
        })
    }

    async fn reuse(&self) -> Option<PgConnection> {
        let mut connection = self.idle.lock().pop()?;
        if let Ok(Ok(())) = timeout(PING_TIMEOUT, connection.ping()).await {
            return Some(connection);
        }
        // The others have been idle for longer.
        self.idle.lock().clear();
        None
    }
}

impl Lease<'_> {
    /// Keeps the connection, which must be outside a transaction, for someone else.
    pub(super) fn give_back(self) {
        self.pool.idle.lock().push(self.connection);
    }
}

async fn connect(address: &Address) -> Result<PgConnection> {
    let options = address.options()?;
    match timeout(CONNECT_TIMEOUT, options.connect()).await {
        Ok(Err(sqlx::Error::Io(error))) if error.kind() == io::ErrorKind::NotFound => {
            Err(unavailable(
                "cannot connect: the socket, certificate or key that its URL names does not exist",
            ))
        }
        Ok(connection) => connection.map_err(|error| failed(error).context("cannot connect")),
        Err(_) => Err(unavailable(format!(
            "cannot connect: no answer within {CONNECT_TIMEOUT:?}"
        ))),
    }
}
