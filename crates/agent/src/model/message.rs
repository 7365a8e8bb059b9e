//! A conversation, in no vendor's shape.
//!
//! These types are also the stored form of threads and suspended runs. A later release must read
//! them, so fields may be added with defaults and none may change.

use serde::{Deserialize, Serialize};
use toolrack_core::Json;
use toolrack_formats::ViewOptions;

/// One message of a conversation.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Message {
    /// What the caller said.
    User(String),
    /// What the model answered.
    Assistant(AssistantMessage),
    /// The results of all the calls in the message before, in their order.
    ToolResults(Vec<ToolResult>),
}

/// One whole answer of a model.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AssistantMessage {
    pub(crate) text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) tool_uses: Vec<ToolUse>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) payload: Option<Json>,
}

impl AssistantMessage {
    /// An answer with this text, which may be empty.
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    /// Adds a call.
    #[must_use]
    pub fn with_tool_use(mut self, call: ToolUse) -> Self {
        self.tool_uses.push(call);
        self
    }

    /// Sets the vendor's payload.
    #[must_use]
    pub fn with_payload(mut self, payload: impl Into<Json>) -> Self {
        self.payload = Some(payload.into());
        self
    }

    /// The text, which may be empty.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The calls that the model asked for.
    pub fn tool_uses(&self) -> &[ToolUse] {
        &self.tool_uses
    }

    /// What the model gave as [`ModelEvent::Payload`](crate::ModelEvent::Payload). A thread may
    /// outlive a change of model, so ignore a payload that you do not recognise.
    pub fn payload(&self) -> Option<&Json> {
        self.payload.as_ref()
    }
}

/// A model's request to call a tool.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolUse {
    pub(crate) id: String,
    name: String,
    arguments: String,
}

impl ToolUse {
    /// A call with `arguments` as the model wrote them, be they empty or malformed. The loop
    /// replaces an `id` that is empty or taken.
    pub fn new(
        id: impl Into<String>,
        name: impl Into<String>,
        arguments: impl Into<String>,
    ) -> Self {
        Self {
            id: id.into(),
            name: name.into(),
            arguments: arguments.into(),
        }
    }

    /// What ties the call to its result.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The tool's name, as the model knows it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The arguments as the model wrote them, which need not be JSON. For a vendor that takes
    /// only an object back, send `{}` in place of anything else: the result says what was wrong.
    pub fn arguments(&self) -> &str {
        &self.arguments
    }
}

/// What a model is told of one call.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolResult {
    id: String,
    name: String,
    parts: Vec<Part>,
    is_error: bool,
}

impl Message {
    pub(crate) fn call_ids(&self) -> impl Iterator<Item = String> {
        let calls = match self {
            Self::Assistant(answer) => answer.tool_uses(),
            _ => &[],
        };
        calls.iter().map(|call| call.id.clone())
    }

    pub(crate) fn has_images(&self) -> bool {
        let Self::ToolResults(results) = self else {
            return false;
        };
        let mut parts = results.iter().flat_map(ToolResult::parts);
        parts.any(|part| matches!(part, Part::Image { .. }))
    }
}

impl ToolResult {
    /// The result of `call`.
    pub fn new(call: &ToolUse, parts: impl IntoIterator<Item = Part>, is_error: bool) -> Self {
        Self {
            id: call.id.clone(),
            name: call.name.clone(),
            parts: parts.into_iter().collect(),
            is_error,
        }
    }

    /// The [id](ToolUse::id) of its call.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The [name](ToolUse::name) in its call.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its text and images, already cut to size.
    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// Its text parts, joined by line breaks.
    pub fn text(&self) -> String {
        let texts = self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(text.as_str()),
            Part::Image { .. } => None,
        });
        texts.collect::<Vec<_>>().join("\n")
    }

    /// Whether the call failed.
    pub fn is_error(&self) -> bool {
        self.is_error
    }

    /// A stored result may be older than the caps, as when a thread moves to a model without sight.
    pub(crate) fn cap_images(&mut self, view: &ViewOptions) {
        let mut shown = 0;
        for part in &mut self.parts {
            let Part::Image { mime_type, base64 } = part else {
                continue;
            };
            let bytes = base64.trim_end_matches('=').len() * 3 / 4;
            match view.shows_image(shown, bytes) {
                true => shown += 1,
                false => {
                    *part = Part::Text(format!("[image not shown: {mime_type}, {bytes} bytes]"))
                }
            }
        }
    }
}

/// A piece of a [`ToolResult`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Part {
    /// Text.
    Text(String),
    /// A PNG, JPEG, GIF or WebP image.
    Image {
        /// Its type, as its bytes have it.
        mime_type: String,
        /// Its bytes, in base64.
        base64: String,
    },
}
