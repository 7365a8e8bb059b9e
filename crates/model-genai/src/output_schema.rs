//! When a run's output schema goes to the vendor too, and in which form.

use genai::chat::{ChatResponseFormat, JsonSpec};
use serde_json::{Value, json};
use toolrack_agent::ModelRequest;
use toolrack_core::Result;

use crate::Provider;
use crate::builder::Settings;

const SCHEMA_NAME: &str = "output";

/// Keywords for which Anthropic may refuse an output schema, and with it the request.
const UNSAFE_FOR_ANTHROPIC: [&str; 17] = [
    "$ref",
    "allOf",
    "anyOf",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "format",
    "maxItems",
    "maxLength",
    "maximum",
    "minItems",
    "minLength",
    "minimum",
    "multipleOf",
    "not",
    "oneOf",
    "pattern",
    "uniqueItems",
];

/// Writes the schema into `body`, or gives the form in which genai is to write it.
pub(crate) fn place(
    request: &ModelRequest,
    settings: &Settings,
    body: &mut Value,
) -> Result<Option<ChatResponseFormat>> {
    let Some(schema) = sendable(request, settings)? else {
        return Ok(None);
    };
    match settings.provider {
        // genai asks for strict mode, where every optional property becomes required.
        Provider::OpenAi => {
            let spec = json!({"name": SCHEMA_NAME, "schema": schema});
            body["response_format"] = json!({"type": "json_schema", "json_schema": spec});
        }
        Provider::Ollama => body["format"] = "json".into(),
        _ => return Ok(Some(JsonSpec::new(SCHEMA_NAME, schema).into())),
    }
    Ok(None)
}

/// The output schema, if sending it will neither fail the request nor keep the model from its tools.
fn sendable(request: &ModelRequest, settings: &Settings) -> Result<Option<Value>> {
    let Some(schema) = (request.output_schema()).filter(|_| settings.send_output_schema) else {
        return Ok(None);
    };
    let schema = settings.grammar.fit(schema.parse()?);
    let (is_object, no_tools) = (schema["type"] == "object", request.tools().is_empty());
    let fits = match settings.provider {
        // A server that enforces the schema with a grammar leaves no way to write a call.
        Provider::OpenAi => is_object && (no_tools || !settings.is_compatible_server()),
        Provider::Ollama => is_object && no_tools,
        Provider::Gemini => no_tools,
        Provider::Anthropic => is_object && suits_anthropic(&schema),
        Provider::Bedrock => false,
    };
    Ok(fits.then_some(schema))
}

/// Anthropic takes only closed objects, and genai closes them, which would leave a map empty.
fn suits_anthropic(schema: &Value) -> bool {
    match schema {
        Value::Array(items) => items.iter().all(suits_anthropic),
        Value::Object(members) => {
            let is_object = match &schema["type"] {
                Value::Array(types) => types.iter().any(|name| name == "object"),
                name => name == "object",
            };
            let is_map = is_object && !members.contains_key("properties");
            let is_open = (members.get("additionalProperties")).is_some_and(|more| more != false);
            let is_safe = |key: &String| !UNSAFE_FOR_ANTHROPIC.contains(&key.as_str());
            !is_map
                && !is_open
                && members.keys().all(is_safe)
                && members.values().all(suits_anthropic)
        }
        _ => true,
    }
}
