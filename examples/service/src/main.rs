//! Serves on a loopback port, and prints each event: `ADMIN_KEY=… example-service [PORT]`.
//!
//! The model is scripted, so that this runs anywhere. Any other `Model` can take its place.

use std::env;

use anyhow::{Context, Result};
use tokio::net::TcpListener;
use toolrack::agent::{Message, ModelRequest};
use toolrack::json;
use toolrack_testkit::model::{Reply, ScriptedModel};

/// Asks for a refund of 5 euros, and then says how that went.
fn script(request: &ModelRequest) -> Reply {
    match request.messages().last() {
        Some(Message::ToolResults(results)) => Reply::text(results[0].text()),
        _ => Reply::call("refund", json!({"cents": 500})),
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let admin_key = env::var("ADMIN_KEY").context("set ADMIN_KEY")?;
    let port = env::args().nth(1).map_or(Ok(8080), |port| port.parse())?;
    let model = ScriptedModel::from_fn(script);
    let (rack, routes) = toolrack_example_service::start(model, admin_key.into()).await?;

    let mut events = rack.subscribe();
    tokio::spawn(async move {
        while let Some(event) = events.recv().await {
            println!("{} {}", event.caller().unwrap_or("-"), event.kind().name());
        }
    });

    let listener = TcpListener::bind(("127.0.0.1", port)).await?;
    println!("listening on http://{}", listener.local_addr()?);
    tokio::select! {
        served = axum::serve(listener, routes) => served?,
        interrupted = tokio::signal::ctrl_c() => interrupted?,
    }
    Ok(rack.stop().await?)
}
