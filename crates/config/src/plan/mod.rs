//! A config with its references expanded, ready to start.

mod check;
mod declared;
mod gateway;
mod lock_review;
#[cfg(feature = "login")]
mod logins;
mod optional;
mod own_files;
mod planner;
#[cfg(feature = "serve")]
mod routes;
#[cfg(feature = "models")]
mod runs;

use std::collections::BTreeSet;
use std::fmt;
use std::mem::take;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::{OptionFuture, join_all};
use toolrack_core::{
    Agent, AuditFile, Cancellation, Error, ErrorKind, Lock, Permissions, Result, Runtime,
    RuntimeBuilder,
};
use toolrack_protocol_mcp_client::{Connection, McpClient, Server, State, Transport};

pub use check::ServerCheck;
pub use lock_review::LockReview;

use self::optional::FirstAttempts;
use crate::running::{Loaded, Running};
use crate::{Config, Scope};

type Addition = Box<dyn FnOnce(RuntimeBuilder) -> RuntimeBuilder + Send>;

/// A [`Scope`] of a config, with its references expanded. Nothing runs yet.
///
/// ```
/// use toolrack_config::{Config, Scope};
/// use toolrack_core::FnTool;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> toolrack_core::Result<()> {
/// let config = Config::parse("[agents.clock]", "toolrack.toml")?;
/// let noon = FnTool::new("now", "Tells the time.", |(), _call| async { Ok("noon") });
///
/// let plan = config.plan(&Scope::agent("clock")).await?;
/// let rack = plan.with(|builder| builder.tool(noon)).start().await?;
/// assert_eq!(rack.tools("clock").await?.list().len(), 1);
/// rack.stop().await
/// # }
/// ```
#[must_use]
pub struct Plan {
    config: Config,
    job: Job,
    /// What only a start can set up, such as the limits and the store.
    builder: RuntimeBuilder,
    pub(crate) permissions: Permissions,
    pub(crate) agents: Vec<(String, Agent)>,
    pub(crate) protected: Vec<PathBuf>,
    declared_servers: Vec<String>,
    servers: Vec<PlannedServer>,
    /// For each agent, its places in `servers`.
    grants: Vec<(String, Vec<usize>)>,
    /// Each agent and server for which `required` is checked only when that agent is used.
    needs: Vec<(String, String)>,
    lock: Option<Lock>,
    has_audit: bool,
    /// A gateway's: whether it asks its caller, and its `approval_wait`.
    approving: Option<(bool, Duration)>,
    #[cfg(feature = "api-key")]
    pub(crate) api_keys: Option<crate::sections::LiveKeys>,
    served_agent: String,
    additions: Vec<Addition>,
    cancellation: Cancellation,
    /// Whether the start waits for the first attempts of servers that are not `required`.
    waits_for_optional: bool,
    /// How long a caller's first request waits for them, where the file says.
    optional_wait: Option<Duration>,
}

/// What a plan is for, so that a reload can plan the same of another file.
#[derive(Clone)]
pub(crate) enum Job {
    Part(Scope),
    /// A gateway for this agent.
    Stdio(String),
    /// A gateway for local callers of any agent, started for this one.
    Shared(String),
    /// A gateway whose callers get this agent unless they have their own.
    #[cfg_attr(not(feature = "serve"), allow(dead_code))]
    Http(String),
}

struct PlannedServer {
    name: String,
    transport: Transport,
    required: bool,
    /// An agent's `external` entry, which the client connects on first use.
    inline: bool,
    downloads: bool,
    /// An error if one of its references could not be expanded.
    server: Result<Server>,
    #[cfg(feature = "login")]
    login: Option<logins::PlannedLogin>,
}

impl Plan {
    /// Adds what a file cannot say: plugins, tools, hooks, an approver. Plugins added here start
    /// after the file's.
    pub fn with(
        mut self,
        add: impl FnOnce(RuntimeBuilder) -> RuntimeBuilder + Send + 'static,
    ) -> Self {
        self.additions.push(Box::new(add));
        self
    }

    /// Makes [`start`](Self::start) wait for the first attempt of servers that are not
    /// `required` too. A short job wants that, so that it sees every tool that can be had. By default
    /// the first listing, call or run waits instead, for the `optional_wait` of `[serve]`.
    pub fn wait_for_optional(mut self, wait: bool) -> Self {
        self.waits_for_optional = wait;
        self
    }

    /// Makes [`check`](Self::check) [download](Server::download) the package of each sandboxed server
    /// that fails, and try it again.
    pub fn download(mut self, download: bool) -> Self {
        self.servers
            .iter_mut()
            .for_each(|it| it.downloads = download);
        self
    }

    /// Leaves `[audit]` out, for a job that makes no calls. It then needs no right to write the
    /// file, and does not make it.
    pub fn without_audit(mut self) -> Self {
        self.has_audit = false;
        self
    }

    /// Lets `cancellation` end [`start`](Self::start) and [`check`](Self::check) early, with
    /// [`ErrorKind::Cancelled`]. It has no effect on a runtime that has started.
    pub fn cancellation(mut self, cancellation: Cancellation) -> Self {
        self.cancellation = cancellation;
        self
    }

    /// The agent to give the MCP server, which adds those of `[serve] agents` for each caller.
    pub fn served_agent(&self) -> &str {
        &self.served_agent
    }

