//! One client, in a process of its own, for one trial.
//!
//! The async clients are used as a back end would use them: from tasks on tokio's default
//! runtime, with arguments built for each call.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use rmcp::model::{CallToolRequestParams, ClientConfig, ProtocolVersion};
use rmcp::service::RunningService;
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{RoleClient, ServiceExt};
use serde_json::Value;
use tokio::task::JoinSet;
use toolrack_core::{Agent, Runtime};
use toolrack_protocol_mcp_client::{self as mcp, McpClient, Server};

use crate::drivers::Pipes;
use crate::process::role;
use crate::stats::{Sample, Stopwatch};
use crate::workload::{DENY, Load, ROW_COUNT, Rows, Subject, arguments, check_text};

#[derive(Args, Clone)]
pub(crate) struct Options {
    who: Who,
    load: Load,
    in_flight: usize,
    millis: u64,
    /// The server's URL. Without one, the server is started over stdio.
    url: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Who {
    Toolrack,
    Rmcp,
    /// Blocking pipes, and no parsing.
    Floor,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let window = Duration::from_millis(options.millis);
    let (load, in_flight) = (options.load, options.in_flight);
    let runtime = tokio::runtime::Runtime::new;
    let sample = match options.who {
        Who::Toolrack => runtime()?.block_on(toolrack(options, window))?,
        Who::Rmcp => runtime()?.block_on(rmcp(options, window))?,
        Who::Floor => Pipes::open(&mut role("upstream")?)?.measure(
            &Subject::tool("", load),
            load,
            in_flight,
            window,
        )?,
    };
    println!("{}", serde_json::to_string(&sample)?);
    Ok(())
}

async fn toolrack(options: &Options, window: Duration) -> Result<Sample> {
    let server = match &options.url {
        Some(url) => Server::http("up", url),
        None => Server::stdio("up", std::env::current_exe()?).arg("upstream"),
    };
    let agent = Agent::new("bench").with(mcp::servers(["up"])).deny(DENY);
    let rack = Runtime::builder()
        .plugin(McpClient::new().server(server))
        .agent(agent);
    let rack = rack.start().await?;
    let (load, name) = (options.load, format!("up__{}", options.load.tool()));
    let shared = (
        rack.tools("bench").await?,
        name,
        serde_json::to_string(&Rows::with(ROW_COUNT))?,
    );
    let call = move |shared: Arc<(toolrack_core::ToolSet, String, String)>, n| async move {
        let (tools, name, rows) = &*shared;
        let output = tools.call(name, arguments(n)).await?;
        match load {
            Load::Small | Load::Text => {}
            Load::Rows => ensure!(
                output
                    .structured()
                    .is_some_and(|json| json.as_str() == rows)
            ),
            Load::Parsed => output.parse::<Rows>()?.check()?,
        }
        check_text(&output.text(), n)
    };
    let sample = drive(shared, call, options.in_flight, window).await;
    rack.stop().await?;
    sample
}

fn rmcp_config() -> ClientConfig {
    ClientConfig::default().with_protocol_version(ProtocolVersion::V_2025_11_25)
}

pub(super) async fn rmcp_over_stdio() -> Result<RunningService<RoleClient, ClientConfig>> {
    // These pipes are the transport inside rmcp's `TokioChildProcess`. The child ends with them.
    let mut command = tokio::process::Command::from(role("upstream")?);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let pipes = child.stdout.take().zip(child.stdin.take());
    Ok(rmcp_config().serve(pipes.context("no pipes")?).await?)
}

/// rmcp with a reqwest client that keeps its connections, and room for every call in flight.
pub(crate) async fn rmcp_pooled(
    url: &str,
    client: reqwest::ClientBuilder,
) -> Result<RunningService<RoleClient, ClientConfig>> {
    let config = StreamableHttpClientTransportConfig::with_uri(url).max_concurrent_requests(256);
    let transport = StreamableHttpClientTransport::with_client(client.no_proxy().build()?, config);
    Ok(rmcp_config().serve(transport).await?)
}

async fn rmcp(options: &Options, window: Duration) -> Result<Sample> {
    let client = match options.url.as_deref() {
        None => rmcp_over_stdio().await?,
        Some(url) => rmcp_pooled(url, reqwest::Client::builder()).await?,
    };
    let load = options.load;
    let call = move |peer: Arc<rmcp::Peer<RoleClient>>, n| async move {
        let Value::Object(arguments) = arguments(n) else {
            anyhow::bail!("the arguments are no object");
        };
        let result = peer
            .call_tool(CallToolRequestParams::new(load.tool()).with_arguments(arguments))
            .await?;
        let structured = result.structured_content.unwrap_or_default();
        match load {
            Load::Small | Load::Text => {}
            Load::Rows => ensure!(structured["rows"].as_array().map(Vec::len) == Some(ROW_COUNT)),
            Load::Parsed => serde_json::from_value::<Rows>(structured)?.check()?,
        }
        let text = result.content.first().and_then(|block| block.as_text());
        check_text(&text.context("no text")?.text, n)
    };
    let sample = drive(client.peer().clone(), call, options.in_flight, window).await;
    client.cancel().await?;
    sample
}

/// Keeps `in_flight` tasks calling until the window closes.
async fn drive<S: Send + Sync + 'static, F: Future<Output = Result<()>> + Send>(
    shared: S,
    call: impl Fn(Arc<S>, u64) -> F + Copy + Send + 'static,
    in_flight: usize,
    window: Duration,
) -> Result<Sample> {
    static CALLS: AtomicU64 = AtomicU64::new(1);
    let (shared, mut total) = (Arc::new(shared), Stopwatch::start(window));
    let mut callers = JoinSet::new();
    for _ in 0..in_flight {
        let (shared, mut watch) = (Arc::clone(&shared), total.clone());
        callers.spawn(async move {
            loop {
                let sent = Instant::now();
                call(Arc::clone(&shared), CALLS.fetch_add(1, Ordering::Relaxed)).await?;
                if !watch.record(sent) {
                    return anyhow::Ok(watch);
                }
            }
        });
    }
    for watch in callers.join_all().await {
        total.absorb(watch?);
    }
    total.finish()
}
