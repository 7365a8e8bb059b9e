//! Reads from the vendor's raw events what genai alters or leaves out.
//!
//! genai parses a call's arguments, which rounds long numbers, hides a duplicate key and, on
//! Bedrock, turns broken JSON into `{}`. It also passes over refusals and Ollama's errors.

use std::collections::BTreeMap;

use genai::chat::{ChatFrameSink, FrameCtx, RawFrameRef};
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::Provider;

pub(crate) struct FrameReader {
    provider: Provider,
    written: Mutex<Written>,
}

/// What the vendor has sent so far.
#[derive(Default)]
pub(crate) struct Written {
    pub(crate) bytes: usize,
    pub(crate) calls: Vec<Call>,
    /// The `reasoning_content` of OpenAI-compatible servers, which want it back with the calls.
    pub(crate) reasoning: String,
    pub(crate) finish_reason: Option<String>,
    pub(crate) refused: bool,
    pub(crate) error: Option<Value>,
}

#[derive(Default)]
pub(crate) struct Call {
    index: Option<u64>,
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) arguments: String,
    pub(crate) signature: Option<String>,
}

impl FrameReader {
    pub(crate) fn new(provider: Provider) -> Self {
        Self {
            provider,
            written: Mutex::default(),
        }
    }

    pub(crate) fn written(&self) -> MutexGuard<'_, Written> {
        self.written.lock()
    }
}

impl ChatFrameSink for FrameReader {
    fn on_frame(&self, _: &FrameCtx, frame: RawFrameRef<'_>) {
        let mut written = self.written();
        written.bytes = written.bytes.saturating_add(frame.data.len());
        // genai reports a frame that is not JSON.
        let Some(data) = frame.json() else { return };
        match self.provider {
            Provider::OpenAi => written.openai(&data["choices"][0]),
            Provider::Anthropic => written.anthropic(&data),
            Provider::Bedrock => written.bedrock(&data),
            Provider::Gemini => written.gemini(&data, frame.data),
            Provider::Ollama => written.ollama(&data, frame.data),
        }
    }
}

impl Written {
    fn openai(&mut self, choice: &Value) {
        let delta = &choice["delta"];
        self.reasoning += text(&delta["reasoning_content"]);
        self.refused |= !text(&delta["refusal"]).is_empty();
        if let Some(reason) = (choice["finish_reason"].as_str()).filter(|text| !text.is_empty()) {
            self.finish_reason = Some(reason.to_owned());
        }
        for piece in items(&delta["tool_calls"]) {
            let (index, id) = (piece["index"].as_u64(), text(&piece["id"]));
            let function = &piece["function"];
            // Some servers give every call one index, or none: there a new id and name start one.
            let is_new = |call: &Call| {
                !id.is_empty() && id != call.id && !text(&function["name"]).is_empty()
            };
            let latest = self.calls.iter_mut().rfind(|call| call.index == index);
            let call = match latest.filter(|call| !is_new(call)) {
                Some(call) => call,
                None => self.open(&piece["id"], &function["name"]),
            };
            call.index = index;
            if call.name.is_empty() {
                call.name += text(&function["name"]);
            }
            match &function["arguments"] {
                Value::Null => {}
                Value::String(more) => call.arguments += more,
                whole => call.arguments += &whole.to_string(),
            }
        }
    }

    fn anthropic(&mut self, event: &Value) {
        let block = &event["content_block"];
        if block["type"] == "tool_use" {
            self.open(&block["id"], &block["name"]);
        }
        self.append(&event["delta"]["partial_json"]);
    }

    fn bedrock(&mut self, event: &Value) {
        let start = &event["start"]["toolUse"];
        if start.is_object() {
            self.open(&start["toolUseId"], &start["name"]);
        }
        self.append(&event["delta"]["toolUse"]["input"]);
    }

    fn gemini(&mut self, chunk: &Value, source: &str) {
        self.refused |= chunk["promptFeedback"]["blockReason"].is_string();
        let parts = items(&chunk["candidates"][0]["content"]["parts"]);
        for (at, part) in parts.iter().enumerate() {
            let function = &part["functionCall"];
            if function.is_object() {
                let path = format!("candidates/0/content/parts/{at}/functionCall/args");
                let call = self.open(&function["id"], &function["name"]);
                call.arguments += as_written(source, &path).unwrap_or_default();
                call.signature = part["thoughtSignature"].as_str().map(str::to_owned);
            }
        }
    }

    fn ollama(&mut self, line: &Value, source: &str) {
        if !line["error"].is_null() {
            self.error = Some(line.clone());
        }
        for (at, piece) in items(&line["message"]["tool_calls"]).iter().enumerate() {
            let path = format!("message/tool_calls/{at}/function/arguments");
            let call = self.open(&piece["id"], &piece["function"]["name"]);
            call.arguments += as_written(source, &path).unwrap_or_default();
        }
    }

    fn open(&mut self, id: &Value, name: &Value) -> &mut Call {
        self.calls.push_mut(Call {
            id: text(id).to_owned(),
            name: text(name).to_owned(),
            ..Call::default()
        })
    }

    fn append(&mut self, piece: &Value) {
        if let Some(call) = self.calls.last_mut() {
            call.arguments += text(piece);
        }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The source text of the value at `path`, whose steps are keys and positions between slashes.
fn as_written<'a>(source: &'a str, path: &str) -> Option<&'a str> {
    path.split('/').try_fold(source, |source, step| {
        let value: &RawValue = match step.parse::<usize>() {
            Ok(at) => serde_json::from_str::<Vec<&RawValue>>(source)
                .ok()?
                .get(at)?,
            Err(_) => (serde_json::from_str::<BTreeMap<String, _>>(source).ok()?).remove(step)?,
        };
        Some(value.get())
    })
}
