//! Core's JSON scanner agrees with serde_json.

use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::RawValue;
use toolrack_core::ErrorKind;

use crate::json::{Duplicates, Json, JsonObject, Layout};

pub(crate) fn by_serde(data: &[u8]) -> Option<&RawValue> {
    serde_json::from_str(toolrack_core::text::without_bom(str::from_utf8(data).ok()?)).ok()
}

pub(crate) fn check(data: &[u8]) {
    let theirs = by_serde(data);
    let ours = Json::from_bytes(data.to_vec()).ok();
    assert_eq!(ours.as_ref().map(Json::as_str), theirs.map(RawValue::get));

    let indexed = JsonObject::from_bytes(data.to_vec(), 4);
    let Some(json) = ours else {
        return assert!(indexed.is_err());
    };
    let expected = match json.as_str() {
        text if !text.starts_with('{') => Err(ErrorKind::InvalidJson),
        text if depth(text) > 4 => Err(ErrorKind::LimitExceeded),
        _ => Ok(json.clone()),
    };
    assert_eq!(indexed.map(Json::from).map_err(|e| e.kind()), expected);
    check_parts(&json, 3);
    if depth(json.as_str()) <= 32 {
        assert_eq!(json.value_count(), value_count(&json));
    }
    check_respelling(&json);
}

/// The nesting of well-formed `text`.
pub(crate) fn depth(text: &str) -> usize {
    let text = text.replace("\\\\", "").replace("\\\"", "");
    let (mut open, mut deepest) = (0, 0);
    for letter in text.split('"').step_by(2).flat_map(str::chars) {
        match letter {
            '[' | '{' => open += 1,
            ']' | '}' => open -= 1,
            _ => {}
        }
        deepest = deepest.max(open);
    }
    deepest
}

fn value_count(json: &Json) -> usize {
    let members = json.as_object().unwrap_or_default();
    let members = members.iter().map(|(_, value)| value);
    let parts = members.chain(json.items().into_iter().flatten());
    1 + parts.map(|part| value_count(&part)).sum::<usize>()
}

fn check_parts(json: &Json, levels: usize) {
    let text = json.as_str();
    if let Ok(string) = serde_json::from_str::<String>(text) {
        assert_eq!(json.as_string().unwrap(), string);
    } else if let Some(string) = json.as_string() {
        assert!(string.contains(char::REPLACEMENT_CHARACTER));
    }

    let mut children = json.as_array().unwrap_or_default();
    let items = serde_json::from_str::<Vec<&RawValue>>(text).unwrap_or_default();
    assert!((children.iter().map(Json::as_str)).eq(items.into_iter().map(RawValue::get)));

    if let Ok(members) = serde_json::from_str::<BTreeMap<String, &RawValue>>(text) {
        let object = json.as_object().unwrap();
        assert_eq!(BTreeMap::from_iter(object.iter()).len(), members.len());
        for (key, value) in members.iter().take(8) {
            let child = object.get(key).unwrap();
            assert_eq!(child.as_str(), value.get());
            assert_eq!(listed(object.get_object(key)), listed(child.as_object()));
            assert_eq!(object.without(key).get(key), None);
            assert_eq!(object.with(key, Json::NULL).get(key), Some(Json::NULL));
            let longer = object.with(&format!("{key}+"), &child);
            assert_eq!(
                listed(longer.as_json().as_object()),
                listed(Some(longer.clone()))
            );
            assert_eq!(
                listed(longer.get_object(&format!("{key}+"))),
                listed(child.as_object())
            );
            assert_eq!(object.get_string(key), child.as_string());
            children.push(child);
        }
    }
    for child in children.iter().filter(|_| levels > 0) {
        check_parts(child, levels - 1);
    }
}

fn listed(object: Option<JsonObject>) -> Option<Vec<(String, Json)>> {
    object.map(|object| object.iter().map(|(k, v)| (k.into(), v)).collect())
}

/// The tree that is validated, and the text that is approved, mean what the text that is sent does.
fn check_respelling(json: &Json) {
    let canonical = json.canonical(Layout::Compact);
    let forms = [json.canonical(Layout::Indented), json.legible()];
    for form in &forms {
        assert_eq!(form.as_str().parse::<Json>().as_ref().ok(), Some(form));
        assert_eq!(form.canonical(Layout::Compact), canonical);
    }
    assert_eq!(&json.map_strings(&str::to_owned), json);
    let quoted = json.map_strings(&|text| format!("\"{text}"));
    assert_eq!(quoted.as_str().parse::<Json>().ok(), Some(quoted));
    // serde_json gives its private keys a meaning.
    if let Ok(tree) = serde_json::from_str::<Value>(json.as_str())
        && !canonical.as_str().contains("$serde_json")
    {
        let ours = json.to_tree(Duplicates::KeepLast).unwrap().value;
        assert!(is_alike(&ours, &tree), "{ours} is not {tree}");
        assert_eq!(canonical.parse::<Value>().unwrap(), tree);
    }
}

/// Equal but for the last bits of a float, which serde_json does not round with care.
fn is_alike(ours: &Value, theirs: &Value) -> bool {
    match (ours, theirs) {
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| is_alike(a, b))
        }
        (Value::Object(ours), Value::Object(theirs)) => {
            ours.keys().eq(theirs.keys()) && ours.iter().all(|(key, a)| is_alike(a, &theirs[key]))
        }
        (Value::Number(ours), Value::Number(theirs)) if theirs.is_f64() => {
            let (ours, theirs) = (ours.as_f64().unwrap(), theirs.as_f64().unwrap());
            (ours - theirs).abs() <= ours.abs() * 1e-14 + f64::MIN_POSITIVE
        }
        _ => ours == theirs,
    }
}
