//! Schemas in a form that strict clients accept, since one odd tool makes them drop the whole list.
//!
//! Each change keeps the schema's meaning, and a schema that needs none keeps its bytes.

use serde_json::json;
use toolrack_core::{Json, JsonObject};
use toolrack_mcp_wire::MAX_DEPTH;

use crate::request::Era;

/// An input schema must say that it is about an object. Arguments are always one.
pub(crate) fn for_input(schema: &Json) -> Json {
    let schema = spelled_out(schema, MAX_DEPTH)
        .as_object()
        .unwrap_or_default();
    if is_about_an_object(&schema) {
        schema.into()
    } else {
        schema.with("type", json!("object")).into()
    }
}

/// Before 2026-07-28, only an object can be a structured result.
pub(crate) fn for_output(schema: &Json, era: Era) -> Option<Json> {
    let schema = spelled_out(schema, MAX_DEPTH).as_object()?;
    (era == Era::Modern || is_about_an_object(&schema)).then(|| schema.into())
}

pub(crate) fn array(items: impl IntoIterator<Item = Json>) -> Json {
    // A list of well-formed values always serialises.
    Json::new(&Vec::from_iter(items)).unwrap_or(Json::NULL)
}

fn is_about_an_object(schema: &JsonObject) -> bool {
    schema.get_string("type").as_deref() == Some("object")
}

/// Writes the schemas `true` and `false` as objects.
fn spelled_out(schema: &Json, depth: usize) -> Json {
    match schema.as_str() {
        "true" => return JsonObject::new().into(),
        "false" => return json!({"not": {}}).into(),
        text if depth == 0 || !(text.contains("true") || text.contains("false")) => {
            return schema.clone();
        }
        _ => {}
    }
    let inner = |schema: &Json| spelled_out(schema, depth - 1);
    if let Some(schemas) = schema.as_array() {
        let changed: Vec<_> = schemas.iter().map(inner).collect();
        return if changed == schemas {
            schema.clone()
        } else {
            array(changed)
        };
    }
    map_members(schema, |keyword, value| match keyword {
        "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions" => {
            map_members(value, |_, schema| inner(schema))
        }
        "items" | "prefixItems" | "contains" | "propertyNames" | "allOf" | "anyOf" | "oneOf"
        | "not" | "if" | "then" | "else" => inner(value),
        // Here a boolean is the usual form in every draft.
        "additionalProperties"
        | "additionalItems"
        | "unevaluatedProperties"
        | "unevaluatedItems"
            if value.as_str().starts_with('{') =>
        {
            inner(value)
        }
        _ => value.clone(),
    })
}

fn map_members(json: &Json, change: impl Fn(&str, &Json) -> Json) -> Json {
    let members = json.as_object().unwrap_or_default();
    let mut differs = false;
    let changed = Vec::from_iter(members.iter().map(|(key, old)| {
        let new = change(&key, &old);
        differs |= new != old;
        (key, new)
    }));
    if differs {
        JsonObject::from_iter(changed).into()
    } else {
        json.clone()
    }
}
