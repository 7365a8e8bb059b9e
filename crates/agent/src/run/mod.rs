//! One run, from its launch to its last event.

mod answer;
mod calls;
mod events;
mod frame;
mod reporter;
mod schemas;
mod state;
mod steps;
mod toolbox;

use std::sync::Arc;

use async_trait::async_trait;
use toolrack_core::{
    ApprovalState, BeforeRun, CallContext, Conversation, Error, ErrorKind, Handle, Hook, Json,
    OnError, Output, Result, Run, RunSpec,
};
use tracing::Instrument;
use tracing::field::Empty;

pub use self::events::RunEvents;
pub(crate) use self::frame::{Frame, Handover};
use self::reporter::{Queue, Reporter};
pub(crate) use self::state::{Opening, Slot, State};
use self::steps::Job;
use crate::{Profile, SuspendedRun, Task};

/// Where a run begins.
pub(crate) enum Start {
    Agent(Opening),
    Task(Opening, Box<Task>),
    /// The suspended run that waits for this approval.
    Resume(String),
    /// A nested run, which was suspended inside its parent.
    Continue(State),
}

/// A run that has not begun.
pub(crate) struct Launch {
    handle: Handle,
    start: Start,
    pub(crate) context: CallContext,
    /// Where the run leaves itself if it must wait, in place of the store.
    pub(crate) parent: Option<Arc<Handover>>,
}

impl Launch {
    pub(crate) fn new(handle: Handle, start: Start, context: CallContext) -> Self {
        Self {
            handle,
            start,
            context,
            parent: None,
        }
    }

    pub(crate) async fn run(self, queue: Option<Queue>) -> Result<Output> {
        let Self {
            handle,
            start,
            mut context,
            parent,
        } = self;
        let (state, task, suspended) = match start {
            Start::Agent(opening) => (State::new(opening), None, None),
            Start::Task(opening, task) => (State::new(opening), Some(task), None),
            Start::Continue(state) => (state, None, None),
            Start::Resume(id) => match SuspendedRun::for_context(&handle, &id, &context).await {
                Ok(suspended) => {
                    context = suspended.restore(context);
                    (suspended.state().clone(), None, Some(suspended))
                }
                Err(error) => {
                    let unknown = Opening::new("", Json::NULL);
                    return Reporter::new(handle, &unknown, &context, queue).end(Err(error));
                }
            },
        };
        if context.conversation().is_none() {
            context = context.with_conversation(Conversation::new());
        }
        let reporter = Arc::new(Reporter::new(
            handle.clone(),
            &state.opening,
            &context,
            queue,
        ));
        let outer = context.extension::<Frame>();
        let span = tracing::info_span!(
            "agent_run",
            agent = state.opening.agent,
            task = task.as_ref().map(|task| &task.0.name),
            run_id = state.opening.run_id,
            thread = state.opening.thread,
            input_tokens = Empty,
            output_tokens = Empty,
            error = Empty,
        );

        let work = async {
            let agent = &state.opening.agent;
            let mut profile = Profile::of_agent(&handle, &handle.agent(agent)?);
            if let Some(task) = task {
                profile = task.on_behalf_of(profile);
            }
            // Before the hooks run, since they were told of this wait when it began.
            let approvals = suspended.iter().flat_map(SuspendedRun::approvals);
            let pending = approvals.filter(|approval| approval.state() == ApprovalState::Pending);
            if let Some(waiting) = reporter.announce(&profile, &Vec::from_iter(pending)) {
                return Err(waiting);
            }
            profile.check()?;
            profile.model()?;
            let depth = outer.as_ref().map_or(0, |outer| outer.depth + 1);
            check_depth(&profile, depth)?;
            let input = match state.has_begun() {
                true => state.opening.input.clone(),
                false => schemas::checked_input(&profile, state.opening.input.clone())?,
            };
            let tools = handle.tools(agent).await?;
            if let Some(suspended) = &suspended {
                check_approved_tools(&handle, suspended).await?;
            }

            let spec = match profile.is_task {
                true => RunSpec::task(&profile.name),
                false => RunSpec::agent(&profile.name),
            };
            let spec = spec.context(context.with_run_id(&*state.opening.run_id));
            let spec = spec.hook(FirstHook {
                reporter: Arc::clone(&reporter),
                own: profile.hook.clone(),
            });
            let job = Job {
                handle: &handle,
                profile: &profile,
                tools: &tools,
                reporter: &reporter,
                parent: parent.as_deref(),
                suspended: suspended.as_ref(),
                depth,
            };
            let attempt = |run, input| Box::pin(job.attempt(run, input, state.clone()));
            tools.run(spec, input, attempt).await
        };
        let result = Box::pin(work).instrument(span.clone()).await;

        let usage = reporter.usage();
        span.record("input_tokens", usage.input_tokens());
        span.record("output_tokens", usage.output_tokens());
        if let Err(error) = &result {
            span.record("error", error.code());
        }
        if let Some(outer) = outer {
            *outer.usage.lock() += usage;
        }
        reporter.end(result)
    }
}

/// A server that has not connected yet has no tools. Going on would use up the run, and drop a call
/// that someone has approved.
async fn check_approved_tools(handle: &Handle, run: &SuspendedRun) -> Result<()> {
    for approval in run.approvals() {
        if approval.state() != ApprovalState::Approved {
            continue;
        }
        let (agent, tool, id) = (approval.agent(), approval.tool(), approval.id());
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
