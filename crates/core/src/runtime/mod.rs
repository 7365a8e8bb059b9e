//! Plugins and agents, started and stopped together.

mod agent;
mod builder;
mod handle;
mod plugin;
mod resolve;
mod roster;
mod state;
mod update;
mod view;

use std::fmt;
use std::sync::Arc;

pub use agent::{Agent, PluginConfig};
pub use builder::RuntimeBuilder;
pub use handle::Handle;
pub use plugin::{Plugin, Setup};
use state::State;
pub use update::Update;
pub use view::AgentView;

use crate::policy::Layer;
use crate::{Approvals, Events, Lock, Permissions, Result, Store, ToolSet};

/// Plugins and agents, running. Clones share the runtime.
///
/// End it with [`stop`](Self::stop). Dropping the last clone also ends it, but at once: calls in
/// flight are cancelled, and plugins are dropped without being closed.
///
/// The [crate's front page](crate) has an example.
#[derive(Clone)]
pub struct Runtime(Arc<State>);

impl Runtime {
    /// Starts describing a runtime.
    pub fn builder() -> RuntimeBuilder {
        RuntimeBuilder::default()
    }

    /// The tools of `agent`: its own, the global ones, and those that plugins resolve for it.
    ///
    /// The first use of an agent resolves them, which may connect to servers. A failure is not
    /// remembered, so the next use tries again.
    pub async fn tools(&self, agent: &str) -> Result<ToolSet> {
        if self.0.stopping.is_cancelled() {
            return Err(state::not_running());
        }
        self.0.tools(agent).await
    }

    /// The agent called `name`.
    pub fn agent(&self, name: &str) -> Result<AgentView> {
        self.0.agent(name)
    }

    /// Every agent, sorted by name.
    pub fn agents(&self) -> Vec<AgentView> {
        self.0.agents()
    }

    /// Adds `agent`, or replaces the one of its name, and gives its tools. It is checked as at the
    /// start, and its servers' tools are resolved at once. A failure changes nothing.
    ///
    /// Sets that were handed out for a replaced agent follow the new one. Calls in flight finish.
    pub async fn set_agent(&self, agent: Agent) -> Result<ToolSet> {
        self.0.set_agent(agent).await
    }

    /// Removes an agent. Its sets are empty from then on, even if another agent takes its name.
    /// Calls in flight finish.
    pub fn remove_agent(&self, name: &str) -> Result<()> {
        let mut roster = self.0.running()?.roster.write();
        if let Some(tools) = roster.slot(name)?.tools.get() {
            tools.catalog().close();
        }
        roster.put(name, None);
        Ok(())
    }

    /// Replaces the permissions that bind every agent, from each set's next call on. If they are
    /// malformed, or a restriction misses what it is written for, the old ones stay.
    pub fn set_permissions(&self, permissions: Permissions) -> Result<()> {
        let layer = Layer::compile(&permissions, "permissions")?;
        let mut roster = self.0.running()?.roster.write();
        roster.check_layer(&layer)?;
        roster.top_level = Arc::new(layer);
        roster.lift_restrictions(None);
        roster.apply_policy();
        Ok(())
    }

    /// Has calls pass `permissions` too, so that no verdict can become looser. They bind `agent`, or
    /// with `None` every agent, until the permissions at that level are replaced.
    ///
    /// A restriction that misses its tools is logged, and the others hold.
    pub fn restrict(&self, agent: Option<&str>, permissions: Permissions) -> Result<()> {
        let mut roster = self.0.running()?.roster.write();
        roster.restrict(agent, permissions)
    }

    /// Replaces the [lock](RuntimeBuilder::lock), from each set's next call on. `None` lifts it.
    pub fn set_lock(&self, lock: Option<Lock>) -> Result<()> {
        let mut roster = self.0.running()?.roster.write();
        roster.lock = lock.map(Arc::new);
        roster.apply_policy();
        Ok(())
    }

    /// Subscribes to events from now on.
    pub fn subscribe(&self) -> Events {
        self.0.lifecycle.events.subscribe()
    }

    /// The [store](RuntimeBuilder::store), with its [deadline](crate::Limits::store_timeout).
    pub fn store(&self) -> Option<Arc<dyn Store>> {
        self.0.settings()?.store.clone()
    }

    /// The approvals in the store, if there is one. Decisions go to the runtime's audit trail.
    pub fn approvals(&self) -> Option<Approvals> {
        self.0.started.get()?.services.approvals()
    }

    /// A reference to the runtime that does not keep it alive.
    pub fn handle(&self) -> Handle {
        Handle::new(&self.0)
    }

    /// Refuses new calls, waits for those in flight up to the
    /// [drain timeout](crate::Limits::drain_timeout), closes the plugins in reverse order and ends
    /// their tasks.
    ///
    /// Every plugin is closed even if one fails, and the first failure is returned. Stopping again
    /// gives the same answer.
    pub async fn stop(&self) -> Result<()> {
        self.0.stop().await
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime")
            .field("agents", &self.agents())
            .finish_non_exhaustive()
    }
}
