//! The syntax of references.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};

use crate::file::Located;

/// For references in the fallbacks of references.
const MAX_DEPTH: usize = 8;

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
        fallback: Option<Vec<Part>>,
    },
    /// A path from the file's folder, to be made absolute.
    Path(String),
    File(String),
    /// `PATH` or `PATH#KEY`.
    Vault(String),
}

impl Text {
    /// Errors quote nothing: a `${` that is no reference may well be part of a password.
    pub(crate) fn parse(offset: usize, mut rest: &str) -> Result<Self, &'static str> {
        let mut parts = Vec::new();
        let mut literal = String::new();
        while let Some((before, after)) = rest.split_once("${") {
            rest = after;
            if let Some(before) = before.strip_suffix('$') {
                literal.extend([before, "${"]);
                continue;
            }
            parts.push(Part::Literal(std::mem::take(&mut literal) + before));
            parts.push(reference(&mut rest, 0)?);
        }
        parts.push(Part::Literal(literal + rest));
        Ok(Self { offset, parts })
    }

    /// For a command, where `$HOME/bin/x` as text could only name a path that nobody meant.
    pub(crate) fn with_leading_variable(&self) -> Self {
        let mut text = self.clone();
        if let Some(Part::Literal(first)) = self.parts.first()
            && let Some((name, rest)) = first.strip_prefix('$').and_then(|it| it.split_once('/'))
            && is_variable_name(name)
        {
            let (name, fallback) = (name.to_owned(), None);
            let parts = [
                Part::Variable { name, fallback },
                Part::Literal(format!("/{rest}")),
            ];
            text.parts.splice(..1, parts);
        }
        text
    }

    /// The text, if it has no references.
    pub(crate) fn as_literal(&self) -> Option<&str> {
        match self.parts.as_slice() {
            [Part::Literal(text)] => Some(text),
            _ => None,
        }
    }

    pub(crate) fn variables(&self) -> Vec<String> {
        let (mut names, mut parts) = (Vec::new(), Vec::from_iter(&self.parts));
        while let Some(part) = parts.pop() {
            if let Part::Variable { name, fallback } = part {
                names.push(name.clone());
                parts.extend(fallback.iter().flatten());
            }
        }
        names
    }

    pub(crate) fn reads_vault(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Vault(_)))
    }

    /// Whether it reads a file or Vault, and so may give another value later.
    pub(crate) fn can_change(&self) -> bool {
        self.parts
            .iter()
            .any(|part| matches!(part, Part::File(_) | Part::Vault(_)))
    }
}

const UNCLOSED: &str = "a `${` has no closing `}`; write `$${` for a literal `${`";

/// Takes a reference, up to its `}`, off `rest`, which starts after its `${`.
fn reference(rest: &mut &str, depth: usize) -> Result<Part, &'static str> {
    let (inside, after) = rest.split_once('}').ok_or(UNCLOSED)?;
    if let Some((name, _)) = inside
        .split_once(":-")
        .filter(|(it, _)| is_variable_name(it))
    {
        *rest = &rest[name.len() + 2..];
        let (name, fallback) = (name.to_owned(), Some(fallback(rest, depth + 1)?));
        return Ok(Part::Variable { name, fallback });
    }
    *rest = after;
    if is_variable_name(inside) {
        let (name, fallback) = (inside.to_owned(), None);
        return Ok(Part::Variable { name, fallback });
    }
    match inside.split_once(':') {
        _ if inside.contains("${") => Err("only a fallback can hold another reference"),
        Some(("path", path)) if !path.is_empty() => Ok(Part::Path(path.to_owned())),
        Some(("file" | "vault", _)) if depth > 0 => Err("a fallback cannot read a file or Vault"),
        Some(("file", path)) if !path.is_empty() => Ok(Part::File(path.to_owned())),
        Some(("vault", _)) if !cfg!(feature = "vault") => {
            Err("`${vault:…}` needs the feature `vault` of toolrack-config, which this build lacks")
        }
        Some(("vault", name)) if !name.is_empty() => Ok(Part::Vault(name.to_owned())),
        _ => Err(
            "a reference is `${NAME}`, `${NAME:-fallback}`, `${path:PATH}`, `${file:PATH}` or \
             `${vault:PATH#KEY}`; write `$${` for a literal `${`",
        ),
    }
}

fn fallback(rest: &mut &str, depth: usize) -> Result<Vec<Part>, &'static str> {
    let mut parts = Vec::new();
    loop {
        let (inside, after) = rest.split_once('}').ok_or(UNCLOSED)?;
        let Some((before, _)) = inside.split_once("${") else {
            *rest = after;
            parts.push(Part::Literal(inside.to_owned()));
            return Ok(parts);
        };
        if depth > MAX_DEPTH {
            return Err("references are nested too deeply");
        }
        *rest = &rest[before.len() + 2..];
        parts.extend([Part::Literal(before.to_owned()), reference(rest, depth)?]);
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
