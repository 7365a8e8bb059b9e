//! An MCP server on stdio that offers an agent as a tool. The agent's own tool stays private.
//!
//! The model is scripted, so that this runs anywhere. Any other `Model` can take its place.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use toolrack_agent::{AgentExt, Agents, Delegates, Message, ModelRequest};
use toolrack_core::{Agent, FnTool, Runtime};
use toolrack_protocol_mcp_server::McpServer;
use toolrack_testkit::model::{Reply, ScriptedModel};

#[derive(Serialize, JsonSchema)]
struct Stock {
    /// How many lamps are left.
    lamps: u32,
}

/// Counts the stock, and then answers with the count.
fn script(request: &ModelRequest) -> Reply {
    match request.messages().last() {
        Some(Message::ToolResults(results)) => Reply::text(results[0].text()),
        _ => Reply::call("count_stock", json!({})),
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let count = FnTool::new("count_stock", "Counts the lamps.", |(), _| async {
        Ok(Stock { lamps: 12 })
    });
    let keeper = Agent::new("storekeeper")
        .description("Answers questions about the stock.")
        .model(ScriptedModel::from_fn(script))
        .output::<Stock>()
        .tool(count);
    // What clients see: an agent without a model is a named set of tools.
    let counter = Agent::new("counter").with(Delegates::new().agent("storekeeper"));
    let rack = Runtime::builder()
        .plugin(Agents::new())
        .agent(keeper)
        .agent(counter)
        .start()
        .await?;

    let served = McpServer::tools(rack.tools("counter").await?)
        .serve_stdio()
        .await;
    rack.stop().await?;
    Ok(served?)
}
