//! What a vendor needs to see again with one of its messages.
//!
//! Threads store it, so it has a shape of our own, in which no field may change.

use genai::chat::{ContentPart, MessageContent};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolrack_core::Json;

use crate::builder::Settings;
use crate::frames::Written;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Payload {
    provider: String,
    model: String,
    thoughts: Vec<Thought>,
    /// By the call's position, since the run may replace its id.
    call_signatures: Vec<Option<String>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Thought {
    Signature(String),
    Reasoning(String),
    Block(Value),
}

impl Payload {
    /// The payload of an answer, if it needs one.
    pub(crate) fn of(
        content: Option<MessageContent>,
        written: &Written,
        settings: &Settings,
    ) -> Option<Self> {
        let thought = |part| match part {
            ContentPart::ThoughtSignature(signature) => Some(Thought::Signature(signature)),
            ContentPart::ReasoningContent(text) => Some(Thought::Reasoning(text)),
            ContentPart::Custom(block) => Some(Thought::Block(block.data)),
            _ => None,
        };
        let mut thoughts: Vec<_> = content.into_iter().flatten().filter_map(thought).collect();
        if !written.reasoning.is_empty() && !written.calls.is_empty() {
            thoughts.push(Thought::Reasoning(written.reasoning.clone()));
        }
        let call_signatures: Vec<_> = (written.calls.iter())
            .map(|call| call.signature.clone())
            .collect();
        (!thoughts.is_empty() || call_signatures.iter().any(Option::is_some)).then(|| Self {
            provider: settings.provider.name().to_owned(),
            model: settings.model.clone(),
            thoughts,
            call_signatures,
        })
    }

    /// What `stored` holds for this model. Another's signatures would be refused.
    pub(crate) fn read(stored: Option<&Json>, settings: &Settings) -> Self {
        (stored.and_then(|json| json.parse::<Self>().ok()))
            .filter(|own| own.provider == settings.provider.name() && own.model == settings.model)
            .unwrap_or_default()
    }

    pub(crate) fn thought_parts(&self) -> Vec<ContentPart> {
        let part = |thought: &Thought| match thought {
            Thought::Signature(signature) => ContentPart::ThoughtSignature(signature.clone()),
            Thought::Reasoning(text) => ContentPart::ReasoningContent(text.clone()),
            Thought::Block(block) => ContentPart::from_custom(block.clone(), None),
        };
        self.thoughts.iter().map(part).collect()
    }

    pub(crate) fn call_signature(&self, position: usize) -> Option<String> {
        self.call_signatures.get(position)?.clone()
    }
}
