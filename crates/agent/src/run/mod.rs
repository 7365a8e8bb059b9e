//! One run, from its launch to its last event.

mod answer;
mod callers_tools;
mod calls;
mod events;
mod frame;
mod hand_off;
mod job;
mod reporter;
mod routed;
mod schemas;
mod stand_in;
mod state;
mod steps;
mod toolbox;

use std::sync::Arc;

use toolrack_core::{ApprovalState, CallContext, Conversation, Handle, Json, Output, Result};
use tracing::Instrument;
use tracing::field::Empty;

pub(crate) use self::answer::{Question, ROUTING_STEP};
pub use self::events::RunEvents;
pub(crate) use self::frame::{Frame, Handover};
pub(crate) use self::hand_off::stand_ins;
use self::job::Job;
use self::reporter::Queue;
pub(crate) use self::reporter::Reporter;
pub(crate) use self::schemas::unfenced;
pub(crate) use self::state::{Opening, Slot, State};
use crate::{ModelTool, Profile, SuspendedRun, Task};

/// Where a run begins.
pub(crate) enum Start {
    Agent(Opening),
    Task(Opening, Box<Task>),
    /// The suspended run that waits for this approval.
    Resume(String),
    Found(Box<SuspendedRun>),
    /// A nested run, which was suspended inside its parent.
    Continue(State),
}

impl Start {
    async fn load(self, handle: &Handle, context: &CallContext) -> Result<Loaded> {
        let suspended = match self {
            Self::Agent(opening) => return Ok((State::new(opening), None, None)),
            Self::Task(opening, task) => return Ok((State::new(opening), Some(task), None)),
            Self::Continue(state) => return Ok((state, None, None)),
            Self::Resume(id) => SuspendedRun::in_runtime(handle, &id).await?,
            Self::Found(suspended) => *suspended,
        };
        let suspended = suspended.for_context(context)?;
        Ok((suspended.state().clone(), None, Some(suspended)))
    }
}

type Loaded = (State, Option<Box<Task>>, Option<SuspendedRun>);

/// A run that has not begun.
pub(crate) struct Launch {
    handle: Handle,
    start: Start,
    pub(crate) context: CallContext,
    pub(crate) callers_tools: Vec<ModelTool>,
    /// Where the run leaves itself if it must wait, in place of the store.
    pub(crate) parent: Option<Arc<Handover>>,
    /// The agent that has this one as a tool.
    pub(crate) called_by: Option<String>,
}

impl Launch {
    pub(crate) fn new(handle: Handle, start: Start, context: CallContext) -> Self {
        Self {
            handle,
            start,
            context,
            callers_tools: Vec::new(),
            parent: None,
            called_by: None,
        }
    }

    pub(crate) async fn run(self, queue: Option<Queue>) -> Result<Output> {
        let Self {
            handle,
            start,
            mut context,
            callers_tools,
            parent,
            called_by,
        } = self;
        let (state, task, suspended) = match start.load(&handle, &context).await {
            Ok(loaded) => loaded,
            Err(error) => {
                let unknown = Opening::new("", Json::NULL);
                return Reporter::new(handle, &unknown, &context, queue).end(Err(error));
            }
        };
        if let Some(suspended) = &suspended {
            context = suspended.restore(context);
        }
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
            let agent = handle.agent(&state.opening.agent)?;
            let mut profile = Profile::of_agent(&handle, &agent);
            if let Some(task) = task {
                profile = task.on_behalf_of(profile);
            }
            // Before the hooks run, since they were told of this wait when it began.
            let approvals = suspended.iter().flat_map(SuspendedRun::approvals);
            let pending = approvals.filter(|approval| approval.state() == ApprovalState::Pending);
            if let Some(waiting) = reporter.announce(&profile, &Vec::from_iter(pending)) {
                return Err(waiting);
            }
            let job = Job {
                handle: &handle,
                profile: &profile,
                router: None,
                tools: handle.tools(agent.name()).await?,
                callers_tools: &callers_tools,
                reporter: &reporter,
                parent: parent.as_deref(),
                called_by: called_by.as_deref(),
                suspended: suspended.as_ref(),
                depth: outer.as_ref().map_or(0, |outer| outer.depth + 1),
            };
            job.run(context, &state).await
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
