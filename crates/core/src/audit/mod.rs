//! A line for every call.

mod file;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use serde::Serialize;

pub use file::AuditFile;

use crate::policy::Decision;
use crate::{ApprovalState, Error, ErrorKind, Json, Result, Run, ToolId, Verdict};

/// Keeps a record of every tool call, refusals and dropped calls included. [`AuditFile`] is one.
///
/// [`record`](Self::record) runs on the call's own task, before the caller hears the outcome. It
/// is not async, because a call whose future is dropped must be recorded too. A sink that sends
/// records elsewhere queues them, and fails when its queue is full.
///
/// A failure does not fail the call, which is over by then, and is never silent: the line is
/// logged as an error, the next record that is taken counts the lost ones, and
/// [`stop`](crate::Runtime::stop) fails if any are still untold.
pub trait AuditSink: Send + Sync + 'static {
    /// Keeps `record`.
    fn record(&self, record: &AuditRecord<'_>) -> Result<()>;
}

impl<S: AuditSink + ?Sized> AuditSink for Arc<S> {
    fn record(&self, record: &AuditRecord<'_>) -> Result<()> {
        (**self).record(record)
    }
}

/// How one call went.
///
/// It serialises as `{"time", "caller", "agent", "tool", "id", "verdict", "rule", "approval",
/// "outcome", "duration_ms"}`, with `run_id`, `call_id` and `lost` where they apply, and without
/// the arguments.
#[derive(Debug)]
pub struct AuditRecord<'a> {
    pub(crate) run: &'a Run,
    pub(crate) trail: &'a Trail,
    pub(crate) outcome: &'static str,
    pub(crate) duration: Duration,
    pub(crate) lost: u64,
}

/// What the call path has found out about a call so far.
#[derive(Debug)]
pub(crate) struct Trail {
    pub(crate) time: SystemTime,
    pub(crate) arguments: Json,
    /// Absent for a tool that does not exist.
    pub(crate) decision: Option<Decision>,
    pub(crate) approval: Option<ApprovalNote>,
}

#[derive(Debug, Serialize)]
pub(crate) struct ApprovalNote {
    /// Absent for a decision that was made on the spot.
    pub(crate) id: Option<String>,
    pub(crate) state: ApprovalState,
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

    /// `OK`, `TOOL_ERROR` for a result that reports a failure, or the error's code.
    pub fn outcome(&self) -> &'static str {
        self.outcome
    }

    /// The record as one line of JSON, in which every control or invisible character is escaped.
    pub fn to_line(&self, with_arguments: bool) -> String {
        // Only text, numbers and well-formed JSON go in, so it always serialises.
        let line = Json::new(&self.line(with_arguments)).unwrap_or(Json::NULL);
        line.legible().to_string()
    }

    fn line(&self, with_arguments: bool) -> Line<'_> {
        let (run, decision) = (self.run, self.trail.decision.as_ref());
        let time = self.trail.time.max(SystemTime::UNIX_EPOCH);
        Line {
            time: humantime::format_rfc3339_millis(time).to_string(),
            caller: run.context().caller(),
            agent: run.agent(),
            run_id: run.context().run_id(),
            call_id: run.context().call_id(),
            tool: run.id().name(),
            id: decision.map(|_| run.id()),
            verdict: self.verdict(),
            rule: decision.and_then(|decision| decision.rule.as_deref()),
            approval: self.trail.approval.as_ref(),
            outcome: self.outcome,
            duration_ms: self.duration.as_micros() as f64 / 1000.0,
            lost: (self.lost > 0).then_some(self.lost),
            arguments: with_arguments.then(|| self.arguments()),
        }
    }
}

#[derive(Serialize)]
struct Line<'a> {
    time: String,
    caller: Option<&'a str>,
    agent: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    run_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    call_id: Option<&'a str>,
    tool: &'a str,
    id: Option<&'a ToolId>,
    verdict: Option<Verdict>,
    rule: Option<&'a str>,
    approval: Option<&'a ApprovalNote>,
    outcome: &'a str,
    duration_ms: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    lost: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<&'a Json>,
}

impl Serialize for AuditRecord<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.line(false).serialize(serializer)
    }
}

/// A sink, and a count of the records that it has lost and not yet been told of.
pub(crate) struct Auditor {
    sink: Box<dyn AuditSink>,
    lost: AtomicU64,
}

impl Auditor {
    pub(crate) fn new(sink: impl AuditSink) -> Arc<Self> {
        let (sink, lost) = (Box::new(sink), AtomicU64::new(0));
        Arc::new(Self { sink, lost })
    }

    pub(crate) fn record(&self, mut record: AuditRecord<'_>) {
        record.lost = self.lost.swap(0, Ordering::Relaxed);
        let kept = catch_unwind(AssertUnwindSafe(|| self.sink.record(&record)));
        let panicked = |_| Err(Error::new(ErrorKind::Panicked, "the audit sink panicked"));
        if let Err(error) = kept.unwrap_or_else(panicked) {
            self.lost.fetch_add(record.lost + 1, Ordering::Relaxed);
            tracing::error!(?error, line = %record.to_line(false), "an audit line was not written");
        }
    }

    /// Fails if the trail ends without saying that lines are missing from it.
    pub(crate) fn finish(&self) -> Result<()> {
        match self.lost.load(Ordering::Relaxed) {
            0 => Ok(()),
            lost => Err(Error::new(
                ErrorKind::AuditFailed,
                format!(
                    "the audit trail lacks its last {lost} line(s), which are in the error log"
                ),
            )),
        }
    }
}
