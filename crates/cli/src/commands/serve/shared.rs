//! `toolrack serve --shared`, and the background process that it joins.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::sleep;
use toolrack_config::Config;
use toolrack_core::{Cancellation, Error, ErrorKind, Result, Runtime};
use toolrack_protocol_mcp_server::McpServer;

use super::{Following, Invocation, prepare, until_drained};
use crate::advice;
use crate::control::shared::{Door, Newcomer, Seat, Welcome};
use crate::signals::unless_stopped;
use crate::terminal::{self, Level};

/// How long the process outlasts its last client, so that an editor which restarts finds it.
const LINGER: Duration = Duration::from_secs(2);

/// How long a client that is told to stop waits for the answers to its calls.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) async fn join(invocation: &Invocation<'_>) -> Result<()> {
    let (options, stop) = (invocation.options, invocation.stop);
    let door = Door::to(&invocation.config, invocation.file()?, options.verbose);
    let door = unless_stopped(stop, door).await?;
    let join = async || {
        let (stream, welcome) = unless_stopped(stop, door.join(invocation.agent())).await?;
        let (pid, log) = (welcome.pid, door.log());
        let joined = format!("joined the gateway {pid}, whose log is {}", log.display());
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
    let (count, log) = (Arc::default(), Some(seat.log.clone()));
    let following = Following::prepare(invocation, "shared", Arc::clone(&count), log);
    let plan = prepare(invocation, config.plan_shared()).await?;
    let job = async |runtime: &Runtime| {
        let (_following, mut clients) = (following.start(runtime), JoinSet::new());
        loop {
            tokio::select! {
                biased;
                () = stop.cancelled() => break,
                Some(_) = clients.join_next() => {}
                newcomer = seat.next_client() => {
                    let (config, count) = (config.clone(), Arc::clone(&count));
                    clients.spawn(serve_one(newcomer, config, runtime.clone(), count, stop.clone()));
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

async fn serve_one(
    newcomer: Newcomer,
    config: Config,
    runtime: Runtime,
    clients: Arc<AtomicUsize>,
    stop: Cancellation,
) {
    let (config, runtime) = (&config, &runtime);
    let admit = |agent: String| async move {
        let awaits_reload = config.status(runtime).await?.awaits_reload;
        let pid = std::process::id();
        Ok((runtime.tools(&agent).await?, Welcome { pid, awaits_reload }))
    };
    let Some((tools, stream)) = newcomer.greet(admit).await else {
        return;
    };
    let (reader, writer) = tokio::io::split(stream);
    clients.fetch_add(1, Ordering::Relaxed);
    let server = config.limit_mcp_server(McpServer::tools(tools));
    if let Err(error) = server.until(stop).serve(reader, writer).await {
        tracing::warn!("{error:#}");
    }
    clients.fetch_sub(1, Ordering::Relaxed);
}
