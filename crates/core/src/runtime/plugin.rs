//! The contract for extending a runtime.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;

use crate::extensions::Extensions;
use crate::registry::Source;
use crate::{
    Agent, AgentView, Handle, Hook, Origin, Propagator, Result, SkillSource, Tool, ToolFeed,
};

/// Something that adds tools, agents, hooks or services to a [`Runtime`](crate::Runtime).
///
/// # The contract
///
/// 1. [`init`](Self::init) runs for each plugin, in the order of registration.
/// 2. [`check_agent`](Self::check_agent) runs for every plugin and agent.
/// 3. [`ready`](Self::ready) runs for each plugin, in order. From here the [`Handle`] works, and
///    every plugin's contributions can be read, whatever the order.
/// 4. [`resolve_agent_tools`](Self::resolve_agent_tools) runs on each agent's first use.
/// 5. [`close`](Self::close) runs once, in reverse order.
///
/// An agent that is [set](crate::Runtime::set_agent) later takes steps 2 and 4 at once.
///
/// If a step of the start fails, every plugin whose `init` succeeded is closed. An `init` that
/// fails cleans up after itself. Core puts no deadline on any step but `close`, so a plugin that
/// waits on a network sets its own.
///
/// ```
/// use toolrack_core::{FnTool, Plugin, Result, Setup, async_trait};
///
/// struct Dice;
///
/// #[async_trait]
/// impl Plugin for Dice {
///     fn name(&self) -> &str {
///         "dice"
///     }
///
///     async fn init(&mut self, setup: &mut Setup) -> Result<()> {
///         // Every agent gets this tool, under the id `plugin:dice/roll`.
///         setup.add_tool(FnTool::new("roll", "Rolls a loaded die.", |(), _call| async { Ok(4) }));
///         Ok(())
///     }
/// }
/// ```
#[async_trait]
#[allow(unused_variables)]
pub trait Plugin: Send + Sync + 'static {
    /// The name in its tools' ids and in agents' settings. It must match `^[a-z][a-z0-9_]*$`,
    /// and no other plugin may have it.
    fn name(&self) -> &str;

    /// Starts the plugin, and adds what it brings.
    async fn init(&mut self, setup: &mut Setup) -> Result<()> {
        Ok(())
    }

    /// Checks an agent's settings for this plugin, so that a mistake fails the start rather than
    /// the agent's first use.
    fn check_agent(&self, agent: &AgentView) -> Result<()> {
        Ok(())
    }

    /// The servers that `agent` can get from this plugin, beside those of its
    /// [announced](Setup::announce_feed) feeds. A restriction for any other fails the start.
    fn server_names(&self, agent: &AgentView) -> Vec<String> {
        Vec::new()
    }

    /// Runs once every plugin has run `init`.
    async fn ready(&self) -> Result<()> {
        Ok(())
    }

    /// The tools that this plugin gives to `agent` alone. It is asked again only if resolving
    /// that agent failed; later changes go through the feeds.
    async fn resolve_agent_tools(&self, agent: &AgentView) -> Result<Vec<ToolFeed>> {
        Ok(Vec::new())
    }

    /// The skills that this plugin gives to `agent`. It is asked each time that someone wants an
    /// agent's skills, so it hands out sources and reads nothing.
    fn skill_sources(&self, agent: &AgentView) -> Result<Vec<Arc<dyn SkillSource>>> {
        Ok(Vec::new())
    }

    /// Releases what the plugin holds. Calls have drained by now, and its tasks still run.
    async fn close(&self) -> Result<()> {
        Ok(())
    }
}

/// What a [`Plugin`] adds things to while it starts.
pub struct Setup {
    handle: Handle,
    /// The plugin whose `init` is running.
    pub(super) origin: Origin,
    pub(super) globals: Vec<Source>,
    pub(super) announced: Vec<Source>,
    pub(super) hooks: Vec<Arc<dyn Hook>>,
    pub(super) agents: Vec<Agent>,
    pub(super) contributions: Extensions,
    pub(super) propagator: Option<Arc<dyn Propagator>>,
}

impl Setup {
    pub(super) fn new(handle: Handle) -> Self {
        Self {
            handle,
            origin: Origin::Tool,
            globals: Vec::new(),
            announced: Vec::new(),
            hooks: Vec::new(),
            agents: Vec::new(),
            contributions: Extensions::default(),
            propagator: None,
        }
    }

    /// Gives every agent a tool.
    pub fn add_tool(&mut self, tool: impl Tool) {
        self.add_feed([Arc::new(tool) as Arc<dyn Tool>].into_iter().collect());
    }

    /// Gives every agent a list of tools that may change.
    pub fn add_feed(&mut self, feed: ToolFeed) {
        self.globals.push(self.source(feed));
    }

    /// Says that some agents will get `feed` from [`Plugin::resolve_agent_tools`], so that a
    /// top-level selector for its tools is not reported as matching nothing.
    pub fn announce_feed(&mut self, feed: ToolFeed) {
        self.announced.push(self.source(feed));
    }

    /// Offers the agents in `feed`, as tools, to the remote callers who may run them. They are in
    /// no model's set: see [`ToolSet::for_caller`](crate::ToolSet::for_caller).
    pub fn offer_agents(&mut self, feed: ToolFeed) {
        let mut source = self.source(feed);
        source.is_offer = true;
        self.globals.push(source);
    }

    /// Adds a hook around every run.
    pub fn add_hook(&mut self, hook: impl Hook) {
        self.hooks.push(Arc::new(hook));
    }

    /// Adds a ready-made agent.
    pub fn add_agent(&mut self, agent: Agent) {
        self.agents.push(agent);
    }

    /// Offers a value to other plugins, which read it with [`Handle::contributions`].
    pub fn contribute<T: Any + Send + Sync>(&mut self, value: T) {
        self.contributions.push(value);
    }

    /// Sets what carries traces between processes. A later plugin's replaces an earlier one's.
    pub fn set_propagator(&mut self, propagator: impl Propagator) {
        self.propagator = Some(Arc::new(propagator));
    }

    /// A weak reference to the runtime, for the plugin to keep.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Runs `task` until it ends or the runtime does. See [`Handle::spawn`].
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.handle.spawn(task);
    }

    fn source(&self, feed: ToolFeed) -> Source {
        Source::new(feed, self.origin.clone())
    }
}

impl fmt::Debug for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Setup").finish_non_exhaustive()
    }
}
