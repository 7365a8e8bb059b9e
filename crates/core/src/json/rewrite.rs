//! Changes the strings in JSON text, and nothing else.

use serde_json::Value;

use super::scan::Scanner;
use super::{Json, unescape};

/// How far JSON in a string in JSON is followed. Each level is read once more.
const MAX_ESCAPINGS: u8 = 3;

impl Json {
    /// This value with every string, keys included, put through `rewrite`.
    pub(crate) fn map_strings(&self, rewrite: &dyn Fn(&str) -> String) -> Self {
        self.rewritten(rewrite, MAX_ESCAPINGS)
    }

    /// This value with U+FFFD for each half of a surrogate pair, which JavaScript leaves when it cuts
    /// a string and other languages' parsers refuse.
    #[must_use]
    pub fn to_well_formed(&self) -> Self {
        if !self.as_str().contains("\\u") {
            return self.clone();
        }
        self.map_literals(|literal| {
            let is_broken =
                literal.contains("\\u") && serde_json::from_str::<String>(literal).is_err();
            is_broken.then(|| unescape(literal).into_owned())
        })
    }

    fn rewritten(&self, rewrite: &dyn Fn(&str) -> String, escapings: u8) -> Self {
        self.map_literals(|literal| {
            let text = unescape(literal);
            // Results repeat their structured content as text, where it is escaped once more.
            let is_escaped_json =
                escapings > 0 && text.starts_with(['{', '[']) && text.contains('\\');
            let inner = is_escaped_json.then(|| text.parse::<Self>().ok()).flatten();
            let inner = inner.map(|json| (json.rewritten(rewrite, escapings - 1), json));
            let changed = match inner.filter(|(after, before)| after != before) {
                Some((after, _)) => rewrite(after.as_str()),
                None => rewrite(&text),
            };
            (changed != text).then_some(changed)
        })
    }

    /// `change` gets each string as it is written, and may give the text to put in its place.
    fn map_literals(&self, change: impl Fn(&str) -> Option<String>) -> Self {
        let (mut rest, mut out) = (self.as_str(), String::with_capacity(self.as_str().len()));
        while let Some(quote) = rest.find('"')
            && let Ok(end) = Scanner::new(rest.as_bytes()).string_end(quote)
        {
            match change(&rest[quote..end]) {
                Some(text) => out.extend([&rest[..quote], &Value::from(text).to_string()]),
                None => out.push_str(&rest[..end]),
            }
            rest = &rest[end..];
        }
        Self::trusted(out + rest)
    }
}
