//! What a running runtime holds: resolving agents, and stopping.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Once, OnceLock};

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::extensions::Extensions;
use crate::limits::within;
use crate::policy::{Layer, Policy};
use crate::registry::{Catalog, Source};
use crate::run::{Lifecycle, Services, Settings, shielded};
use crate::text::{excerpt, suggestion};
use crate::{
    AgentView, Error, ErrorKind, Limits, Origin, Plugin, Result, SkillSource, ToolFeed, ToolSet,
};

pub(super) struct State {
    pub(super) lifecycle: Arc<Lifecycle>,
    pub(super) extensions: Extensions,
    /// The plugins that have started and are not yet closed, in order.
    pub(super) open_plugins: Mutex<Vec<Arc<dyn Plugin>>>,
    /// Set once every plugin has run `init`.
    pub(super) started: OnceLock<Started>,
    pub(super) tasks: TaskTracker,
    pub(super) end_tasks: CancellationToken,
    pub(super) stopping: CancellationToken,
    limits: Limits,
    stopped: OnceCell<Result<()>>,
}

pub(super) struct Started {
    pub(super) services: Arc<Services>,
    pub(super) agents: BTreeMap<String, AgentSlot>,
    pub(super) top_level: Arc<Layer>,
    pub(super) top_level_checked: Once,
    /// The names of all servers, listed or not.
    pub(super) servers: BTreeSet<String>,
    pub(super) announced: Vec<Source>,
    pub(super) contributions: Extensions,
}

pub(super) struct AgentSlot {
    pub(super) view: AgentView,
    /// The agent's own tools and the global ones.
    pub(super) sources: Vec<Source>,
    pub(super) layer: Arc<Layer>,
    pub(super) tools: OnceCell<ToolSet>,
}

impl State {
    pub(super) fn new(limits: &Limits, extensions: Extensions) -> Arc<Self> {
        Arc::new(Self {
            lifecycle: Lifecycle::new(limits),
            extensions,
            open_plugins: Mutex::default(),
            started: OnceLock::new(),
            tasks: TaskTracker::new(),
            end_tasks: CancellationToken::new(),
            stopping: CancellationToken::new(),
            limits: limits.clone(),
            stopped: OnceCell::new(),
        })
    }

    pub(super) fn plugins(&self) -> Vec<Arc<dyn Plugin>> {
        self.open_plugins.lock().clone()
    }

    pub(super) fn settings(&self) -> Option<&Settings> {
        Some(&self.started.get()?.services.settings)
    }

    pub(super) fn agents(&self) -> Vec<AgentView> {
        let slots = self
            .started
            .get()
            .into_iter()
            .flat_map(|s| s.agents.values());
        slots.map(|slot| slot.view.clone()).collect()
    }

    fn slot(&self, agent: &str) -> Result<(&Started, &AgentSlot)> {
        let started = self
            .started
            .get()
            .filter(|_| !self.lifecycle.abort.is_cancelled());
        let started = started.ok_or_else(not_running)?;
        let slot = started.agents.get(agent).ok_or_else(|| {
            let hint = suggestion(agent, started.agents.keys().map(String::as_str));
            let message = format!(
                "there is no agent `{}`{hint}",
                excerpt(agent).escape_debug()
            );
            Error::new(ErrorKind::AgentNotFound, message)
        })?;
        Ok((started, slot))
    }

    pub(super) fn agent(&self, name: &str) -> Result<AgentView> {
        Ok(self.slot(name)?.1.view.clone())
    }

    pub(super) fn skill_sources(&self, agent: &str) -> Result<Vec<Arc<dyn SkillSource>>> {
        let agent = self.agent(agent)?;
        let mut sources = agent.0.skills.clone();
        for plugin in self.plugins() {
            sources.extend(plugin.skill_sources(&agent)?);
        }
        Ok(sources)
    }

    pub(super) async fn tools(&self, agent: &str) -> Result<ToolSet> {
        let (started, slot) = self.slot(agent)?;
        let resolve = || async {
            let resolving = Box::pin(self.resolve(started, slot));
            let resolved = self.stopping.run_until_cancelled(resolving).await;
            resolved.unwrap_or_else(|| Err(not_running()))
        };
        slot.tools.get_or_try_init(resolve).await.cloned()
    }

