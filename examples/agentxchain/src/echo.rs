//! A turn server whose summary is the first line of its prompt.
//!
//! ```text
//! example-turn-echo                  serve one client on stdio
//! example-turn-echo 127.0.0.1:8080   serve Streamable HTTP, and print the URL
//! ```

use anyhow::{Context, Result};
use toolrack_core::{FnTool, Runtime, ToolSet};
use toolrack_example_agentxchain::{Review, Status, TOOL, Turn};
use toolrack_http::Host;
use toolrack_protocol_mcp_server::McpServer;

#[tokio::main]
async fn main() -> Result<()> {
    let echo = FnTool::new(TOOL, "Echoes a turn.", |turn: Turn, _| async move {
        turn.answer(&Review {
            status: Status::Completed,
            summary: format!("Echo: {}", turn.prompt.lines().next().unwrap_or_default()),
            proposed_next_role: "human".to_owned(),
        })
    });
    let server = McpServer::tools(ToolSet::builder().tool(echo).build()?);

    let Some(address) = std::env::args().nth(1) else {
        return Ok(server.serve_stdio().await?);
    };

    let host = Host::bind(address);
    let listening = host.handle();
    let rack = Runtime::builder()
        .plugin(server)
        .plugin(host)
        .start()
        .await?;
    let address = listening.address().context("not listening")?;
    println!("http://{address}/mcp");

    tokio::signal::ctrl_c().await?;
    Ok(rack.stop().await?)
}
