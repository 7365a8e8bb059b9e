//! How soon a gateway with 20 servers gives its first list, when they are lazy and when not.

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::peers::gateway::Toolrack;
use crate::stats::Spread;
use crate::{Options, report};

const SERVERS: usize = 20;
const TOOLS: usize = 25;

pub(super) fn run(options: &Options) -> Result<String> {
    let mut rows = Vec::new();
    for (start, serve) in [
        ("eager", "serve"),
        ("lazy", "serve"),
        ("lazy", "serve --shared"),
    ] {
        report::progress(format_args!("First list, {start}, {serve}"));
        let trials = (0..options.rounds * 4).map(|_| first_list(options, start, serve));
        let (millis, children): (Vec<_>, Vec<_>) = trials.collect::<Result<_>>()?;
        rows.push(vec![
            format!("`{serve}`, {start}"),
            Spread::from_iter(millis).to_string(),
            children.into_iter().max().unwrap_or_default().to_string(),
        ]);
    }
    let title = format!("From launch to the first list, {SERVERS} servers of {TOOLS} tools");
    let columns = ["Gateway", "ms", "Servers started"];
    Ok(report::table(&title, &columns, &rows))
}

/// The milliseconds, and how many servers run by then. Each trial has a config of its own, so
/// `--shared` starts its background process too.
fn first_list(options: &Options, start: &str, serve: &str) -> Result<(f64, usize)> {
    let (tools, start) = (TOOLS.to_string(), format!("start = {start:?}"));
    let gateway = Toolrack::with(&options.toolrack, SERVERS, &["--tools", &tools], &start)?;
    let checked = gateway.command("check").output()?;
    ensure!(checked.status.success(), "`check` failed");

    let (millis, _running) = gateway.first_list(serve, SERVERS, TOOLS)?;
    let status = gateway.command("status --json").output()?.stdout;
    let status: Value = serde_json::from_slice(&status)?;
    let servers = Vec::from_iter(status["servers"].as_array().into_iter().flatten());
    ensure!(servers.len() == SERVERS, "`status` says {status}");
    Ok((
        millis,
        servers.iter().filter(|it| it["pid"].is_u64()).count(),
    ))
}
