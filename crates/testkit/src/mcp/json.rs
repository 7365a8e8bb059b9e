//! Reads JSON one level at a time, leaving every value as the text that it came in.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

#[derive(Default)]
pub(super) struct Object<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> Object<'a> {
    /// Anything but an object reads as an object with no members.
    pub(super) fn new(text: &'a str) -> Self {
        Self(serde_json::from_str(text).unwrap_or_default())
    }

    pub(super) fn raw(&self, key: &str) -> Option<&'a str> {
        self.0.get(key).map(|value| value.get())
    }

    pub(super) fn string(&self, key: &str) -> Option<String> {
        serde_json::from_str(self.raw(key)?).ok()
    }

    pub(super) fn object(&self, key: &str) -> Object<'a> {
        self.raw(key).map(Self::new).unwrap_or_default()
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

pub(super) fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Line breaks in JSON are only ever white space, and would split a frame.
#[expect(clippy::collapsible_str_replace)]
pub(super) fn one_line(text: &str) -> String {
    // Two passes with one character each are far quicker than one with both, in a debug build.
    text.replace('\r', " ").replace('\n', " ")
}
