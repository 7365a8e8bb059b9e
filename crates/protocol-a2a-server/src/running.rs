//! The tasks that run in this process.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::watch;
use toolrack_core::{Cancellation, Error, ErrorKind, Result};
use toolrack_http::{Identity, Quota, Share};

use crate::task::Task;

pub(crate) struct Workers {
    running: Mutex<HashMap<String, Running>>,
    slots: Quota,
    /// Has a receiver for each slot that is taken.
    in_use: watch::Sender<()>,
}

/// The room for one task to run.
pub(crate) struct Slot {
    _shares: [Share; 2],
    _in_use: watch::Receiver<()>,
}

#[derive(Clone)]
pub(crate) struct Running {
    pub(crate) task: watch::Receiver<Task>,
    pub(crate) cancellation: Cancellation,
}

impl Workers {
    pub(crate) fn new(max_running: usize) -> Self {
        Self {
            running: Mutex::default(),
            slots: Quota::new(max_running),
            in_use: watch::Sender::new(()),
        }
    }

    pub(crate) fn reserve(&self, caller: Option<&Identity>, bytes: Share) -> Result<Slot> {
        let share = self.slots.take(caller).ok_or_else(|| {
            let message = "this caller has its share of the server's `max_running`; nothing ran, \
                           so try again later";
            Error::new(ErrorKind::LimitExceeded, message)
        })?;
        Ok(Slot {
            _shares: [share, bytes],
            _in_use: self.in_use.subscribe(),
        })
    }

    pub(crate) fn insert(&self, key: String, running: Running) {
        self.running.lock().insert(key, running);
    }

    /// Leaves the entry alone if the task has its next worker already.
    pub(crate) fn remove(&self, key: &str, task: &watch::Receiver<Task>) {
        let mut running = self.running.lock();
        if running
            .get(key)
            .is_some_and(|it| it.task.same_channel(task))
        {
            running.remove(key);
        }
    }

    pub(crate) fn find(&self, key: &str) -> Option<Running> {
        self.running.lock().get(key).cloned()
    }

    /// Returns once every task has been written.
    pub(crate) async fn end_all(&self) {
        for running in self.running.lock().values() {
            running.cancellation.cancel();
        }
        self.in_use.closed().await;
    }
}
