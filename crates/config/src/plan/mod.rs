//! A config with its references expanded, ready to start.

mod check;
mod declared;
mod gateway;
mod lock_review;
#[cfg(feature = "login")]
mod logins;
mod optional;
mod planner;
#[cfg(feature = "serve")]
mod routes;
#[cfg(feature = "models")]
mod runs;

use std::fmt;
use std::time::Duration;

use futures_util::future::join_all;
use toolrack_core::{Cancellation, Error, ErrorKind, Lock, Result, Runtime, RuntimeBuilder};
use toolrack_protocol_mcp_client::{Connection, McpClient, Server, State, Transport};

pub use check::ServerCheck;
pub use lock_review::LockReview;

use self::optional::FirstAttempts;
use crate::sections::AuditSection;
use crate::text::Expander;

type Addition = Box<dyn FnOnce(RuntimeBuilder) -> RuntimeBuilder + Send>;

/// A [`Scope`](crate::Scope) of a config, with its references expanded. Nothing runs yet.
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
    /// Agents, permissions, limits and the store.
    builder: RuntimeBuilder,
    servers: Vec<PlannedServer>,
    /// For each agent, its places in `servers`.
    grants: Vec<(String, Vec<usize>)>,
    lock: Option<Lock>,
    /// Opened by the start, so that planning makes no file.
    audit: Option<(AuditSection, Expander)>,
    served_agent: String,
    additions: Vec<Addition>,
    cancellation: Cancellation,
    /// Whether the start waits for the first attempts of servers that are not `required`.
    waits_for_optional: bool,
    /// How long a caller's first request waits for them, where the file says.
    optional_wait: Option<Duration>,
    is_gateway: bool,
}

struct PlannedServer {
    name: String,
    transport: Transport,
    required: bool,
    /// An agent's `external` entry, which the client connects on first use.
    inline: bool,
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

    /// Leaves `[audit]` out, for a job that makes no calls. It then needs no right to write the
    /// file, and does not make it.
    pub fn without_audit(mut self) -> Self {
        self.audit = None;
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
    pub async fn start(self) -> Result<Runtime> {
        let mut client = McpClient::new();
        if let Some(limit) = self.optional_wait {
            client = client.optional_wait(limit);
        }
        // A job that has only one server has nothing to go on with.
        let waits_for_login = self.is_gateway || self.servers.len() > 1;
        for planned in self.servers {
            match planned.server {
                Ok(server) if planned.inline => client = client.sign_inline(server),
                Ok(server) => {
                    let transport = planned.transport.as_str();
                    tracing::info!(transport, "starting server `{}`", planned.name);
                    let server = server.required(planned.required);
                    client = client.server(server.wait_for_login(waits_for_login));
                }
                Err(error) if planned.required => return Err(error),
                Err(error) => tracing::warn!("leaving out {error:#}"),
            }
        }
        let connections = client.connections();
        let mut builder = self.builder.plugin(client);
        if self.waits_for_optional {
            builder = builder.plugin(FirstAttempts(connections.clone()));
        }
        if let Some(lock) = self.lock {
            builder = builder.lock(lock);
        }
        if let Some((audit, expand)) = &self.audit {
            builder = tokio::select! {
                file = audit.open(expand) => builder.audit(file?),
                () = self.cancellation.cancelled() => return Err(cancelled()),
            };
        }
        let builder = self
            .additions
            .into_iter()
            .fold(builder, |builder, add| add(builder));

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
