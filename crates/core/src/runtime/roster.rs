//! The agents of a runtime and the policy over them, which can change while it runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use super::view::AgentView;
use crate::policy::{Layer, Listing, Policy};
use crate::registry::{Catalog, Source};
use crate::text::{excerpt, suggestion};
use crate::{Error, ErrorKind, Lock, Origin, Result, ToolFeed, ToolSet};

pub(super) struct Roster {
    pub(super) agents: BTreeMap<String, Arc<Slot>>,
    pub(super) top_level: Arc<Layer>,
    pub(super) lock: Option<Arc<Lock>>,
    /// What every agent has.
    pub(super) globals: Vec<Source>,
    /// What only some agents have.
    pub(super) announced: Vec<Source>,
}

pub(super) struct Slot {
    pub(super) agent: AgentView,
    /// The servers that plugins have for this agent, beside the announced ones.
    pub(super) servers: Vec<String>,
    /// Set only while the roster is locked, so that no change of policy misses it.
    pub(super) tools: OnceLock<ToolSet>,
    /// Held while the tools are resolved, so that callers share one attempt.
    pub(super) resolving: tokio::sync::Mutex<()>,
}

impl Slot {
    pub(super) fn new(agent: AgentView, servers: Vec<String>) -> Self {
        Self {
            agent,
            servers,
            tools: OnceLock::new(),
            resolving: tokio::sync::Mutex::default(),
        }
    }
}

impl Roster {
    pub(super) fn slot(&self, agent: &str) -> Result<&Arc<Slot>> {
        self.agents.get(agent).ok_or_else(|| {
            let hint = suggestion(agent, self.agents.keys().map(String::as_str));
            let name = excerpt(agent);
            let message = format!("there is no agent `{}`{hint}", name.escape_debug());
            Error::new(ErrorKind::AgentNotFound, message)
        })
    }

    pub(super) fn policy_of(&self, agent: &AgentView) -> Policy {
        Policy {
            top_level: Some(Arc::clone(&self.top_level)),
            agent: Some(Arc::clone(agent.layer())),
            lock: self.lock.clone(),
        }
    }

    /// The agent's own tools and the global ones.
    pub(super) fn sources_of(&self, agent: &AgentView) -> Vec<Source> {
        let own = std::iter::once(agent.tools());
        own.chain(&self.globals).cloned().collect()
    }

    /// Hands the current policy to every set that is in use.
    pub(super) fn apply_policy(&self) {
        for slot in self.agents.values() {
            if let Some(tools) = slot.tools.get() {
                tools.catalog().set_policy(self.policy_of(&slot.agent));
            }
        }
    }

    /// The names of all servers, listed or not.
    pub(super) fn server_names(&self) -> BTreeSet<String> {
        let feeds = self.globals.iter().chain(&self.announced);
        let own = self.agents.values().flat_map(|slot| slot.servers.clone());
        feeds.filter_map(|it| it.feed.server()).chain(own).collect()
    }

    /// The program's own tools: those of each agent, and the global ones.
    pub(super) fn own_listings(&self) -> Vec<Listing> {
        let own = self.agents.values().map(|slot| slot.agent.tools());
        own.chain(&self.globals).map(Source::listing).collect()
    }

    /// Fails if the agent's own tools, the global ones and `more` cannot be in one set.
    pub(super) fn check_tool_names(&self, agent: &AgentView, more: Option<Source>) -> Result<()> {
        let sources = self.sources_of(agent).into_iter().chain(more);
        Catalog::new(sources.collect(), Policy::default())
            .map(drop)
            .map_err(|error| agent.blame(error))
    }

    /// Fails if a restriction of `layer` misses the servers or tools that it is written for.
    pub(super) fn check_top_level(&self, layer: &Layer) -> Result<()> {
        layer.check_server_names(&self.server_names())?;
        layer.check_own_tools(&self.own_listings())?;
        let in_use = self.agents.values().filter_map(|slot| slot.tools.get());
        in_use
            .flat_map(|tools| tools.catalog().sources())
            .chain(self.announced.iter().cloned())
            .try_for_each(|source| layer.check_server_tools(&source.listing()))
    }

    /// Fails if the restrictions on a new agent miss what they are written for. `sources` are all
    /// that it has.
    pub(super) fn check_newcomer(&self, slot: &Slot, sources: &[Source]) -> Result<()> {
        let (layer, mut servers) = (slot.agent.layer(), self.server_names());
        servers.extend(slot.servers.iter().cloned());
        layer.check_server_names(&servers)?;
        let mut own = self.own_listings();
        own.push(slot.agent.tools().listing());
        for layer in [&self.top_level, layer] {
            layer.check_own_tools(&own)?;
            for source in sources {
                layer.check_server_tools(&source.listing())?;
            }
        }
        Ok(())
    }

    pub(super) fn announce(&mut self, feed: ToolFeed) -> Result<()> {
        let mut servers = self.server_names();
        servers.extend(feed.server());
        self.top_level.check_server_names(&servers)?;
        self.announced
            .retain(|known| feed.server().is_none() || known.feed.server() != feed.server());
        self.announced.push(Source::new(feed, Origin::Tool));
        Ok(())
    }

    pub(super) fn withdraw(&mut self, feed: &ToolFeed) {
        self.announced.retain(|known| !known.feed.is(feed));
        self.remember(feed.server().as_slice());
    }

    /// Puts `slot` in the place of the agent `name`, or with `None` only removes that.
    pub(super) fn put(&mut self, name: &str, slot: Option<Arc<Slot>>) {
        let old = match slot {
            Some(slot) => self.agents.insert(name.to_owned(), slot),
            None => self.agents.remove(name),
        };
        self.remember(old.as_ref().map_or(&[], |old| &old.servers));
    }

    /// Keeps the names of servers that have gone while a top-level restriction has them, or that
    /// would look like a typo.
    fn remember(&mut self, gone: &[String]) {
        for server in gone {
            if self.top_level.names_server(server) && !self.server_names().contains(server) {
                let name_only = ToolFeed::of_server(server);
                self.announced.push(Source::new(name_only, Origin::Tool));
            }
        }
    }
}
