//! An MCP server with three tools over a shop's stock.
//!
//! ```text
//! example-mcp-server                  serve one client on stdio
//! example-mcp-server 127.0.0.1:8080   serve Streamable HTTP, and print the URL
//! ```
//!
//! With `SHOP_SECRET` set, HTTP callers need an OAuth2 token, which that secret gets at `/token`.

mod issuer;

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolrack_core::{Error, ErrorKind, FnTool, Runtime, ToolSet};
use toolrack_http::{Auth, Host};
use toolrack_protocol_mcp_server::McpServer;

static LAMPS: AtomicU32 = AtomicU32::new(12);

// A tool's schemas come from its types, and their doc comments become descriptions.
#[derive(Deserialize, JsonSchema)]
struct Order {
    /// How many lamps to ship.
    quantity: u32,
}

#[derive(Serialize, JsonSchema)]
struct Stock {
    /// How many lamps are left.
    lamps: u32,
}

async fn count_stock() -> Result<Stock, Error> {
    Ok(Stock {
        lamps: LAMPS.load(Relaxed),
    })
}

async fn ship_order(Order { quantity }: Order) -> Result<Stock, Error> {
    let before = LAMPS
        .fetch_update(Relaxed, Relaxed, |lamps| lamps.checked_sub(quantity))
        .map_err(|lamps| {
            Error::new(ErrorKind::ToolError, format!("only {lamps} lamps are left"))
        })?;
    Ok(Stock {
        lamps: before - quantity,
    })
}

async fn scrap_stock() -> Result<Stock, Error> {
    LAMPS.store(0, Relaxed);
    Ok(Stock { lamps: 0 })
}

#[tokio::main]
async fn main() -> Result<()> {
    let tools = ToolSet::builder()
        .tool(FnTool::new("count_stock", "Counts the lamps.", |(), _| {
            count_stock()
        }))
        .tool(FnTool::new("ship_order", "Ships lamps.", |order, _| {
            ship_order(order)
        }))
        .tool(FnTool::new("scrap_stock", "Scraps every lamp.", |(), _| {
            scrap_stock()
        }))
        .build()?;
    let server = McpServer::tools(tools);

    let Some(address) = std::env::args().nth(1) else {
        return Ok(server.serve_stdio().await?);
    };

    let host = Host::bind(address);
    let listening = host.handle();
    let mut rack = Runtime::builder().plugin(server).plugin(host);
    if let Ok(secret) = std::env::var("SHOP_SECRET") {
        let issuer = issuer::Issuer::new(secret.into())?;
        let auth = Auth::new().strategy(issuer.tokens()?);
        rack = rack.plugin(issuer).plugin(auth);
    }
    let rack = rack.start().await?;
    println!(
        "http://{}/mcp",
        listening.address().context("not listening")?
    );

    tokio::signal::ctrl_c().await?;
    Ok(rack.stop().await?)
}
