//! `toolrack serve --shared`, and the background process that it joins.

use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::sleep;
use toolrack_config::Config;
use toolrack_core::{Cancellation, Conversation, Error, ErrorKind, Result, Runtime, ToolSet};
use toolrack_protocol_mcp_server::McpServer;

use super::{Following, Invocation, prepare, until_drained};
use crate::advice;
use crate::control::Gateway;
use crate::control::shared::{Door, Hello, Newcomer, Seat, Welcome};
use crate::signals::unless_stopped;
use crate::terminal::{self, Level};

/// How long the process outlasts its last client, so that an editor which restarts finds it.
const LINGER: Duration = Duration::from_secs(2);

/// How long a client that is told to stop waits for the answers to its calls.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) async fn join(invocation: &Invocation<'_>) -> Result<()> {
    let (options, stop) = (invocation.options, invocation.stop);
    let door = Door::to(invocation.file()?, invocation.agent(), options.verbose)?;
    let join = async || {
        let (stream, welcome) = unless_stopped(stop, door.join()).await?;
        let joined = format!(
            "joined the gateway {}, whose log is {}",
            welcome.pid, welcome.log
        );
        terminal::report(Level::Info, &joined);
        if welcome.awaits_reload {
            terminal::report(Level::Warning, &advice::to_reload(options));
        }
        Ok(stream)
    };
    let relay = invocation.config.limit_mcp_server(McpServer::elsewhere());
    tokio::select! {
        relayed = relay.until(stop.clone()).relay_stdio(join) => relayed,
        () = async { stop.cancelled().await; sleep(DRAIN_TIMEOUT).await } => {
            Err(Error::new(ErrorKind::Cancelled, "stopped while calls were in flight"))
        }
    }
}

/// `configured` is awaited only by the process that gets to serve `socket`.
pub(in crate::commands) async fn host<'a, 'b: 'a>(
    socket: &Path,
    configured: impl Future<Output = Result<&'a Invocation<'b>>>,
) -> Result<()> {
    let Some(mut seat) = Seat::take(socket).await? else {
        return Ok(());
    };
    let served = async { serve(configured.await?, &mut seat).await }.await;
    if let Err(error) = &served {
        seat.report(error).await;
    }
    served
}

async fn serve(invocation: &Invocation<'_>, seat: &mut Seat) -> Result<()> {
    super::raise_open_files_limit();
    let (config, stop) = (&invocation.config, invocation.stop);
    let mut following = Following::prepare(invocation, "shared", 0);
    following.gateway.log = Some(seat.log.display().to_string());
    let gateway = following.gateway.clone();
    let plan = prepare(invocation, config.plan_shared(invocation.agent())).await?;
    gateway.company.agree_on(config.used_variables().await?)?;
    let job = async |runtime: &Runtime| {
        let host = Arc::new(Host {
            config: config.clone(),
            runtime: runtime.clone(),
            stop: stop.clone(),
            gateway,
        });
        let (_following, mut clients) = (following.start(runtime), JoinSet::new());
        loop {
            tokio::select! {
                biased;
                () = stop.cancelled() => break,
                Some(_) = clients.join_next() => {}
                newcomer = seat.next_client() => {
                    clients.spawn(Arc::clone(&host).serve(newcomer));
                }
                () = sleep(LINGER), if clients.is_empty() => break,
            }
        }
        seat.close();
        let last_answers = async {
            while clients.join_next().await.is_some() {}
            Ok(())
        };
        until_drained(stop, runtime, last_answers).await
    };
    invocation.with_runtime(plan, job).await
}

/// What the tasks of all clients share.
struct Host {
    config: Config,
    runtime: Runtime,
    gateway: Gateway,
    stop: Cancellation,
}

impl Host {
    async fn serve(self: Arc<Self>, newcomer: Newcomer) -> Option<()> {
        let Self {
            config,
            runtime,
            gateway,
            stop,
        } = &*self;
        let admit = |hello: Hello| async move {
            let Some(place) = gateway.company.admit(&hello.environment) else {
                return Ok(None);
            };
            let welcome = Welcome {
                pid: std::process::id(),
                log: gateway.log.clone().unwrap_or_default(),
                awaits_reload: config.status(runtime).await?.awaits_reload,
            };
            let tools = config.tools(runtime, &hello.agent).await?;
            let conversation = Conversation::named(hello.conversation);
            Ok(Some(((tools, conversation, place), welcome)))
        };
        let ((tools, conversation, _place), stream) = newcomer.greet(admit).await?;
        let socket = UnixStream::from(stream.get_ref().as_fd().try_clone_to_owned().ok()?);
        // The client's writes fail from then on, so it knows which calls to send elsewhere.
        let dismiss = async {
            tokio::select! {
                () = stop.cancelled() => {}
                () = removal(&tools) => {}
            }
            let _ = socket.shutdown(Shutdown::Read);
            std::future::pending().await
        };
        let (reader, writer) = tokio::io::split(stream);
        let server = config.limit_mcp_server(McpServer::tools(tools.clone()));
        let server = server.conversation(conversation);
        gateway.clients.fetch_add(1, Ordering::Relaxed);
        let served = tokio::select! {
            served = server.serve(reader, writer) => served,
            never = dismiss => never,
        };
        gateway.clients.fetch_sub(1, Ordering::Relaxed);
        served.inspect_err(|error| tracing::warn!("{error:#}")).ok()
    }
}

/// Waits until a reload has removed the agent of `tools`.
async fn removal(tools: &ToolSet) {
    let mut list = tools.list();
    while !tools.is_removed() {
        list = tools.changed(&list).await;
    }
}
