//! Runs that wait in the store: for approvals, or for the results of their caller's own tools.
//!
//! A run is one record, and each approval that it waits for has a pointer to it, which outlives
//! the approval. Whoever removes the record owns the run. It is removed before any tool is called,
//! so a resume that dies half-way loses the run and cannot repeat it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use toolrack_core::{
    Approvals, CallContext, Conversation, Error, ErrorKind, Handle, Insertion, Json, Output,
    Record, Result, Store, StoredApproval,
};

use super::{Thread, VERSION, expiring, key_of, read};
use crate::run::{Launch, Slot, Start, State};
use crate::{PendingRun, RunLimits, RuntimeExt};

const RUNS: &str = "runs";
const POINTERS: &str = "run_approvals";

/// A run that waits in the store, as it was when it was found.
///
/// [`resume`](crate::RuntimeExt::resume) needs none of this. It is for a program that wants to know
/// whose run an approval stopped, to end the run for good, or to give it the results of the
/// [caller's tools](crate::AgentRun::callers_tools).
pub struct SuspendedRun {
    store: Arc<dyn Store>,
    approvals: Approvals,
    stored: Stored,
    revision: i64,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    caller: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    may_run: Option<Vec<String>>,
    values: BTreeMap<String, Json>,
    #[serde(default, skip_serializing_if = "Conversation::is_empty")]
    conversation: Conversation,
    state: State,
}

#[derive(Serialize, Deserialize)]
struct Pointer {
    version: u32,
    run: String,
}

impl SuspendedRun {
    /// The run that waits for `approval_id`, or [`ErrorKind::ApprovalNotFound`].
    pub async fn find(store: impl Store, approval_id: &str) -> Result<Self> {
        let store: Arc<dyn Store> = Arc::new(store);
        let id = approval_id.trim().to_ascii_lowercase();
        let pointer = store.get(POINTERS, &key_of(&[Some(&id)])).await?;
        let pointer: Pointer = read("run", &pointer.ok_or_else(not_found)?)?;
        let run = Self::load(store, &pointer.run).await?;
        // The run may have gone on, and be waiting for something else by now.
        run.filter(|run| run.waits_for(&id)).ok_or_else(not_found)
    }

    /// As [`find`](Self::find), in the store of `runtime`, whose audit trail then gets each
    /// decision that is made through the run.
    pub async fn in_runtime(runtime: &Handle, approval_id: &str) -> Result<Self> {
        Ok(Self::find(store_of(runtime)?, approval_id)
            .await?
            .audited(runtime))
    }

    fn audited(self, runtime: &Handle) -> Self {
        let approvals = runtime.approvals().unwrap_or(self.approvals);
        Self { approvals, ..self }
    }

    /// The approvals, for the run's own caller to decide.
    fn deciding(&self) -> Approvals {
        self.approvals.clone().by(self.caller().unwrap_or("caller"))
    }

    /// The newest run that waits in the thread that `caller` has with `agent`.
    pub async fn in_thread(
        runtime: &Handle,
        agent: &str,
        caller: Option<&str>,
        thread: &str,
    ) -> Result<Option<Self>> {
        let runs = Self::all_in_thread(runtime, agent, caller, thread).await?;
        Ok(runs.into_iter().next())
    }

    /// The runs that wait in that thread, newest first, and 16 at most.
    pub async fn all_in_thread(
        runtime: &Handle,
        agent: &str,
        caller: Option<&str>,
        thread: &str,
    ) -> Result<Vec<Self>> {
        let profile = runtime.profile(agent)?;
        let (mut thread, mut runs) = (Thread::new(runtime, &profile, caller, thread)?, Vec::new());
        for key in thread.open_runs().await? {
            let run = Self::load(store_of(runtime)?, &key).await?;
            runs.extend(run.map(|run| run.audited(runtime)));
        }
        Ok(runs)
    }

