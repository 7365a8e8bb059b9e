//! The stdio gateways that toolrack's is compared with.

use std::io::{self, BufRead, BufReader, Read, Write};

use anyhow::{Context, Result, ensure};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, Peer, RoleClient, RoleServer, ServerHandler, ServiceExt};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::client::rmcp_over_stdio;
use crate::process::{Process, role};

/// The relay that one writes with rmcp in an afternoon.
struct Relay(Peer<RoleClient>);

impl ServerHandler for Relay {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        page: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        self.0.list_tools(page).await.map_err(internal)
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        self.0.call_tool_once(call).await.map_err(internal)
    }
}

fn internal(error: rmcp::ServiceError) -> ErrorData {
    ErrorData::internal_error(error.to_string(), None)
}

#[tokio::main]
pub(crate) async fn through_rmcp() -> Result<()> {
    let upstream = rmcp_over_stdio().await?;
    // rmcp's faster stdio, which does without tokio's blocking pool.
    let stdio = rmcp::transport::io::stdio_pipes();
    Relay(upstream.peer().clone())
        .serve(stdio)
        .await?
        .waiting()
        .await?;
    upstream.cancel().await?;
    Ok(())
}

/// The least that a gateway must do: two threads, which parse each envelope and pass it on.
pub(crate) fn parsing() -> Result<()> {
    let mut upstream = Process::spawn(&mut role("upstream")?)?;
    let to = upstream.0.stdin.take().context("no stdin")?;
    let from = upstream.0.stdout.take().context("no stdout")?;
    std::thread::spawn(move || pump(from, io::stdout()));
    pump(io::stdin(), to)
}

#[derive(Deserialize)]
struct Envelope<'a> {
    id: Option<&'a RawValue>,
    method: Option<&'a str>,
}

fn pump(from: impl Read, mut to: impl Write) -> Result<()> {
    let (mut from, mut line) = (BufReader::with_capacity(1 << 16, from), Vec::new());
    while from.read_until(b'\n', &mut line)? > 0 {
        let Envelope { id, method } = serde_json::from_slice(&line)?;
        ensure!(id.is_some() || method.is_some(), "a line is no message");
        to.write_all(&line)?;
        line.clear();
    }
    Ok(())
}
