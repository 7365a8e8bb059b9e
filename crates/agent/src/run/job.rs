//! The checks before a run, and the hooks around it.

use std::sync::Arc;

use async_trait::async_trait;
use toolrack_core::text::clean_name;
use toolrack_core::{
    ApprovalState, BeforeRun, CallContext, Error, ErrorKind, Handle, Hook, Json, OnError, Output,
    Result, Run, RunSpec, ToolSet,
};

use super::{Handover, Reporter, State, schemas};
use crate::{ModelTool, Profile, RunEventKind, RuntimeExt, SuspendedRun};

/// What stays the same through a run, and through a hook's retries of it.
pub(super) struct Job<'a> {
    pub(super) handle: &'a Handle,
    pub(super) profile: &'a Profile,
    /// The router that has picked this agent, and whose thread it writes in.
    pub(super) router: Option<&'a Profile>,
    pub(super) tools: ToolSet,
    pub(super) callers_tools: &'a [ModelTool],
    pub(super) reporter: &'a Arc<Reporter>,
    pub(super) parent: Option<&'a Handover>,
    pub(super) called_by: Option<&'a str>,
    /// The record to claim before going on.
    pub(super) suspended: Option<&'a SuspendedRun>,
    pub(super) depth: u32,
}

impl Job<'_> {
    pub(super) async fn run(&self, context: CallContext, state: &State) -> Result<Output> {
        let input = state.opening.input.clone();
        let Some(router) = &self.profile.router else {
            return self.answer(context, input, state).await;
        };
        let attempt = |run, input| Box::pin(self.route(router, run, input, state.clone()));
        self.within_hooks(context, input, state, attempt).await
    }

    pub(super) async fn answer(
        &self,
        context: CallContext,
        input: Json,
        state: &State,
    ) -> Result<Output> {
        let attempt = |run, input| Box::pin(self.attempt(run, input, state.clone()));
        self.within_hooks(context, input, state, attempt).await
    }

    /// Leaves the run with its parent or in the store, and gives the error that says so.
    pub(super) async fn suspend(&self, state: &State, context: &CallContext) -> Result<Error> {
        match self.parent {
            Some(parent) => *parent.suspended.lock() = Some(state.clone()),
            None => SuspendedRun::save(self.handle, state, context, &self.profile.limits).await?,
        }
        let waits = state.waits().into_iter();
        let approvals = Vec::from_iter(waits.filter_map(|(_, approval)| approval));
        let unnamed = || Error::new(ErrorKind::ApprovalRequired, "the run waits for approval");
        let announced = self.reporter.announce(self.profile, &approvals);
        Ok(announced.unwrap_or_else(unnamed))
    }

    /// Takes a resumed run out of the store, and says so.
    pub(super) async fn claim(&self, state: &State) -> Result<()> {
        if let Some(suspended) = self.suspended {
            suspended.claim().await?;
        }
        let approval_ids = state.approval_ids();
        if !approval_ids.is_empty() {
            let resumed = RunEventKind::Resumed { approval_ids };
            self.reporter.tell(resumed).await;
        }
        Ok(())
    }

    async fn within_hooks<F: Future<Output = Result<Output>>>(
        &self,
        context: CallContext,
        mut input: Json,
        state: &State,
        attempt: impl FnMut(Run, Json) -> F,
    ) -> Result<Output> {
        let profile = self.profile;
        profile.check()?;
        profile.require_model()?;
        check_depth(profile, self.depth)?;
        if !state.has_begun() {
            input = schemas::checked_input(profile, input)?;
        }
        if let Some(suspended) = self.suspended {
            check_approved_tools(self.handle, suspended, self.callers_tools).await?;
        }
        let spec = match profile.is_task {
            true => RunSpec::task(&profile.name),
            false => RunSpec::agent(&profile.name),
        };
        let spec = spec.context(context.with_run_id(&*state.opening.run_id));
        let spec = spec.hook(FirstHook {
            reporter: Arc::clone(self.reporter),
            own: profile.hook.clone(),
        });
        self.tools.run(spec, input, attempt).await
    }
}

/// A server that has not connected yet has no tools. Going on would use up the run, and drop a call
/// that someone has approved.
async fn check_approved_tools(
    handle: &Handle,
    run: &SuspendedRun,
    callers: &[ModelTool],
) -> Result<()> {
    for approval in run.approvals() {
        let is_callers = |tool: &ModelTool| clean_name(tool.name()) == approval.tool();
        if approval.state() != ApprovalState::Approved || callers.iter().any(is_callers) {
            continue;
        }
        let (agent, tool, id) = (approval.agent(), approval.tool(), approval.id());
        if handle.profile(agent)?.is_router() {
            continue;
        }
        let verdict = handle
            .tools(agent)
            .await?
            .explain(tool, approval.arguments().clone());
        if verdict.is_err_and(|error| error.kind() == ErrorKind::ToolNotFound) {
            let message = format!(
                "`{tool}` is approved, but agent `{agent}` does not have it now, so the run is \
                 kept; resume it once the tool's server is back, or deny {id} to go on without it"
            );
            return Err(Error::new(ErrorKind::ServerUnavailable, message));
        }
    }
    Ok(())
}

fn check_depth(profile: &Profile, depth: u32) -> Result<()> {
    let limit = profile.limits.max_depth;
    if depth <= limit {
        return Ok(());
    }
    let message = format!(
        "{} was not run: runs are nested past the `max_depth` of {limit}; do the work without it",
        profile.title()
    );
    Err(Error::new(ErrorKind::LimitExceeded, message))
}

/// The run's own hook. Going first, it is also the earliest to learn core's [`Run`], under which
/// events reach the runtime's stream.
struct FirstHook {
    reporter: Arc<Reporter>,
    own: Option<Arc<dyn Hook>>,
}

#[async_trait]
impl Hook for FirstHook {
    async fn before_run(&self, run: &Run, input: &Json) -> Result<BeforeRun> {
        self.reporter.start(Some(run));
        match &self.own {
            Some(own) => own.before_run(run, input).await,
            None => Ok(BeforeRun::Continue),
        }
    }

    async fn after_run(&self, run: &Run, input: &Json, output: Output) -> Result<Output> {
        match &self.own {
            Some(own) => own.after_run(run, input, output).await,
            None => Ok(output),
        }
    }

    async fn on_error(&self, run: &Run, input: &Json, error: &Error) -> OnError {
        match &self.own {
            Some(own) => own.on_error(run, input, error).await,
            None => OnError::Continue,
        }
    }

    async fn on_suspend(&self, run: &Run, input: &Json, reason: &Error) {
        if let Some(own) = &self.own {
            own.on_suspend(run, input, reason).await;
        }
    }

    fn after_error(&self, run: &Run, error: Error) -> Error {
        let own = self.own.iter();
        own.fold(error, |error, own| own.after_error(run, error))
    }
}