    async fn load(store: Arc<dyn Store>, key: &str) -> Result<Option<Self>> {
        let Some(record) = store.get(RUNS, key).await? else {
            return Ok(None);
        };
        let mut stored: Stored = read("run", &record)?;
        let ids = stored.state.approval_ids();
        let (approvals, mut found) = (Approvals::new(Arc::clone(&store)), Vec::new());
        for id in &ids {
            match approvals.get(id).await {
                Ok(approval) => found.push(approval),
                Err(error) if error.kind() == ErrorKind::ApprovalNotFound => {}
                Err(error) => return Err(error),
            }
        }
        stored.state.observe(&found);
        let revision = record.revision();
        Ok(Some(Self {
            store,
            approvals,
            stored,
            revision,
        }))
    }

    /// The run's id.
    pub fn run_id(&self) -> &str {
        &self.state().opening.run_id
    }

    /// The agent or router. For an approval inside a nested agent, this is the outermost.
    pub fn agent(&self) -> &str {
        &self.state().opening.agent
    }

    /// Who started the run.
    pub fn caller(&self) -> Option<&str> {
        self.stored.caller.as_deref()
    }

    /// Its thread.
    pub fn thread(&self) -> Option<&str> {
        self.state().opening.thread.as_deref()
    }

    /// What it was started with.
    pub fn input(&self) -> &Json {
        &self.state().opening.input
    }

    /// Whether `approval_id` is one of its step's, even one that has expired.
    pub fn waits_for(&self, approval_id: &str) -> bool {
        self.state()
            .waits()
            .iter()
            .any(|(id, _)| *id == approval_id)
    }

