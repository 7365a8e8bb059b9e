//! Trying every server of a plan, whatever happens to the others.

use futures_util::future::join_all;
#[cfg(feature = "login")]
use toolrack_auth_oauth2::LoginStatus;
use toolrack_core::{
    AgentView, Cancellation, Error, Lock, Plugin, Result, RuntimeBuilder, Setup, ToolFeed, ToolSet,
    Verdict, async_trait,
};
use toolrack_protocol_mcp_client::{Connection, Sandbox, Status, Transport};
#[cfg(feature = "mcp-server")]
use toolrack_protocol_mcp_server::why_unlisted;

use super::{Plan, PlannedServer, cancelled};
use crate::MCP_CLIENT;

/// What came of connecting to one server.
#[derive(Debug, Clone)]
pub struct ServerCheck {
    name: String,
    transport: Transport,
    outcome: Result<Status>,
    sandbox: Option<Sandbox>,
    /// Its tools, prompts and instructions, as a lock would have them.
    offered: Lock,
    read_only: Vec<String>,
    tokens: usize,
    withheld: Vec<String>,
    unusable: Vec<(String, String)>,
    held_back: Vec<(String, String)>,
    #[cfg(feature = "login")]
    login: Option<LoginStatus>,
}

impl ServerCheck {
    /// The server's name, as it starts the names of its tools.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The transport in use or, after a failure, the one that was configured.
    pub fn transport(&self) -> Transport {
        self.outcome
            .as_ref()
            .map_or(self.transport, Status::transport)
    }

    /// The connection's status once its tools were listed, or why there was none.
    pub fn outcome(&self) -> Result<&Status, &Error> {
        self.outcome.as_ref()
    }

    /// What confines it, if anything does.
    pub fn sandbox(&self) -> Option<&Sandbox> {
        self.sandbox.as_ref()
    }

    /// The server's own names for the tools that it marks read-only, and that its table lets run
    /// unasked.
    pub fn read_only_tools(&self) -> &[String] {
        &self.read_only
    }

    /// About how many tokens its tools' definitions cost a model.
    pub fn tokens(&self) -> usize {
        self.tokens
    }

    /// What is new or has changed since the lock file was written: its tools by name, and
    /// `prompt:NAME` and `instructions:SERVER`.
    pub fn withheld(&self) -> &[String] {
        &self.withheld
    }

    /// The tools that are not listed, or not by the gateway, each with the reason.
    pub fn unusable(&self) -> &[(String, String)] {
        &self.unusable
    }

    /// The agents that do not get its prompts or resources for want of an `offer`, each with words
    /// that say what and why.
    pub fn held_back(&self) -> &[(String, String)] {
        &self.held_back
    }

    /// Its stored log-in. Whether that still holds shows in the [`outcome`](Self::outcome).
    #[cfg(feature = "login")]
    pub fn login(&self) -> Option<&LoginStatus> {
        self.login.as_ref()
    }

    pub(super) fn offered(&self) -> Option<&Lock> {
        self.outcome.is_ok().then_some(&self.offered)
    }
}

impl Plan {
    /// Connects to every server at once, closes them again, and reports on each, sorted by name.
    ///
    /// A server that fails is in the report, as is one whose tools a restriction misses. An `Err`
    /// is another mistake in the agents or permissions. Selectors that may harmlessly match no tool
    /// are logged as warnings.
    pub async fn check(mut self) -> Result<Vec<ServerCheck>> {
        let inline = Vec::from_iter(self.servers.iter().map(|server| server.inline));
        let (mut report, connections) = attempt_all(
            std::mem::take(&mut self.servers),
            self.lock.as_ref(),
            &self.cancellation,
        )
        .await;

        let stand_in = StandIn {
            feeds: connections
                .iter()
                .map(|c| c.as_ref().map(Connection::feed))
                .collect(),
            inline,
            grants: std::mem::take(&mut self.grants),
        };
        let (builder, _) = self.take_builder(|builder| builder.plugin(stand_in.clone()));
        let checked = if self.cancellation.is_cancelled() {
            Err(cancelled())
        } else {
            check_agents(builder, &stand_in, &mut report).await
        };
        join_all(connections.iter().flatten().map(Connection::close)).await;

        report.sort_by(|a, b| a.name.cmp(&b.name));
        checked.map(|()| report)
    }
}

/// Connects to `servers` at once. Both lists are in their order.
pub(super) async fn attempt_all(
    servers: Vec<PlannedServer>,
    lock: Option<&Lock>,
    cancellation: &Cancellation,
) -> (Vec<ServerCheck>, Vec<Option<Connection>>) {
    let attempts = servers
        .into_iter()
        .map(|planned| attempt(planned, lock, cancellation));
    join_all(attempts).await.into_iter().unzip()
}