    /// Starts the runtime.
    ///
    /// A reference that could not be expanded fails the start if its server is `required`.
    /// Otherwise that server is left out, with a warning.
    pub async fn start(mut self) -> Result<Runtime> {
        let (loaded, client) = (self.loaded(), self.client()?);
        let (connections, audit) = (client.connections(), self.open_audit());
        let audit = tokio::select! {
            file = audit => file?,
            () = self.cancellation.cancelled() => return Err(cancelled()),
        };
        self.set_approving();
        let first_attempts = self
            .waits_for_optional
            .then(|| FirstAttempts(connections.clone()));
        let (builder, added_permissions) = self.take_builder(|builder| {
            let mut builder = builder.plugin(client);
            builder = first_attempts
                .into_iter()
                .fold(builder, RuntimeBuilder::plugin);
            builder = audit.into_iter().fold(builder, RuntimeBuilder::audit);
            loaded
                .lock
                .iter()
                .cloned()
                .fold(builder, RuntimeBuilder::lock)
        });
        let builder = builder.extension(Running {
            job: self.job,
            connections: connections.clone(),
            added_permissions,
            #[cfg(feature = "api-key")]
            api_keys: self.api_keys,
            loaded: tokio::sync::watch::Sender::new(loaded.into()),
            reloading: Default::default(),
        });

        // Kept alive past a cancellation: dropping it would kill the children outright.
        let mut starting = std::pin::pin!(builder.start());
        let runtime = tokio::select! {
            started = &mut starting => started?,
            () = self.cancellation.cancelled() => {
                join_all(connections.all().iter().map(Connection::close)).await;
                return Err(cancelled());
            }
        };
        connections.all().iter().for_each(log_if_ready);
        Ok(runtime)
    }

    /// Its servers, but for those whose references could not be expanded.
    pub fn servers(&self) -> impl Iterator<Item = &Server> {
        self.servers.iter().flat_map(|planned| &planned.server)
    }

    fn require_only_for(&mut self, first: &str) {
        let own = self
            .grants
            .iter()
            .filter(|it| it.0 == first)
            .flat_map(|it| &it.1);
        let own = BTreeSet::from_iter(own);
        let others = self
            .grants
            .iter()
            .flat_map(|(agent, places)| places.iter().map(move |place| (agent, *place)));
        let others = Vec::from_iter(
            others.filter(|(_, place)| !own.contains(place) && self.servers[*place].required),
        );
        for (agent, place) in others {
            self.servers[place].required = false;
            self.needs
                .push((agent.clone(), self.servers[place].name.clone()));
        }
    }

    /// The builder with the file's parts, those of `own`, and then the program's. It also gives
    /// the permissions among the program's.
    fn take_builder(
        &mut self,
        own: impl FnOnce(RuntimeBuilder) -> RuntimeBuilder,
    ) -> (RuntimeBuilder, Permissions) {
        let mut builder = own(take(&mut self.builder));
        builder = self
            .agents
            .drain(..)
            .fold(builder, |it, (_, agent)| it.agent(agent));
        builder = self
            .protected
            .drain(..)
            .fold(builder, RuntimeBuilder::protect);
        builder = self
            .additions
            .drain(..)
            .fold(builder, |builder, add| add(builder));
        let added = builder.take_permissions();
        let builder = builder.permissions(take(&mut self.permissions));
        (builder.permissions(added.clone()), added)
    }

    pub(crate) fn client(&mut self) -> Result<McpClient> {
        let mut client = McpClient::new();
        if let Some(limit) = self.optional_wait {
            client = client.optional_wait(limit);
        }
        // A job that has only one server has nothing to go on with.
        let waits_for_login = self.approving.is_some() || self.servers.len() > 1;
        for planned in self.servers.drain(..) {
            match planned.server {
                Ok(server) if planned.inline => client = client.sign_inline(server),
                Ok(server) => {
                    let server = server.required(planned.required);
                    client = client.server(server.wait_for_login(waits_for_login));
                }
                Err(error) if planned.required => return Err(error),
                Err(error) => tracing::warn!("leaving out {error:#}"),
            }
        }
        Ok(client)
    }

    /// Planning makes no file, so this comes later.
    pub(crate) fn open_audit(&self) -> impl Future<Output = Result<Option<AuditFile>>> + use<> {
        let section = self
            .config
            .document
            .audit
            .clone()
            .filter(|_| self.has_audit);
        let expand = self.config.expander.clone();
        async move {
            OptionFuture::from(section.as_ref().map(|it| it.open(&expand)))
                .await
                .transpose()
        }
    }

    pub(crate) fn set_approving(&self) {
        #[cfg(feature = "mcp-server")]
        if let Some((asks_caller, wait)) = self.approving {
            use toolrack_protocol_mcp_server::Decider::{Caller, Operator};
            let approving = &self.config.approving;
            approving.set_ask(if asks_caller { Caller } else { Operator });
            approving.set_wait(wait);
        }
    }

    pub(crate) fn loaded(&self) -> Loaded {
        let error_of = |it: &PlannedServer| Some((it.name.clone(), it.server.clone().err()?));
        Loaded {
            config: self.config.clone(),
            lock: self.lock.clone(),
            agents: self.agents.iter().map(|(name, _)| name.clone()).collect(),
            declared_servers: self.declared_servers.clone(),
            needs: self.needs.clone(),
            is_restricted: Default::default(),
            left_out: self.servers.iter().filter_map(error_of).collect(),
        }
    }
}

fn log_if_ready(connection: &Connection) {
    let status = connection.status();
    if status.state() == State::Ready {
        let (protocol, tools) = (status.protocol(), status.tool_count());
        tracing::info!(protocol, tools, "server `{}` is ready", connection.name());
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let servers: Vec<_> = self.servers.iter().map(|server| &server.name).collect();
        f.debug_struct("Plan")
            .field("servers", &servers)
            .finish_non_exhaustive()
    }
}

fn cancelled() -> Error {
    Error::new(
        ErrorKind::Cancelled,
        "stopped while the servers were starting",
    )
}