    /// Records what the run's own caller says of one of its approvals. A refusal always holds. A
    /// consent does not overrule the operator's denial; pass one on only if the operator lets
    /// callers approve their own calls.
    pub async fn answer(&self, approval_id: &str, consents: bool) -> Result<()> {
        if !self.waits_for(approval_id) {
            return Err(not_found());
        }
        let approvals = self.deciding();
        let decided = match consents {
            true => approvals.approve_if_pending(approval_id).await,
            false => approvals.deny(approval_id).await,
        };
        match decided {
            Ok(approval) => {
                let (caller, state) = (self.caller(), approval.state());
                tracing::info!(caller, approval_id, consents, %state, "a caller answered an approval");
                Ok(())
            }
            // The model is told of one that has expired.
            Err(error) if error.kind() == ErrorKind::ApprovalNotFound => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// The approvals of its step, decided or not, without those that have expired.
    pub fn approvals(&self) -> impl Iterator<Item = &StoredApproval> {
        self.state()
            .waits()
            .into_iter()
            .filter_map(|(_, approval)| approval)
    }

    /// The ids of the calls of the caller's tools that have no result yet. A run that waits for
    /// approvals has none.
    pub fn awaited_calls(&self) -> impl Iterator<Item = &str> {
        self.state().awaited_calls()
    }

    /// Gives the result of one of the [awaited calls](Self::awaited_calls). Any other id is ignored.
    pub fn give_result(&mut self, call_id: &str, output: Output) {
        for (call, slot) in &mut self.stored.state.calls {
            if let Slot::Callers { result, .. } = slot
                && call.id() == call_id
            {
                *result = Some(output.clone());
            }
        }
    }

    /// The rest of the run, as with [`RuntimeExt::resume`](crate::RuntimeExt::resume). The model is
    /// told of each awaited call that has got no result.
    pub fn resume(self, runtime: &Handle) -> PendingRun {
        let start = Start::Found(Box::new(self));
        PendingRun(Launch::new(runtime.clone(), start, CallContext::new()))
    }

    /// As [`resume`](Self::resume), but the run ends once its step's results are in the thread.
    pub fn close(mut self, runtime: &Handle) -> PendingRun {
        self.stored.state.is_closing = true;
        self.resume(runtime)
    }

    /// Ends the run for good, and denies its approvals. It fails with
    /// [`ErrorKind::ApprovalNotFound`] if someone has resumed it meanwhile.
    pub async fn abandon(self) -> Result<()> {
        self.claim().await?;
        let approvals = self.deciding();
        for id in self.state().approval_ids() {
            match approvals.deny(&id).await {
                Err(error) if error.kind() != ErrorKind::ApprovalNotFound => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// To another caller, a run looks like one that does not exist.
    pub(crate) fn for_context(self, context: &CallContext) -> Result<Self> {
        let may_resume = context.caller().is_none() || context.caller() == self.caller();
        may_resume.then_some(self).ok_or_else(not_found)
    }

    pub(crate) fn state(&self) -> &State {
        &self.stored.state
    }

    /// Puts the run's first caller, its values and its earlier calls into `context`.
    pub(crate) fn restore(&self, mut context: CallContext) -> CallContext {
        if let Some(caller) = self.caller() {
            context = context.with_caller(caller);
        }
        // An operator's resume must not let a router pick what the caller may not run.
        if let (None, Some(agents)) = (context.may_run(), &self.stored.may_run) {
            context = context.with_may_run(agents.clone());
        }
        let conversation = context.conversation().cloned().unwrap_or_default();
        conversation.continue_from(&self.stored.conversation);
        let context = context.with_conversation(conversation);
        let values = self.stored.values.iter();
        values.fold(context, |context, (key, value)| {
            context.with_value(key, value)
        })
    }

    /// Takes the run out of the store, unless someone else has.
    pub(crate) async fn claim(&self) -> Result<()> {
        let (store, state) = (&self.store, self.state());
        if !store
            .remove(RUNS, &state.opening.key, self.revision)
            .await?
        {
            let answered = || {
                Error::new(
                    ErrorKind::InvalidArguments,
                    "those calls were answered already",
                )
            };
            return Err(if state.waits().is_empty() {
                answered()
            } else {
                not_found()
            });
        }
        for id in state.approval_ids() {
            // One that stays behind leads nowhere, and expires.
            let key = key_of(&[Some(&id)]);
            if let Ok(Some(pointer)) = store.get(POINTERS, &key).await {
                let _ = store.remove(POINTERS, &key, pointer.revision()).await;
            }
        }
        Ok(())
    }

    pub(crate) async fn save(
        handle: &Handle,
        state: &State,
        context: &CallContext,
        limits: &RunLimits,
    ) -> Result<()> {
        let values = context.values();
        let value = Json::new(&Stored {
            version: VERSION,
            caller: context.caller().map(str::to_owned),
            may_run: context.may_run().map(Vec::from),
            values: values
                .map(|(key, value)| (key.to_owned(), value.clone()))
                .collect(),
            conversation: context.conversation().cloned().unwrap_or_default(),
            state: state.clone(),
        })?;
        let (size, limit) = (value.as_str().len(), limits.max_suspended_bytes);
        if size > limit {
            let message = format!(
                "the run must wait, but at {size} bytes it is past the \
                 `max_suspended_bytes` of {limit}"
            );
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }

        let (store, run) = (store_of(handle)?, &state.opening.key);
        let pointer = Json::new(&Pointer {
            version: VERSION,
            run: run.clone(),
        })?;
        let mut records = Vec::new();
        for id in state.approval_ids() {
            records.push((POINTERS, Record::new(key_of(&[Some(&id)]), &pointer)));
        }
        // Last, so that a run is never there without all its pointers.
        records.push((RUNS, Record::new(run, value)));
        for (collection, record) in records {
            let record = expiring(record, limits.suspended_lifetime);
            if store.insert(collection, &record, None).await? == Insertion::Inserted {
                continue;
            }
            // A pointer of our own may be left from an earlier wait for the same approval.
            let there = store.get(collection, record.key()).await?;
            if there.is_none_or(|there| there.value() != record.value()) {
                let message = "another run with this id waits for the same approval; give each \
                               run its own id";
                return Err(Error::new(ErrorKind::InvalidArguments, message));
            }
        }
        Ok(())
    }
}

fn store_of(handle: &Handle) -> Result<Arc<dyn Store>> {
    handle.store().ok_or_else(|| {
        let message = "a suspended run is kept in the store, and the runtime has none; set one";
        Error::new(ErrorKind::InvalidConfig, message)
    })
}

fn not_found() -> Error {
    let message = "no run waits for that approval: it was resumed already, has expired, is still \
                   making its step's other calls, or never was";
    Error::new(ErrorKind::ApprovalNotFound, message)
}

/// Leaves out the conversation and the caller's values.
impl fmt::Debug for SuspendedRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SuspendedRun")
            .field("run_id", &self.run_id())
            .field("agent", &self.agent())
            .finish_non_exhaustive()
    }
}
