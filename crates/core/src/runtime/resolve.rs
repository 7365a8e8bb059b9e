//! Finds out what an agent has: on its first use, or when it is set on a running runtime.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::roster::Slot;
use super::state::{Started, State, culprit, not_running};
use crate::registry::{Catalog, Source};
use crate::run::shielded;
use crate::{AgentView, Origin, Result, SkillSource, ToolSet};

impl State {
    pub(super) fn agents(&self) -> Vec<AgentView> {
        let roster = self.started.get().map(|started| started.roster.read());
        let slots = roster.iter().flat_map(|roster| roster.agents.values());
        slots.map(|slot| slot.agent.clone()).collect()
    }

    pub(super) fn agent(&self, name: &str) -> Result<AgentView> {
        Ok(self.running()?.roster.read().slot(name)?.agent.clone())
    }

    pub(super) fn skill_sources(&self, agent: &AgentView) -> Result<Vec<Arc<dyn SkillSource>>> {
        let mut sources = agent.skills().to_vec();
        for plugin in self.plugins() {
            sources.extend(plugin.skill_sources(agent)?);
        }
        Ok(sources)
    }

    /// Has every plugin check `agent`, and makes its place in the roster.
    pub(super) async fn admit(&self, agent: AgentView) -> Result<Slot> {
        let mut servers = Vec::new();
        for plugin in self.plugins() {
            shielded(culprit(&*plugin), async { plugin.check_agent(&agent) }).await?;
            servers.extend(plugin.server_names(&agent));
        }
        Ok(Slot::new(agent, servers))
    }

    pub(super) async fn tools(&self, name: &str) -> Result<ToolSet> {
        let started = self.running()?;
        loop {
            let slot = Arc::clone(started.roster.read().slot(name)?);
            if let Some(tools) = slot.tools.get() {
                return Ok(tools.clone());
            }
            let _resolving = slot.resolving.lock().await;
            if slot.tools.get().is_some() {
                continue;
            }
            let sources = Box::pin(self.resolve(&slot.agent)).await?;
            let roster = started.roster.read();
            // The agent may have been replaced or removed meanwhile.
            if Arc::ptr_eq(roster.slot(name)?, &slot) {
                let catalog = Catalog::new(sources.clone(), roster.policy_of(&slot.agent));
                let catalog = catalog.map_err(|error| slot.agent.blame(error))?;
                slot.tools
                    .get_or_init(|| ToolSet::new(name, Arc::clone(&started.services), catalog));
                drop(roster);
                started.warn_unmatched(&slot, &sources);
            }
        }
    }

    /// Every source of `agent`. Plugins may connect to servers for it.
    pub(super) async fn resolve(&self, agent: &AgentView) -> Result<Vec<Source>> {
        let mut sources = self.running()?.roster.read().sources_of(agent);
        for plugin in self.plugins() {
            let resolving = shielded(culprit(&*plugin), plugin.resolve_agent_tools(agent));
            let feeds = self.stopping.run_until_cancelled(resolving).await;
            for feed in feeds.ok_or_else(not_running)?? {
                sources.push(Source::new(feed, Origin::Plugin(plugin.name().to_owned())));
            }
        }
        Ok(sources)
    }
}

impl Started {
    pub(super) fn warn_unmatched(&self, slot: &Slot, sources: &[Source]) {
        let mut listings = Vec::from_iter(sources.iter().map(Source::listing));
        let mut servers = BTreeSet::from_iter(slot.servers.iter().cloned());
        servers.extend(sources.iter().filter_map(|source| source.feed.server()));
        slot.agent.layer().warn_unmatched(&listings, &servers);
        self.top_level_checked.call_once(|| {
            let roster = self.roster.read();
            listings.extend(roster.own_listings());
            listings.extend(roster.announced.iter().map(Source::listing));
            let servers = roster.server_names();
            roster.top_level.warn_unmatched(&listings, &servers);
        });
    }
}
