//! How an agent or a task looks as a tool, and how its input travels.

use serde_json::{Value, json};
use toolrack_core::{Json, JsonObject, Origin, ToolDefinition};

use crate::Profile;

pub(crate) struct Signature {
    pub(crate) definition: ToolDefinition,
    /// Arguments are an object, so any other input travels as their member `input`.
    is_wrapped: bool,
}

impl Signature {
    pub(crate) fn of(profile: &Profile) -> Self {
        let text = json!({"type": "string", "description": "What to do, with all that it takes."});
        let input = profile
            .input_schema()
            .cloned()
            .unwrap_or_else(|| text.into());
        let keywords = input.as_object().unwrap_or_default();
        let is_wrapped = match keywords.get("type") {
            Some(kind) => kind.as_string().as_deref() != Some("object"),
            None => keywords.get("properties").is_none(),
        };
        let described = profile.description.clone();
        let description = described.unwrap_or_else(|| format!("Asks the {}.", profile.title()));
        let definition = ToolDefinition::new(&profile.name, description)
            .with_origin(if profile.is_task {
                Origin::Task
            } else {
                Origin::Agent
            })
            .with_input_schema(if is_wrapped { wrapped(&input) } else { input });
        Self {
            definition,
            is_wrapped,
        }
    }

    pub(crate) fn arguments_for(&self, input: Json) -> Json {
        match self.is_wrapped {
            true => JsonObject::new().with("input", input).into(),
            false => input,
        }
    }

    pub(crate) fn input_in(&self, arguments: &Json) -> Json {
        let members = arguments.as_object().filter(|_| self.is_wrapped);
        let inner = members.and_then(|members| members.get("input"));
        inner.unwrap_or_else(|| arguments.clone())
    }
}

/// The schema of `{"input": ...}`. The inner one's references to its own parts move with it.
fn wrapped(schema: &Json) -> Json {
    fn rebase(value: &mut Value) {
        match value {
            Value::Object(members) => {
                if let Some(Value::String(target)) = members.get_mut("$ref")
                    && (target == "#" || target.starts_with("#/"))
                {
                    target.insert_str(1, "/properties/input");
                }
                members.values_mut().for_each(rebase);
            }
            Value::Array(items) => items.iter_mut().for_each(rebase),
            _ => {}
        }
    }

    let tree = Some(schema).filter(|schema| schema.as_str().contains("$ref"));
    let moved = tree.and_then(|schema| schema.parse().ok()).map(|mut tree| {
        rebase(&mut tree);
        Json::from(tree)
    });
    let properties = JsonObject::new().with("input", moved.as_ref().unwrap_or(schema));
    JsonObject::new()
        .with("type", json!("object"))
        .with("properties", properties)
        .with("required", json!(["input"]))
        .into()
}
