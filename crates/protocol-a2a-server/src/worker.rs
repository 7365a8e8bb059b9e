//! Drives a task's run, whoever is listening, and writes its progress to the store.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::watch;
use toolrack_agent::{RunEventKind, RunEvents, RuntimeExt};
use toolrack_core::{CallContext, Cancellation, Error, ErrorKind, Output, Result, StoredApproval};
use toolrack_protocol_a2ui::Screen;

use crate::running::{Running, Slot};
use crate::server::Server;
use crate::store::Tasks;
use crate::task::{Notice, State, Task, ms_from_now};

pub(crate) struct Worker {
    server: Arc<Server>,
    tasks: Tasks,
    id: String,
    /// The task's `changes` when this worker got it.
    tenure: u32,
    task: watch::Sender<Task>,
    cancellation: Cancellation,
    may_approve: bool,
    _slot: Slot,
}

/// How a run ended.
struct Ending {
    result: Result<Output>,
    approvals: Vec<StoredApproval>,
    is_resumed: bool,
}

impl Worker {
    pub(crate) fn new(
        server: &Arc<Server>,
        tasks: &Tasks,
        task: Task,
        may_approve: bool,
        slot: Slot,
    ) -> Self {
        Self {
            server: Arc::clone(server),
            tasks: tasks.clone(),
            id: task.id.clone(),
            tenure: task.changes,
            task: watch::Sender::new(task),
            cancellation: Cancellation::new(),
            may_approve,
            _slot: slot,
        }
    }

    pub(crate) fn spawn(
        self,
        context: CallContext,
        run: impl FnOnce(CallContext) -> RunEvents,
    ) -> watch::Receiver<Task> {
        let (task, cancellation) = (self.task.subscribe(), self.cancellation.clone());
        let screen = context.extension::<Screen>().unwrap_or_default();
        let run = run(context.with_cancellation(cancellation.clone()));
        let running = Running {
            task: task.clone(),
            cancellation,
        };
        let key = self.tasks.key(&self.id);
        self.server.workers.insert(key, running);
        self.server.runtime.clone().spawn(async move {
            let ending = tokio::select! {
                ending = self.drive(run, &screen) => ending,
                never = self.sync_forever() => match never {},
            };
            self.finish(ending).await;
        });
        task
    }

    async fn drive(&self, mut run: RunEvents, screen: &Screen) -> Ending {
        let gives_text = |agent: &str| {
            let profile = self.server.runtime.profile(agent);
            profile.is_ok_and(|profile| profile.output_schema().is_none())
        };
        let mut answers_in_text = gives_text(&self.server.settings.agent);
        let mut ending = Ending {
            result: Err(Error::new(ErrorKind::Cancelled, "the run was dropped")),
            approvals: Vec::new(),
            is_resumed: false,
        };
        while let Some(event) = run.recv().await {
            for surface in screen.take() {
                self.task.send_modify(|task| task.surfaces.push(surface));
            }
            match event.into_kind() {
                RunEventKind::Routed(route) => {
                    answers_in_text = route.answering().is_some_and(gives_text);
                }
                RunEventKind::TextDelta { text, .. } if answers_in_text => {
                    self.task.send_modify(|task| task.answer.text += &text);
                }
                RunEventKind::Retry { .. } => self.task.send_modify(|task| task.answer.restart()),
                // The run waits for us, so no call starts after another replica took a cancel.
                kind @ (RunEventKind::ToolCall { .. } | RunEventKind::Resumed { .. }) => {
                    ending.is_resumed |= matches!(kind, RunEventKind::Resumed { .. });
                    self.task.send_modify(|task| task.answer.restart());
                    self.sync().await;
                }
                // A resumed run sends no `ToolCall`, so look for a cancel before its next call.
                RunEventKind::ToolResult { .. } if ending.is_resumed => self.sync().await,
                RunEventKind::ApprovalRequired(approval) => ending.approvals.push(approval),
                RunEventKind::RunEnd { result, .. } => ending.result = result,
                _ => {}
            }
        }
        ending
    }

    async fn sync_forever(&self) -> std::convert::Infallible {
        loop {
            tokio::time::sleep(self.server.settings.sync_interval).await;
            self.sync().await;
        }
    }

