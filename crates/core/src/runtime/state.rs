//! What a running runtime holds, and how it stops.

use std::sync::{Arc, Once, OnceLock};

use parking_lot::{Mutex, RwLock};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::roster::Roster;
use crate::extensions::Extensions;
use crate::limits::within;
use crate::run::{Lifecycle, Services, Settings, shielded};
use crate::{Error, ErrorKind, Limits, Plugin, Result};

pub(super) struct State {
    pub(super) lifecycle: Arc<Lifecycle>,
    pub(super) extensions: Extensions,
    /// The plugins that have started and are not yet closed, in order.
    pub(super) open_plugins: Mutex<Vec<Arc<dyn Plugin>>>,
    /// Set once every plugin has run `init`.
    pub(super) started: OnceLock<Started>,
    pub(super) tasks: TaskTracker,
    pub(super) end_tasks: CancellationToken,
    pub(super) stopping: CancellationToken,
    limits: Limits,
    stopped: OnceCell<Result<()>>,
}

pub(super) struct Started {
    pub(super) services: Arc<Services>,
    pub(super) roster: RwLock<Roster>,
    pub(super) top_level_checked: Once,
    pub(super) contributions: Extensions,
}

impl State {
    pub(super) fn new(limits: &Limits, extensions: Extensions) -> Arc<Self> {
        Arc::new(Self {
            lifecycle: Lifecycle::new(limits),
            extensions,
            open_plugins: Mutex::default(),
            started: OnceLock::new(),
            tasks: TaskTracker::new(),
            end_tasks: CancellationToken::new(),
            stopping: CancellationToken::new(),
            limits: limits.clone(),
            stopped: OnceCell::new(),
        })
    }

    pub(super) fn plugins(&self) -> Vec<Arc<dyn Plugin>> {
        self.open_plugins.lock().clone()
    }

    pub(super) fn settings(&self) -> Option<&Settings> {
        Some(&self.started.get()?.services.settings)
    }

    pub(super) fn running(&self) -> Result<&Started> {
        self.started
            .get()
            .filter(|_| !self.lifecycle.abort.is_cancelled())
            .ok_or_else(not_running)
    }

    pub(super) async fn stop(&self) -> Result<()> {
        let stop = || async {
            self.drain().await;
            self.lifecycle.abort.cancel();
            let closed = self.close_plugins().await;
            self.lifecycle.events.close();
            self.end_tasks.cancel();
            self.tasks.close();
            within(self.limits.close_timeout, self.tasks.wait()).await;
            match self.started.get().and_then(|it| it.services.auditor()) {
                Some(auditor) => auditor.finish(self.limits.audit_timeout).await.and(closed),
                None => closed,
            }
        };
        self.stopped.get_or_init(stop).await.clone()
    }

    async fn drain(&self) {
        let in_flight = &self.lifecycle.in_flight;
        in_flight.close();
        self.stopping.cancel();
        if within(self.limits.drain_timeout, in_flight.wait())
            .await
            .is_none()
        {
            let calls = in_flight.len();
            tracing::warn!(calls, "cancelling calls that outlasted `drain_timeout`");
            self.lifecycle.abort.cancel();
            // A cancelled call ends when it is next polled; one that nobody polls never does.
            within(std::time::Duration::from_secs(1), in_flight.wait()).await;
        }
    }

    async fn close_plugins(&self) -> Result<()> {
        let mut first_failure = Ok(());
        loop {
            let Some(plugin) = self.open_plugins.lock().pop() else {
                return first_failure;
            };
            let closing = shielded(culprit(&*plugin), plugin.close());
            let closed = within(self.limits.close_timeout, closing)
                .await
                .unwrap_or_else(|| {
                    let message = format!("{} outlasted `close_timeout`", culprit(&*plugin));
                    Err(Error::new(ErrorKind::Timeout, message))
                });
            if let Err(error) = &closed {
                tracing::warn!(plugin = plugin.name(), ?error, "a plugin failed to close");
            }
            first_failure = first_failure.and(closed);
        }
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.lifecycle.in_flight.close();
        self.lifecycle.abort.cancel();
        self.lifecycle.events.close();
        self.stopping.cancel();
        self.end_tasks.cancel();
    }
}

pub(super) fn culprit(plugin: &dyn Plugin) -> String {
    format!("plugin `{}`", plugin.name())
}

pub(super) fn not_running() -> Error {
    let message = "the runtime is not running: it has stopped, or is still starting its plugins";
    Error::new(ErrorKind::NotRunning, message)
}
