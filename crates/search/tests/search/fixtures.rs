//! Tools for the tests.

use std::sync::Arc;

use serde_json::Value;
use toolrack_core::{FnTool, Json, JsonObject, Output, Tool, ToolDefinition, ToolFeed, ToolSet};
use toolrack_search::Index;

/// A tool of `server`, whose own name for it is `original`.
pub(crate) fn on(server: &str, original: &str, description: &str) -> ToolDefinition {
    let name = original.to_lowercase().replace('-', "_");
    ToolDefinition::new(format!("{server}__{name}"), description).with_server(server, original)
}

/// A tool that answers with the text of its arguments.
pub(crate) fn echo(definition: ToolDefinition) -> Arc<dyn Tool> {
    Arc::new(FnTool::from_definition(definition, |call| async move {
        Ok(Output::from_text(call.arguments().as_str()))
    }))
}

pub(crate) fn feed(definitions: impl IntoIterator<Item = ToolDefinition>) -> ToolFeed {
    definitions.into_iter().map(echo).collect()
}

pub(crate) fn set(definitions: impl IntoIterator<Item = ToolDefinition>) -> ToolSet {
    ToolSet::builder().feed(feed(definitions)).build().unwrap()
}

pub(crate) fn object(value: Value) -> JsonObject {
    Json::from(value).as_object().unwrap()
}

pub(crate) async fn found(index: &Index, query: &str) -> Vec<String> {
    let hits = index.find(query, 5).await.unwrap();
    assert!(hits.is_sorted_by(|a, b| a.score() >= b.score()), "{hits:?}");
    hits.iter().map(|it| it.tool().name().to_owned()).collect()
}
