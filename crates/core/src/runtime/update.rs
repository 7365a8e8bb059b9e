//! Changes to a running runtime that take effect together, or not at all.

use std::any::Any;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use super::roster::{Roster, Slot};
use super::state::{Started, State};
use crate::audit::Auditor;
use crate::policy::{Layer, Policy};
use crate::registry::{Catalog, Source};
use crate::{Agent, AgentView, AuditSink, Lock, Origin, Permissions, Result, ToolFeed, ToolSet};

/// Changes for [`Handle::update`](crate::Handle::update). No call is judged by a part of them.
///
/// ```
/// use toolrack_core::{Agent, Permissions, Runtime, Update};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> toolrack_core::Result<()> {
/// let rack = Runtime::builder().agent(Agent::new("old")).start().await?;
/// let update = Update::new().remove_agent("old").agent(Agent::new("new"));
/// rack.handle().update(update.permissions(Permissions::new().deny("*__delete_*"))).await?;
/// assert!(rack.agent("old").is_err() && rack.agent("new").is_ok());
/// # Ok(())
/// # }
/// ```
#[derive(Default)]
#[must_use]
pub struct Update {
    permissions: Option<Permissions>,
    lock: Option<Option<Arc<Lock>>>,
    auditor: Option<Option<Arc<Auditor>>>,
    protected: Vec<PathBuf>,
    agents: Vec<Agent>,
    removed_agents: Vec<String>,
    announced: Vec<ToolFeed>,
    withdrawn: Vec<String>,
    /// Whether even an agent that has not been used gets its tools now.
    resolves_all: bool,
}

/// An agent on its way in, and its sources if they are needed now.
struct Newcomer(Arc<Slot>, Option<Vec<Source>>);

impl Update {
    /// No changes yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Replaces the permissions that bind every agent.
    pub fn permissions(mut self, permissions: Permissions) -> Self {
        self.permissions = Some(permissions);
        self
    }

    /// Replaces the lock. `None` lifts it.
    pub fn lock(mut self, lock: Option<Lock>) -> Self {
        self.lock = Some(lock.map(Arc::new));
        self
    }

    /// Replaces the audit sink, or with `None` ends the trail. Calls in flight keep theirs.
    pub fn audit(mut self, sink: Option<impl AuditSink>) -> Self {
        self.auditor = Some(sink.map(Auditor::new));
        self
    }

    /// Adds to the [protected files](crate::RuntimeBuilder::protect).
    pub fn protect(mut self, path: impl Into<PathBuf>) -> Self {
        self.protected.push(path.into());
        self
    }

    /// Adds `agent`, or replaces the one of its name. Sets that were handed out follow it.
    pub fn agent(mut self, agent: Agent) -> Self {
        self.agents.push(agent);
        self
    }

    /// Removes an agent, if there is one of that name.
    pub fn remove_agent(mut self, name: impl Into<String>) -> Self {
        self.removed_agents.push(name.into());
        self
    }

    /// Gives each agent so far an [extension](Agent::extension).
    pub fn extend_agents<T: Any + Send + Sync + Clone>(mut self, value: &T) -> Self {
        for agent in &mut self.agents {
            agent.extensions.push(value.clone());
        }
        self
    }

    /// [Announces](crate::Setup::announce_feed) a feed.
    pub fn announce_feed(mut self, feed: ToolFeed) -> Self {
        self.announced.push(feed);
        self
    }

    /// Takes back the earlier announcements of the server `name`.
    pub fn withdraw_server(mut self, name: impl Into<String>) -> Self {
        self.withdrawn.push(name.into());
        self
    }
}

impl State {
    pub(super) async fn set_agent(&self, agent: Agent) -> Result<ToolSet> {
        let name = agent.name.clone();
        let mut update = Update::new().agent(agent);
        update.resolves_all = true;
        self.update(update).await?;
        self.tools(&name).await
    }

