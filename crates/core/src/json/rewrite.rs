//! Changes the strings in JSON text, and nothing else.

use serde_json::Value;

use super::{Json, scan, unescape};

/// How far JSON in a string in JSON is followed. Each level is read once more.
const MAX_ESCAPINGS: u8 = 3;

impl Json {
    /// This value with every string, keys included, put through `rewrite`.
    pub(crate) fn map_strings(&self, rewrite: &dyn Fn(&str) -> String) -> Self {
        self.rewritten(rewrite, MAX_ESCAPINGS)
    }

    fn rewritten(&self, rewrite: &dyn Fn(&str) -> String, escapings: u8) -> Self {
        let (mut rest, mut out) = (self.as_str(), String::with_capacity(self.as_str().len()));
        while let Some(quote) = rest.find('"')
            && let Ok(end) = scan::value_end(rest.as_bytes(), quote, 0)
        {
            let text = unescape(&rest[quote..end]);
            // Results repeat their structured content as text, where it is escaped once more.
            let is_escaped_json =
                escapings > 0 && text.starts_with(['{', '[']) && text.contains('\\');
            let inner = is_escaped_json.then(|| text.parse::<Self>().ok()).flatten();
            let inner = inner.map(|json| (json.rewritten(rewrite, escapings - 1), json));
            let changed = match inner.filter(|(after, before)| after != before) {
                Some((after, _)) => rewrite(after.as_str()),
                None => rewrite(&text),
            };
            if changed == text {
                out.push_str(&rest[..end]);
            } else {
                out.extend([&rest[..quote], &Value::from(changed).to_string()]);
            }
            rest = &rest[end..];
        }
        Self::trusted(out + rest)
    }
}
