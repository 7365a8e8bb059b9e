//! Schemas for llama.cpp, which turns each into a grammar and fails a request if it cannot.
//!
//! Its address does not give it away, so schemas go as they are until it has failed once. Arguments
//! and answers are still checked against the whole schema.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use toolrack_agent::ModelFailure;

/// With the second, it has gone on without the grammar, and cannot read what the model wrote.
const FAILURES: [&str; 2] = ["JSON schema conversion failed", "Failed to parse input at"];

/// It takes only some patterns, and spells a bound out as that many repeats.
const HARD_KEYWORDS: [&str; 5] = ["maxItems", "maxLength", "minItems", "minLength", "pattern"];

/// Whether a model's server has failed on a schema. Clones agree.
#[derive(Debug, Clone, Default)]
pub(crate) struct Grammar(Arc<AtomicBool>);

impl Grammar {
    pub(crate) fn fit(&self, mut schema: Value) -> Value {
        if self.0.load(Ordering::Relaxed) {
            simplify(&mut schema);
        }
        schema
    }

    /// Judges the failure of a request that is about to be written. If simpler schemas may help,
    /// the next request has them, and the failure is one to retry.
    pub(crate) fn watch(&self) -> impl Fn(ModelFailure) -> ModelFailure + use<> {
        let has_failed = Arc::clone(&self.0);
        let is_simplified = has_failed.load(Ordering::Relaxed);
        move |failure| {
            let message = failure.to_string();
            if is_simplified || !FAILURES.iter().any(|words| message.contains(words)) {
                return failure;
            }
            has_failed.store(true, Ordering::Relaxed);
            ModelFailure::transient(message)
        }
    }
}

fn simplify(schema: &mut Value) {
    if *schema == true || schema["$ref"] == "#" {
        *schema = json!({"description": "Any JSON value"});
    }
    let Value::Object(members) = schema else {
        return;
    };
    members.retain(|keyword, _| !HARD_KEYWORDS.contains(&keyword.as_str()));
    for (keyword, value) in members {
        match (keyword.as_str(), value) {
            ("$defs" | "definitions" | "properties", Value::Object(schemas)) => {
                schemas.values_mut().for_each(simplify);
            }
            ("allOf" | "anyOf" | "items" | "oneOf" | "prefixItems", Value::Array(schemas)) => {
                schemas.iter_mut().for_each(simplify);
            }
            ("items", schema) | ("additionalProperties", schema @ Value::Object(_)) => {
                simplify(schema);
            }
            _ => {}
        }
    }
}
