//! Gives every call one beginning and one end, in the audit trail and the event stream.

use std::time::{Instant, SystemTime};

use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::audit::Trail;
use crate::{AuditRecord, Error, ErrorKind, EventKind, Json, Output, Result, Run};

/// Tells of the end even of a call whose future is dropped, and counts the call as in flight
/// until it has.
pub(super) struct CallRecord<'a> {
    run: &'a Run,
    /// Kept only where there is an audit.
    pub(super) trail: Option<Box<Trail>>,
    started: Option<Instant>,
    closed: bool,
    _in_flight: TaskTrackerToken,
}

impl<'a> CallRecord<'a> {
    pub(super) fn open(run: &'a Run, arguments: &Json) -> Self {
        let services = run.services();
        let in_flight = services.lifecycle.in_flight.token();
        run.emit_with(|| EventKind::ToolCall(arguments.clone()));
        let audited = services.settings.auditor.is_some();
        let trail = || Trail {
            time: SystemTime::now(),
            arguments: arguments.clone(),
            decision: (run.0.tool.as_ref()).map(|tool| tool.standing().decision.clone()),
            approval: None,
        };
        Self {
            run,
            trail: audited.then(|| Box::new(trail())),
            started: audited.then(Instant::now),
            closed: false,
            _in_flight: in_flight,
        }
    }

    pub(super) fn close(mut self, outcome: &Result<Output>) {
        self.end(outcome);
    }

    fn end(&mut self, outcome: &Result<Output>) {
        self.closed = true;
        self.run.mark_ended();
        if outcome.as_ref().is_err_and(Error::may_have_run) {
            self.run.cancellation().cancel();
        }
        let auditor = self.run.services().settings.auditor.as_ref();
        if let (Some(auditor), Some(trail), Some(started)) = (auditor, &self.trail, self.started) {
            auditor.record(AuditRecord {
                run: self.run,
                trail,
                outcome: match outcome {
                    Ok(output) if output.is_error() => ErrorKind::ToolError.code(),
                    Ok(_) => "OK",
                    Err(error) => error.code(),
                },
                duration: started.elapsed(),
                lost: 0,
            });
        }
        self.run.emit_with(|| match outcome {
            Ok(output) => EventKind::ToolResult(output.clone()),
            Err(error) => EventKind::ToolError(error.clone()),
        });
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
