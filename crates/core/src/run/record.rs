//! Gives every call one beginning and one end, in the audit trail and the event stream.

use std::sync::Arc;

use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::audit::{Auditor, Trail, Unwritten, Writing};
use crate::{Error, ErrorKind, EventKind, Json, Output, Result, Run};

/// Tells of the end even of a call whose future is dropped, and counts the call as in flight
/// until it has.
pub(super) struct CallRecord<'a> {
    run: &'a Run,
    pub(super) audit: Option<Box<(Arc<Auditor>, Trail)>>,
    closed: bool,
    _in_flight: TaskTrackerToken,
}

impl<'a> CallRecord<'a> {
    pub(super) fn open(run: &'a Run, arguments: &Json) -> Self {
        let services = run.services();
        let in_flight = services.lifecycle.in_flight.token();
        run.emit_with(|| EventKind::ToolCall(arguments.clone()));
        let audit = services.auditor().map(|auditor| {
            let decision = run.tool().map(|tool| tool.standing().decision.clone());
            Box::new((auditor, Trail::new(arguments.clone(), decision)))
        });
        Self {
            run,
            audit,
            closed: false,
            _in_flight: in_flight,
        }
    }

    /// Waits for the last line. If the trail has stalled, a result that has no `STARTED` line
    /// either is withheld, so that nothing goes unrecorded.
    pub(super) async fn close(mut self, outcome: Result<Output>) -> Result<Output> {
        let writing = self.end(&outcome);
        // A call that the trail has failed already does not wait for it twice.
        let has_waited = outcome
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::AuditFailed);
        let Some(writing) = writing.filter(|_| !has_waited) else {
            return outcome;
        };
        let limit = self.run.services().settings.limits.audit_timeout;
        let is_read_only = self
            .run
            .tool()
            .is_some_and(|it| it.definition().is_read_only());
        match writing.wait(limit).await {
            Err(overdue @ Unwritten::Overdue(_)) if is_read_only && outcome.is_ok() => {
                let name = self.run.id().name();
                Err(overdue.into_error(&format!("the result of `{name}` is withheld")))
            }
            _ => outcome,
        }
    }

    fn end(&mut self, outcome: &Result<Output>) -> Option<Writing> {
        self.closed = true;
        self.run.mark_ended();
        if outcome.as_ref().is_err_and(Error::may_have_run) {
            self.run.cancellation().cancel();
        }
        let writing = self.audit.as_deref().map(|(auditor, trail)| {
            let outcome = match outcome {
                Ok(output) if output.is_error() => ErrorKind::ToolError.code(),
                Ok(_) => "OK",
                Err(error) => error.code(),
            };
            auditor.record(self.run, trail, outcome)
        });
        self.run.emit_with(|| match outcome {
            Ok(output) => EventKind::ToolResult(output.clone()),
            Err(error) => EventKind::ToolError(error.clone()),
        });
        writing
    }
}

impl Drop for CallRecord<'_> {
    fn drop(&mut self) {
        if !self.closed {
            let name = self.run.id().name();
            let message = format!("`{name}` did not finish: the caller dropped it");
            self.end(&Err(Error::new(ErrorKind::Cancelled, message)));
        }
    }
}

/// Writes the line that shows a write even if the process is killed during it.
pub(super) async fn started(run: &Run, auditor: &Auditor, trail: &Trail) -> Result<()> {
    let settings = &run.services().settings;
    let writing = auditor.record(run, trail, "STARTED");
    let written = writing.wait(settings.limits.audit_timeout).await;
    written.map_err(|unwritten| unwritten.into_error(&format!("`{}` was not run", run.id().name())))
}
