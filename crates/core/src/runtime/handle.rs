//! The weak reference that plugins keep.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, Weak};

use tokio_util::sync::CancellationToken;

use super::state::{State, not_running};
use crate::event::Bus;
use crate::registry::Source;
use crate::{
    AgentView, Approvals, EventKind, Events, Lock, Origin, Result, SkillSource, Store, ToolFeed,
    ToolSet, Update,
};

/// A reference to a [`Runtime`](crate::Runtime) that does not keep it alive, so a plugin can hold
/// one without making a cycle.
///
/// Events, tasks and extensions work from [`Plugin::init`](crate::Plugin::init) on. Tools, agents,
/// contributions and the store are there from [`Plugin::ready`](crate::Plugin::ready) on.
#[derive(Clone)]
pub struct Handle {
    state: Weak<State>,
    stopping: CancellationToken,
}

impl Handle {
    pub(super) fn new(state: &Arc<State>) -> Self {
        Self {
            state: Arc::downgrade(state),
            stopping: state.stopping.clone(),
        }
    }

    fn state(&self) -> Result<Arc<State>> {
        self.state.upgrade().ok_or_else(not_running)
    }

    /// The tools of `agent`, as from [`Runtime::tools`](crate::Runtime::tools). While calls drain,
    /// a set that has been used before is still given, for the runs among them.
    pub async fn tools(&self, agent: &str) -> Result<ToolSet> {
        self.state()?.tools(agent).await
    }

    /// Fails with `INVALID_PERMISSION` if a restriction on `agent` misses the tools of `feed`, a
    /// [server's](ToolFeed::of_server). Its tools would be withheld, so a plugin asks this about a
    /// server that it cannot do without.
    pub fn check_feed(&self, agent: &AgentView, feed: &ToolFeed) -> Result<()> {
        let policy = self.state()?.running()?.roster.read().policy_of(agent);
        let listing = feed.listing(&Origin::Tool);
        let mut layers = policy.checked_layers();
        layers.try_for_each(|layer| layer.check_server_tools(&listing))
    }

    /// Whether the lock withholds anything that `feed` has now.
    pub fn withholds_any_of(&self, feed: &ToolFeed) -> Result<bool> {
        let lock = self.state()?.running()?.roster.read().lock.clone();
        Ok(lock.is_some_and(|lock| {
            let mut with_feed = Lock::clone(&lock);
            with_feed.add_feed(feed);
            with_feed != *lock
        }))
    }

    /// Makes several changes at once. They are checked as at the start, and a failure changes
    /// nothing. Calls in flight finish.
    pub async fn update(&self, update: Update) -> Result<()> {
        self.state()?.update(update).await
    }

    /// Fails with `TOOL_NAME_COLLISION` if a tool of `feed` has the name of a global tool, or of one
    /// of `agent`'s own.
    pub fn check_tool_names(&self, agent: &AgentView, feed: &ToolFeed) -> Result<()> {
        let source = Source::new(feed.clone(), Origin::Tool);
        let state = self.state()?;
        let roster = state.running()?.roster.read();
        roster.check_tool_names(agent, Some(source))
    }

    /// [Announces](crate::Setup::announce_feed) a feed while the runtime runs. It fails with
    /// `INVALID_PERMISSION` if a top-level restriction then names a server that there is not.
    pub fn announce_feed(&self, feed: ToolFeed) -> Result<()> {
        self.state()?.running()?.roster.write().announce(feed)
    }

    /// Takes back the announcement of `feed`.
    pub fn withdraw_feed(&self, feed: &ToolFeed) -> Result<()> {
        self.state()?.running()?.roster.write().withdraw(feed);
        Ok(())
    }

    /// The agent called `name`.
    pub fn agent(&self, name: &str) -> Result<AgentView> {
        self.state()?.agent(name)
    }

    /// Where the skills of `agent` come from: its own sources, then the plugins'.
    pub fn skill_sources(&self, agent: &str) -> Result<Vec<Arc<dyn SkillSource>>> {
        self.skill_sources_of(&self.agent(agent)?)
    }

    /// The same for an agent that a plugin is shown, which may not be in the runtime yet.
    pub fn skill_sources_of(&self, agent: &AgentView) -> Result<Vec<Arc<dyn SkillSource>>> {
        self.state()?.skill_sources(agent)
    }

    /// Every agent, sorted by name.
    pub fn agents(&self) -> Vec<AgentView> {
        let state = self.state.upgrade();
        state.map(|state| state.agents()).unwrap_or_default()
    }

    /// Every `T` that plugins [contributed](crate::Setup::contribute), in order.
    pub fn contributions<T: Any + Send + Sync>(&self) -> Vec<Arc<T>> {
        let state = self.state.upgrade();
        let started = state.as_ref().and_then(|state| state.started.get());
        started.map_or_else(Vec::new, |started| started.contributions.all().collect())
    }

    /// The value of type `T` that was [set on the builder](crate::RuntimeBuilder::extension).
    pub fn extension<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        self.state.upgrade()?.extensions.last()
    }

    /// The runtime's store, as from [`Runtime::store`](crate::Runtime::store).
    pub fn store(&self) -> Option<Arc<dyn Store>> {
        self.state.upgrade()?.settings()?.store.clone()
    }

    /// The approvals in the store, as from [`Runtime::approvals`](crate::Runtime::approvals).
    pub fn approvals(&self) -> Option<Approvals> {
        self.state.upgrade()?.started.get()?.services.approvals()
    }

    /// Says that calls with no caller come from people whom this runtime cannot tell from those of
    /// another on the same store. Unless the store has a [scope](crate::ScopedStore), their
    /// approvals then hold in this runtime alone, and for as long as it runs.
    pub fn isolate_anonymous_approvals(&self) {
        let state = self.state.upgrade();
        if let Some(started) = state.as_ref().and_then(|state| state.started.get()) {
            started.services.instance.get_or_init(|| fastrand::u128(..));
        }
    }

    /// Subscribes to events from now on.
    pub fn subscribe(&self) -> Events {
        let state = self.state.upgrade();
        state.map_or_else(Bus::ended, |state| state.lifecycle.events.subscribe())
    }

    /// Adds an event to the stream.
    pub fn emit(&self, kind: EventKind) {
        self.emit_for(None, kind);
    }

    /// Adds an event that has a [caller](crate::Event::caller), but no [`Run`](crate::Run).
    pub fn emit_for(&self, caller: Option<&str>, kind: EventKind) {
        if let Some(state) = self.state.upgrade() {
            state.lifecycle.events.emit(None, caller, || Some(kind));
        }
    }

    /// Runs `task` until it ends, or until the plugins have closed, when it is dropped.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        if let Some(state) = self.state.upgrade() {
            let task = state.end_tasks.clone().run_until_cancelled_owned(task);
            state.tasks.spawn(task);
        }
    }

    /// Whether the runtime has begun to stop.
    pub fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }

    /// Waits until the runtime begins to stop, which is before calls drain.
    pub async fn stopping(&self) {
        self.stopping.cancelled().await;
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").finish_non_exhaustive()
    }
}
