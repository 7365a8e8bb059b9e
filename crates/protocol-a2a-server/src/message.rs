//! A caller's message: the agent's input, or its word on approvals.

use a2a::{A2AError, Message, Part, PartContent, Role, error_code};
use serde::Deserialize;
use serde_json::Value;
use toolrack_core::Json;
use toolrack_protocol_a2ui::Action;

use crate::a2ui;

const MAX_ID_BYTES: usize = 256;

pub(crate) struct Incoming {
    /// The message as it came, so that its data parts keep their numbers.
    pub(crate) raw: Json,
    pub(crate) task_id: Option<String>,
    pub(crate) context_id: Option<String>,
    /// Whether its sender can show A2UI's surfaces.
    pub(crate) takes_a2ui: bool,
    parts: Vec<Piece>,
}

enum Piece {
    Text(String),
    Data(Json),
    Action(Action),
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
        let metadata = message.metadata.unwrap_or_default();
        let takes_a2ui = metadata.contains_key("a2uiClientCapabilities")
            || message.parts.iter().any(a2ui::is_part);
        let mut parts = Vec::new();
        for (part, written) in message.parts.into_iter().zip(written.unwrap_or_default()) {
            parts.extend(pieces(part, &written)?);
        }
        Ok(Self {
            parts,
            takes_a2ui,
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
            Piece::Text(text) => text.clone(),
            Piece::Data(data) => data.to_string(),
            Piece::Action(action) => action.to_string(),
        });
        Value::from(lines.collect::<Vec<_>>().join("\n")).into()
    }

    /// The surface that it is an action on.
    pub(crate) fn surface_id(&self) -> Option<&str> {
        self.parts.iter().find_map(|part| match part {
            Piece::Action(action) => action.own_surface(),
            _ => None,
        })
    }

    pub(crate) fn decisions(&self) -> Result<Vec<Decision>, A2AError> {
        let data = self.parts.iter().filter_map(|part| match part {
            Piece::Data(data) => Some(data.parse().ok()),
            // Taken for a plain "go on", it would never reach the model.
            Piece::Action(_) => Some(None),
            Piece::Text(_) => None,
        });
        data.collect::<Option<_>>().ok_or_else(|| {
            A2AError::invalid_params(
                r#"this task waits for approval, so a data part is {"approved": BOOLEAN}, with an optional "approvalId""#,
            )
        })
    }
}

fn pieces(part: Part, written: &Json) -> Result<Vec<Piece>, A2AError> {
    let is_a2ui = a2ui::is_part(&part);
    let data = match part.content {
        PartContent::Text(text) => return Ok(vec![Piece::Text(text)]),
        PartContent::Data(value) => {
            let written = written.as_object().and_then(|part| part.get("data"));
            written.unwrap_or_else(|| value.into())
        }
        PartContent::Raw(_) | PartContent::Url(_) => {
            let message = "this agent takes text and data parts, and no files";
            return Err(A2AError::new(
                error_code::CONTENT_TYPE_NOT_SUPPORTED,
                message,
            ));
        }
    };
    if !is_a2ui {
        return Ok(vec![Piece::Data(data)]);
    }
    let messages = a2ui::messages(data)?.into_iter();
    Ok(messages
        .map(|it| it.map_or_else(Piece::Data, Piece::Action))
        .collect())
}
