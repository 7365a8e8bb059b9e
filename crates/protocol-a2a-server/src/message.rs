//! A caller's message: the agent's input, or its word on approvals.

use a2a::{A2AError, Message, PartContent, Role, error_code};
use serde::Deserialize;
use serde_json::Value;
use toolrack_core::Json;

const MAX_ID_BYTES: usize = 256;

pub(crate) struct Incoming {
    /// The message as it came, so that its data parts keep their numbers.
    pub(crate) raw: Json,
    pub(crate) task_id: Option<String>,
    pub(crate) context_id: Option<String>,
    parts: Vec<Piece>,
}

enum Piece {
    Text(String),
    Data(Json),
}

/// Closed, so that a misspelt refusal is not taken for a plain "go on".
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Decision {
    /// Without one, it is for all that the task waits for.
    #[serde(rename = "approvalId")]
    pub(crate) approval_id: Option<String>,
    pub(crate) approved: bool,
}

/// The same for every spacing and key order, since a sender may write a message anew for a retry.
pub(crate) fn canonical(message: &Json) -> String {
    let Ok(mut value) = message.parse::<Value>() else {
        return message.as_str().to_owned();
    };
    value.sort_all_objects();
    value.to_string()
}

impl Incoming {
    pub(crate) fn new(message: Message, raw: Json, max_bytes: usize) -> Result<Self, A2AError> {
        let invalid = |problem: &str| Err(A2AError::invalid_params(format!("message: {problem}")));
        // ProtoJSON writes an absent string as an empty one.
        let [task_id, context_id] =
            [message.task_id, message.context_id].map(|id| id.filter(|id| !id.is_empty()));
        if raw.as_str().len() > max_bytes {
            return invalid(&format!(
                "it is past the `max_message_bytes` of {max_bytes}"
            ));
        } else if message.role != Role::User {
            return invalid("`role` must be ROLE_USER");
        } else if message.message_id.is_empty() || message.parts.is_empty() {
            return invalid("it needs a `messageId` and at least one part");
        } else if context_id
            .as_ref()
            .is_some_and(|id| id.len() > MAX_ID_BYTES)
        {
            return invalid(&format!(
                "`contextId` may have at most {MAX_ID_BYTES} bytes"
            ));
        }
        let fields = raw.as_object().unwrap_or_default();
        // Ignored like other unknown fields, these would silently begin another conversation.
        for (written, meant) in [("task_id", "taskId"), ("context_id", "contextId")] {
            if fields.get(written).is_some() {
                return invalid(&format!("write `{written}` as `{meant}`"));
            }
        }
        let written = fields.get("parts").and_then(|parts| parts.as_array());
        let parts = message.parts.into_iter().zip(written.unwrap_or_default());
        let parts = parts.map(|(part, written)| match part.content {
            PartContent::Text(text) => Ok(Piece::Text(text)),
            PartContent::Data(value) => {
                let written = written.as_object().and_then(|part| part.get("data"));
                Ok(Piece::Data(written.unwrap_or_else(|| value.into())))
            }
            PartContent::Raw(_) | PartContent::Url(_) => Err(A2AError::new(
                error_code::CONTENT_TYPE_NOT_SUPPORTED,
                "this agent takes text and data parts, and no files",
            )),
        });
        Ok(Self {
            parts: parts.collect::<Result<_, _>>()?,
            raw,
            task_id,
            context_id,
        })
    }

    /// One data part is the input as it is. Otherwise the parts are lines of a text.
    pub(crate) fn input(&self) -> Json {
        if let [Piece::Data(data)] = self.parts.as_slice() {
            return data.clone();
        }
        let lines = self.parts.iter().map(|part| match part {
            Piece::Text(text) => text,
            Piece::Data(data) => data.as_str(),
        });
        Value::from(lines.collect::<Vec<_>>().join("\n")).into()
    }

    pub(crate) fn decisions(&self) -> Result<Vec<Decision>, A2AError> {
        let data = self.parts.iter().filter_map(|part| match part {
            Piece::Data(data) => Some(data.parse()),
            Piece::Text(_) => None,
        });
        data.collect::<Result<_, _>>().map_err(|_| {
            A2AError::invalid_params(
                r#"this task waits for approval, so a data part is {"approved": BOOLEAN}, with an optional "approvalId""#,
            )
        })
    }
}