async fn attempt(
    planned: PlannedServer,
    lock: Option<&Lock>,
    cancellation: &Cancellation,
) -> (ServerCheck, Option<Connection>) {
    let connecting = async {
        let server = planned.server.clone()?.reconnect(false);
        let connection = server.clone().connect().await;
        if connection.is_ok() || !planned.downloads {
            return connection;
        }
        let download = server.clone().download().await;
        // A server that has come may still have failed, for want of its paths.
        server.connect().await.inspect_err(|_| {
            if let Err(error) = download {
                tracing::warn!("while downloading: {error:#}");
            }
        })
    };
    let connection = tokio::select! {
        connection = connecting => connection,
        () = cancellation.cancelled() => Err(cancelled()),
    };
    let (mut offered, mut unusable, mut read_only) = (Lock::new(), Vec::new(), Vec::new());
    let mut tokens = 0;
    let outcome = connection.as_ref().map_err(Error::clone).and_then(|open| {
        // This fails for names that collide.
        let tools = open.tools()?.list();
        tokens = tools.iter().map(toolrack_search::tokens).sum();
        unusable.extend_from_slice(open.status().unusable_tools());
        unusable.extend(tools.iter().filter_map(|tool| {
            let (name, why) = tool.definition().original_name().zip(why_unlisted(tool))?;
            Some((name.to_owned(), format!("by the gateway, since {why}")))
        }));
        let unasked = tools.iter().filter(|tool| tool.verdict() == Verdict::Allow);
        let harmless = unasked
            .map(|tool| tool.definition())
            .filter(|it| it.is_read_only());
        read_only.extend(harmless.filter_map(|it| it.original_name().map(String::from)));
        offered.add_feed(&open.feed());
        Ok(open.status())
    });
    let check = ServerCheck {
        #[cfg(feature = "login")]
        login: planned.login_status().await,
        withheld: lock.map_or_else(Vec::new, |lock| withheld(lock, &offered, &planned.name)),
        sandbox: planned
            .server
            .iter()
            .find_map(|it| it.confinement().cloned()),
        name: planned.name,
        transport: planned.transport,
        outcome,
        offered,
        read_only,
        tokens,
        unusable,
        held_back: Vec::new(),
    };
    (check, connection.ok())
}

#[cfg(not(feature = "mcp-server"))]
fn why_unlisted(_tool: &toolrack_core::ListedTool) -> Option<&'static str> {
    None
}

/// The tools that `offered` would add to `lock`. What only the lock has withholds nothing.
fn withheld(lock: &Lock, offered: &Lock, server: &str) -> Vec<String> {
    let mut locked = Lock::new();
    locked.add_server_from(lock, server);
    let mut both = locked.clone();
    both.add_server_from(offered, server);
    let changes = locked.changes_to(&both).into_iter();
    changes.map(|change| change.tool().to_owned()).collect()
}

async fn check_agents(
    builder: RuntimeBuilder,
    servers: &StandIn,
    report: &mut [ServerCheck],
) -> Result<()> {
    let runtime = builder.start().await?;
    let mut resolved = Ok(());
    for view in runtime.agents() {
        let (agent, mut fits) = (view.name(), true);
        for (place, feed) in servers.feeds.iter().enumerate() {
            let applies = !servers.inline[place] || servers.granted(agent).any(|it| it == place);
            if let Some(feed) = feed.as_ref().filter(|_| applies)
                && let Err(mistake) = runtime.handle().check_feed(&view, feed)
            {
                (report[place].outcome, fits) = (Err(mistake), false);
            }
        }
        if fits {
            let tools = runtime.tools(agent).await;
            for (server, what) in tools.iter().flat_map(ToolSet::held_back) {
                if let Some(place) = servers.granted(agent).find(|&it| report[it].name == server) {
                    report[place].held_back.push((agent.to_owned(), what));
                }
            }
            resolved = resolved.and(tools.map(drop));
        }
    }
    resolved.and(runtime.stop().await)
}

/// Takes the MCP client's place, to give agents the tools of connections that are already open.
#[derive(Clone)]
struct StandIn {
    feeds: Vec<Option<ToolFeed>>,
    /// Whether each is an agent's own, whose name may mean another server to other agents.
    inline: Vec<bool>,
    grants: Vec<(String, Vec<usize>)>,
}

impl StandIn {
    fn granted(&self, agent: &str) -> impl Iterator<Item = usize> {
        let grant = self.grants.iter().filter(move |(name, _)| name == agent);
        grant.flat_map(|(_, places)| places).copied()
    }
}

#[async_trait]
impl Plugin for StandIn {
    fn name(&self) -> &str {
        MCP_CLIENT
    }

    async fn init(&mut self, setup: &mut Setup) -> Result<()> {
        for feed in self.feeds.iter().flatten() {
            setup.announce_feed(feed.clone());
        }
        Ok(())
    }

    async fn resolve_agent_tools(&self, agent: &AgentView) -> Result<Vec<ToolFeed>> {
        let places = self.granted(agent.name());
        Ok(places
            .filter_map(|place| self.feeds[place].clone())
            .collect())
    }
}
