//! A turn server on stdio that answers through a `Model`.
//!
//! ```text
//! example-turn-model anthropic claude-sonnet-4-6
//! example-turn-model openai qwen3 http://127.0.0.1:8080/v1
//! ```

use anyhow::{Result, bail};
use toolrack_adapter_agentxchain::Project;
use toolrack_agent::{AgentExt, RuntimeExt};
use toolrack_core::{Agent, FnTool, Runtime, ToolSet};
use toolrack_example_agentxchain::{Review, TOOL, Turn};
use toolrack_model_genai::GenaiModel;
use toolrack_protocol_mcp_server::McpServer;

#[tokio::main]
async fn main() -> Result<()> {
    let mut args = std::env::args().skip(1);
    let (Some(provider), Some(name)) = (args.next(), args.next()) else {
        bail!("usage: example-turn-model PROVIDER MODEL [BASE_URL]");
    };
    let mut model = GenaiModel::builder(provider.parse()?, name);
    if let Some(url) = args.next() {
        model = model.base_url(url);
    }
    let member = Agent::new("member")
        .model(model.build()?)
        .prompt("You take one role's turn in a software team. You cannot change files.")
        .output::<Review>();
    let rack = Runtime::builder().agent(member).start().await?;

    let agents = rack.handle();
    let take_turn = FnTool::new(TOOL, "Takes a turn.", move |turn: Turn, call| {
        let agents = agents.clone();
        async move {
            let (role, prompt, context) = (&turn.role, &turn.prompt, &turn.context);
            let input = format!("Your role: {role}\n\n{prompt}\n\n{context}");
            let run = agents.run("member", input);
            let review = run.context(call.run().nested_context()).await?;
            turn.answer(&review.parse()?)
        }
    });
    let take_turn = take_turn.with_max_duration(Project::DEFAULT_TIMEOUT);

    let tools = ToolSet::builder().tool(take_turn).build()?;
    let served = McpServer::tools(tools).serve_stdio().await;
    rack.stop().await?;
    Ok(served?)
}
