//! The agents of a runtime and the policy over them, which can change while it runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use super::view::AgentView;
use crate::policy::{Layer, Listing, Policy, Watchlist};
use crate::registry::{Catalog, Source};
use crate::text::{excerpt, suggestion};
use crate::{Error, ErrorKind, Lock, Origin, Permissions, Result, ToolFeed, ToolSet};

#[derive(Clone)]
pub(super) struct Roster {
    pub(super) agents: BTreeMap<String, Arc<Slot>>,
    pub(super) top_level: Arc<Layer>,
    pub(super) restrictions: Vec<Arc<Restriction>>,
    pub(super) lock: Option<Arc<Lock>>,
    pub(super) watchlist: Arc<Watchlist>,
    /// What every agent has.
    pub(super) globals: Vec<Source>,
    /// What only some agents have.
    pub(super) announced: Vec<Source>,
}

/// Permissions that hold on top of an agent's, or with none of the top level's.
pub(super) struct Restriction {
    agent: Option<String>,
    written: Permissions,
    layer: Arc<Layer>,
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

    /// The set of `agent`, if that has been used.
    pub(super) fn tools_of(&self, agent: &str) -> Option<&ToolSet> {
        self.agents.get(agent)?.tools.get()
    }

    pub(super) fn restrict(&mut self, agent: Option<&str>, written: Permissions) -> Result<()> {
        let place = match agent {
            Some(name) => format!("agents.{}.permissions", self.slot(name)?.agent.name()),
            None => "permissions".to_owned(),
        };
        let layer = Arc::new(Layer::compile(&written, &place)?);
        if let Err(mistake) = self.check_layer(&layer) {
            tracing::warn!("{mistake}");
        }
        let agent = agent.map(str::to_owned);
        self.restrictions
            .retain(|old| old.agent != agent || !written.covers(&old.written));
        self.restrictions.push(Arc::new(Restriction {
            agent,
            written,
            layer,
        }));
        self.apply_policy();
        Ok(())
    }

    pub(super) fn lift_restrictions(&mut self, agent: Option<&str>) {
        self.restrictions.retain(|it| it.agent.as_deref() != agent);
    }

    pub(super) fn policy_of(&self, agent: &AgentView) -> Policy {
        let binds = |it: &&Arc<Restriction>| it.agent.as_ref().is_none_or(|it| it == agent.name());
        let further = self.restrictions.iter().filter(binds);
        let further = further.map(|it| (Arc::clone(&it.layer), it.agent.is_some()));
        Policy {
            further: further.collect(),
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

    pub(super) fn renew_watchlist(&self) {
        let own = self.agents.values().map(|slot| slot.agent.layer());
        let further = self.restrictions.iter().map(|it| &it.layer);
        let layers = own.chain(further).chain([&self.top_level]);
        self.watchlist.set(layers.map(Arc::as_ref));
    }

    /// Hands the current policy to every set that is in use.
    pub(super) fn apply_policy(&self) {
        self.renew_watchlist();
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
    pub(super) fn check_layer(&self, layer: &Layer) -> Result<()> {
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
        let (layer, own) = (slot.agent.layer(), self.own_listings());
        layer.check_server_names(&self.server_names())?;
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
        self.lift_restrictions(Some(name));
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
