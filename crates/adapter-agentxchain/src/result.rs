//! Finds the turn result in a tool's answer, and says what is amiss in it.

use serde::de::IgnoredAny;
use toolrack_core::{ContentKind, Error, ErrorKind, Json, JsonObject, Output, Result};

use crate::text::quote;

const STATUSES: &[&str] = &["completed", "blocked", "needs_human", "failed"];
const VERIFICATIONS: &[&str] = &["pass", "fail", "skipped"];
const ARTIFACTS: &[&str] = &["workspace", "patch", "commit", "review"];

/// The first candidate that looks like a turn result, unless it is another turn's.
pub(crate) fn extract(output: Output, sent: &JsonObject) -> Result<JsonObject> {
    let failed = |error: Error| error.context("the tool reported an error");
    let output = output.into_result().map_err(failed)?;
    // The shape of results before 2024-11-05, which some SDKs still write.
    let wrapped = output.as_object().get_object("toolResult");
    let inner = wrapped.clone().map(|it| Output::from(it).into_result());
    let inner = inner.transpose().map_err(failed)?;
    let structured = [
        output.as_object().get_object("structuredContent"),
        wrapped
            .as_ref()
            .and_then(|wrapped| wrapped.get_object("structuredContent")),
        wrapped,
    ];
    let in_text = output
        .content()
        .chain(inner.iter().flat_map(Output::content))
        .filter(|block| block.kind() == ContentKind::Text)
        .filter_map(|block| in_text(&block.text()?));
    let structured = structured.into_iter().flatten().filter(looks_like_result);
    let result = structured
        .chain(in_text)
        .next()
        .ok_or_else(|| no_result(&output))?;
    check_owner(&result, sent)?;
    Ok(result)
}

fn no_result(output: &Output) -> Error {
    let answer = quote(output.as_object().as_json().as_str());
    let problem = format!(
        "the answer holds no turn result, which is a JSON object with `schema_version`, `run_id` \
         or `turn_id`, and `status`, `role` or `runtime_id`; it was {answer}"
    );
    Error::new(ErrorKind::InvalidOutput, problem)
}

/// The whole text, or else the first Markdown fence that holds a result.
fn in_text(text: &str) -> Option<JsonObject> {
    let is_mark = |letter| matches!(letter, '`' | '~');
    let is_fence = |text: &str| text.starts_with("```") || text.starts_with("~~~");
    let mut rest = toolrack_core::text::without_bom(text);
    if let Some((whole, "")) = leading_result(rest) {
        return Some(whole);
    }
    loop {
        let marks = &rest[rest.find(is_mark)?..];
        rest = marks.trim_start_matches(is_mark);
        if !is_fence(marks) {
            continue;
        }
        // The JSON says where it ends, since its own strings may hold fences.
        let body = rest.trim_start_matches(|c: char| c == ' ' || c.is_ascii_alphanumeric());
        match leading_result(body) {
            Some((result, after)) if after.is_empty() || is_fence(after) => return Some(result),
            _ => {}
        }
    }
}

/// The result that `text` starts with, and what follows it.
fn leading_result(text: &str) -> Option<(JsonObject, &str)> {
    let text = Some(text.trim_start()).filter(|text| text.starts_with('{'))?;
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    let (json, after) = text.split_at(values.byte_offset());
    let object = json.parse::<Json>().ok()?.as_object()?;
    looks_like_result(&object).then(|| (object, after.trim_start()))
}

fn looks_like_result(object: &JsonObject) -> bool {
    let has_any = |keys: &[&str]| keys.iter().any(|key| field(object, key).is_some());
    has_any(&["schema_version"])
        && has_any(&["run_id", "turn_id"])
        && has_any(&["status", "role", "runtime_id"])
}

fn field(object: &JsonObject, key: &str) -> Option<String> {
    written(&object.get(key)?)
}

/// A string's text or any other value's JSON, unless it is blank or `null`.
fn written(value: &Json) -> Option<String> {
    let text = value.as_string().unwrap_or(value.as_str().into());
    (!value.is_null() && !text.trim().is_empty()).then(|| text.into_owned())
}

fn check_owner(result: &JsonObject, sent: &JsonObject) -> Result<()> {
    // Readers differ on a key that is there twice, so each must agree.
    let claims = |key| {
        let members = result.iter().filter(move |(name, _)| name == key);
        members.filter_map(|(_, value)| written(&value))
    };
    // Without a `turn_id`, only the run says whose it is.
    let key = claims("turn_id").next().map_or("run_id", |_| "turn_id");
    let ours = field(sent, key).unwrap_or_default();
    let Some(theirs) = claims(key).find(|theirs| *theirs != ours) else {
        return Ok(());
    };
    let (theirs, ours) = (quote(&theirs), quote(&ours));
    let problem =
        format!("the result is another turn's: its `{key}` is {theirs}, the request's is {ours}");
    Err(Error::new(ErrorKind::InvalidOutput, problem))
}

/// What AgentXchain will have to repair.
pub(crate) fn lapses(result: &JsonObject, sent: &JsonObject) -> Vec<String> {
    let inner = |outer, key| result.get_object(outer).and_then(|outer| outer.get(key));
    let mut lapses = Vec::new();
    // With nothing listed, any text will do.
    let mut expect = |name: &str, value: Option<Json>, allowed: &[&str]| {
        let Some(value) = value.filter(|value| written(value).is_some()) else {
            return lapses.push(format!("the result has no `{name}`"));
        };
        match value.as_string() {
            Some(text) if allowed.is_empty() || allowed.contains(&&*text) => {}
            Some(text) => {
                let wanted: Vec<_> = allowed.iter().map(|word| quote(word)).collect();
                let (text, wanted) = (quote(&text), wanted.join(" or "));
                lapses.push(format!("the result's `{name}` is {text}, not {wanted}"));
            }
            None => lapses.push(format!("the result's `{name}` is not a string")),
        }
    };
    expect("schema_version", result.get("schema_version"), &["1.0"]);
    for key in ["run_id", "turn_id", "role", "runtime_id"] {
        let ours = field(sent, key).unwrap_or_default();
        expect(key, result.get(key), &[&ours]);
    }
    for key in ["summary", "proposed_next_role"] {
        expect(key, result.get(key), &[]);
    }
    expect("status", result.get("status"), STATUSES);
    let verification = inner("verification", "status");
    expect("verification.status", verification, VERIFICATIONS);
    expect("artifact.type", inner("artifact", "type"), ARTIFACTS);
    for key in ["decisions", "objections", "files_changed"] {
        if result.get(key).and_then(|list| list.items()).is_none() {
            lapses.push(format!("the result has no array `{key}`"));
        }
    }
    lapses
}
