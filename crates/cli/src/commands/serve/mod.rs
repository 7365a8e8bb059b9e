//! `toolrack serve`

mod following;
#[cfg(unix)]
pub(super) mod shared;

use std::io::{self, IsTerminal};
use std::time::Duration;

use toolrack_config::Plan;
use toolrack_core::{Cancellation, Error, ErrorKind, Result, Runtime};
use toolrack_http::{Host, Route};
use toolrack_protocol_mcp_server::McpServer;

use self::following::Following;
use super::Invocation;
use crate::options::Serve;
use crate::signals::unless_stopped;
use crate::terminal::{self, Level};

/// How long a stdio client has to read its last answers once the calls have drained.
const LAST_ANSWERS_TIMEOUT: Duration = Duration::from_secs(5);

const TASK_LOG_INTERVAL: Duration = Duration::from_secs(1);

pub(super) async fn run(invocation: &Invocation<'_>, options: &Serve) -> Result<()> {
    match &options.http {
        Some(address) => over_http(invocation, address).await,
        None if options.shared => on_unix!(shared::join(invocation)),
        None => over_stdio(invocation).await,
    }
}

async fn over_http(invocation: &Invocation<'_>, address: &str) -> Result<()> {
    #[cfg(unix)]
    raise_open_files_limit();
    let (agent, stop) = (invocation.agent(), invocation.stop);
    let host = match address.parse::<u16>() {
        Ok(port) => Host::bind(format_args!("127.0.0.1:{port}")),
        Err(_) => Host::bind(address),
    };
    let listening = host.handle();
    let following = Following::prepare(invocation, "http", 0);
    let plan = prepare(invocation, invocation.config.plan_http(agent, host)).await?;
    let server = (invocation.config).limit_mcp_server(McpServer::agent(plan.served_agent()));
    let plan = plan.with(|builder| builder.plugin(server));
    let job = async |runtime: &Runtime| {
        // A mistake in an agent's servers should fail now, and not at the first request.
        for agent in runtime.agents() {
            unless_stopped(stop, runtime.tools(agent.name())).await?;
        }
        let _following = following.start(runtime);
        if let Some(address) = listening.address() {
            for route in runtime.handle().contributions::<Route>() {
                if route.path() != "/mcp" {
                    terminal::write_stderr(&format!("serving {}\n", route.path()));
                }
            }
            terminal::write_stderr(&format!("listening on http://{address}/mcp\n"));
        }
        tokio::select! {
            () = stop.cancelled() => {}
            () = log_tasks() => {}
        }
        Ok(())
    };
    invocation.with_runtime(plan, job).await
}

/// The usual soft limit of 1,024 is far below what `max_connections` needs. Children inherit the
/// new one, and some close every possible descriptor, so it is not raised to millions.
#[cfg(unix)]
fn raise_open_files_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    // macOS may refuse more than the second, whatever its hard limit says.
    for wanted in [65_536, 10_240] {
        let wanted = maximum.map_or(wanted, |hard| hard.min(wanted));
        let raised = Rlimit {
            current: current.map(|soft| soft.max(wanted)),
            maximum,
        };
        if setrlimit(Resource::Nofile, raised).is_ok() {
            return;
        }
    }
}

/// Never returns. Unlike memory and descriptors, tasks cannot be counted from outside the process.
async fn log_tasks() {
    let metrics = tokio::runtime::Handle::current().metrics();
    while tracing::enabled!(tracing::Level::TRACE) {
        tracing::trace!("tasks alive: {}", metrics.num_alive_tasks());
        tokio::time::sleep(TASK_LOG_INTERVAL).await;
    }
    std::future::pending().await
}

async fn prepare(
    invocation: &Invocation<'_>,
    planning: impl Future<Output = Result<Plan>>,
) -> Result<Plan> {
    let plan = unless_stopped(invocation.stop, planning).await?;
    Ok(invocation.adopt(plan))
}

async fn over_stdio(invocation: &Invocation<'_>) -> Result<()> {
    let (agent, stop) = (invocation.agent(), invocation.stop);
    let following = Following::prepare(invocation, "stdio", 1);
    let plan = prepare(invocation, invocation.config.plan_stdio(agent)).await?;
    let served = plan.served_agent().to_owned();
    if invocation.config.authenticates_callers() {
        let warning = format!(
            "`api_keys` and `jwt` apply only with `--http`; on stdio, the client is asked for \
             nothing and gets the tools of agent `{agent}`"
        );
        terminal::report(Level::Warning, &warning);
    }
    let job = async |runtime: &Runtime| {
        let tools = unless_stopped(stop, runtime.tools(&served)).await?;
        if io::stdin().is_terminal() {
            let hint = "waiting for an MCP client on stdin; `--http PORT` serves HTTP";
            terminal::report(Level::Info, hint);
        }
        let _following = following.start(runtime);
        let server = invocation.config.limit_mcp_server(McpServer::tools(tools));
        until_drained(stop, runtime, server.until(stop.clone()).serve_stdio()).await
    };
    invocation.with_runtime(plan, job).await
}

/// Waits for `serving`, which after `stop` has only the time that its calls and answers get.
async fn until_drained(
    stop: &Cancellation,
    runtime: &Runtime,
    serving: impl Future<Output = Result<()>>,
) -> Result<()> {
    let overdue = async {
        stop.cancelled().await;
        // Stopping puts a deadline on the calls in flight. It is a task so that it is not dropped
        // halfway when the last of them is answered.
        let runtime = runtime.clone();
        let _ = tokio::spawn(async move { runtime.stop().await }).await;
        tokio::time::sleep(LAST_ANSWERS_TIMEOUT).await;
    };
    tokio::select! {
        served = serving => served,
        () = overdue => Err(Error::new(
            ErrorKind::Cancelled,
            "stopped before the client had read its last answers",
        )),
    }
}
