//! The plugin that connects servers and hands their tools to agents.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::{join_all, try_join_all};
use toolrack_core::{
    AgentView, Error, ErrorKind, Handle, Plugin, Result, Setup, SkillSource, ToolFeed,
};

use crate::reload::relist_doubtful;
use crate::settings::Settings;
use crate::{AgentServers, Connection, Connections, PLUGIN, Server};

/// Below the 30 or 60 seconds that clients give a request.
const OPTIONAL_WAIT: Duration = Duration::from_secs(20);

/// The plugin `mcp_client`: connects to [`Server`]s, and gives each agent the tools of those that
/// it [names](crate::servers).
///
/// A server's tool is called `<server>__<tool>`, and has the id
/// `plugin:mcp_client/<server>__<tool>`. The [crate's front page](crate) has an example.
#[derive(Debug, Default)]
#[must_use]
pub struct McpClient {
    servers: Vec<Server>,
    connections: Connections,
    optional_wait: Option<Duration>,
    inline_servers: Vec<Server>,
}

/// The servers, checked; those that sign for inline ones; and `optional_wait`.
type Parts = (Vec<Settings>, Vec<Server>, Duration);

impl McpClient {
    /// A client with no servers yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a server. All are connected side by side when the runtime starts.
    pub fn server(self, server: Server) -> Self {
        self.servers([server])
    }

    /// Adds servers.
    pub fn servers(mut self, servers: impl IntoIterator<Item = Server>) -> Self {
        self.servers.extend(servers);
        self
    }

    /// Gives the signers of `server` to each agent's [inline server](crate::External) that has its
    /// name and URL. An agent's own settings cannot hold a signer.
    pub fn sign_inline(mut self, server: Server) -> Self {
        self.inline_servers.push(server);
        self
    }

    /// How long the first listing, call or run waits for the first attempt of a server that is not
    /// [required](Server::required). The default is 20 seconds. See
    /// [`ToolSet::settled`](toolrack_core::ToolSet::settled).
    pub fn optional_wait(mut self, limit: Duration) -> Self {
        self.optional_wait = Some(limit);
        self
    }

    /// The connections, for their state and for changing the servers later. Take it before the
    /// plugin is handed to the runtime.
    pub fn connections(&self) -> Connections {
        self.connections.clone()
    }

    pub(crate) fn take_parts(&mut self) -> Result<Parts> {
        check_distinct(&self.servers)?;
        let checked: Result<_> = self.servers.drain(..).map(Server::check).collect();
        let inline = std::mem::take(&mut self.inline_servers);
        Ok((
            checked?,
            inline,
            self.optional_wait.unwrap_or(OPTIONAL_WAIT),
        ))
    }
}

#[async_trait]
impl Plugin for McpClient {
    fn name(&self) -> &str {
        PLUGIN
    }

    async fn init(&mut self, setup: &mut Setup) -> Result<()> {
        let (servers, inline, optional_wait) = self.take_parts()?;
        self.connections.open(setup.handle(), optional_wait, inline);
        let mut required = Vec::new();
        for settings in servers {
            let connection = Connection::start(settings, Some(setup.handle()));
            let feed = self.connections.insert(connection.clone(), |_| Ok(()))?;
            setup.announce_feed(feed.clone());
            if connection.is_required() {
                required.push(connection);
            } else {
                feed.unsettle(optional_wait);
            }
        }
        let started = try_join_all(required.iter().map(Connection::first_attempt)).await;
        if started.is_err() {
            self.close().await?;
        }
        started.map(drop)
    }

    fn check_agent(&self, agent: &AgentView) -> Result<()> {
        let config = AgentServers::of(agent)?;
        let mut names = config.named();
        self.connections.feeds(agent, &names)?;
        for external in &config.external {
            let place = format!("agent `{}`", agent.name());
            let name = external
                .server()
                .check()
                .map_err(|e| e.context(&place))?
                .name;
            // Permissions select by name, so it must mean the same server to every agent.
            if self.connections.has_server(agent, &name) || !names.insert(name.clone()) {
                let message = format!(
                    "{place}: the inline server `{name}` and another server would both give tools \
                     called `{name}__*`; rename one"
                );
                return Err(Error::new(ErrorKind::ToolNameCollision, message));
            }
        }
        Ok(())
    }

    fn server_names(&self, agent: &AgentView) -> Vec<String> {
        AgentServers::of(agent).unwrap_or_default().inline_names()
    }

    async fn ready(&self) -> Result<()> {
        let (runtime, all) = (self.connections.runtime()?, self.connections.all());
        let (required, optional): (Vec<_>, _) = all.into_iter().partition(Connection::is_required);
        relist_doubtful(&runtime, required.clone()).await;
        for connection in optional {
            let (handle, feed) = (runtime.clone(), self.connections.entry(connection.name()));
            runtime.spawn(settle(connection, feed.unzip().1, handle));
        }
        for connection in required {
            for agent in runtime.agents() {
                runtime.check_feed(&agent, &connection.feed())?;
            }
        }
        Ok(())
    }

    async fn resolve_agent_tools(&self, agent: &AgentView) -> Result<Vec<ToolFeed>> {
        let (config, runtime) = (AgentServers::of(agent)?, self.connections.runtime()?);
        let inline = config.external.iter().map(|it| self.connections.inline(it));
        let mut feeds = try_join_all(inline).await?;
        feeds
            .iter()
            .try_for_each(|feed| runtime.check_feed(agent, feed))?;
        feeds.extend(self.connections.feeds(agent, &config.named())?);
        Ok(feeds)
    }

    fn skill_sources(&self, agent: &AgentView) -> Result<Vec<Arc<dyn SkillSource>>> {
        let config = AgentServers::of(agent)?;
        let mut named = config.named();
        Ok(config
            .servers
            .iter()
            .filter_map(|name| self.connections.get(name))
            .filter(|connection| named.remove(connection.name()) && connection.gives_skills())
            .map(|connection| Arc::new(connection.skills()) as _)
            .collect())
    }

    async fn close(&self) -> Result<()> {
        join_all(self.connections.shut().iter().map(Connection::close)).await;
        Ok(())
    }
}

/// The program may still hold [`Connections`], which must not keep children alive.
impl Drop for McpClient {
    fn drop(&mut self) {
        self.connections
            .shut()
            .iter()
            .for_each(Connection::begin_close);
    }
}

/// Ends the wait for a server's tools with its first attempt.
async fn settle(connection: Connection, feed: Option<ToolFeed>, runtime: Handle) {
    let listed = async {
        connection.settled().await;
        relist_doubtful(&runtime, vec![connection]).await;
    };
    tokio::select! {
        () = listed => {}
        () = runtime.stopping() => {}
    }
    feed.iter().for_each(ToolFeed::settle);
}

/// Two servers with one clean name would inherit each other's permissions.
fn check_distinct(servers: &[Server]) -> Result<()> {
    let mut seen = HashMap::new();
    for server in servers {
        if let Some(first) = seen.insert(&server.name, &server.written_name) {
            let (second, name) = (&server.written_name, &server.name);
            let message = format!(
                "the servers {first:?} and {second:?} both come out as `{name}`; rename one"
            );
            return Err(Error::new(ErrorKind::InvalidName, message));
        }
    }
    Ok(())
}
