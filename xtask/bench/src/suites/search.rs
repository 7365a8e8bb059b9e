//! How long it takes to index 10,000 tools, and to search them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;
use toolrack_core::{FnTool, Output, Tool, ToolDefinition, ToolSet};
use toolrack_search::Search;

use crate::stats::Spread;
use crate::{Options, report};

const QUERIES: usize = 1000;
const VOCABULARY: usize = 30_000;

pub(super) fn run(options: &Options) -> Result<String> {
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let mut rows = Vec::new();
    for count in [1000, 10_000] {
        report::progress(format_args!("Search, {count} tools"));
        let (tools, queries) = workload(count)?;
        let trials = (0..options.rounds).map(|_| runtime.block_on(trial(&tools, &queries)));
        let trials = trials.collect::<Result<Vec<_>>>()?;
        let column = |at: usize| Spread::from_iter(trials.iter().map(|it| it[at])).to_string();
        rows.push(vec![count.to_string(), column(0), column(1), column(2)]);
    }
    let columns = ["Tools", "Index ms", "Query p50 ms", "Query p99 ms"];
    Ok(report::table("Search by words", &columns, &rows))
}

/// The milliseconds for the first search, which builds the index, and the p50 and p99 of the others.
async fn trial(tools: &ToolSet, queries: &[(String, String)]) -> Result<[f64; 3]> {
    let index = Search::new().index(tools);
    let (mut millis, mut right) = (Vec::new(), 0);
    for (query, meant) in queries {
        let start = Instant::now();
        let hits = index.find(query, 5).await?;
        millis.push(start.elapsed().as_secs_f64() * 1000.0);
        right += usize::from(hits.iter().any(|hit| hit.tool().name() == meant));
    }
    ensure!(right > QUERIES * 9 / 10, "only {right} tools were found");
    let first = millis.remove(0);
    millis.sort_by(f64::total_cmp);
    Ok([first, millis[QUERIES / 2], millis[QUERIES * 99 / 100]])
}

/// Tools of about 1 KB, as GitHub's are, in made-up words that are as unevenly common as real ones.
/// Each query has six words of one tool's description, and six others.
fn workload(count: usize) -> Result<(ToolSet, Vec<(String, String)>)> {
    let mut random = fastrand::Rng::with_seed(1);
    let syllable = |random: &mut fastrand::Rng| {
        [b"bcdfghklmnprstvw".as_slice(), b"aeiou"]
            .map(|it| char::from(it[random.usize(..it.len())]))
    };
    let vocabulary =
        Vec::from_iter((0..VOCABULARY).map(|_| {
            String::from_iter((0..random.usize(2..=4)).flat_map(|_| syllable(&mut random)))
        }));
    let mut words = |count, gap| {
        let rank = |_| (VOCABULARY as f64).powf(random.f64()) as usize - 1;
        Vec::from_iter((0..count).map(rank).map(|it| &*vocabulary[it])).join(gap)
    };
    let (mut tools, mut queries) = (Vec::new(), Vec::new());
    for n in 0..count {
        let (server, own) = (format!("s{}", n / 50), format!("{}_{n}", words(3, "_")));
        let (name, telling) = (format!("{server}__{own}"), words(6, " "));
        let properties = BTreeMap::from_iter((0..6).map(|_| {
            (
                words(2, "_"),
                json!({"type": "string", "description": words(10, " ")}),
            )
        }));
        let definition = ToolDefinition::new(&name, format!("{} {telling}.", words(24, " ")))
            .with_server(server, own)
            .with_input_schema(json!({"type": "object", "properties": properties}));
        tools.push(listed(definition));
        if n % (count / QUERIES) == 0 {
            queries.push((format!("{telling} {}", words(6, " ")), name));
        }
    }
    let tools = ToolSet::builder().feed(tools.into_iter().collect());
    Ok((tools.build()?, queries))
}

/// A tool that is only ever listed.
pub(super) fn listed(definition: ToolDefinition) -> Arc<dyn Tool> {
    Arc::new(FnTool::from_definition(definition, |_| async {
        Ok(Output::empty())
    }))
}
