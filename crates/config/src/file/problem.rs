//! What is wrong with a setting.

use std::fmt;

use serde::de::{self, Expected, Unexpected};

/// An error for serde that names types and keys, where the stock one would quote the value.
#[derive(Debug)]
pub(super) struct Problem {
    message: String,
    offset: Option<usize>,
    /// Innermost first.
    keys: Vec<String>,
}

impl Problem {
    /// Sets the place, unless a more exact one is known.
    pub(super) fn at(mut self, offset: usize) -> Self {
        self.offset.get_or_insert(offset);
        self
    }

    pub(super) fn under(mut self, key: &str) -> Self {
        self.keys.push(shorten(key));
        self
    }

    pub(super) fn offset(&self) -> usize {
        self.offset.unwrap_or_default()
    }
}

impl de::Error for Problem {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self {
            message: message.to_string(),
            offset: None,
            keys: Vec::new(),
        }
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Bool(_) => "a boolean",
            Unexpected::Signed(_) | Unexpected::Unsigned(_) => "an integer",
            Unexpected::Float(_) => "a fraction",
            Unexpected::Str(_) => "a string",
            Unexpected::Seq => "a list",
            Unexpected::Map => "a table",
            _ => "something else",
        };
        Self::custom(format_args!("expected {}, found {found}", plain(expected)))
    }

    fn invalid_value(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::custom(format_args!("expected {}", plain(expected)))
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        let hint = suggestion(key, known.iter().copied());
        Self::custom(format_args!("unknown key `{}`{hint}", shorten(key)))
    }

    fn missing_field(key: &'static str) -> Self {
        Self::custom(format_args!("`{key}` is missing"))
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST_KEYS: usize = 8;
        let keys: Vec<_> = self
            .keys
            .iter()
            .rev()
            .take(MOST_KEYS)
            .map(String::as_str)
            .collect();
        if !keys.is_empty() {
            write!(f, "{}: ", keys.join("."))?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Problem {}

/// Serde's words for a type, in TOML's.
fn plain(expected: &dyn Expected) -> String {
    match expected.to_string().as_str() {
        "a sequence" => "a list",
        "a map" => "a table",
        "a boolean" => "true or false, without quotes",
        "a nonzero usize" | "a nonzero u32" => "a whole number above 0, without quotes",
        other if other.starts_with("struct ") => "a table",
        other => other,
    }
    .to_owned()
}

fn shorten(key: &str) -> String {
    key[..key.floor_char_boundary(64)]
        .escape_debug()
        .to_string()
}

/// The end of a sentence about an unknown name: the nearest known one, or else all of them.
pub(crate) fn suggestion<'a>(wanted: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const MOST_LISTED: usize = 30;
    let wanted = shorten(wanted).to_lowercase();
    let known: Vec<_> = known.into_iter().collect();
    let closeness = |name: &str| {
        let spelling = strsim::normalized_damerau_levenshtein(&wanted, name);
        let overlaps = wanted.len() >= 3 && (name.contains(&wanted) || wanted.contains(name));
        spelling + if overlaps { 0.3 } else { 0.0 }
    };
    let scored = known.iter().map(|name| (closeness(name), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, name)) if score >= 0.5 => format!("; did you mean `{name}`?"),
        Some(_) if known.len() <= MOST_LISTED => format!("; expected `{}`", known.join("`, `")),
        _ => String::new(),
    }
}

/// Refuses a table that this build could only ignore.
pub(crate) fn require_feature(feature: &str, is_built: bool) -> Result<(), String> {
    if is_built {
        return Ok(());
    }
    Err(format!(
        "this needs the feature `{feature}` of toolrack-config, which this build lacks"
    ))
}
