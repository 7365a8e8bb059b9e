//! `toolrack search`

use serde::Serialize;
use toolrack_config::Scope;
use toolrack_core::{Result, Runtime};
use toolrack_search::Hit;

use super::Invocation;
use super::list::{Entry, Listing};
use crate::options::Search;
use crate::render;
use crate::signals::unless_stopped;
use crate::terminal::{self, Level, Screen};

#[derive(Serialize)]
struct Scored<'a> {
    #[serde(flatten)]
    entry: Entry<'a>,
    score: f32,
}

pub(super) async fn run(invocation: &Invocation<'_>, options: &Search) -> Result<()> {
    let (agent, stop) = (invocation.agent(), invocation.stop);
    let query = options.query.join(" ");
    let search = unless_stopped(stop, invocation.config.search()).await?;
    let plan = invocation.plan(&Scope::agent(agent)).await?;
    let plan = plan.wait_for_optional(true).without_audit();
    let job = async |runtime: &Runtime| {
        let index = search.index(&unless_stopped(stop, runtime.tools(agent)).await?);
        let hits = unless_stopped(stop, index.find(&query, options.limit.get())).await?;
        if invocation.options.json {
            let tools = hits.iter().map(|hit| Scored {
                entry: Entry::new(hit.tool()),
                score: hit.score(),
            });
            let tools = tools.collect();
            return invocation.print_json(&Listing { tools }).await;
        }
        if hits.is_empty() {
            terminal::report(Level::Info, "no tool matches; try other words");
        }
        let tools = render::tools(hits.iter().map(Hit::tool), Screen::stdout());
        invocation.print(tools).await
    };
    invocation.with_runtime(plan, job).await
}
