//! `toolrack list`

use serde::Serialize;
use toolrack_config::Scope;
use toolrack_core::{Json, ListedTool, Result, ToolSet, Verdict};
use toolrack_formats::{Vendor, VendorTools};

use super::Invocation;
use crate::options::List;
use crate::render::{self, Cost};
use crate::signals::unless_stopped;
use crate::terminal::{self, Level, Screen};

pub(super) async fn run(invocation: &Invocation<'_>, options: &List) -> Result<()> {
    let agent = invocation.agent();
    let mut scope = Scope::agent(agent);
    if let Some(server) = &options.server {
        scope = scope.server(server);
    }
    let plan = invocation.plan(&scope).await?;
    let plan = plan.wait_for_optional(true).without_audit();
    let job = async |runtime: &toolrack_core::Runtime| {
        let tools = unless_stopped(invocation.stop, runtime.tools(agent)).await?;
        if let Some(vendor) = options.format {
            return export(invocation, &tools, vendor, options).await;
        }
        if options.cost {
            let cost = Cost::of(&tools, &invocation.config.search().await?);
            return match invocation.options.json {
                true => invocation.print_json(&cost).await,
                false => invocation.print(cost.render(Screen::stdout())).await,
            };
        }
        let list = tools.list();
        if invocation.options.json {
            let tools = list.iter().map(Entry::new).collect();
            return invocation.print_json(&Listing { tools }).await;
        }
        if list.is_empty() {
            let hint = "`toolrack check` tries its servers, permissions and lock file";
            terminal::report(
                Level::Info,
                &format!("agent `{agent}` has no tools; {hint}"),
            );
        }
        invocation
            .print(render::tools(&list, Screen::stdout()))
            .await
    };
    invocation.with_runtime(plan, job).await
}

async fn export(
    invocation: &Invocation<'_>,
    tools: &ToolSet,
    vendor: Vendor,
    options: &List,
) -> Result<()> {
    let mut exported = if options.portable {
        VendorTools::portable(tools, vendor)?
    } else {
        VendorTools::new(tools, vendor)?
    };
    if options.deferred {
        let search = invocation.config.search().await?;
        exported = exported.deferred(|tool| !search.is_pinned(tool))?;
    }
    for tool in exported.table().iter() {
        let name = tool.listed().name();
        if tool.name() != name {
            terminal::report(Level::Info, &format!("`{name}` is named `{}`", tool.name()));
        }
        for change in tool.changes() {
            let (place, what) = (change.pointer(), change.message());
            terminal::report(Level::Info, &format!("`{name}` at #{place}: {what}"));
        }
    }
    let line = Screen::stdout().json_line(exported.definitions().as_str());
    invocation.print(line).await
}

#[derive(Serialize)]
pub(super) struct Listing<T> {
    pub(super) tools: Vec<T>,
}

#[derive(Serialize)]
pub(super) struct Entry<'a> {
    name: &'a str,
    id: &'a str,
    server: Option<&'a str>,
    original_name: Option<&'a str>,
    description: &'a str,
    input_schema: &'a Json,
    permission: Verdict,
}

impl<'a> Entry<'a> {
    pub(super) fn new(tool: &'a ListedTool) -> Self {
        let definition = tool.definition();
        Self {
            name: tool.name(),
            id: tool.id().as_str(),
            server: definition.server(),
            original_name: definition.original_name(),
            description: definition.description(),
            input_schema: definition.input_schema(),
            permission: tool.verdict(),
        }
    }
}
