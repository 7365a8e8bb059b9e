//! A conversation in genai's terms.

use std::hash::{DefaultHasher, Hash, Hasher};

use genai::chat::{Binary, ChatMessage, ContentPart, ToolCall, ToolResponse};
use serde_json::{Map, Value};
use toolrack_agent::{AssistantMessage, Message, Part, ToolResult};
use toolrack_core::{Error, ErrorKind, Result};

use crate::Provider;
use crate::builder::Settings;
use crate::payload::Payload;

const MAX_NAME_BYTES: usize = 64;

pub(crate) fn translate(messages: &[Message], settings: &Settings) -> Result<Vec<ChatMessage>> {
    let mut chat = Vec::with_capacity(messages.len());
    for message in messages {
        match message {
            Message::User(text) => chat.push(ChatMessage::user(text.as_str())),
            Message::Assistant(answer) => chat.extend(assistant(answer, settings)),
            Message::ToolResults(results) => chat.extend(tool_results(results, settings.provider)),
            _ => {
                let message = "the conversation has a kind of message that this version of \
                               toolrack-model-genai cannot send; upgrade it";
                return Err(Error::new(ErrorKind::ModelError, message));
            }
        }
    }
    Ok(chat)
}

/// Nothing for an empty answer, which vendors refuse to take back.
fn assistant(answer: &AssistantMessage, settings: &Settings) -> Option<ChatMessage> {
    let has_text = !answer.text().trim().is_empty();
    if !has_text && answer.tool_uses().is_empty() {
        return None;
    }
    let payload = Payload::read(answer.payload(), settings);
    let mut parts = payload.thought_parts();
    parts.extend(has_text.then(|| answer.text().into()));
    for (position, call) in answer.tool_uses().iter().enumerate() {
        let arguments: Map<_, _> = serde_json::from_str(call.arguments()).unwrap_or_default();
        parts.push(ContentPart::ToolCall(ToolCall {
            call_id: accepted_id(call.id(), settings.provider),
            fn_name: accepted_name(call.name()),
            fn_arguments: Value::Object(arguments),
            thought_signatures: (payload.call_signature(position)).map(|signature| vec![signature]),
        }));
    }
    Some(ChatMessage::assistant(parts))
}

/// genai's tool results are text only, so images follow them as the user's.
fn tool_results(results: &[ToolResult], provider: Provider) -> Vec<ChatMessage> {
    let responses = results.iter().map(|result| response(result, provider));
    let images: Vec<_> = (results.iter())
        .flat_map(|result| images(result, provider))
        .collect();
    match provider {
        // These two want the whole turn in one message, results first.
        Provider::Anthropic | Provider::Bedrock => {
            let parts: Vec<_> = responses.chain(images).collect();
            vec![ChatMessage::user(parts)]
        }
        Provider::OpenAi | Provider::Gemini | Provider::Ollama => {
            let images = (!images.is_empty()).then(|| ChatMessage::user(images));
            responses.map(ChatMessage::tool).chain(images).collect()
        }
    }
}

fn response(result: &ToolResult, provider: Provider) -> ContentPart {
    let mut text = result.text();
    if text.trim().is_empty() {
        "(no text)".clone_into(&mut text);
    }
    if result.is_error() {
        text.insert_str(0, "Error: ");
    }
    let response = ToolResponse::new(accepted_id(result.id(), provider), text);
    response.with_fn_name(accepted_name(result.name())).into()
}

/// A model can invent a name, such as `functions.look`, that its vendor refuses to take back. In a
/// thread, that would fail every later turn too.
fn accepted_name(name: &str) -> String {
    if name.is_empty() {
        return "unnamed".to_owned();
    }
    let letters = name.chars().take(MAX_NAME_BYTES);
    letters
        .map(|letter| if is_plain(letter) { letter } else { '_' })
        .collect()
}

/// A thread may hold another model's ids, such as `functions.look:0`, which two vendors refuse.
fn accepted_id(id: &str, provider: Provider) -> String {
    let is_strict = matches!(provider, Provider::Anthropic | Provider::Bedrock);
    if !is_strict || (id.len() <= MAX_NAME_BYTES && id.chars().all(is_plain)) {
        return id.to_owned();
    }
    let mut hasher = DefaultHasher::new();
    id.hash(&mut hasher);
    format!("call_{:016x}", hasher.finish())
}

fn is_plain(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || matches!(letter, '_' | '-')
}

fn images(result: &ToolResult, provider: Provider) -> Vec<ContentPart> {
    let id = accepted_id(result.id(), provider);
    let origin = || format!("the tool {} (call {id})", result.name());
    let mut parts = Vec::new();
    for part in result.parts() {
        let Part::Image { mime_type, base64 } = part else {
            continue;
        };
        if provider == Provider::Gemini && mime_type == "image/gif" {
            parts.push(format!("A GIF from {} cannot be shown.", origin()).into());
        } else {
            parts.push(format!("An image from {}:", origin()).into());
            parts.push(Binary::from_base64(mime_type, base64.as_str(), None).into());
        }
    }
    parts
}
