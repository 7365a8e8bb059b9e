//! Work on a log-in, which neither a caller who gives up nor the end of the process may cut short.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, RwLock};
use tokio::time::timeout;
use toolrack_core::{Error, ErrorKind, Result};

use super::refresh::REFRESH_TIMEOUT;

/// How long a wait goes unexplained.
const QUIET: Duration = Duration::from_secs(1);

/// Read by each task of the process that works on a log-in.
static UNDER_WAY: RwLock<()> = RwLock::const_new(());

/// Lets one task at a time work on one log-in.
#[derive(Default)]
pub(super) struct Turns(Arc<Mutex<()>>);

impl Turns {
    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let turn = (
            Arc::clone(&self.0).lock_owned().await,
            UNDER_WAY.read().await,
        );
        let task = tokio::spawn(async move {
            let _turn = turn;
            work.await
        });
        task.await.unwrap_or_else(|_| {
            let message = "the task that keeps the log-in panicked or was stopped";
            Err(Error::new(ErrorKind::ServerUnavailable, message))
        })
    }

    pub(super) async fn flush(&self) {
        wait_for(self.0.lock()).await;
    }

    pub(super) async fn flush_all() {
        wait_for(UNDER_WAY.write()).await;
    }
}

async fn wait_for(idle: impl Future) {
    let mut idle = std::pin::pin!(idle);
    if timeout(QUIET, &mut idle).await.is_err() {
        tracing::warn!("waiting for a log-in to be refreshed; stopping now could end it");
        let _ = timeout(REFRESH_TIMEOUT, idle).await;
    }
}
