//! The ways to start a run.

use std::fmt;

use futures_core::future::BoxFuture;
use serde_json::Value;
use toolrack_core::{CallContext, Error, ErrorKind, Handle, Json, Output, Result, Runtime};

use crate::run::{Launch, Opening, Start};
use crate::task::Registry;
use crate::{AgentSkills, ModelTool, Profile, Route, RunEventKind, RunEvents, Task};

mod sealed {
    use super::{Handle, Runtime};

    pub trait Sealed {
        fn to_handle(&self) -> Handle;
    }

    impl Sealed for Runtime {
        fn to_handle(&self) -> Handle {
            self.handle()
        }
    }

    impl Sealed for Handle {
        fn to_handle(&self) -> Handle {
            self.clone()
        }
    }
}

/// Runs agents and tasks, from a [`Runtime`] or from a plugin's [`Handle`].
///
/// ```
/// use serde_json::json;
/// use toolrack_agent::{RuntimeBuilderExt, RuntimeExt};
/// use toolrack_core::{Agent, Approvals, FnTool, MemoryStore, Runtime};
/// use toolrack_testkit::model::{Reply, ScriptedModel};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> toolrack_core::Result<()> {
/// let model = ScriptedModel::new([Reply::call("deploy", json!({})), Reply::text("It is live.")]);
/// let deploy = FnTool::new("deploy", "Deploys.", |(), _call| async { Ok("done") });
/// let store = MemoryStore::new();
/// let rack = Runtime::builder()
///     .model(model)
///     .store(store.clone())
///     .agent(Agent::new("ops").tool(deploy).ask("tool:deploy"))
///     .start()
///     .await?;
///
/// let waiting = rack.run("ops", "Ship it.").await.unwrap_err();
/// let id = waiting.approval_id().unwrap();
/// Approvals::new(store).approve(id).await?;
/// assert_eq!(rack.resume(id).await?.text(), "It is live.");
/// # Ok(())
/// # }
/// ```
pub trait RuntimeExt: sealed::Sealed {
    /// A run of `agent` on `input`.
    fn run(&self, agent: &str, input: impl Into<Input>) -> AgentRun {
        AgentRun {
            handle: self.to_handle(),
            opening: Opening::new(agent, input.into().0),
            context: CallContext::new(),
            callers_tools: Vec::new(),
        }
    }

    /// A run of `task` on `input`, on behalf of `agent`.
    fn run_task(&self, agent: &str, task: &Task, input: impl Into<Input>) -> PendingRun {
        let start = Start::Task(Opening::new(agent, input.into().0), Box::new(task.clone()));
        PendingRun(Launch::new(self.to_handle(), start, CallContext::new()))
    }

    /// The rest of the run that waits for the approval `approval_id`.
    ///
    /// While any approval of that step is undecided, it fails with `APPROVAL_REQUIRED` and changes
    /// nothing. Of several who resume one run, one goes on and the others fail with
    /// `APPROVAL_NOT_FOUND`. So does a context whose caller is not the run's. A context without a
    /// caller is the operator's, who may resume any run.
    fn resume(&self, approval_id: &str) -> PendingRun {
        let start = Start::Resume(approval_id.to_owned());
        PendingRun(Launch::new(self.to_handle(), start, CallContext::new()))
    }

    /// What `agent` is for, takes and gives.
    fn profile(&self, agent: &str) -> Result<Profile> {
        let handle = self.to_handle();
        Ok(Profile::of_agent(&handle, &handle.agent(agent)?))
    }

    /// The task `name` of the plugin [`Agents`](crate::Agents).
    fn task(&self, name: &str) -> Result<Task> {
        Registry::find(&self.to_handle(), name)
    }

    /// The skills of `agent`, each with its source, and the entries that were left out. It fails
    /// if a source cannot be read.
    fn skills(&self, agent: &str) -> BoxFuture<'static, Result<AgentSkills>> {
        let (handle, agent) = (self.to_handle(), agent.to_owned());
        Box::pin(async move { AgentSkills::of(&handle, &agent).await?.complete() })
    }
}

impl RuntimeExt for Runtime {}
impl RuntimeExt for Handle {}

/// What a run starts from: text, or JSON.
///
/// Where there is an input schema, text that does not fit it is read as JSON.
#[derive(Debug, Clone)]
pub struct Input(Json);

impl From<&str> for Input {
    fn from(text: &str) -> Self {
        Value::from(text).into()
    }
}

impl From<String> for Input {
    fn from(text: String) -> Self {
        Value::from(text).into()
    }
}

