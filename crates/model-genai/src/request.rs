//! A request's tools, output schema and options, in genai's terms.

use genai::chat::{ChatOptions, ChatRequest, ChatResponseFormat, JsonSpec, ReasoningEffort, Tool};
use serde_json::{Map, Value, json};
use toolrack_agent::{Message, ModelRequest, ModelTool};
use toolrack_core::Result;
use url::Url;

use crate::builder::Settings;
use crate::{Provider, history};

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

pub(crate) fn translate(
    request: &ModelRequest,
    settings: &Settings,
    url: &Url,
) -> Result<(ChatRequest, ChatOptions)> {
    let provider = settings.provider;
    let mut chat = ChatRequest::new(history::translate(request.messages(), settings)?);
    chat.system = (request.system().filter(|text| !text.is_empty())).map(str::to_owned);
    let mut options = ChatOptions {
        max_tokens: settings.max_tokens,
        temperature: settings.temperature,
        capture_usage: Some(true),
        // Anthropic's signed thinking is kept only with this. Gemini would be asked to send more.
        capture_reasoning_content: Some(provider == Provider::Anthropic),
        // Without an effort, genai takes one off the end of a name such as `qwen3-max`. OpenAI has
        // no budgets, so nothing is sent.
        reasoning_effort: (provider == Provider::OpenAi).then_some(ReasoningEffort::Budget(0)),
        ..ChatOptions::default()
    };
    let mut extra = Map::new();

    // genai would swap a tool named `web_search` or `codeExecution` for Anthropic's or Gemini's own,
    // which no permission governs. So those two lists are written here.
    let tools = request.tools();
    match provider {
        // Bedrock refuses earlier calls in a request with no tools, as when their server is down.
        Provider::Bedrock if tools.is_empty() && has_results(request) => {
            let schema = json!({"type": "object", "properties": {}});
            let none = ModelTool::new(
                "no_tools",
                "No tools are on offer. Never call this.",
                schema,
            );
            chat.tools = Some(vec![tool(&none)?]);
        }
        _ if tools.is_empty() => {}
        Provider::Anthropic => {
            extra.insert("tools".into(), declare(tools, "input_schema")?);
        }
        Provider::Gemini => {
            let functions = declare(tools, "parametersJsonSchema")?;
            extra.insert("tools".into(), json!([{"functionDeclarations": functions}]));
        }
        _ => chat.tools = Some(tools.iter().map(tool).collect::<Result<_>>()?),
    }

    if let Some(schema) = output_schema(request, settings, url)? {
        match provider {
            // genai asks for strict mode, where every optional property becomes required.
            Provider::OpenAi => {
                let spec = json!({"name": SCHEMA_NAME, "schema": schema});
                let format = json!({"type": "json_schema", "json_schema": spec});
                extra.insert("response_format".into(), format);
            }
            Provider::Ollama => options.response_format = Some(ChatResponseFormat::JsonMode),
            _ => options.response_format = Some(JsonSpec::new(SCHEMA_NAME, schema).into()),
        }
    }
    options.extra_body = Some(extra.into());
    Ok((chat, options))
}

fn has_results(request: &ModelRequest) -> bool {
    (request.messages().iter()).any(|message| matches!(message, Message::ToolResults(_)))
}

fn tool(tool: &ModelTool) -> Result<Tool> {
    Ok(Tool::new(tool.name())
        .with_description(description(tool))
        .with_schema(tool.input_schema().parse()?))
}

fn declare(tools: &[ModelTool], schema_field: &str) -> Result<Value> {
    let declaration = |tool: &ModelTool| {
        let schema: Value = tool.input_schema().parse()?;
        Ok(json!({"name": tool.name(), "description": description(tool), schema_field: schema}))
    };
    tools.iter().map(declaration).collect()
}

/// Bedrock refuses an empty one.
fn description(tool: &ModelTool) -> &str {
    match tool.description() {
        "" => tool.name(),
        text => text,
    }
}

/// The output schema, if sending it will neither fail the request nor keep the model from its tools.
fn output_schema(request: &ModelRequest, settings: &Settings, url: &Url) -> Result<Option<Value>> {
    let Some(schema) = (request.output_schema()).filter(|_| settings.send_output_schema) else {
        return Ok(None);
    };
    let schema: Value = schema.parse()?;
    let (is_object, no_tools) = (schema["type"] == "object", request.tools().is_empty());
    let fits = match settings.provider {
        // A server that enforces the schema with a grammar leaves no way to write a call.
        Provider::OpenAi => is_object && (no_tools || url.host_str() == Some("api.openai.com")),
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
