//! The connections of one runtime, which can be swapped while agents use them.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use toolrack_core::{AgentView, Error, ErrorKind, Handle, Result, Secret, ToolFeed};

use crate::connection::WeakConnection;
use crate::reload::{Feeds, Staged};
use crate::{AgentServers, Connection, External, Server, clean_name};

/// The connections of one [`McpClient`](crate::McpClient). It is empty until the runtime starts.
/// Clones share the list.
#[derive(Clone, Default)]
pub struct Connections(Arc<Mutex<Pool>>);

#[derive(Default)]
struct Pool {
    /// `None` before the start and after the stop.
    runtime: Option<Handle>,
    optional_wait: Duration,
    configured: Vec<Connection>,
    /// What agents draw on. Each follows the connection that has its name now.
    feeds: Feeds,
    /// Those that a reload has replaced, for as long as some agent still draws on them.
    former_feeds: Vec<(String, ToolFeed)>,
    /// These last for as long as an agent has them.
    inline: HashMap<[u8; 32], WeakConnection>,
    /// Where inline servers get their signers.
    signed_inline: Vec<Server>,
    /// Replaced or removed, and perhaps still finishing calls.
    retired: Vec<Connection>,
}

impl Connections {
    /// The connection to the configured server `name`.
    pub fn get(&self, name: &str) -> Option<Connection> {
        let (name, pool) = (clean_name(name), self.0.lock());
        pool.configured.iter().find(|it| it.name() == name).cloned()
    }

    /// The configured servers in their order, then the inline ones that are in use.
    pub fn all(&self) -> Vec<Connection> {
        let pool = self.0.lock();
        let mut inline = Vec::from_iter(pool.inline.values().filter_map(WeakConnection::upgrade));
        inline.sort_by(|a, b| a.name().cmp(b.name()));
        [pool.configured.clone(), inline].concat()
    }

    /// Adds `server` to the running runtime, or replaces the one of its name. Agents that name it
    /// get the new tools, and calls in flight finish on the old connection.
    ///
    /// It is connected and checked first, and a failure changes nothing. One that is not
    /// [required](Server::required) is taken even if it is down.
    pub async fn set(&self, server: Server) -> Result<Connection> {
        let runtime = self.runtime()?;
        let connection = Connection::start(server.check()?, Some(runtime.clone()));
        let (name, wait) = (connection.name(), self.0.lock().optional_wait);
        match connection.is_required() {
            true => connection.first_attempt().await?,
            false => drop(tokio::time::timeout(wait, connection.settled()).await),
        }
        for agent in runtime.agents() {
            let config = AgentServers::of(&agent)?;
            if config.inline_names().iter().any(|inline| inline == name) {
                let agent = agent.name();
                let message = format!("agent `{agent}` has an inline server `{name}`; rename one");
                return Err(Error::new(ErrorKind::ToolNameCollision, message));
            } else if config.named().contains(name) {
                runtime.check_feed(&agent, &connection.feed())?;
                runtime.check_tool_names(&agent, &connection.feed())?;
            }
        }
        self.insert(connection.clone(), |feed| runtime.announce_feed(feed))?;
        Ok(connection)
    }

    /// Takes the server `name` from every agent, until one of that name is set again. It closes once
    /// its calls in flight have ended, or when you [close](Connection::close) what is returned.
    pub fn remove(&self, name: &str) -> Option<Connection> {
        let (name, runtime) = (clean_name(name), self.runtime().ok()?);
        let agents = runtime.agents();
        let configs = agents.iter().flat_map(AgentServers::of);
        let named = BTreeSet::from_iter(configs.flat_map(|config| config.named()));
        let pool = &mut *self.0.lock();
        pool.feeds.get(&name)?;
        pool.lead(&name, None);
        let removed = pool.retire(&name);
        let is_connected = |name: &str| pool.configured.iter().any(|it| it.name() == name);
        // The feed of a removed server is kept while an agent names it, or one being added has it.
        pool.feeds.retain(|name, feed| {
            let is_wanted = named.contains(name) || is_connected(name);
            is_wanted || runtime.withdraw_feed(feed).is_err() || feed.is_shared()
        });
        removed
    }

    pub(crate) fn open(
        &self,
        runtime: Handle,
        optional_wait: Duration,
        signed_inline: Vec<Server>,
    ) {
        let mut pool = self.0.lock();
        (pool.runtime, pool.optional_wait) = (Some(runtime), optional_wait);
        pool.signed_inline = signed_inline;
    }

    /// Takes no more connections, and gives all that may be open.
    pub(crate) fn shut(&self) -> Vec<Connection> {
        self.0.lock().runtime = None;
        [self.all(), self.0.lock().retired.clone()].concat()
    }

    pub(crate) fn runtime(&self) -> Result<Handle> {
        self.0.lock().runtime()
    }

    /// Puts `connection` behind the feed of its name, and gives that, unless `announce` refuses it.
    pub(crate) fn insert(
        &self,
        connection: Connection,
        announce: impl FnOnce(ToolFeed) -> Result<()>,
    ) -> Result<ToolFeed> {
        let mut pool = self.0.lock();
        pool.runtime()?;
        let name = connection.name();
        let known = pool.feeds.get(name).cloned();
        let feed = known.unwrap_or_else(|| ToolFeed::of_server(name));
        announce(feed.clone())?;
        pool.feeds.insert(name.to_owned(), feed.clone());
        // In this order, a call that the old connection turns away finds the new one.
        pool.lead(name, Some(&connection));
        pool.retire(connection.name());
        pool.configured.push(connection);
        Ok(feed)
    }

