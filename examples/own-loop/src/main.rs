//! Puts an MCP server's tools in a request for Anthropic's Messages API, and runs the model's
//! calls. A script stands in for the model, so this needs no key.
//!
//! ```text
//! cargo build --workspace --bin example-own-loop --bin example-mcp-server
//! target/debug/example-own-loop target/debug/example-mcp-server
//! ```

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use toolrack_core::{Agent, Runtime};
use toolrack_formats::{Vendor, VendorTools};
use toolrack_protocol_mcp_client::{self as mcp, McpClient, Server};

const MAX_STEPS: usize = 10;

#[tokio::main]
async fn main() -> Result<()> {
    let program = std::env::args()
        .nth(1)
        .context("give the server's program")?;

    // From a list of servers to tools in a request.
    let servers = McpClient::new().servers([Server::stdio("shop", program)]);
    let agent = Agent::new("clerk").with(mcp::servers(["shop"]));
    let builder = Runtime::builder().plugin(servers).agent(agent);
    let rack = builder.start().await?;
    let tools = VendorTools::new(&rack.tools("clerk").await?, Vendor::Anthropic)?;
    let request = json!({"model": "MODEL", "max_tokens": 1024, "tools": tools.definitions()});

    let outcome = converse(&tools, request).await;
    rack.stop().await?;
    outcome
}

async fn converse(tools: &VendorTools, mut request: Value) -> Result<()> {
    let mut messages = vec![json!({"role": "user", "content": "Ship two lamps."})];
    for _ in 0..MAX_STEPS {
        request["messages"] = json!(messages);
        let reply = ask_model(&request)?;
        let answer = tools.dispatch(&reply).await?;
        if answer.is_empty() {
            println!("{}", reply["content"][0]["text"]);
            return Ok(());
        }
        for call in answer.calls() {
            println!("{} -> {}", call.tool(), call.view().text().escape_debug());
        }
        messages.push(reply);
        messages.extend(answer.messages().iter().map(|message| json!(message)));
    }
    bail!("the model did not finish in {MAX_STEPS} steps")
}

/// Stands where a program would POST the request. It makes a mistake, reads the error and tries
/// again, and it checks what it is sent.
fn ask_model(request: &Value) -> Result<Value> {
    let mut offered = request["tools"].as_array().into_iter().flatten();
    ensure!(
        offered.any(|tool| tool["name"] == "shop__ship_order"),
        "the tool is not offered"
    );
    let ship = |id: &str, input: Value| json!({"type": "tool_use", "id": id, "name": "shop__ship_order", "input": input});

    let last = request["messages"].as_array().and_then(|all| all.last());
    let result = &last.context("no messages")?["content"][0];
    let block = match result["is_error"].as_bool() {
        None => ship("call_1", json!({"quantity": "two"})),
        Some(true) => ship("call_2", json!({"quantity": 2})),
        Some(false) => {
            ensure!(
                result["content"][0]["text"] == r#"{"lamps":10}"#,
                "wrong result: {result}"
            );
            json!({"type": "text", "text": "Two lamps are on their way, and ten are left."})
        }
    };
    Ok(json!({"role": "assistant", "content": [block]}))
}
