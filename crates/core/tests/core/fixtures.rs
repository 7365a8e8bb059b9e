//! Tools, hooks and plugins that write down what happens to them.

use std::fmt::Debug;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use serde_json::Value;
use toolrack_core::*;

/// A shared list of what happened, in order.
#[derive(Clone, Default)]
pub(crate) struct Journal(Arc<Mutex<Vec<String>>>);

impl Journal {
    pub(crate) fn note(&self, entry: impl Into<String>) {
        self.0.lock().push(entry.into());
    }

    /// The entries since the last time.
    pub(crate) fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock())
    }

    /// A tool that notes `ran ARGUMENTS` and returns them.
    pub(crate) fn tool(&self, name: &str) -> FnTool {
        self.tool_for(ToolDefinition::new(name, ""))
    }

    pub(crate) fn tool_for(&self, definition: ToolDefinition) -> FnTool {
        let journal = self.clone();
        FnTool::from_definition(definition, move |call| {
            journal.note(format!("ran {}", call.arguments()));
            async move { Ok(Output::from_text(call.arguments().as_str())) }
        })
    }

    /// A tool `flaky` that notes `ran`, and fails with each of `kinds` in turn before it succeeds.
    pub(crate) fn flaky(&self, kinds: &[ErrorKind]) -> FnTool {
        let (journal, kinds) = (self.clone(), Mutex::new(Vec::from(kinds).into_iter()));
        FnTool::new("flaky", "", move |(), _call| {
            journal.note("ran");
            let kind = kinds.lock().next();
            async move { kind.map_or(Ok("done"), |kind| Err(Error::new(kind, "scripted"))) }
        })
    }

    /// A hook that notes `NAME STEP` and changes nothing.
    pub(crate) fn hook(&self, name: &'static str) -> ScriptedHook {
        ScriptedHook {
            name,
            journal: self.clone(),
            before: Ok(BeforeRun::Continue),
            after: Box::new(Ok),
            on_error: OnError::Continue,
            trouble: None,
        }
    }

    /// A plugin that notes `NAME STEP` and adds nothing.
    pub(crate) fn plugin(&self, name: &'static str) -> ScriptedPlugin {
        ScriptedPlugin {
            name,
            journal: self.clone(),
            setup: Box::new(|_| {}),
            feeds: Vec::new(),
            trouble: Mutex::new(None),
        }
    }

    /// Notes `entry` when it is dropped.
    pub(crate) fn on_drop(&self, entry: &'static str) -> DropNote {
        DropNote(self.clone(), entry)
    }
}

