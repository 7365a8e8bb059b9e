//! Carries a run's events to its caller, and to the runtime's stream.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::task::Poll;
use std::time::Duration;

use parking_lot::Mutex;
use toolrack_core::{
    ApprovalState, CallContext, Error, ErrorKind, EventKind, Handle, Json, Output, Result, Run,
    StoredApproval,
};

use super::Opening;
use crate::{Profile, RunEvent, RunEventKind, Usage};

pub(crate) type Queue = Arc<Mutex<VecDeque<RunEvent>>>;

pub(crate) struct Reporter {
    handle: Handle,
    run_id: Arc<str>,
    caller: Option<String>,
    first: RunEventKind,
    queue: Option<Queue>,
    /// Set by the first event. A run that fails before its hooks has no [`Run`].
    run: OnceLock<Option<Run>>,
    /// Why the last attempt failed, and at which step, should a hook ask for another.
    pub(super) given_up: Mutex<Option<RunEventKind>>,
    pub(super) usage: Arc<Mutex<Usage>>,
    has_ended: OnceLock<()>,
}

impl Reporter {
    pub(super) fn new(
        handle: Handle,
        opening: &Opening,
        context: &CallContext,
        queue: Option<Queue>,
    ) -> Self {
        Self {
            handle,
            run_id: opening.run_id.as_str().into(),
            caller: context.caller().map(String::from),
            first: RunEventKind::RunStart {
                agent: opening.agent.clone(),
                thread: opening.thread.clone(),
            },
            queue,
            run: OnceLock::new(),
            given_up: Mutex::default(),
            usage: Arc::default(),
            has_ended: OnceLock::new(),
        }
    }

    pub(super) fn start(&self, run: Option<&Run>) {
        if self.run.set(run.cloned()).is_ok() {
            self.push(self.first.clone());
        }
    }

    /// Waits until the caller has the event. That bounds the queue, and lets a call be shown
    /// before an approver asks about it.
    pub(super) async fn tell(&self, kind: RunEventKind) {
        self.push(kind);
        let Some(queue) = &self.queue else { return };
        std::future::poll_fn(|cx| {
            if queue.lock().is_empty() {
                return Poll::Ready(());
            }
            // No spin: the stream polls the run again only once the queue is empty.
            cx.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
    }

    pub(crate) async fn retry(&self, step: u32, reason: Error, delay: Duration) {
        self.tell(RunEventKind::Retry {
            step,
            reason,
            delay,
        })
        .await;
    }

    /// Tells of each approval, and gives the run's error if there is one.
    pub(super) fn announce(
        &self,
        profile: &Profile,
        approvals: &[&StoredApproval],
    ) -> Option<Error> {
        let first = approvals.first()?;
        self.start(None);
        let mut list = Vec::new();
        for &approval in approvals {
            list.push(format!("{} (`{}`)", approval.id(), approval.tool()));
            self.push(RunEventKind::ApprovalRequired(approval.clone()));
        }
        let (title, list) = (profile.title(), list.join(", "));
        let is_approved = |it: &&StoredApproval| it.state() == ApprovalState::Approved;
        Some(first.required(match approvals.iter().all(is_approved) {
            true => {
                format!("{title} could not send {list}, which stays approved; resume the run again")
            }
            false => format!(
                "{title} waits for approval of {list}; resume the run once an operator has decided"
            ),
        }))
    }

    pub(super) fn usage(&self) -> Usage {
        *self.usage.lock()
    }

    pub(super) fn end(&self, result: Result<Output>) -> Result<Output> {
        self.has_ended.get_or_init(|| {
            self.start(None);
            if let Err(error) = &result
                && error.kind() != ErrorKind::ApprovalRequired
            {
                self.push(RunEventKind::Error(error.clone()));
            }
            let (result, usage) = (result.clone(), self.usage());
            self.push(RunEventKind::RunEnd { result, usage });
        });
        result
    }

    fn push(&self, kind: RunEventKind) {
        let run_id = Arc::clone(&self.run_id);
        let event = RunEvent { run_id, kind };
        self.mirror(&event);
        if let Some(queue) = &self.queue {
            queue.lock().push_back(event);
        }
    }

    fn mirror(&self, event: &RunEvent) {
        // The call path tells of these itself, under the same names.
        if let RunEventKind::ToolCall { .. } | RunEventKind::ToolResult { .. } = event.kind {
            return;
        }
        let Ok(data) = Json::new(event) else { return };
        let mirrored = EventKind::Custom(event.kind.name().into(), data);
        match self.run.get() {
            Some(Some(run)) => run.emit(mirrored),
            _ => self.handle.emit_for(self.caller.as_deref(), mirrored),
        }
    }
}

/// A run that is dropped still ends on the runtime's stream.
impl Drop for Reporter {
    fn drop(&mut self) {
        if self.run.get().is_some() {
            let dropped = Error::new(ErrorKind::Cancelled, "the run was dropped");
            let _ = self.end(Err(dropped));
        }
    }
}
