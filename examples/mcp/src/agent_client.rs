//! Runs an agent that calls the agent of `example-agent-server`, and checks the answer.
//!
//! ```text
//! example-agent-client target/debug/example-agent-server
//! ```

use anyhow::{Context, Result, ensure};
use serde_json::json;
use toolrack_agent::{AgentExt, Message, ModelRequest, RunEventKind, RuntimeExt};
use toolrack_core::{Agent, Runtime};
use toolrack_protocol_mcp_client::{self as mcp, McpClient, Server};
use toolrack_testkit::model::{Reply, ScriptedModel};

const KEEPER: &str = "shop__storekeeper";

/// Asks the server's agent, and then repeats what it said.
fn script(request: &ModelRequest) -> Reply {
    match request.messages().last() {
        Some(Message::ToolResults(results)) => {
            Reply::text(format!("The shop says {}", results[0].text()))
        }
        _ => Reply::call(KEEPER, json!({"input": "How many lamps?"})),
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let program = std::env::args()
        .nth(1)
        .context("give the server's program")?;
    let buyer = Agent::new("buyer")
        .model(ScriptedModel::from_fn(script))
        .prompt("Ask the shop before you answer.")
        .with(mcp::servers(["shop"]));
    let rack = Runtime::builder()
        .plugin(McpClient::new().server(Server::stdio("shop", program)))
        .agent(buyer)
        .start()
        .await?;

    let outcome = work(&rack).await;
    rack.stop().await?;
    outcome
}

async fn work(rack: &Runtime) -> Result<()> {
    let tools = rack.tools("buyer").await?.list();
    let schema = tools
        .get(KEEPER)
        .and_then(|tool| tool.definition().output_schema());
    ensure!(
        tools.len() == 1 && schema.is_some_and(|schema| schema.as_str().contains("lamps")),
        "expected only {KEEPER}, with its output schema, in {tools:?}"
    );

    let mut answer = String::new();
    let mut events = rack.run("buyer", "Can we order ten lamps?").stream();
    while let Some(event) = events.recv().await {
        match event.into_kind() {
            RunEventKind::ToolCall {
                tool, arguments, ..
            } => println!("{:15}{tool} {arguments}", "it calls"),
            RunEventKind::ToolResult { result, .. } => println!("{:15}-> {}", "", result?.text()),
            RunEventKind::RunEnd { result, .. } => answer = result?.text(),
            _ => {}
        }
    }
    println!("{:15}{answer}", "it answers");
    ensure!(answer == r#"The shop says {"lamps":12}"#, "wrong answer");
    Ok(())
}