pub(crate) struct DropNote(Journal, &'static str);

impl Drop for DropNote {
    fn drop(&mut self) {
        self.0.note(self.1);
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Trouble {
    Fail,
    Panic,
    Hang,
}

async fn step(
    journal: &Journal,
    name: &str,
    step: &str,
    at: Option<(&str, Trouble)>,
) -> Result<()> {
    journal.note(format!("{name} {step}"));
    match at.filter(|(at, _)| *at == step) {
        None => Ok(()),
        Some((_, Trouble::Fail)) => Err(Error::new(ErrorKind::Other, format!("{name} failed"))),
        Some((_, Trouble::Panic)) => panic!("{name} blew up"),
        Some((_, Trouble::Hang)) => pending().await,
    }
}

pub(crate) struct ScriptedHook {
    name: &'static str,
    journal: Journal,
    before: Result<BeforeRun>,
    after: Box<dyn Fn(Output) -> Result<Output> + Send + Sync>,
    on_error: OnError,
    trouble: Option<(&'static str, Trouble)>,
}

impl ScriptedHook {
    pub(crate) fn before(mut self, answer: BeforeRun) -> Self {
        self.before = Ok(answer);
        self
    }

    pub(crate) fn appending(mut self, suffix: &'static str) -> Self {
        self.after = Box::new(move |output| Ok(Output::from_text(output.text() + suffix)));
        self
    }

    pub(crate) fn erring(mut self, answer: OnError) -> Self {
        self.on_error = answer;
        self
    }

    pub(crate) fn trouble(mut self, step: &'static str, trouble: Trouble) -> Self {
        self.trouble = Some((step, trouble));
        self
    }

    async fn step(&self, name: &str) -> Result<()> {
        step(&self.journal, self.name, name, self.trouble).await
    }
}

#[async_trait]
impl Hook for ScriptedHook {
    async fn before_run(&self, _: &Run, _: &Json) -> Result<BeforeRun> {
        self.step("before").await?;
        self.before.clone()
    }

    async fn after_run(&self, _: &Run, _: &Json, output: Output) -> Result<Output> {
        self.step("after").await?;
        (self.after)(output)
    }

    async fn on_error(&self, _: &Run, _: &Json, _: &Error) -> OnError {
        let stepped = self.step("error").await;
        stepped.map_or_else(OnError::Fail, |()| self.on_error.clone())
    }

    async fn on_suspend(&self, _: &Run, _: &Json, _: &Error) {
        self.step("suspend").await.unwrap();
    }
}

pub(crate) struct ScriptedPlugin {
    name: &'static str,
    journal: Journal,
    setup: Box<dyn FnMut(&mut Setup) + Send + Sync>,
    feeds: Vec<(&'static str, ToolFeed)>,
    trouble: Mutex<Option<(&'static str, Trouble)>>,
}

impl ScriptedPlugin {
    pub(crate) fn setup(mut self, setup: impl FnOnce(&mut Setup) + Send + Sync + 'static) -> Self {
        let mut setup = Some(setup);
        self.setup = Box::new(move |it| setup.take().unwrap()(it));
        self
    }

    pub(crate) fn resolving(mut self, agent: &'static str, feed: ToolFeed) -> Self {
        self.feeds.push((agent, feed));
        self
    }

    /// Has `trouble` the first time that it comes to `step`.
    pub(crate) fn trouble(self, step: &'static str, trouble: Trouble) -> Self {
        *self.trouble.lock() = Some((step, trouble));
        self
    }

    async fn step(&self, name: &str) -> Result<()> {
        let trouble = self.trouble.lock().take_if(|(at, _)| *at == name);
        step(&self.journal, self.name, name, trouble).await
    }
}

#[async_trait]
impl Plugin for ScriptedPlugin {
    fn name(&self) -> &str {
        self.name
    }

    async fn init(&mut self, setup: &mut Setup) -> Result<()> {
        (self.setup)(setup);
        self.step("init").await
    }

    fn check_agent(&self, _: &AgentView) -> Result<()> {
        self.step("check").now_or_never().unwrap()
    }

    async fn ready(&self) -> Result<()> {
        self.step("ready").await
    }

    async fn resolve_agent_tools(&self, agent: &AgentView) -> Result<Vec<ToolFeed>> {
        tokio::task::yield_now().await;
        self.step("resolve").await?;
        let feeds = self.feeds.iter().filter(|(name, _)| *name == agent.name());
        Ok(feeds.map(|(_, feed)| feed.clone()).collect())
    }

    async fn close(&self) -> Result<()> {
        self.step("close").await
    }
}

/// A tool whose description and answer are both `answer`.
pub(crate) fn answering(name: &str, answer: &'static str) -> FnTool {
    FnTool::new(name, answer, move |(), _call| async move { Ok(answer) })
}

/// A tool `slow` that answers after `seconds`.
pub(crate) fn slow(seconds: u64) -> FnTool {
    FnTool::new("slow", "", move |(), _call| async move {
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        Ok("done")
    })
}

/// Tools with these names, which all give `answer`.
pub(crate) fn tools_named(names: &[&str], answer: &'static str) -> Vec<Arc<dyn Tool>> {
    let tools = names.iter().map(|name| answering(name, answer));
    tools.map(|tool| Arc::new(tool) as Arc<dyn Tool>).collect()
}

pub(crate) fn feed_of(names: &[&str], answer: &'static str) -> ToolFeed {
    tools_named(names, answer).into_iter().collect()
}

pub(crate) fn set_of(tool: impl Tool) -> ToolSet {
    ToolSet::builder().tool(tool).build().unwrap()
}

pub(crate) fn ids(tools: &ToolSet) -> Vec<String> {
    tools
        .list()
        .iter()
        .map(|tool| tool.id().to_string())
        .collect()
}

pub(crate) fn no_arguments() -> Json {
    JsonObject::new().into()
}

pub(crate) fn raw(text: &str) -> Json {
    text.parse().unwrap()
}

/// The text of a call without arguments that must succeed.
pub(crate) async fn text_of(tools: &ToolSet, name: &str) -> String {
    tools.call(name, no_arguments()).await.unwrap().text()
}

/// The events that are waiting, as they serialise.
pub(crate) fn waiting(events: &mut Events) -> Vec<Value> {
    let next = || tokio::task::coop::unconstrained(events.recv()).now_or_never()?;
    std::iter::from_fn(next)
        .map(|event| serde_json::to_value(event).unwrap())
        .collect()
}

/// On a paused clock, returns once every other task is waiting.
pub(crate) async fn settle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

/// Asserts that `result` is an error of `kind` whose message has each of `parts`.
#[track_caller]
pub(crate) fn fails<T: Debug>(result: Result<T>, kind: ErrorKind, parts: &[&str]) -> Error {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error:?}");
    for part in parts {
        assert!(
            format!("{error:#}").contains(part),
            "no {part:?} in {error:?}"
        );
    }
    error
}
