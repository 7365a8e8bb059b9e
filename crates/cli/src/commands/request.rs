//! What `call` and `explain` share: from the command line to one tool and its arguments.

use toolrack_config::{Plan, Scope};
use toolrack_core::{Json, Result, Runtime, ToolList, ToolSet};
use toolrack_protocol_mcp_client::clean_name;

use super::{Invocation, LONE_SERVER};
use crate::arguments::Arguments;
use crate::options::Request;
use crate::render;
use crate::signals::unless_stopped;
use crate::terminal::{self, Level};

/// Starts just the tool's server, and gives `job` the tools, the tool's name and its arguments.
pub(super) async fn with_request(
    invocation: &Invocation<'_>,
    request: &Request,
    adjust: fn(Plan) -> Plan,
    job: impl AsyncFnOnce(&ToolSet, &str, Json) -> Result<()>,
) -> Result<()> {
    let (agent, stop) = (invocation.agent(), invocation.stop);
    let arguments = Arguments::read(request.args.as_deref(), &request.pairs);
    let arguments = unless_stopped(stop, arguments).await?;

    let mut scope = Scope::agent(agent);
    if !invocation.has_lone_server {
        scope = scope.tool(&request.tool);
    }
    let job = async |runtime: &Runtime| {
        let tools = unless_stopped(stop, runtime.tools(agent)).await?;
        let list = tools.list();
        let name = if invocation.has_lone_server {
            with_prefix(&request.tool, &list)
        } else {
            request.tool.clone()
        };
        if let Some(tool) = list.get(&name) {
            // Most servers drop a misspelt optional argument without a word.
            for key in arguments.strays(tool.definition().input_schema()) {
                let warning = format!("`{key}` is not a parameter of {}", render::usage(tool));
                terminal::report(Level::Warning, &warning);
            }
        }
        let schema = list.get(&name).map(|tool| tool.definition().input_schema());
        job(&tools, &name, arguments.typed(schema)).await
    };
    let plan = adjust(invocation.plan(&scope).await?);
    invocation.with_runtime(plan, job).await
}

/// The full name of a lone server's tool, from any of its spellings.
fn with_prefix(name: &str, list: &ToolList) -> String {
    let by_original = || {
        list.iter()
            .find(|tool| tool.definition().original_name() == Some(name))
    };
    match list.get(name).or_else(by_original) {
        Some(tool) => tool.name().to_owned(),
        None if name.starts_with(&format!("{LONE_SERVER}__")) => name.to_owned(),
        None => format!("{LONE_SERVER}__{}", clean_name(name)),
    }
}
