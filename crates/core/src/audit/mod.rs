//! A line for every call.

mod auditor;
mod file;

use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::oneshot;

pub(crate) use auditor::{Auditor, Unwritten, Writing};
pub use file::AuditFile;

use crate::policy::Decision;
use crate::{ApprovalState, Json, ListedTool, Result, Run, ToolId, Verdict};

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
    deferred: Mutex<Vec<oneshot::Receiver<Result<()>>>>,
}

/// What the call path has found out about a call so far.
#[derive(Debug)]
pub(crate) struct Trail {
    time: SystemTime,
    started: Instant,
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

    /// The record as one line of JSON, in which every control or invisible character is escaped.
    pub fn to_line(&self, with_arguments: bool) -> String {
        // Only text, numbers and well-formed JSON go in, so it always serialises.
        let line = Json::new(&self.line(with_arguments)).unwrap_or(Json::NULL);
        line.legible().to_string()
    }

    fn line(&self, with_arguments: bool) -> Line<'_> {
        // Serial numbers start over in each process, and several may share a file.
        static PROCESS: LazyLock<u32> = LazyLock::new(|| fastrand::u32(..));
        let (run, decision) = (self.run, self.trail.decision.as_ref());
        let time = self.trail.time.max(SystemTime::UNIX_EPOCH);
        Line {
            time: humantime::format_rfc3339_millis(time).to_string(),
            call: format!("{:08x}-{}", *PROCESS, run.serial()),
            caller: run.context().caller(),
            client: run.context().client_name(),
            agent: run.agent(),
            run_id: run.context().run_id(),
            call_id: run.context().call_id(),
            kind: run.kind().label(),
            tool: run.id().name(),
            id: run.tool().map(ListedTool::id),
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
    call: String,
    caller: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    client: Option<&'a str>,
    agent: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    run_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    call_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<&'a str>,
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