    /// Writes the answer so far and renews the lease. Cancels the run if the task is no longer ours.
    async fn sync(&self) {
        let lease = self.server.settings.lease;
        let synced = self.tasks.change(&self.id, |stored| {
            let Task {
                answer, surfaces, ..
            } = &*self.task.borrow();
            let is_stale = stored.answer.text != answer.text
                || stored.surfaces.len() != surfaces.len()
                || stored.lease_until_ms < ms_from_now(lease / 4 * 3);
            let is_due = stored.changes == self.tenure && is_stale;
            if is_due {
                (stored.answer, stored.lease_until_ms) = (answer.clone(), ms_from_now(lease));
                stored.surfaces.clone_from(surfaces);
            }
            is_due
        });
        match synced.await {
            Ok(Some((stored, _))) if stored.changes == self.tenure => {
                self.task.send_if_modified(|task| {
                    task.lease_until_ms = stored.lease_until_ms;
                    false
                });
            }
            Err(error) if !self.task.borrow().is_lost() => {
                tracing::warn!(?error, task = self.id, "a running task was not written");
            }
            _ => self.cancellation.cancel(),
        }
    }

    async fn finish(&self, ending: Ending) {
        let mut ended = self.task.borrow().clone();
        self.conclude(&mut ended, ending);
        let write = |stored: &mut Task| {
            let is_ours = stored.changes == self.tenure;
            if is_ours {
                stored.clone_from(&ended);
            }
            is_ours
        };
        // Retries until the lease runs out, after which other replicas count the task as failed.
        let stored = loop {
            match self.tasks.change(&self.id, write).await {
                Ok(stored) => break stored.map(|(task, _)| task),
                Err(error) => {
                    tracing::warn!(?error, task = self.id, "a task's end was not written")
                }
            }
            if self.task.borrow().is_lost() {
                break None;
            }
            tokio::time::sleep(self.server.settings.sync_interval).await;
        };
        // A cancel came while the run was being suspended.
        if ended.state == State::InputRequired
            && stored.as_ref().is_some_and(|task| task.state.is_terminal())
        {
            self.tasks.abandon(&ended).await;
        }
        self.task.send_replace(stored.unwrap_or(ended));
    }

    fn conclude(
        &self,
        task: &mut Task,
        Ending {
            result,
            approvals,
            is_resumed,
        }: Ending,
    ) {
        let error = match result {
            Ok(output) => {
                let data = output.structured();
                let text = if data.is_some() {
                    String::new()
                } else {
                    output.text()
                };
                if data.is_some() || text != task.answer.text {
                    task.answer.restart();
                }
                (task.answer.text, task.answer.data) = (text, data);
                return task.enter(State::Completed, None);
            }
            Err(error) => error.for_remote_caller(),
        };
        let is_first_run = task.approval_ids.is_empty();
        match error.kind() {
            ErrorKind::ApprovalRequired if !approvals.is_empty() => {
                // Without `Resumed` it is the same wait, and `approvals` has only the undecided.
                if is_first_run || is_resumed {
                    task.approval_ids = approvals.iter().map(|one| one.id().to_owned()).collect();
                    task.heard_in_wait = 0;
                }
                task.enter(
                    State::InputRequired,
                    Some(approval_notice(&approvals, self.may_approve)),
                );
            }
            ErrorKind::ApprovalNotFound => task.end_with(State::Failed, &error),
            // The run is still in the store, so a later message can go on with it.
            _ if !is_first_run && !is_resumed => task.end_with(State::InputRequired, &error),
            ErrorKind::Cancelled => {
                let message = "the server stopped the run; some of its calls may have run";
                task.end_with(State::Failed, &Error::new(ErrorKind::Cancelled, message));
            }
            ErrorKind::InvalidArguments | ErrorKind::NoAgentFits if !error.may_have_run() => {
                task.end_with(State::Rejected, &error)
            }
            _ => task.end_with(State::Failed, &error),
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let key = self.tasks.key(&self.id);
        self.server.workers.remove(&key, &self.task.subscribe());
    }
}

fn approval_notice(approvals: &[StoredApproval], may_approve: bool) -> Notice {
    let entry = |approval: &StoredApproval| {
        let expiry = humantime::format_rfc3339_seconds(approval.expires_at()).to_string();
        let mut entry =
            json!({"approvalId": approval.id(), "tool": approval.tool(), "expiresAt": expiry});
        // A hook may have added to the arguments, so only one who decides gets to see them.
        if may_approve {
            entry["arguments"] = approval.arguments().as_str().into();
        }
        entry
    };
    let names: Vec<_> = approvals
        .iter()
        .map(|one| format!("{} (`{}`)", one.id(), one.tool()))
        .collect();
    let how = match may_approve {
        true => r#"Send this task the data part {"approved": true}, or false."#,
        false => {
            r#"Once an operator has decided, send this task any text. To refuse, send the data part {"approved": false}."#
        }
    };
    Notice {
        text: format!(
            "This task waits for approval of {}. {how}",
            names.join(", ")
        ),
        data: json!({"approvals": approvals.iter().map(entry).collect::<Value>()}).into(),
    }
}
