//! A tool's answer to a turn: as a whole result, as its text, and as prose around a real result.
#![no_main]

#[path = "../../../../crates/adapter-agentxchain/src/result.rs"]
mod result;
#[allow(dead_code)]
#[path = "../../../../crates/adapter-agentxchain/src/text.rs"]
mod text;

use serde_json::json;
use toolrack_core::{ErrorKind, Json, JsonObject, Output};

const SENT: &str = r#"{"run_id":"run_1","turn_id":"turn_7","role":"dev","runtime_id":"mcp"}"#;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Ok(text) = str::from_utf8(data) else {
        return;
    };
    let sent = JsonObject::from_bytes(SENT, 1).unwrap();
    if let Ok(answer) = JsonObject::from_bytes(data.to_vec(), 128) {
        check_found(answer.into(), &sent);
    }
    check_found(Output::from_text(text), &sent);
    check_planted(text, &sent);
});

/// What is extracted was in the answer as it stands, and is this turn's to every JSON reader.
fn check_found(output: Output, sent: &JsonObject) {
    let found = match result::extract(output.clone(), sent) {
        Ok(found) => found,
        Err(error) => {
            let kinds = [ErrorKind::InvalidOutput, ErrorKind::ToolError];
            return assert!(kinds.contains(&error.kind()), "{error}");
        }
    };
    assert!(!output.is_error());
    let written = found.as_json().as_str();
    let mut texts = output
        .content()
        .filter_map(|block| block.text().map(String::from));
    assert!(
        output.as_object().as_json().as_str().contains(written)
            || texts.any(|text| text.contains(written))
    );

    let is_blank =
        |id: &Json| id.is_null() || id.as_string().is_some_and(|id| id.trim().is_empty());
    let claims = |key: &str| {
        let values = found
            .iter()
            .filter(|(name, id)| name == key && !is_blank(id));
        Vec::from_iter(values.map(|(_, id)| id.as_string().map(String::from)))
    };
    let (ids, ours) = match claims("turn_id") {
        ids if ids.is_empty() => (claims("run_id"), "run_1"),
        ids => (ids, "turn_7"),
    };
    assert!(
        !ids.is_empty() && ids.iter().all(|id| id.as_deref() == Some(ours)),
        "{written}"
    );
    for lapse in result::lapses(&found, sent) {
        assert!(!lapse.contains(char::is_control), "{lapse:?}");
    }
}

/// A fenced result is found whatever its strings hold, and whatever prose is around it.
fn check_planted(text: &str, sent: &JsonObject) {
    let planted =
        json!({"schema_version": "1.0", "turn_id": "turn_7", "role": "dev", "summary": text});
    // Without `_` and `\u005f` the prose can hold no result of its own.
    let prose = text.replace(['_', 'u'], "");
    let fence = ["```json", "~~~", "````"][text.len() % 3];
    let answer = format!(
        "{prose}\n{fence}\n{planted:#}\n{}\n{prose}",
        fence.trim_end_matches("json")
    );
    let found = result::extract(Output::from_text(answer), sent).unwrap();
    assert_eq!(found.as_json().as_str(), format!("{planted:#}"));
}
