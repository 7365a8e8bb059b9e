//! The tools that a front end runs itself, and their results.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::json;
use toolrack_agent::ModelTool;
use toolrack_core::{Content, Json, JsonObject, Output};

/// Their schemas are compiled for each request.
const MAX_TOOLS: usize = 128;
const MAX_BYTES: usize = 1 << 20;
const MAX_NAME_BYTES: usize = 128;

#[derive(Deserialize)]
pub(crate) struct Advertised {
    name: String,
    #[serde(default)]
    description: String,
    parameters: Option<Json>,
}

/// The error is for the sender.
pub(crate) fn read(tools: Vec<Advertised>) -> Result<Vec<ModelTool>, String> {
    let (mut names, mut bytes, mut read) = (HashSet::new(), 0, Vec::new());
    for (place, tool) in tools.into_iter().enumerate() {
        let schema = tool.parameters.unwrap_or_else(|| JsonObject::new().into());
        bytes += tool.description.len() + schema.as_str().len();
        if place >= MAX_TOOLS || bytes > MAX_BYTES {
            return Err(format!(
                "`tools` may have {MAX_TOOLS} tools, of {MAX_BYTES} bytes in all"
            ));
        }
        if !(1..=MAX_NAME_BYTES).contains(&tool.name.len()) || !names.insert(tool.name.clone()) {
            return Err(format!(
                "tools[{place}] needs a `name` of its own, of 1 to {MAX_NAME_BYTES} bytes"
            ));
        }
        let Some(schema) = schema.as_object() else {
            return Err(format!(
                "tools[{place}].parameters must be a JSON Schema object"
            ));
        };
        // An empty schema says that there are no arguments, and vendors want that spelt out.
        let schema = match schema.is_empty() {
            true => Json::from(json!({"type": "object", "properties": {}})),
            false => schema.into(),
        };
        read.push(ModelTool::new(tool.name, tool.description, schema));
    }
    Ok(read)
}

/// The result in a `tool` message. A part that no model can be sent is left out.
pub(crate) fn output(content: &Json, error: Option<&str>) -> Output {
    let parts = match content.items() {
        Some(parts) => parts.filter_map(part).collect(),
        None if content.is_null() => Vec::new(),
        // A page that forgot to make its JSON a string.
        None => vec![Content::from_text(
            content.as_string().unwrap_or(content.as_str().into()),
        )],
    };
    match error {
        Some(error) => {
            Output::error(error).with_content([Content::from_text(error)].into_iter().chain(parts))
        }
        None => Output::from_content(parts),
    }
}

fn part(part: Json) -> Option<Content> {
    let part = part.as_object()?;
    match &*part.get_string("type")? {
        "text" => part.get_string("text").map(Content::from_text),
        "image" => {
            let source = part.get_object("source")?;
            let (data, mime_type) = (source.get_string("value")?, source.get_string("mimeType")?);
            let image = json!({"type": "image", "data": data, "mimeType": mime_type});
            (source.get_string("type")? == "data").then(|| Content::from_json(image))
        }
        _ => None,
    }
}
