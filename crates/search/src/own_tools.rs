//! The tools through which a model searches, calls what it found, and reads on in a long result.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolrack_core::{Error, ErrorKind, FnTool, Json, JsonObject, Output, ToolDefinition, ToolList};

use crate::Index;
use crate::paging::Pages;
use crate::rank::for_models;

pub(crate) const SEARCH: &str = "search_tools";
pub(crate) const CALL: &str = "call_tool";
pub(crate) const READ: &str = "read_result";

const DEFAULT_HITS: usize = 5;
const MAX_HITS: usize = 100;
/// With this many bytes of servers' names, the three definitions stay under 600 tokens.
const MAX_SERVERS_BYTES: usize = 600;

/// What one of these is called beside the tools of `list`, which keep their names.
pub(crate) fn name_in(list: &ToolList, usual: &str) -> String {
    let mut name = usual.to_owned();
    while list.get(&name).is_some() || list.apps_with(&name).next().is_some() {
        name.insert_str(0, "toolrack_");
    }
    name
}

#[derive(Deserialize)]
struct Query {
    query: String,
    limit: Option<f64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Found<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a Json,
    #[serde(skip_serializing_if = "Option::is_none")]
    annotations: Option<Json>,
}

pub(crate) fn search_tools(list: &ToolList, index: Index) -> FnTool {
    let servers = BTreeSet::from_iter(for_models(list).filter_map(|it| it.definition().server()));
    let mut description = format!(
        "Finds the tools for a task among many that are not listed. Search before you say that \
         something cannot be done. Run a tool that you found with {}.",
        name_in(list, CALL)
    );
    let mut bytes = 0;
    let named = Vec::from_iter(servers.iter().copied().take_while(|name| {
        bytes += name.len() + ", ".len();
        bytes <= MAX_SERVERS_BYTES
    }));
    if !servers.is_empty() {
        description += &format!(" Servers: {}", named.join(", "));
        description += &match servers.len() - named.len() {
            0 => ".".to_owned(),
            others => format!(" and {others} more, which an empty query lists."),
        };
    }
    let properties = json!({
        "query": {"type": "string", "description": "What to do, in a few words, or a tool's name."},
        "limit": {"type": "integer", "minimum": 1, "description": "Default: 5."},
    });
    let definition = definition(&name_in(list, SEARCH), &description, properties, "query");
    let servers = json!(servers);
    FnTool::from_definition(read_only(definition), move |call| {
        let (index, servers) = (index.clone(), servers.clone());
        async move {
            let Query { query, limit } = call.parse()?;
            let limit = limit.map_or(DEFAULT_HITS, |it| it as usize).min(MAX_HITS);
            let hits = index.find(&query, limit).await?;
            let found = Vec::from_iter(hits.iter().map(|hit| {
                let definition = hit.tool().definition();
                Found {
                    name: hit.tool().name(),
                    description: definition.description(),
                    input_schema: definition.input_schema(),
                    annotations: definition.details().get("annotations"),
                }
            }));
            let mut result = JsonObject::new().with("tools", Json::new(&found)?);
            if found.is_empty() {
                let hint = json!("No tool matches. Try other words, or a server's name.");
                result = result.with("hint", hint).with("servers", servers);
            }
            Ok(Output::from_text(result.as_json().as_str()))
        }
    })
}

/// A model that puts a tool's arguments beside `name` must not get that tool run with none.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wrapped {
    name: String,
    arguments: Option<Json>,
}

/// The name and the arguments inside those of a `call_tool`, unless they are malformed.
pub(crate) fn unwrap(arguments: &Json) -> Option<(String, Json)> {
    let Wrapped { name, arguments } = arguments.as_object()?.as_json().parse().ok()?;
    let arguments = arguments.unwrap_or_else(|| JsonObject::new().into());
    // Models often write an object whose schema they were not shown as a string.
    let written = arguments.as_string().and_then(|text| text.parse().ok());
    Some((name, written.unwrap_or(arguments)))
}

/// For the calls that [`unwrap`] refuses.
pub(crate) fn malformed_call() -> Error {
    let message = r#"nothing ran; write {"name":"TOOL","arguments":{…}}, with no other keys"#;
    Error::new(ErrorKind::InvalidArguments, message)
}

pub(crate) fn call_tool(list: &ToolList) -> FnTool {
    let description = format!("Runs a tool that {} found.", name_in(list, SEARCH));
    let properties = json!({
        "name": {"type": "string"},
        "arguments": {
            "type": "object",
            "description": "As the tool's inputSchema asks.",
            "additionalProperties": true,
        },
    });
    let definition = definition(&name_in(list, CALL), &description, properties, "name");
    FnTool::from_definition(definition, |_call| async { Err(malformed_call()) })
}

#[derive(Deserialize)]
struct Place {
    id: String,
    offset: Option<f64>,
    find: Option<String>,
}

pub(crate) fn read_result(list: &ToolList, pages: Arc<Pages>) -> FnTool {
    let description = "Reads on in a paged result, without running its tool again.";
    let properties = json!({
        "id": {"type": "string"},
        "offset": {"type": "integer", "minimum": 0, "description": "In bytes. Default: 0."},
        "find": {"type": "string", "description": "Gives only the lines with this text."},
    });
    let definition = definition(&name_in(list, READ), description, properties, "id");
    FnTool::from_definition(read_only(definition), move |call| {
        let pages = Arc::clone(&pages);
        async move {
            let (Place { id, offset, find }, run) = (call.parse()?, call.run());
            let (offset, tool) = (offset.unwrap_or_default() as usize, run.id().name());
            let page = pages.read(&id, offset, find.as_deref(), tool, run.context());
            page.await
        }
    })
}

fn definition(name: &str, description: &str, properties: Value, required: &str) -> ToolDefinition {
    ToolDefinition::new(name, description).with_input_schema(json!({
        "type": "object",
        "properties": properties,
        "required": [required],
        "additionalProperties": false,
    }))
}

fn read_only(definition: ToolDefinition) -> ToolDefinition {
    definition.with_details(JsonObject::new().with("annotations", json!({"readOnlyHint": true})))
}
