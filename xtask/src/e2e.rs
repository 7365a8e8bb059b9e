//! `cargo xtask e2e`: the examples, run as separate processes. Each checks its own answers.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::process::{Process, Run};
use crate::workspace::Workspace;

const LIMIT: Duration = Duration::from_secs(120);

pub(crate) fn run(workspace: &Workspace) -> Result<()> {
    let [
        server,
        client,
        oauth2_client,
        agent_server,
        agent_client,
        own_loop,
    ] = workspace.build([
        "example-mcp-server",
        "example-mcp-client",
        "example-oauth2-client",
        "example-agent-server",
        "example-agent-client",
        "example-own-loop",
    ])?;

    step("stdio: the client starts the server as its child", || {
        Command::new(&client).arg(&server).run_within(LIMIT)
    })?;

    step("Streamable HTTP: the server listens on loopback", || {
        let (_server, url) = Process::serve(Command::new(&server).arg("127.0.0.1:0"), LIMIT)?;
        Command::new(&client).arg(url).run_within(LIMIT)
    })?;

    step("OAuth2: the client gets a token and renews it", || {
        let secret = [("SHOP_SECRET", "only-for-this-run")];
        let mut guarded = Command::new(&server);
        let (_server, url) = Process::serve(guarded.arg("127.0.0.1:0").envs(secret), LIMIT)?;
        Command::new(&oauth2_client)
            .arg(url)
            .envs(secret)
            .run_within(LIMIT)
    })?;

    step(
        "Agents: the client's agent calls the server's, on scripted models",
        || {
            Command::new(&agent_client)
                .arg(&agent_server)
                .run_within(LIMIT)
        },
    )?;

    step("Your own loop: tools in a vendor's shape", || {
        Command::new(&own_loop).arg(&server).run_within(LIMIT)
    })?;

    println!("\nEvery answer was right.");
    Ok(())
}

fn step(title: &str, body: impl FnOnce() -> Result<()>) -> Result<()> {
    println!("\n== {title}");
    body().with_context(|| format!("in the step \"{title}\""))
}