    pub(super) async fn update(&self, mut update: Update) -> Result<()> {
        let started = self.running()?;
        let plugins = self.plugins().into_iter().map(|it| it.name().to_owned());
        let (plugins, mut newcomers) = (plugins.collect(), Vec::new());
        for agent in std::mem::take(&mut update.agents) {
            let slot = self.admit(AgentView::new(agent, &plugins)?).await?;
            newcomers.push(Newcomer(Arc::new(slot), None));
        }
        // An agent may come into use while another's servers are connected.
        loop {
            let Newcomer(slot, sources) = {
                let mut roster = started.roster.write();
                let is_due = |Newcomer(slot, sources): &Newcomer| {
                    let is_in_use = || roster.tools_of(slot.agent.name()).is_some();
                    sources.is_none() && (update.resolves_all || is_in_use())
                };
                match newcomers.iter().position(is_due) {
                    Some(place) => &mut newcomers[place],
                    None => break started.commit(&mut roster, update, &newcomers)?,
                }
            };
            *sources = Some(self.resolve(&slot.agent).await?);
        }
        for Newcomer(slot, sources) in &newcomers {
            sources
                .iter()
                .for_each(|it| started.warn_unmatched(slot, it));
        }
        Ok(())
    }
}

impl Started {
    fn commit(&self, roster: &mut Roster, update: Update, newcomers: &[Newcomer]) -> Result<()> {
        let next = roster.after(&update, newcomers)?;
        self.services.protect(update.protected);
        if let Some(auditor) = update.auditor {
            self.services.set_auditor(auditor);
        }
        let old = std::mem::replace(roster, next);
        roster.renew_watchlist();
        for name in &update.removed_agents {
            old.tools_of(name).inspect(|it| it.catalog().close());
        }
        for Newcomer(slot, sources) in newcomers {
            let Some(sources) = sources else { continue };
            let (name, policy) = (slot.agent.name(), roster.policy_of(&slot.agent));
            let tools = match old.tools_of(name).filter(|it| !it.is_removed()) {
                Some(live) => live.clone(),
                None => ToolSet::new(name, Arc::clone(&self.services), Catalog::default()),
            };
            tools.catalog().replace(sources.clone(), policy);
            slot.tools.get_or_init(|| tools);
        }
        if update.permissions.is_some() || update.lock.is_some() {
            roster.apply_policy();
        }
        Ok(())
    }
}

impl Roster {
    /// The roster as `update` would leave it, once that is checked as at the start.
    fn after(&self, update: &Update, newcomers: &[Newcomer]) -> Result<Self> {
        let mut next = self.clone();
        for name in &update.removed_agents {
            next.put(name, None);
        }
        for Newcomer(slot, _) in newcomers {
            next.put(slot.agent.name(), Some(Arc::clone(slot)));
        }
        let is_withdrawn = |name| update.withdrawn.contains(&name);
        next.announced
            .retain(|it| !it.feed.server().is_some_and(is_withdrawn));
        let announced = update.announced.iter().cloned();
        next.announced
            .extend(announced.map(|feed| Source::new(feed, Origin::Tool)));
        if let Some(lock) = &update.lock {
            next.lock.clone_from(lock);
        }
        if let Some(permissions) = &update.permissions {
            next.top_level = Arc::new(Layer::compile(permissions, "permissions")?);
            next.lift_restrictions(None);
            next.check_layer(&next.top_level)?;
        }
        for Newcomer(slot, sources) in newcomers {
            let announced = || [next.sources_of(&slot.agent), next.announced.clone()].concat();
            next.check_newcomer(slot, &sources.clone().unwrap_or_else(announced))?;
            let sources = sources
                .clone()
                .unwrap_or_else(|| next.sources_of(&slot.agent));
            Catalog::new(sources, Policy::default()).map_err(|it| slot.agent.blame(it))?;
        }
        Ok(next)
    }
}

impl fmt::Debug for Update {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Update")
            .field("agents", &self.agents)
            .finish_non_exhaustive()
    }
}
