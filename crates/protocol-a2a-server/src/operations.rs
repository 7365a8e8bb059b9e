//! What one caller can do with its tasks.

use std::sync::Arc;

use a2a::{A2AError, error_code};
use toolrack_agent::{AgentRun, RunEvents, RuntimeExt};
use toolrack_core::{CallContext, Error, ErrorKind, Json};
use toolrack_http::{Identity, Share};
use toolrack_protocol_a2ui::Screen;

use crate::follow::Follower;
use crate::message::{Incoming, canonical};
use crate::running::Slot;
use crate::server::Server;
use crate::store::Tasks;
use crate::task::{State, Task, ms_from_now};
use crate::worker::Worker;

pub(crate) type Answer<T> = Result<T, A2AError>;

pub(crate) struct Caller {
    pub(crate) server: Arc<Server>,
    identity: Option<Identity>,
    pub(crate) tasks: Tasks,
}

impl Caller {
    pub(crate) fn new(server: Arc<Server>, identity: Option<Identity>) -> Answer<Self> {
        let tasks =
            Tasks::new(&server, identity.as_ref().map(Identity::caller)).map_err(internal)?;
        Ok(Self {
            server,
            identity,
            tasks,
        })
    }

    pub(crate) async fn send(self, message: Incoming) -> Answer<Follower> {
        // On a task of its own, so that a client that leaves cannot strand a stored task.
        let sending = tokio::spawn(async move {
            match &message.task_id {
                Some(id) => self.resume(id, &message).await,
                None => self.begin(&message).await,
            }
        });
        sending
            .await
            .unwrap_or_else(|_| Err(A2AError::internal("the server failed")))
    }

    async fn begin(&self, message: &Incoming) -> Answer<Follower> {
        let Server {
            settings, runtime, ..
        } = &*self.server;
        let id = self.tasks.id_for(&canonical(&message.raw));
        let slot = match self.reserve(message.raw.as_str().len()) {
            Ok(slot) => slot,
            // "Nothing ran" is true only of a message that is new.
            Err(busy) => {
                let known = self.tasks.get(&id).await.map_err(internal)?;
                return self.follow(known.ok_or(busy)?);
            }
        };
        let thread = message
            .context_id
            .clone()
            .unwrap_or_else(a2a::new_context_id);
        let task = Task::new(
            id.clone(),
            thread.clone(),
            message.raw.clone(),
            settings.lease,
        );
        if !self.tasks.insert(&task).await.map_err(internal)? {
            return self.follow(self.get(&id).await?);
        }
        let run = runtime.run(&settings.agent, message.input());
        let run = message.surface_id().into_iter().fold(run, AgentRun::about);
        let run = run.thread(thread).id(id);
        Ok(self.work(task, slot, message, |context| run.context(context).stream()))
    }

    async fn resume(&self, id: &str, message: &Incoming) -> Answer<Follower> {
        let task = self.get(id).await?;
        if message
            .context_id
            .as_ref()
            .is_some_and(|context| *context != task.context_id)
        {
            return Err(A2AError::invalid_params(
                "`contextId` is not that of the task",
            ));
        }
        let said = canonical(&message.raw);
        let is_among = |heard: &[Json]| heard.iter().any(|one| canonical(one) == said);
        let approval_id = match (task.state, task.approval_ids.first()) {
            // A repeated answer to an earlier wait must not decide calls that its sender never saw.
            (State::InputRequired, Some(approval_id)) if !is_among(task.heard_before_wait()) => {
                approval_id
            }
            _ if is_among(&task.history) => return self.follow(task),
            (State::Working, _) => {
                return Err(A2AError::unsupported_operation(
                    "the task is working, and takes no message until it needs input",
                ));
            }
            _ => {
                return Err(A2AError::unsupported_operation(
                    "the task has ended; send its `contextId` without `taskId` to start another",
                ));
            }
        };
        if !task.has_room_for(&message.raw) {
            return Err(A2AError::invalid_params(
                "the task's history has no room for this message; send a shorter one, or cancel it",
            ));
        }
        let slot = self.reserve(task.history_bytes() + message.raw.as_str().len())?;
        self.decide(&task, message).await?;

        let claim = |stored: &mut Task| {
            let is_as_read = stored.changes == task.changes;
            if is_as_read {
                stored.hear(message.raw.clone());
                stored.enter(State::Working, None);
                stored.lease_until_ms = ms_from_now(self.server.settings.lease);
            }
            is_as_read
        };
        let (claimed, is_ours) = self.change(id, claim).await?;
        if !is_ours {
            return self.follow(claimed);
        }
        let run = self.server.runtime.resume(approval_id);
        Ok(self.work(claimed, slot, message, |context| {
            run.context(context).stream()
        }))
    }

