//! What a definition costs a model.

use serde_json::{Value, json};
use toolrack_core::ListedTool;

/// About how many tokens the name, description and input schema of `tool` take: one for every four
/// bytes of their compact JSON.
pub fn tokens(tool: &ListedTool) -> usize {
    let (definition, schema) = (tool.definition(), tool.definition().input_schema());
    let entry = json!({
        "name": tool.name(),
        "description": definition.description(),
        "inputSchema": schema.parse::<Value>().unwrap_or_else(|_| schema.as_str().into()),
    });
    entry.to_string().len().div_ceil(4)
}
