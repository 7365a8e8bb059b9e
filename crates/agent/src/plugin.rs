//! The plugin that gives agents this crate's tools.

use std::collections::BTreeMap;

use async_trait::async_trait;
use toolrack_core::{AgentView, Error, ErrorKind, Handle, Plugin, Result, Setup, ToolFeed};

use crate::run::stand_ins;
use crate::task::Registry;
use crate::{Delegates, PLUGIN_NAME, Profile, Router, Task, skill_tools};

/// The plugin that gives agents their skill tools and their [`Delegates`], and that finds a bad
/// schema or router at the start. Runs that use neither work without it.
///
/// ```
/// use toolrack_agent::{Agents, Delegates, Task};
/// use toolrack_core::{Agent, Runtime};
///
/// let builder = Runtime::builder()
///     .plugin(Agents::new().task(Task::new("summarise", "Sums up a text.")))
///     .agent(Agent::new("researcher"))
///     .agent(Agent::new("lead").with(Delegates::new().agent("researcher").task("summarise")));
/// ```
#[derive(Debug, Default)]
#[must_use]
pub struct Agents {
    tasks: Vec<Task>,
    /// The agents that callers get as tools, and the feed that has them once the plugin is ready.
    offer: Option<(Delegates, ToolFeed)>,
    /// The agents of all routers, so that a selector for one is known to match.
    routed: ToolFeed,
    handle: Option<Handle>,
}

impl Agents {
    /// The plugin, with no tasks.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a task that [`Delegates::task`] can name.
    pub fn task(mut self, task: Task) -> Self {
        self.tasks.push(task);
        self
    }

    /// Offers these agents as tools to the MCP server's callers, each of whom gets those that it
    /// may run. With an offer, even an empty one, no caller gets an agent's own [`Delegates`].
    pub fn offer(mut self, agents: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let (offered, feed) = self.offer.take().unwrap_or_default();
        self.offer = Some((agents.into_iter().fold(offered, Delegates::agent), feed));
        self
    }

    fn handle(&self) -> Result<&Handle> {
        let not_started = || Error::new(ErrorKind::NotRunning, "the plugin has not started");
        self.handle.as_ref().ok_or_else(not_started)
    }
}

#[async_trait]
impl Plugin for Agents {
    fn name(&self) -> &str {
        PLUGIN_NAME
    }

    async fn init(&mut self, setup: &mut Setup) -> Result<()> {
        let mut tasks = BTreeMap::new();
        for task in self.tasks.drain(..) {
            task.0.check()?;
            if let Some(first) = tasks.insert(task.0.name.clone(), task) {
                let message = format!("two tasks are called `{}`", first.0.name);
                return Err(Error::new(ErrorKind::InvalidConfig, message));
            }
        }
        setup.contribute(Registry(tasks));
        setup.announce_feed(skill_tools::tools(&setup.handle()));
        setup.announce_feed(self.routed.clone());
        if let Some((_, feed)) = &self.offer {
            setup.offer_agents(feed.clone());
        }
        self.handle = Some(setup.handle());
        Ok(())
    }

    fn check_agent(&self, agent: &AgentView) -> Result<()> {
        Profile::of_agent(self.handle()?, agent).check()
    }

    async fn ready(&self) -> Result<()> {
        let (handle, mut routed) = (self.handle()?, Vec::new());
        for agent in handle.agents() {
            if let Some(router) = agent.extension::<Router>() {
                routed.extend(router.members(handle, agent.name())?);
            }
            if let Some(delegates) = agent.plugin_config::<Delegates>(PLUGIN_NAME)? {
                let place = format!("the delegates of agent `{}`", agent.name());
                delegates
                    .check(handle)
                    .map_err(|error| error.context(place))?;
            }
        }
        self.routed.replace(stand_ins(&routed));
        if let Some((offered, feed)) = &self.offer {
            feed.replace(offered.tools(handle).await?);
        }
        Ok(())
    }

    async fn resolve_agent_tools(&self, agent: &AgentView) -> Result<Vec<ToolFeed>> {
        let (handle, mut feeds) = (self.handle()?, Vec::new());
        if !handle.skill_sources_of(agent)?.is_empty() {
            feeds.push(skill_tools::tools(handle));
        }
        if let Some(delegates) = agent.plugin_config::<Delegates>(PLUGIN_NAME)? {
            feeds.push(delegates.tools(handle).await?.into_iter().collect());
        }
        Ok(feeds)
    }
}
