//! A few connections, kept between transactions.
//!
//! A general pool does not suit an outage: it hides a refused connection behind its own timeout,
//! and takes back connections whose work was cancelled.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tokio_postgres::Client;
use tokio_util::task::AbortOnDropHandle;
use toolrack_core::Result;

use super::address::Address;
use super::driver::failed;
use crate::database::unavailable;

const MAX_CONNECTIONS: usize = 8;

// Together these are under a runtime's default `store_timeout`, so that the cause is reported.
const PING_TIMEOUT: Duration = Duration::from_secs(1);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);

pub(super) struct Pool {
    idle: Mutex<Vec<Connection>>,
    permits: Semaphore,
}

struct Connection {
    client: Client,
    /// It owns the socket, which therefore closes even in the middle of a statement.
    _task: AbortOnDropHandle<Result<(), tokio_postgres::Error>>,
}

/// Dropping it closes the connection.
pub(super) struct Lease<'a> {
    connection: Connection,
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
            None => timeout(CONNECT_TIMEOUT, connect(address.clone()))
                .await
                .unwrap_or_else(|_| {
                    Err(unavailable(format!("no answer within {CONNECT_TIMEOUT:?}")))
                })
                .map_err(|error| error.context("cannot connect"))?,
        };
        Ok(Lease {
            connection,
            pool: self,
            _permit: permit,
        })
    }

    async fn reuse(&self) -> Option<Connection> {
        let connection = self.idle.lock().pop()?;
        if let Ok(Ok(())) = timeout(PING_TIMEOUT, connection.client.check_connection()).await {
            return Some(connection);
        }
        // The others have been idle for longer.
        self.idle.lock().clear();
        None
    }
}

impl Lease<'_> {
    pub(super) fn client(&self) -> &Client {
        &self.connection.client
    }

    /// Keeps the connection, which must be outside a transaction, for someone else.
    pub(super) fn give_back(self) {
        self.pool.idle.lock().push(self.connection);
    }
}

async fn connect(address: Address) -> Result<Connection> {
    // Read for each connection, so that renewed certificates count.
    let read = spawn_blocking(move || address.resolve()).await;
    let (config, tls) = read.map_err(|error| unavailable(error.to_string()))??;
    let connected = config.connect(tls.connector.clone()).await;
    let (client, socket) = connected.map_err(|error| tls.advise(failed(error)))?;
    Ok(Connection {
        client,
        _task: AbortOnDropHandle::new(tokio::spawn(socket)),
    })
}
