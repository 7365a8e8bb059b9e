//! Text on its way into JSON and into messages.

use serde_json::Value;
use toolrack_core::Json;

pub(crate) fn string(text: &str) -> Json {
    Value::from(text).into()
}

pub(crate) fn boolean(flag: bool) -> Json {
    Value::from(flag).into()
}

pub(crate) fn object<K: AsRef<str>>(members: impl IntoIterator<Item = (K, Json)>) -> Json {
    toolrack_core::JsonObject::from_iter(members).into()
}

/// The strings in `list`, if it is an array.
pub(crate) fn strings(list: &Json) -> impl Iterator<Item = String> + use<> {
    list.items()
        .into_iter()
        .flatten()
        .filter_map(|item| Some(item.as_string()?.into_owned()))
}

/// The first `max` bytes of `text` at most, with an ellipsis if there were more.
pub(crate) fn excerpt(text: &str, max: usize) -> String {
    if text.len() <= max {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(max)])
}
