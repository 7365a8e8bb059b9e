//! Runs of tasks and agents, which other crates define and core puts hooks around.

use std::fmt;
use std::pin::pin;
use std::sync::Arc;

use super::chain::{Chain, Prepared};
use super::{Scope, Subject, shielded};
use crate::{CallContext, Error, Hook, Json, Origin, Output, Result, Run, RunKind, ToolId};

/// Describes a task or agent run for [`ToolSet::run`](crate::ToolSet::run).
#[must_use]
pub struct RunSpec {
    kind: RunKind,
    id: ToolId,
    context: CallContext,
    hook: Option<Arc<dyn Hook>>,
}

impl RunSpec {
    /// A run of the agent `name`.
    pub fn agent(name: &str) -> Self {
        Self::new(RunKind::Agent, ToolId::new(&Origin::Agent, name))
    }

    /// A run of the task `name`.
    pub fn task(name: &str) -> Self {
        Self::new(RunKind::Task, ToolId::new(&Origin::Task, name))
    }

    /// The result of one of a [caller's tools](crate::ToolSet::of_caller), so that hooks see it as
    /// they see any other.
    pub fn callers_tool(name: &str) -> Self {
        Self::new(RunKind::Tool, ToolId::new(&Origin::caller(), name))
    }

    fn new(kind: RunKind, id: ToolId) -> Self {
        Self {
            kind,
            id,
            context: CallContext::new(),
            hook: None,
        }
    }

    /// Sets what the caller passes along.
    pub fn context(mut self, context: CallContext) -> Self {
        self.context = context;
        self
    }

    /// Sets the run's own hook, which runs before all others.
    pub fn hook(mut self, hook: impl Hook) -> Self {
        self.hook = Some(Arc::new(hook));
        self
    }

    /// `ready` is awaited first, as a part of the run.
    pub(crate) async fn run<F: Future<Output = Result<Output>>>(
        self,
        scope: &Arc<Scope>,
        ready: impl Future<Output = ()>,
        mut input: Json,
        mut body: impl FnMut(Run, Json) -> F,
    ) -> Result<Output> {
        let run = Run::new(scope, self.kind, Subject::Unlisted(self.id), self.context);
        let lifecycle = &scope.services.lifecycle;
        let _in_flight = lifecycle.in_flight.token();
        let abandoned = run.cancellation().on_drop();
        let chain = Chain::new(&run, self.hook.as_deref());
        let steps = async {
            ready.await;
            match chain.before(&input).await? {
                Prepared::Unchanged => {}
                Prepared::Changed(changed) => input = changed,
                Prepared::Answered(output) => return chain.after(&input, output).await,
            }
            let attempt = || shielded(run.id(), body(run.clone(), input.clone()));
            let output = chain.attempts(&input, false, attempt).await?;
            chain.after(&input, output).await
        };
        let outcome = lifecycle.admit(&run, pin!(shielded(run.id(), steps))).await;
        let outcome = outcome.map_err(|error| chain.after_error(error));
        if !outcome.as_ref().is_err_and(Error::may_have_run) {
            abandoned.disarm();
        }
        outcome
    }
}

impl fmt::Debug for RunSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RunSpec").field(&self.id).finish()
    }
}