impl From<Value> for Input {
    fn from(value: Value) -> Self {
        Self(value.into())
    }
}

impl From<Json> for Input {
    fn from(json: Json) -> Self {
        Self(json)
    }
}

/// A run of an agent that has not begun. Await it for the output, or [`stream`](Self::stream) it.
/// Dropping the future or the stream cancels the run.
#[must_use = "nothing runs until this is awaited or streamed"]
pub struct AgentRun {
    handle: Handle,
    opening: Opening,
    context: CallContext,
    callers_tools: Vec<ModelTool>,
}

impl AgentRun {
    /// Sets what the run passes on to its hooks and tools, and the signal that cancels it.
    pub fn context(mut self, context: CallContext) -> Self {
        self.context = context;
        self
    }

    /// Continues the thread `id`, or starts it. A thread belongs to the agent and the context's
    /// caller: to anyone else the same id names another thread. It needs a store.
    pub fn thread(mut self, id: impl Into<String>) -> Self {
        self.opening.thread = Some(id.into());
        self
    }

    /// Limits the run to the skill `name`, and tells the model to use it.
    pub fn skill(mut self, name: impl Into<String>) -> Self {
        self.opening.skill = Some(name.into());
        self
    }

    /// Sets the run's id, which is otherwise random. Give each run another.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.opening.run_id = id.into();
        self
    }

    /// Says that the input answers something that one agent put into the thread, such as a form
    /// with the id `mark`. A router hands it to that agent without asking its classifier.
    pub fn about(mut self, mark: impl Into<String>) -> Self {
        self.opening.about = Some(mark.into());
        self
    }

    /// Offers the model tools that the caller runs itself. It needs a [thread](Self::thread).
    ///
    /// They are under the agent's permissions, as `plugin:caller/NAME`. Only a call that passes has a
    /// `ToolCall` event. It ends the run with an empty output, and leaves a
    /// [`SuspendedRun`](crate::SuspendedRun) to give the result to.
    pub fn callers_tools(mut self, tools: impl IntoIterator<Item = ModelTool>) -> Self {
        self.callers_tools = tools.into_iter().collect();
        self
    }

    /// Gives the run's events. It goes only as fast as they are read.
    pub fn stream(self) -> RunEvents {
        self.pending().stream()
    }

    /// Runs a [router](crate::Router) only as far as its choice. No agent runs, and the thread
    /// stays as it is.
    pub async fn route(self) -> Result<Route> {
        let profile = self.handle.profile(&self.opening.agent)?;
        if !profile.is_router() {
            let message = format!("{} is no router", profile.title());
            return Err(Error::new(ErrorKind::InvalidArguments, message));
        }
        let mut events = self.stream();
        while let Some(event) = events.recv().await {
            match event.into_kind() {
                RunEventKind::Routed(route) => return Ok(route),
                RunEventKind::RunEnd { result, .. } => drop(result?),
                _ => {}
            }
        }
        let message = "a hook has answered in the router's place";
        Err(Error::new(ErrorKind::NoAgentFits, message))
    }

    fn pending(self) -> PendingRun {
        let launch = Launch::new(self.handle, Start::Agent(self.opening), self.context);
        PendingRun(launch).callers_tools(self.callers_tools)
    }
}

impl IntoFuture for AgentRun {
    type Output = Result<Output>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.pending().into_future()
    }
}

impl fmt::Debug for AgentRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentRun")
            .field("agent", &self.opening.agent)
            .finish_non_exhaustive()
    }
}

/// A task, or the rest of a suspended run, that has not begun. Await it for the output, or
/// [`stream`](Self::stream) it. Dropping the future or the stream cancels the run.
#[must_use = "nothing runs until this is awaited or streamed"]
pub struct PendingRun(pub(crate) Launch);

impl PendingRun {
    /// Sets what the run passes on to its hooks and tools, and the signal that cancels it. A
    /// resumed run keeps the caller and the values that it began with.
    pub fn context(mut self, context: CallContext) -> Self {
        self.0.context = context;
        self
    }

    /// As [`AgentRun::callers_tools`]. A resumed run has only those that it is given again.
    pub fn callers_tools(mut self, tools: impl IntoIterator<Item = ModelTool>) -> Self {
        self.0.callers_tools = tools.into_iter().collect();
        self
    }

    /// Gives the run's events. It goes only as fast as they are read.
    pub fn stream(self) -> RunEvents {
        RunEvents::new(self.0)
    }
}

impl IntoFuture for PendingRun {
    type Output = Result<Output>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.0.run(None))
    }
}

impl fmt::Debug for PendingRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PendingRun").finish_non_exhaustive()
    }
}
