//! `toolrack route`

use toolrack_agent::{AgentRun, RuntimeExt};
use toolrack_config::Scope;
use toolrack_core::{Result, Runtime};

use super::Invocation;
use super::request::at_terminal;
use super::run::{check_agent_flag, input};
use crate::options::Route;

pub(super) async fn run(invocation: &Invocation<'_>, options: &Route) -> Result<()> {
    let input = input(invocation, &options.input).await?;
    check_agent_flag(invocation, &options.router)?;
    let plan = invocation.plan(&Scope::route(&options.router)).await?;
    let job = async |runtime: &Runtime| {
        let run = runtime.run(&options.router, input);
        let run = options.thread.iter().fold(run, AgentRun::thread);
        let route = run.context(at_terminal(invocation)).route().await?;
        match invocation.options.json {
            true => invocation.print_json(&route).await,
            false => invocation.print(crate::render::route(&route) + "\n").await,
        }
    };
    invocation.with_runtime(plan.without_audit(), job).await
}
