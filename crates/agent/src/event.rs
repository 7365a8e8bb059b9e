//! What a run tells its caller as it goes.

use std::sync::Arc;
use std::time::Duration;

use serde::ser::{Serialize, SerializeMap, Serializer};
use toolrack_core::{Error, ErrorKind, Json, Output, Result, StoredApproval};

use crate::{Route, Usage};

/// One thing that happened in a run.
///
/// It serialises, on one line, as an object with a `type`, the `run_id` and the kind's fields.
#[derive(Debug, Clone)]
pub struct RunEvent {
    pub(crate) run_id: Arc<str>,
    pub(crate) kind: RunEventKind,
}

/// What happened. A stream opens with `RunStart` and closes with `RunEnd`, whatever goes wrong.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum RunEventKind {
    /// The run, or this part of a resumed run, has begun.
    #[non_exhaustive]
    RunStart {
        /// The agent. It is empty if the run to resume was not found.
        agent: String,
        /// The thread.
        thread: Option<String>,
    },
    /// A router has chosen. The events that follow are those of the agent that answers.
    Routed(Route),
    /// The thread is longer than `max_history_bytes`, or the vendor refuses it, so the model is not
    /// sent all of it. The store keeps it whole.
    #[non_exhaustive]
    TurnsLeftOut {
        /// How many of the oldest turns are not sent.
        turns: usize,
        /// How many others are sent as only their input and answer.
        shortened: usize,
    },
    /// More of the model's text.
    #[non_exhaustive]
    TextDelta {
        /// Which of the model's answers it belongs to, from 1.
        step: u32,
        /// The new text.
        text: String,
    },
    /// An answer is given up and asked for again. The text that came for `step` is void.
    #[non_exhaustive]
    Retry {
        /// The answer that was given up, or 0 for a router's choice.
        step: u32,
        /// Why.
        reason: Error,
        /// The pause before the next attempt.
        delay: Duration,
    },
    /// The model asked for a tool.
    #[non_exhaustive]
    ToolCall {
        /// An id that no other call in the run has.
        call_id: String,
        /// The tool's name.
        tool: String,
        /// The arguments. What the model wrote is given as a string if it is not a JSON object.
        arguments: Json,
    },
    /// A call has ended.
    #[non_exhaustive]
    ToolResult {
        /// The id of the call.
        call_id: String,
        /// The tool's name.
        tool: String,
        /// The whole result, of which the model may see less.
        result: Result<Output>,
    },
    /// The run is in the store, and waits for this approval.
    ApprovalRequired(StoredApproval),
    /// This caller has taken the run out of the store, and goes on with it.
    #[non_exhaustive]
    Resumed {
        /// The approvals that it waited for.
        approval_ids: Vec<String>,
    },
    /// The tokens that one request to the model took.
    Usage(Usage),
    /// The run has failed or was cancelled. `RunEnd` is next.
    Error(Error),
    /// The last event.
    #[non_exhaustive]
    RunEnd {
        /// What awaiting the run would have given. A suspended run has `APPROVAL_REQUIRED`.
        result: Result<Output>,
        /// The tokens taken since `RunStart`, with those of the agents and tasks that it called.
        usage: Usage,
    },
}

impl RunEvent {
    /// The run's id, which a resumed run keeps.
    pub fn run_id(&self) -> &str {
        &self.run_id
    }

    /// What happened.
    pub fn kind(&self) -> &RunEventKind {
        &self.kind
    }

    /// What happened, owned.
    pub fn into_kind(self) -> RunEventKind {
        self.kind
    }
}

impl RunEventKind {
    /// The `type` that it serialises with, such as `text_delta`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::RunStart { .. } => "run_start",
            Self::Routed(_) => "routed",
            Self::TurnsLeftOut { .. } => "turns_left_out",
            Self::TextDelta { .. } => "text_delta",
            Self::Retry { .. } => "retry",
            Self::ToolCall { .. } => "tool_call",
            Self::ToolResult { .. } => "tool_result",
            Self::ApprovalRequired(_) => "approval_required",
            Self::Resumed { .. } => "resumed",
            Self::Usage(_) => "usage",
            Self::Error(_) => "error",
            Self::RunEnd { .. } => "run_end",
        }
    }
}

impl Serialize for RunEvent {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("type", self.kind.name())?;
        map.serialize_entry("run_id", &self.run_id)?;
        match &self.kind {
            RunEventKind::RunStart { agent, thread } => {
                map.serialize_entry("agent", agent)?;
                map.serialize_entry("thread", thread)
            }
            RunEventKind::Routed(route) => {
                map.serialize_entry("agent", &route.agent())?;
                map.serialize_entry("confidence", &route.confidence())?;
                map.serialize_entry("default", &route.default_agent())
            }
            RunEventKind::TurnsLeftOut { turns, shortened } => {
                map.serialize_entry("turns", turns)?;
                map.serialize_entry("shortened", shortened)
            }
            RunEventKind::TextDelta { step, text } => {
                map.serialize_entry("step", step)?;
                map.serialize_entry("text", text)
            }
            RunEventKind::Retry {
                step,
                reason,
                delay,
            } => {
                map.serialize_entry("step", step)?;
                map.serialize_entry("reason", reason)?;
                map.serialize_entry("delay_ms", &delay.as_millis())
            }
            RunEventKind::ToolCall {
                call_id,
                tool,
                arguments,
            } => {
                map.serialize_entry("call_id", call_id)?;
                map.serialize_entry("tool", tool)?;
                map.serialize_entry("arguments", &on_one_line(arguments))
            }
            RunEventKind::ToolResult {
                call_id,
                tool,
                result,
            } => {
                map.serialize_entry("call_id", call_id)?;
                map.serialize_entry("tool", tool)?;
                serialize_result(&mut map, result)
            }
            RunEventKind::ApprovalRequired(approval) => map.serialize_entry("approval", approval),
            RunEventKind::Resumed { approval_ids } => {
                map.serialize_entry("approval_ids", approval_ids)
            }
            RunEventKind::Usage(usage) => map.serialize_entry("usage", usage),
            RunEventKind::Error(error) => map.serialize_entry("error", error),
            RunEventKind::RunEnd { result, usage } => {
                let status = match result.as_ref().map_err(Error::kind) {
                    Ok(_) => "completed",
                    Err(ErrorKind::ApprovalRequired) => "suspended",
                    Err(ErrorKind::Cancelled) => "cancelled",
                    Err(_) => "failed",
                };
                map.serialize_entry("status", status)?;
                serialize_result(&mut map, result)?;
                map.serialize_entry("usage", usage)
            }
        }?;
        map.end()
    }
}

fn serialize_result<M: SerializeMap>(map: &mut M, result: &Result<Output>) -> Result<(), M::Error> {
    match result {
        Ok(output) => map.serialize_entry("output", &on_one_line(output.as_object().as_json())),
        Err(error) => map.serialize_entry("error", error),
    }
}

/// In JSON a line break can only be white space.
fn on_one_line(json: &Json) -> Json {
    let breaks = ['\n', '\r'];
    let text = Some(json.as_str()).filter(|text| text.contains(breaks));
    let flat = text.and_then(|text| text.replace(breaks, " ").parse().ok());
    flat.unwrap_or_else(|| json.clone())
}