    fn work(
        &self,
        task: Task,
        slot: Slot,
        message: &Incoming,
        run: impl FnOnce(CallContext) -> RunEvents,
    ) -> Follower {
        let context = self.identity.as_ref().map(Identity::call_context);
        let mut context = context.unwrap_or_default();
        if message.takes_a2ui {
            context = context.with_extension(Screen::new());
        }
        let worker = Worker::new(&self.server, &self.tasks, task, self.may_approve(), slot);
        Follower::live(&self.server, &self.tasks, worker.spawn(context, run))
    }

    /// Anyone may refuse a call of their own. A consent counts only if the operator allows it.
    async fn decide(&self, task: &Task, message: &Incoming) -> Answer<()> {
        let decisions = message.decisions()?;
        let mut named = decisions.iter().flat_map(|decision| &decision.approval_id);
        if named.any(|id| !task.approval_ids.contains(id)) {
            return Err(A2AError::invalid_params(
                "the task does not wait for that `approvalId`",
            ));
        }
        let Some(run) = self.tasks.suspended_run(task).await.map_err(internal)? else {
            return Ok(());
        };
        for id in task.approval_ids.iter().filter(|id| run.waits_for(id)) {
            let own = decisions
                .iter()
                .filter(|one| one.approval_id.as_ref().is_none_or(|named| named == id));
            if let Some(consents) = own
                .map(|one| one.approved)
                .min()
                .filter(|yes| !yes || self.may_approve())
            {
                run.answer(id, consents).await.map_err(internal)?;
            }
        }
        Ok(())
    }

    pub(crate) async fn get(&self, id: &str) -> Answer<Task> {
        Ok(self.change(id, |_| false).await?.0)
    }

    pub(crate) async fn cancel(&self, id: &str) -> Answer<Task> {
        let cancel = |task: &mut Task| {
            let is_open = !task.state.is_terminal();
            if is_open {
                task.enter(State::Canceled, None);
            }
            is_open
        };
        let (task, _) = self.change(id, cancel).await?;
        if task.state != State::Canceled {
            return Err(A2AError::new(
                error_code::TASK_NOT_CANCELABLE,
                "the task has ended already",
            ));
        }
        if let Some(running) = self.server.workers.find(&self.tasks.key(id)) {
            running.cancellation.cancel();
        }
        self.tasks.abandon(&task).await;
        Ok(task)
    }

    pub(crate) async fn subscribe(&self, id: &str) -> Answer<Follower> {
        let task = self.get(id).await?;
        if task.state.is_terminal() {
            return Err(A2AError::unsupported_operation(
                "the task has ended; `GetTask` gives it",
            ));
        }
        self.follow(task)
    }

    async fn change(&self, id: &str, edit: impl Fn(&mut Task) -> bool) -> Answer<(Task, bool)> {
        let changed = self.tasks.change(id, edit).await.map_err(internal)?;
        changed.ok_or_else(|| A2AError::task_not_found(&id[..id.floor_char_boundary(64)]))
    }

    fn follow(&self, task: Task) -> Answer<Follower> {
        let until = self.identity.as_ref().and_then(Identity::expires_at);
        let bytes = self.hold(task.history_bytes() + task.answer.text.len())?;
        Ok(Follower::new(&self.server, &self.tasks, task, until, bytes))
    }

    /// Takes room to run a task of `bytes`.
    fn reserve(&self, bytes: usize) -> Answer<Slot> {
        let (workers, caller) = (&self.server.workers, self.identity.as_ref());
        workers.reserve(caller, self.hold(bytes)?).map_err(internal)
    }

    pub(crate) fn hold(&self, bytes: usize) -> Answer<Share> {
        let share = self
            .server
            .task_bytes
            .take_bytes(self.identity.as_ref(), bytes);
        share.ok_or_else(|| {
            A2AError::internal(
                "LIMIT_EXCEEDED: this caller's tasks fill its share of the server's memory, which \
                 grows with `max_message_bytes`; send the same request again later",
            )
        })
    }

    fn may_approve(&self) -> bool {
        self.server.settings.allow_self_approval
            && self
                .identity
                .as_ref()
                .is_none_or(|own| own.may_perform("approve"))
    }
}

pub(crate) fn internal(error: Error) -> A2AError {
    // The task may well be running, so this cannot say that nothing ran.
    if error.kind() == ErrorKind::StoreUnavailable {
        tracing::warn!("{error:?}");
        return A2AError::internal(
            "STORE_UNAVAILABLE: the store cannot be reached; the same request is safe to send again",
        );
    }
    A2AError::internal(format!("{}: {error}", error.code()))
}
