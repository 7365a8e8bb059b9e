//! Shows the call counter at work: `cargo run -p toolrack-example-plugin`.

use serde_json::json;
use toolrack_core::{Agent, FnTool, Result, Runtime};
use toolrack_example_plugin::CallCounter;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let counter = CallCounter::default();
    let agent = Agent::new("operator")
        .tool(FnTool::new("ping", "Answers.", |(), _call| async {
            Ok("pong")
        }))
        .tool(FnTool::new("wipe", "Erases all.", |(), _call| async {
            Ok("gone")
        }))
        .deny("tool:wipe");
    let rack = Runtime::builder()
        .plugin(counter.clone())
        .agent(agent)
        .start()
        .await?;

    let tools = rack.tools("operator").await?;
    for name in ["ping", "ping", "wipe", "call_counts"] {
        match tools.call(name, json!({})).await {
            Ok(output) => println!("{name}: {}", output.text()),
            Err(error) => println!("{name}: {}", error.code()),
        }
    }
    println!("the program reads: {:?}", counter.counts("operator"));
    rack.stop().await
}