    pub(super) fn check_feed(&self, agent: &str, feed: &ToolFeed) -> Result<()> {
        let (started, slot) = self.slot(agent)?;
        let listing = feed.listing(&Origin::Tool);
        started.top_level.check_server_tools(&listing)?;
        slot.layer.check_server_tools(&listing)
    }

    async fn resolve(&self, started: &Started, slot: &AgentSlot) -> Result<ToolSet> {
        let agent = slot.view.0.acting_name();
        let (mut sources, mut servers) = (slot.sources.clone(), BTreeSet::new());
        for plugin in self.plugins() {
            servers.extend(plugin.server_names(&slot.view));
            let feeds = shielded(culprit(&*plugin), plugin.resolve_agent_tools(&slot.view)).await?;
            sources.extend(feeds.into_iter().map(|feed| Source {
                feed,
                origin: Origin::Plugin(plugin.name().to_owned()),
            }));
        }
        servers.extend(sources.iter().filter_map(|source| source.feed.server()));
        let layers = vec![Arc::clone(&started.top_level), Arc::clone(&slot.layer)];
        let lock = started.services.settings.lock.clone();
        let mut listings = Vec::from_iter(sources.iter().map(Source::listing));
        let catalog = Catalog::new(sources, Policy { layers, lock })
            .map_err(|error| error.context(format_args!("agent `{agent}`")))?;

        slot.layer.warn_unmatched(&listings, &servers);
        started.top_level_checked.call_once(|| {
            let others = started.agents.values().flat_map(|other| &other.sources);
            listings.extend(others.chain(&started.announced).map(Source::listing));
            started
                .top_level
                .warn_unmatched(&listings, &started.servers);
        });
        Ok(ToolSet::new(agent, Arc::clone(&started.services), catalog))
    }

    pub(super) async fn stop(&self) -> Result<()> {
        let stop = || async {
            self.drain().await;
            self.lifecycle.abort.cancel();
            let closed = self.close_plugins().await;
            self.lifecycle.events.close();
            self.end_tasks.cancel();
            self.tasks.close();
            within(self.limits.close_timeout, self.tasks.wait()).await;
            let auditor = self
                .settings()
                .and_then(|settings| settings.auditor.as_ref());
            match auditor {
                Some(auditor) => auditor.finish(self.limits.audit_timeout).await.and(closed),
                None => closed,
            }
        };
        self.stopped.get_or_init(stop).await.clone()
    }

    async fn drain(&self) {
        let in_flight = &self.lifecycle.in_flight;
        in_flight.close();
        self.stopping.cancel();
        if (within(self.limits.drain_timeout, in_flight.wait()).await).is_none() {
            let calls = in_flight.len();
            tracing::warn!(calls, "cancelling calls that outlasted `drain_timeout`");
            self.lifecycle.abort.cancel();
            // A cancelled call ends when it is next polled; one that nobody polls never does.
            within(std::time::Duration::from_secs(1), in_flight.wait()).await;
        }
    }

    async fn close_plugins(&self) -> Result<()> {
        let mut first_failure = Ok(());
        loop {
            let Some(plugin) = self.open_plugins.lock().pop() else {
                return first_failure;
            };
            let closing = shielded(culprit(&*plugin), plugin.close());
            let closed = (within(self.limits.close_timeout, closing).await).unwrap_or_else(|| {
                let message = format!("{} outlasted `close_timeout`", culprit(&*plugin));
                Err(Error::new(ErrorKind::Timeout, message))
            });
            if let Err(error) = &closed {
                tracing::warn!(plugin = plugin.name(), ?error, "a plugin failed to close");
            }
            first_failure = first_failure.and(closed);
        }
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.lifecycle.in_flight.close();
        self.lifecycle.abort.cancel();
        self.lifecycle.events.close();
        self.stopping.cancel();
        self.end_tasks.cancel();
    }
}

pub(super) fn culprit(plugin: &dyn Plugin) -> String {
    format!("plugin `{}`", plugin.name())
}

pub(super) fn not_running() -> Error {
    let message = "the runtime is not running: it has stopped, or is still starting its plugins";
    Error::new(ErrorKind::NotRunning, message)
}
