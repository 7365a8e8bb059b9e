//! Puts a call's questions to its caller, in the way of the caller's era.

pub(crate) mod live;
pub(crate) mod rounds;

use serde_json::json;
use toolrack_core::{Answer, JsonObject, Question};

const METHOD: &str = "elicitation/create";

fn params(question: &Question) -> JsonObject {
    let message = JsonObject::new().with("message", json!(question.message()));
    message.with("requestedSchema", question.schema())
}

/// Only an explicit `accept` counts as one.
fn answer(result: Option<JsonObject>) -> Answer {
    let result = result.unwrap_or_default();
    match result.get_string("action").as_deref() {
        Some("accept") => Answer::Accepted(result.get_object("content").unwrap_or_default()),
        Some("decline") => Answer::Declined,
        _ => Answer::Dismissed,
    }
}
