//! The stdio gateways that toolrack's is compared with.

use std::io::{self, Read, Write};

use anyhow::{Context, Result};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, Peer, RoleClient, RoleServer, ServerHandler, ServiceExt};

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

/// What the pipes alone cost: two threads that look at nothing.
pub(crate) fn plain() -> Result<()> {
    let mut upstream = Process::spawn(&mut role("upstream")?)?;
    let to = upstream.0.stdin.take().context("no stdin")?;
    let from = upstream.0.stdout.take().context("no stdout")?;
    std::thread::spawn(move || pump(from, io::stdout()));
    Ok(pump(io::stdin(), to)?)
}

fn pump(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    while let count @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..count])?;
        to.flush()?;
    }
    Ok(())
}
