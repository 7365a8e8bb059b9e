//! How often search finds the right tools, on two public data sets.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use toolrack_core::{Error, ToolDefinition, ToolSet, async_trait};
use toolrack_search::{Embedder, Search};

use super::search::listed;
use crate::report;

#[derive(clap::Args)]
#[group(id = "recall")]
#[command(next_help_heading = "For the suite `recall`")]
pub(crate) struct Options {
    /// The folder Seal-Tools_Dataset of fairyshine/Seal-Tools.
    #[arg(long, value_name = "FOLDER")]
    seal_tools: Option<PathBuf>,
    /// The folder specs/065-evaluation-foundation/datasets of smart-mcp-proxy/mcpproxy-go.
    #[arg(long, value_name = "FOLDER")]
    mcpproxy: Option<PathBuf>,
    /// The port of an OpenAI-compatible server of embeddings on 127.0.0.1.
    #[arg(long, value_name = "PORT")]
    embeddings: Option<u16>,
}

struct DataSet {
    name: String,
    tools: Vec<ToolDefinition>,
    /// Each with the names of the tools that it is labelled with.
    queries: Vec<(String, BTreeSet<String>)>,
}

pub(super) fn run(options: &Options) -> Result<String> {
    let mut sets = Vec::new();
    if let Some(folder) = &options.seal_tools {
        for part in ["dev", "test_in_domain", "test_out_domain"] {
            sets.push(seal_tools(folder, part)?);
        }
    }
    sets.extend(options.mcpproxy.as_deref().map(mcpproxy).transpose()?);
    ensure!(
        !sets.is_empty(),
        "`recall` needs `--seal-tools` or `--mcpproxy`"
    );
    let with_model = options.embeddings.map(Endpoint::new).transpose()?;
    let searches = [
        Some(Search::new()),
        with_model.map(|it| Search::new().model(it)),
    ];
    let (runtime, mut rows) = (tokio::runtime::Runtime::new()?, Vec::new());
    for set in sets {
        report::progress(format_args!("Recall, {}", set.name));
        let mut row = vec![set.name.clone()];
        row.extend([set.tools.len(), set.queries.len()].map(|it| it.to_string()));
        for (search, has_model) in searches.iter().zip([false, true]) {
            let recall = search
                .as_ref()
                .map(|it| runtime.block_on(recall(it, has_model, &set)));
            row.push(
                recall
                    .transpose()?
                    .map_or("".into(), |it| format!("{it:.2}")),
            );
        }
        rows.push(row);
    }
    let columns = ["Data set", "Tools", "Queries", "Words", "With embeddings"];
    Ok(report::table("Recall at 5", &columns, &rows))
}

/// The mean share of a query's tools that are among its first five hits.
async fn recall(search: &Search, has_model: bool, set: &DataSet) -> Result<f64> {
    let tools = ToolSet::builder().feed(set.tools.iter().cloned().map(listed).collect());
    let (index, mut sum) = (search.index(&tools.build()?), 0.0);
    // A search waits only so long for the tools' vectors. Without them, nothing matches this.
    let mut tries = 0;
    while has_model && index.find("xqzzy", 1).await?.is_empty() {
        tries += 1;
        ensure!(tries < 10, "the server of embeddings fails, or is too slow");
    }
    for (query, wanted) in &set.queries {
        let hits = index.find(query, 5).await?;
        let right = hits.iter().filter(|it| wanted.contains(it.tool().name()));
        sum += right.count() as f64 / wanted.len() as f64;
    }
    Ok(sum / set.queries.len() as f64)
}

fn seal_tools(folder: &Path, part: &str) -> Result<DataSet> {
    let tools = documents(&folder.join("tool.jsonl"))?
        .into_iter()
        .enumerate();
    let tools = tools.map(|(n, tool)| {
        let name = text(&tool["api_name"]);
        ToolDefinition::new(format!("t{n}"), text(&tool["api_description"]))
            .with_alias(name)
            .with_input_schema(json!({"properties": tool["parameters"]}))
    });
    let queries = documents(&folder.join(format!("{part}.jsonl")))?.into_iter();
    let queries = queries.map(|query| {
        let wanted = items(&query["calling"]).map(|it| text(&it["api"]));
        (text(&query["query"]), wanted.collect())
    });
    Ok(DataSet {
        name: format!("Seal-Tools, `{part}`"),
        tools: tools.collect(),
        queries: queries.collect(),
    })
}

fn mcpproxy(folder: &Path) -> Result<DataSet> {
    let name = |tool: &Value| text(&tool["tool_id"]).replace(':', "__").replace('-', "_");
    let corpus = documents(&folder.join("corpus_v1.tools.json"))?.remove(0);
    let tools = items(&corpus["tools"]).map(|tool| {
        ToolDefinition::new(name(tool), text(&tool["description"]))
            .with_server(text(&tool["server"]), text(&tool["tool"]))
    });
    let golden = documents(&folder.join("retrieval_golden_v1.json"))?.remove(0);
    let queries = items(&golden["queries"]).map(|query| {
        let wanted = items(&query["labels"]).filter(|it| it["relevance"] != 0);
        (text(&query["query"]), wanted.map(name).collect())
    });
    Ok(DataSet {
        name: "mcpproxy-go".to_owned(),
        tools: tools.collect(),
        queries: queries.collect(),
    })
}

fn documents(file: &Path) -> Result<Vec<Value>> {
    let bytes = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    let documents = serde_json::Deserializer::from_slice(&bytes).into_iter();
    Ok(documents.collect::<Result<_, _>>()?)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// `toolrack-model-genai` would turn on features of serde_json that slow rmcp down.
struct Endpoint(reqwest::Client, String);

impl Endpoint {
    fn new(port: u16) -> Result<Self> {
        let client = reqwest::Client::builder().no_proxy().build()?;
        Ok(Self(
            client,
            format!("http://127.0.0.1:{port}/v1/embeddings"),
        ))
    }
}

#[async_trait]
impl Embedder for Endpoint {
    fn id(&self) -> String {
        self.1.clone()
    }

    async fn embed(&self, texts: &[&str]) -> toolrack_core::Result<Vec<Vec<f32>>> {
        let request = self
            .0
            .post(&self.1)
            .header("content-type", "application/json");
        let request = request.body(json!({"model": "any", "input": texts}).to_string());
        let body = async { request.send().await?.error_for_status()?.bytes().await };
        let answer: Value = serde_json::from_slice(&body.await.map_err(Error::tool)?)?;
        let vectors = items(&answer["data"]).map(|it| &it["embedding"]);
        Ok(serde_json::from_value(vectors.cloned().collect())?)
    }
}
