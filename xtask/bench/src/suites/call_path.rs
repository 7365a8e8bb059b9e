//! The call path alone, around a local tool that does nothing.

use std::time::Instant;

use anyhow::{Result, ensure};
use toolrack_core::{Agent, FnTool, Json, Output, Runtime, ToolDefinition, ToolSet};

use crate::stats::Spread;
use crate::workload::{SCHEMA, arguments};
use crate::{Options, report};

const CALLS: u32 = 300_000;

#[tokio::main(flavor = "current_thread")]
pub(super) async fn run(options: &Options) -> Result<String> {
    let (few, many) = (start(10).await?, start(10_000).await?);
    let (few, many) = (few.tools("bench").await?, many.tools("bench").await?);
    let mut micros = [const { Vec::new() }; 3];
    for round in 1..=options.rounds {
        report::progress(format_args!("Call path ({round}/{})", options.rounds));
        micros[0].push(time(&few).await?);
        micros[1].push(time(&many).await?);
        let _recording = tracing::subscriber::set_default(tracing_subscriber::registry());
        micros[2].push(time(&few).await?);
    }
    let names = ["10 tools", "10,000 tools", "10 tools, with spans recorded"];
    let row = |(name, micros): (&str, Vec<f64>)| {
        vec![
            name.into(),
            micros.into_iter().collect::<Spread>().to_string(),
        ]
    };
    let rows: Vec<_> = names.into_iter().zip(micros).map(row).collect();
    Ok(report::table(
        "The call path alone",
        &["Tool set", "µs a call"],
        &rows,
    ))
}

async fn start(tools: usize) -> Result<Runtime> {
    let schema: Json = SCHEMA.parse()?;
    let agent = (0..tools).fold(Agent::new("bench").deny("tool:tool_0"), |agent, index| {
        let definition =
            ToolDefinition::new(format!("tool_{index}"), "").with_input_schema(&schema);
        agent.tool(FnTool::from_definition(definition, |_| async {
            Ok(Output::empty())
        }))
    });
    Ok(Runtime::builder().agent(agent).start().await?)
}

/// Microseconds a call. The arguments are JSON text already, as they are from a model or a client.
async fn time(tools: &ToolSet) -> Result<f64> {
    let (arguments, empty) = (Json::from(arguments(1)), Output::empty());
    let started = Instant::now();
    for _ in 0..CALLS {
        ensure!(tools.call("tool_7", &arguments).await? == empty);
    }
    Ok(started.elapsed().as_secs_f64() * 1e6 / f64::from(CALLS))
}
