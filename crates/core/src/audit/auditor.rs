//! Hands records to a sink, and accounts for each one.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::sync::oneshot;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{AuditRecord, AuditSink, Trail};
use crate::limits::within;
use crate::{Error, ErrorKind, Result, Run};

pub(crate) struct Auditor {
    pub(crate) sink: Box<dyn AuditSink>,
    /// The records that the sink has lost and not yet been told of.
    lost: Arc<AtomicU64>,
    /// Counts the records that the sink is still writing.
    unwritten: TaskTracker,
}

impl Auditor {
    pub(crate) fn new(sink: impl AuditSink) -> Arc<Self> {
        let unwritten = TaskTracker::new();
        unwritten.close();
        Arc::new(Self {
            sink: Box::new(sink),
            lost: Arc::default(),
            unwritten,
        })
    }

    /// The record is on its way when this returns, whether or not anyone waits for it.
    pub(crate) fn record(&self, run: &Run, trail: &Trail, outcome: &'static str) -> Writing {
        let record = AuditRecord {
            run,
            trail,
            outcome,
            duration: trail.started.elapsed(),
            lost: self.lost.swap(0, Ordering::Relaxed),
            auditor: self,
            deferred: Mutex::default(),
        };
        let kept = catch_unwind(AssertUnwindSafe(|| self.sink.record(&record)));
        let panicked = |_| Err(Error::new(ErrorKind::Panicked, "the audit sink panicked"));
        let kept = kept.unwrap_or_else(panicked);
        if let Err(error) = &kept {
            count_lost(&self.lost, record.lost, error, &record.to_line(false));
        }
        Writing(kept.map(|()| record.deferred.into_inner()))
    }

    /// Fails if the trail ends without saying that lines are missing from it.
    pub(crate) async fn finish(&self, limit: Duration) -> Result<()> {
        within(limit, self.unwritten.wait()).await;
        let message = match (self.lost.load(Ordering::Relaxed), self.unwritten.len()) {
            (0, 0) => return Ok(()),
            (lost, 0) => format!("its last {lost} line(s), which are in the error log"),
            (lost, waiting) => {
                let lines = lost + waiting as u64;
                format!("its last {lines} line(s), since its file takes no more")
            }
        };
        let message = format!("the audit trail lacks {message}");
        Err(Error::new(ErrorKind::AuditFailed, message))
    }
}

/// `told` is the count of earlier losses that the line would have told of.
fn count_lost(lost: &AtomicU64, told: u64, error: &Error, line: &str) {
    lost.fetch_add(told + 1, Ordering::Relaxed);
    tracing::error!(?error, %line, "an audit line was not written");
}

/// Where each file that has queued a record says how its writing went.
pub(super) type Deferred = SmallVec<[oneshot::Receiver<Result<()>>; 1]>;

/// A record on its way.
pub(crate) struct Writing(Result<Deferred>);

/// Why a record is not in the trail.
pub(crate) enum Unwritten {
    Failed(Error),
    /// It may still come.
    Overdue(Duration),
}

impl Writing {
    pub(crate) async fn wait(self, limit: Duration) -> Result<(), Unwritten> {
        for written in self.0.map_err(Unwritten::Failed)? {
            let written = within(limit, written).await.and_then(Result::ok);
            written
                .ok_or(Unwritten::Overdue(limit))?
                .map_err(Unwritten::Failed)?;
        }
        Ok(())
    }
}

impl Unwritten {
    /// `consequence` says what was not done for want of the line.
    pub(crate) fn into_error(self, consequence: &str) -> Error {
        let failed =
            |why: &str| Error::new(ErrorKind::AuditFailed, format!("{consequence}: {why}"));
        match self {
            // As text, since a sink's own failure is no sign that the call may have run.
            Self::Failed(cause) => {
                failed("its audit line cannot be written").with_source(format!("{cause:#}"))
            }
            Self::Overdue(limit) => {
                let limit = humantime::format_duration(limit);
                failed(&format!(
                    "its audit line was not written within `audit_timeout` ({limit})"
                ))
            }
        }
    }
}

/// A sink's promise to say later how the writing of a record went.
pub(super) struct Receipt {
    written: oneshot::Sender<Result<()>>,
    lost: Arc<AtomicU64>,
    told: u64,
    _unwritten: TaskTrackerToken,
}

impl AuditRecord<'_> {
    pub(super) fn defer(&self) -> Receipt {
        let (written, waiter) = oneshot::channel();
        self.deferred.lock().push(waiter);
        Receipt {
            written,
            lost: Arc::clone(&self.auditor.lost),
            told: self.lost,
            _unwritten: self.auditor.unwritten.token(),
        }
    }
}

impl Receipt {
    /// `line` goes to the log if it did not go to the sink.
    pub(super) fn settle(self, outcome: Result<()>, line: &str) {
        if let Err(error) = &outcome {
            count_lost(&self.lost, self.told, error, line);
        }
        let _ = self.written.send(outcome);
    }
}

impl std::fmt::Debug for Auditor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Auditor").finish_non_exhaustive()
    }
}
