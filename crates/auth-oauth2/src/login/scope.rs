//! Sets of scopes.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A server that names a new scope in each refusal must not grow a log-in without end.
const MAX_SCOPES: usize = 256;
const MAX_SCOPE_BYTES: usize = 256;

/// In the order in which they were named, each once.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(from = "String", into = "String")]
pub(super) struct Scopes(Vec<String>);

impl Scopes {
    /// Words that RFC 6749 does not allow as scopes are left out.
    pub(super) fn parse(text: &str) -> Self {
        Self::default().with(text.split_whitespace())
    }

    /// Issuers write scopes as text or as a list.
    pub(super) fn listed(scope: &Value) -> Option<Self> {
        match scope {
            Value::String(text) => Some(Self::parse(text)),
            Value::Array(items) => Some(Self::default().with(items.iter().flat_map(Value::as_str))),
            _ => None,
        }
    }

    pub(super) fn with<'a>(mut self, more: impl IntoIterator<Item = &'a str>) -> Self {
        for scope in more {
            if self.0.len() < MAX_SCOPES && is_scope(scope) && !self.has(scope) {
                self.0.push(scope.to_owned());
            }
        }
        self
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub(super) fn has(&self, scope: &str) -> bool {
        self.iter().any(|known| known == scope)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

pub(super) fn is_scope(word: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\\');
    (1..=MAX_SCOPE_BYTES).contains(&word.len()) && word.bytes().all(is_allowed)
}

impl fmt::Display for Scopes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join(" "))
    }
}

impl From<String> for Scopes {
    fn from(text: String) -> Self {
        Self::parse(&text)
    }
}

impl From<Scopes> for String {
    fn from(scopes: Scopes) -> Self {
        scopes.to_string()
    }
}
