//! Recent reads, by path, so that all keys of a secret come from one version of it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use toolrack_core::{Error, ErrorKind, Result};

use crate::kv::Fields;
use crate::name::Name;

/// How long a failure or a missing key is believed, unless the lifetime is shorter.
const MISS_LIFETIME: Duration = Duration::from_secs(1);

/// The least time between two reads of one path that `invalidate` forces.
const FORCED_READ_GAP: Duration = Duration::from_millis(500);

pub(crate) struct Cache {
    lifetime: Duration,
    capacity: usize,
    entries: Mutex<HashMap<String, Entry>>,
}

/// One read, finished or not.
struct Entry {
    outcome: watch::Receiver<Option<Outcome>>,
    starts: Instant,
    forced: bool,
    invalidated: bool,
}

struct Outcome {
    fields: Result<Arc<Fields>>,
    ended: Instant,
}

impl Cache {
    pub(crate) fn new(lifetime: Duration, capacity: usize) -> Self {
        Self {
            lifetime,
            capacity,
            entries: Mutex::default(),
        }
    }

    /// The secret at `name`'s path: from a recent read, one under way, or else a new `read`.
    pub(crate) async fn get<F>(
        &self,
        name: Name<'_>,
        read: impl FnOnce() -> F,
    ) -> Result<Arc<Fields>>
    where
        F: Future<Output = Result<Fields>> + Send + 'static,
    {
        let mut outcome = {
            let mut entries = self.entries.lock();
            match entries.get(name.path) {
                Some(entry) if self.answers(entry, name.key) => entry.outcome.clone(),
                _ => {
                    let entry = Entry::start(entries.remove(name.path), read());
                    let outcome = entry.outcome.clone();
                    self.make_room(&mut entries);
                    entries.insert(name.path.to_owned(), entry);
                    outcome
                }
            }
        };
        match outcome.wait_for(Option::is_some).await.as_deref() {
            Ok(Some(outcome)) => outcome.fields.clone(),
            _ => Err(Error::new(
                ErrorKind::NotRunning,
                "the read from Vault was stopped along with its async runtime",
            )),
        }
    }

    pub(crate) fn invalidate(&self, path: &str) {
        if let Some(entry) = self.entries.lock().get_mut(path) {
            // A read that has yet to start will be new enough.
            entry.invalidated |= entry.starts <= Instant::now();
        }
    }

    fn answers(&self, entry: &Entry, key: &str) -> bool {
        if entry.invalidated {
            return false;
        }
        let abandoned = entry.outcome.has_changed().is_err();
        let Some(outcome) = &*entry.outcome.borrow() else {
            return !abandoned;
        };
        let lifetime = match &outcome.fields {
            Ok(fields) if fields.contains_key(key) => self.lifetime,
            _ => self.lifetime.min(MISS_LIFETIME),
        };
        outcome.ended.elapsed() < lifetime
    }

    fn make_room(&self, entries: &mut HashMap<String, Entry>) {
        let kept_for = self.lifetime.max(FORCED_READ_GAP);
        entries.retain(|_, entry| {
            let outcome = entry.outcome.borrow();
            (outcome.as_ref()).is_none_or(|outcome| outcome.ended.elapsed() < kept_for)
        });
        if entries.len() >= self.capacity {
            let oldest = entries.iter().min_by_key(|(_, entry)| entry.starts);
            if let Some(path) = oldest.map(|(path, _)| path.clone()) {
                entries.remove(&path);
            }
        }
    }
}

impl Entry {
    /// Runs `read` as a task, so that a waiter who gives up takes it from nobody else, and never
    /// drops a log-in that has spent a single-use secret ID.
    fn start(
        previous: Option<Self>,
        read: impl Future<Output = Result<Fields>> + Send + 'static,
    ) -> Self {
        let now = Instant::now();
        let invalidated = previous.filter(|previous| previous.invalidated);
        // Waiting, rather than answering from the cache, keeps the promise of `invalidate`.
        let starts = match &invalidated {
            Some(previous) if previous.forced => now.max(previous.starts + FORCED_READ_GAP),
            _ => now,
        };
        let (sender, outcome) = watch::channel(None);
        tokio::spawn(async move {
            if starts > now {
                sleep_until(starts).await;
            }
            let fields = read.await.map(Arc::new);
            let ended = Instant::now();
            sender.send_replace(Some(Outcome { fields, ended }));
        });
        Self {
            outcome,
            starts,
            forced: invalidated.is_some(),
            invalidated: false,
        }
    }
}
