//! Each vendor's JSON: the conversation and tools of a request, and the events of an answer.

mod anthropic;
mod bedrock;
mod gemini;
mod ollama;
mod openai;

use serde_json::Value;
use toolrack_agent::{ModelFailure, ModelRequest, ModelTool};
use toolrack_core::Result;
use toolrack_formats::Vendor;

use crate::Provider;
use crate::builder::Settings;
use crate::history::{self, Turn};
use crate::written::Written;

/// What a request is written from.
struct Prompt<'a> {
    settings: &'a Settings,
    system: Option<&'a str>,
    turns: Vec<Turn<'a>>,
    tools: Vec<Tool<'a>>,
}

struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    schema: Value,
}

/// The body of `request`, within its vendor's limits. Where genai sends it, it adds the settings.
pub(crate) fn body(request: &ModelRequest, settings: &Settings) -> Result<Value, ModelFailure> {
    let tools = request.tools().iter().map(|it| tool(it, settings));
    let prompt = Prompt {
        settings,
        system: request.system().filter(|text| !text.trim().is_empty()),
        turns: history::turns(request.messages(), settings)?,
        tools: tools.collect::<Result<_>>()?,
    };
    let (mut body, vendor) = match settings.provider {
        Provider::OpenAi => (openai::body(prompt), Vendor::OpenAiChat),
        Provider::Anthropic => (anthropic::body(prompt), Vendor::Anthropic),
        Provider::Gemini => (gemini::body(prompt), Vendor::Gemini),
        Provider::Bedrock => (bedrock::body(prompt), Vendor::Bedrock),
        // It states no limits.
        Provider::Ollama => return Ok(ollama::body(prompt)),
    };
    let fitted = vendor.fit(&settings.model, &mut body);
    fitted.map_err(|error| ModelFailure::from(error).unfit())?;
    Ok(body)
}

impl Provider {
    /// Adds one `event` to `written`. `source` is the event's text.
    pub(crate) fn read(self, event: &Value, source: &str, written: &mut Written) {
        match self {
            Self::OpenAi => openai::read(&event["choices"][0], written),
            Self::Anthropic => anthropic::read(event, written),
            Self::Gemini => gemini::read(event, source, written),
            Self::Bedrock => bedrock::read(event, written),
            Self::Ollama => ollama::read(event, source, written),
        }
    }
}

fn tool<'a>(tool: &'a ModelTool, settings: &Settings) -> Result<Tool<'a>> {
    Ok(Tool {
        name: tool.name(),
        // Bedrock refuses an empty one.
        description: match tool.description() {
            "" => tool.name(),
            text => text,
        },
        schema: settings.grammar.fit(tool.input_schema().parse()?),
    })
}

/// `object` without the members that are null or an empty list, which vendors refuse.
fn given(mut object: Value) -> Value {
    if let Value::Object(members) = &mut object {
        members.retain(|_, value| !value.is_null() && !value.as_array().is_some_and(Vec::is_empty));
    }
    object
}