    pub(crate) fn names(&self) -> Vec<String> {
        let pool = self.0.lock();
        pool.configured.iter().map(|it| it.name().into()).collect()
    }

    /// The connection to the configured server `name`, and the feed that follows it.
    pub(crate) fn entry(&self, name: &str) -> Option<(Connection, ToolFeed)> {
        Some((self.get(name)?, self.0.lock().feeds.get(name)?.clone()))
    }

    pub(crate) fn sign_inline_too(&self, servers: &[Server]) {
        self.0.lock().signed_inline.extend_from_slice(servers);
    }

    /// Ends a reload, whose agents have their `feeds` already.
    pub(crate) fn replace_all(
        &self,
        connections: Vec<Connection>,
        feeds: Feeds,
        signed_inline: Vec<Server>,
    ) -> Result<()> {
        let pool = &mut *self.0.lock();
        pool.runtime()?;
        for (name, old) in std::mem::replace(&mut pool.feeds, feeds) {
            let next = connections.iter().find(|it| it.name() == name);
            if !next.is_some_and(|next| pool.configured.iter().any(|it| it.is(next))) {
                pool.former_feeds.push((name.clone(), old));
                pool.lead_former(&name, next);
                pool.retire(&name);
            }
        }
        (pool.configured, pool.signed_inline) = (connections, signed_inline);
        Ok(())
    }

    pub(crate) fn has_server(&self, agent: &AgentView, name: &str) -> bool {
        staged(agent).map_or_else(|| self.get(name).is_some(), |it| it.contains_key(name))
    }

    /// The feeds of the configured servers `names`, which `agent` asks for.
    pub(crate) fn feeds(
        &self,
        agent: &AgentView,
        names: &BTreeSet<String>,
    ) -> Result<Vec<ToolFeed>> {
        let pool = self.0.lock();
        let unknown = |name| {
            let known = match Vec::from_iter(pool.configured.iter().map(Connection::name)) {
                none if none.is_empty() => "there are none".to_owned(),
                names => format!("there are: {}", names.join(", ")),
            };
            let agent = agent.name();
            let message = format!("agent `{agent}` names the unknown server {name:?}; {known}");
            Error::new(ErrorKind::InvalidConfig, message)
        };
        let staged = staged(agent);
        let feeds = staged.as_deref().unwrap_or(&pool.feeds);
        let feed = |name| feeds.get(name).cloned().ok_or_else(|| unknown(name));
        names.iter().map(feed).collect()
    }

    /// The feed of the shared connection to an inline server. One that has failed is replaced.
    pub(crate) async fn inline(&self, server: &External) -> Result<ToolFeed> {
        let connection = {
            let mut pool = self.0.lock();
            let runtime = pool.runtime()?;
            pool.inline
                .retain(|_, known| known.upgrade().is_some_and(|it| !it.has_given_up()));
            let known = pool.inline.get(&server.identity());
            match known.and_then(WeakConnection::upgrade) {
                Some(known) => known,
                None => {
                    let settings = pool.signed(server.server()).check()?;
                    let fresh = Connection::start(settings, Some(runtime));
                    pool.inline.insert(server.identity(), fresh.downgrade());
                    fresh
                }
            }
        };
        connection.first_attempt().await?;
        Ok(connection.feed())
    }
}

impl Pool {
    fn runtime(&self) -> Result<Handle> {
        let not_running = || Error::new(ErrorKind::NotRunning, "the MCP client is not running");
        self.runtime.clone().ok_or_else(not_running)
    }

    fn signed(&self, mut inline: Server) -> Server {
        let url = inline.url().map(Secret::expose);
        let is_same = |it: &&Server| it.name == inline.name && it.url().map(Secret::expose) == url;
        if let Some(known) = self.signed_inline.iter().rfind(is_same) {
            inline.http.signers.clone_from(&known.http.signers);
        }
        inline
    }

    /// Has all who draw on the server `name` follow `connection`.
    fn lead(&mut self, name: &str, connection: Option<&Connection>) {
        if let Some(feed) = self.feeds.get(name) {
            feed.follow(connection.map(Connection::feed).as_ref());
        }
        self.lead_former(name, connection);
    }

    fn lead_former(&mut self, name: &str, connection: Option<&Connection>) {
        self.former_feeds.retain(|(_, feed)| feed.is_shared());
        for (_, feed) in self.former_feeds.iter().filter(|it| it.0 == name) {
            feed.follow(connection.map(Connection::feed).as_ref());
        }
    }

    fn retire(&mut self, name: &str) -> Option<Connection> {
        let place = self.configured.iter().position(|it| it.name() == name)?;
        let connection = self.configured.remove(place);
        connection.retire();
        self.retired.retain(|old| !old.has_ended());
        self.retired.push(connection.clone());
        Some(connection)
    }
}

fn staged(agent: &AgentView) -> Option<Arc<Feeds>> {
    agent.extension::<Staged>()?.0.upgrade()
}

impl fmt::Debug for Connections {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.all()).finish()
    }
}
