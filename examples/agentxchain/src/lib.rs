//! What both turn servers take and give.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use toolrack_core::{Output, Result};

/// The tool that a runtime calls unless it has a `tool_name`.
pub const TOOL: &str = "agentxchain_turn";

/// Those of a turn's 13 arguments that these servers use.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Turn {
    run_id: String,
    turn_id: String,
    runtime_id: String,
    /// Whose turn it is.
    pub role: String,
    /// What the role is asked to do.
    pub prompt: String,
    /// What has happened so far.
    pub context: String,
}

/// The part of a result that takes judgement.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Review {
    /// How the turn ended.
    pub status: Status,
    /// What was found, in a few sentences.
    pub summary: String,
    /// The role that should go next, or `human`.
    pub proposed_next_role: String,
}

/// How a turn ended.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// The work is done.
    Completed,
    /// Something else must happen first.
    Blocked,
    /// A person must decide.
    NeedsHuman,
    /// The work cannot be done.
    Failed,
}

impl Turn {
    /// A full turn result. Its ids come from the request, so a model cannot get them wrong.
    pub fn answer(&self, review: &Review) -> Result<Output> {
        Output::from_structured(&json!({
            "schema_version": "1.0",
            "run_id": self.run_id,
            "turn_id": self.turn_id,
            "role": self.role,
            "runtime_id": self.runtime_id,
            "status": review.status,
            "summary": review.summary,
            "proposed_next_role": review.proposed_next_role,
            "decisions": [],
            "objections": [],
            "files_changed": [],
            "verification": {"status": "skipped"},
            "artifact": {"type": "review"},
        }))
    }
}
