//! A line for every call.

mod auditor;
mod file;
mod line;
mod writer;

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use serde::Serialize;

use auditor::Deferred;
pub(crate) use auditor::{Auditor, Unwritten, Writing};
pub use file::AuditFile;

use crate::policy::Decision;
use crate::{ApprovalState, Json, Result, Run, Verdict};

/// Keeps a record of every tool call, refusals and dropped calls included, and of every decision
/// on a stored approval. [`AuditFile`] is one.
///
/// [`record`](Self::record) runs on the call's own task, and must not block. It is not async,
/// because a call whose future is dropped must be recorded too. A sink that sends records elsewhere
/// queues them, and fails when its queue is full.
///
/// A call to a tool that is not read-only has a `STARTED` record too, and is not sent if that
/// fails. No failure is silent: the line is logged as an error, the next record that is taken
/// counts the lost ones, and [`stop`](crate::Runtime::stop) fails if any are still untold.
pub trait AuditSink: Send + Sync + 'static {
    /// Keeps `record`.
    fn record(&self, record: &AuditRecord<'_>) -> Result<()>;

    /// The file that it writes, to be [protected](crate::RuntimeBuilder::protect).
    fn file(&self) -> Option<&Path> {
        None
    }
}

impl<S: AuditSink + ?Sized> AuditSink for Arc<S> {
    fn record(&self, record: &AuditRecord<'_>) -> Result<()> {
        (**self).record(record)
    }

    fn file(&self) -> Option<&Path> {
        (**self).file()
    }
}

/// That a call is about to be sent, how it went, or how an approval for one was decided.
///
/// It serialises as `{"time", "call", "caller", "agent", "tool", "id", "verdict", "rule", "approval",
/// "outcome", "duration_ms"}`, with `client`, `kind`, `run_id`, `call_id` and `lost` where they
/// apply, and without the arguments.
#[derive(Debug)]
pub struct AuditRecord<'a> {
    run: &'a Run,
    trail: &'a Trail,
    outcome: &'static str,
    duration: Duration,
    lost: u64,
    auditor: &'a Auditor,
    deferred: Mutex<Deferred>,
}

/// What the call path has found out about a call so far.
#[derive(Debug)]
pub(crate) struct Trail {
    time: SystemTime,
    started: Instant,
    /// The start that the call's lines share.
    head: OnceLock<String>,
    pub(crate) arguments: Json,
    /// Absent for a tool that does not exist.
    pub(crate) decision: Option<Decision>,
    pub(crate) approval: Option<ApprovalNote>,
}

impl Trail {
    pub(crate) fn new(arguments: Json, decision: Option<Decision>) -> Self {
        Self {
            time: SystemTime::now(),
            started: Instant::now(),
            head: OnceLock::new(),
            arguments,
            decision,
            approval: None,
        }
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct ApprovalNote {
    /// Absent for a decision that was made on the spot.
    pub(crate) id: Option<String>,
    pub(crate) state: ApprovalState,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<String>,
}

impl AuditRecord<'_> {
    /// The agent, the tool, the caller and their context.
    pub fn run(&self) -> &Run {
        self.run
    }

    /// The arguments as they were last checked, and so as they were sent.
    pub fn arguments(&self) -> &Json {
        &self.trail.arguments
    }

    /// The policy's verdict. A call to a tool that does not exist has none.
    pub fn verdict(&self) -> Option<Verdict> {
        self.trail
            .decision
            .as_ref()
            .map(|decision| decision.verdict)
    }

    /// `STARTED` before a call is sent. At its end, `OK`, `TOOL_ERROR` for a result that reports a
    /// failure, or the error's code. For a decision, `APPROVED` or `DENIED`.
    pub fn outcome(&self) -> &'static str {
        self.outcome
    }
}
