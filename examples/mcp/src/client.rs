//! Gives an agent the tools of `example-mcp-server` under a policy, and checks every answer.
//!
//! ```text
//! example-mcp-client target/debug/example-mcp-server   start the server, and use stdio
//! example-mcp-client http://127.0.0.1:8080/mcp         use one that has just been started
//! ```

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use toolrack_core::{Agent, Approval, ApprovalRequest, ErrorKind, Runtime, ToolSet};
use toolrack_protocol_mcp_client::{self as mcp, McpClient, Server};

#[derive(Deserialize)]
struct Stock {
    lamps: u32,
}

#[tokio::main]
async fn main() -> Result<()> {
    let target = std::env::args()
        .nth(1)
        .context("give the server's URL or program")?;
    let server = if target.contains("://") {
        Server::http("shop", target)
    } else {
        Server::stdio("shop", target)
    };

    let clerk = Agent::new("clerk")
        .with(mcp::servers(["shop"]))
        .ask("shop__ship_*")
        .deny("shop__scrap_*");
    let rack = Runtime::builder()
        .plugin(McpClient::new().server(server))
        .agent(clerk)
        .approver(approve_small_orders)
        .start()
        .await?;

    let outcome = work(&rack.tools("clerk").await?).await;
    rack.stop().await?;
    outcome
}

/// Stands where a program would ask a person.
fn approve_small_orders(request: &ApprovalRequest) -> Approval {
    match request.arguments().parse::<Value>() {
        Ok(order) if order["quantity"].as_u64().is_some_and(|lamps| lamps <= 5) => {
            Approval::Approved
        }
        _ => Approval::Denied("more than 5 lamps".into()),
    }
}

async fn work(tools: &ToolSet) -> Result<()> {
    // The server has a third tool, which the policy hides from this agent.
    let list = tools.list();
    let names: Vec<_> = list.iter().map(|tool| tool.name()).collect();
    println!("{:15}{}", "tools found", names.join(", "));
    ensure!(
        names == ["shop__count_stock", "shop__ship_order"],
        "wrong tools"
    );

    let steps = [
        ("a call", "shop__count_stock", json!({}), Ok(12)),
        (
            "denied",
            "shop__scrap_stock",
            json!({}),
            Err(ErrorKind::PermissionDenied),
        ),
        (
            "approved",
            "shop__ship_order",
            json!({"quantity": 2}),
            Ok(10),
        ),
        (
            "not approved",
            "shop__ship_order",
            json!({"quantity": 9}),
            Err(ErrorKind::PermissionDenied),
        ),
        (
            "bad arguments",
            "shop__ship_order",
            json!({"quantity": "two"}),
            Err(ErrorKind::InvalidArguments),
        ),
        ("only one ran", "shop__count_stock", json!({}), Ok(10)),
    ];
    for (title, tool, arguments, expected) in steps {
        println!("{title:15}{tool} {arguments}");
        let answer = match tools.call(tool, arguments).await {
            Ok(output) => {
                let Stock { lamps } = output.into_result()?.parse()?;
                println!("{:15}-> {lamps} lamps in stock", "");
                Ok(lamps)
            }
            Err(error) => {
                println!("{:15}-> {}: {error}", "", error.code());
                Err(error.kind())
            }
        };
        ensure!(answer == expected, "expected {expected:?}, got {answer:?}");
    }
    Ok(())
}
