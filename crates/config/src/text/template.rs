//! The syntax of references.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};

use crate::file::Located;

/// A string from the file, split at its references.
#[derive(Clone)]
pub(crate) struct Text {
    pub(crate) offset: usize,
    pub(super) parts: Vec<Part>,
}

#[derive(Clone)]
pub(super) enum Part {
    Literal(String),
    Variable {
        name: String,
        fallback: Option<String>,
    },
    File(String),
    /// `PATH` or `PATH#KEY`.
    Vault(String),
}

impl Text {
    /// Errors quote nothing: a `${` that is no reference may well be part of a password.
    pub(super) fn parse(offset: usize, mut rest: &str) -> Result<Self, &'static str> {
        let mut parts = Vec::new();
        let mut literal = String::new();
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                literal.extend([before, "${"]);
                rest = after;
                continue;
            }
            let (inside, after) = (after.split_once('}'))
                .ok_or("a `${` has no closing `}`; write `$${` for a literal `${`")?;
            parts.push(Part::Literal(std::mem::take(&mut literal) + before));
            parts.push(reference(inside)?);
            rest = after;
        }
        parts.push(Part::Literal(literal + rest));
        Ok(Self { offset, parts })
    }

    /// The text, if it has no references.
    pub(crate) fn as_literal(&self) -> Option<&str> {
        match self.parts.as_slice() {
            [Part::Literal(text)] => Some(text),
            _ => None,
        }
    }

    #[cfg(feature = "store")]
    pub(crate) fn reads_vault(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Vault(_)))
    }

    /// Whether it reads a file or Vault, and so may give another value later.
    pub(crate) fn can_change(&self) -> bool {
        (self.parts.iter()).any(|part| matches!(part, Part::File(_) | Part::Vault(_)))
    }
}

fn reference(inside: &str) -> Result<Part, &'static str> {
    if inside.contains("${") {
        return Err("a reference cannot hold another");
    }
    let (name, fallback) = match inside.split_once(":-") {
        Some((name, fallback)) => (name, Some(fallback.to_owned())),
        None => (inside, None),
    };
    if is_variable_name(name) {
        let name = name.to_owned();
        return Ok(Part::Variable { name, fallback });
    }
    match inside.split_once(':') {
        Some(("file", path)) if !path.is_empty() => Ok(Part::File(path.to_owned())),
        Some(("vault", _)) if !cfg!(feature = "vault") => {
            Err("`${vault:…}` needs the feature `vault` of toolrack-config, which this build lacks")
        }
        Some(("vault", name)) if !name.is_empty() => Ok(Part::Vault(name.to_owned())),
        _ => Err(
            "a reference is `${NAME}`, `${NAME:-fallback}`, `${file:PATH}` or \
             `${vault:PATH#KEY}`; write `$${` for a literal `${`",
        ),
    }
}

fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Located::<String>::deserialize(deserializer)?;
        Self::parse(text.offset, &text.value).map_err(de::Error::custom)
    }
}

impl JsonSchema for Text {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Text".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        // The reader takes a number or a boolean as it is written.
        json_schema!({ "type": ["string", "number", "boolean"] })
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[redacted]")
    }
}
