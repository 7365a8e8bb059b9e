//! A JSON file with comments, whose errors say where.

use std::collections::HashSet;
use std::fmt::Display;

use jsonc_parser::ast::{ObjectProp, Value};
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};
use toolrack_core::{Error, ErrorKind, Result};

use crate::text::{self, quote};

/// Comments and trailing commas have one meaning. The parser's other liberties would be guesses.
const SYNTAX: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// The most members of an object that we read. Each may cost an error, and each error a scan.
const MAX_MEMBERS: usize = 1000;

pub(crate) struct Document {
    name: String,
    text: String,
    kind: ErrorKind,
}

/// An object's members, without those that are `null`. No key is there twice.
pub(crate) struct Members<'a>(Vec<&'a ObjectProp<'a>>);

impl Document {
    /// `name` and `kind` are for its errors.
    pub(crate) fn new(name: &str, bytes: &[u8], kind: ErrorKind) -> Result<Self> {
        let (text, name) = (text::decode(name, bytes, kind)?, name.to_owned());
        Ok(Self { name, text, kind })
    }

    pub(crate) fn parse(&self) -> Result<Value<'_>> {
        let parsed = parse_to_ast(&self.text, &CollectOptions::default(), &SYNTAX)
            .map_err(|error| self.syntax_error(error.range().start, error.kind()))?;
        parsed
            .value
            .ok_or_else(|| self.error_at(0, "it is empty; it must hold a JSON object"))
    }

    /// The parser says only "Unexpected token" of what comes with text that was pasted.
    fn syntax_error(&self, offset: usize, message: impl Display) -> Error {
        let rest = &self.text[self.text.floor_char_boundary(offset)..];
        match rest.chars().next() {
            _ if rest.starts_with("```") => {
                self.error_at(offset, "this line is a Markdown code fence; remove it")
            }
            Some('“' | '”') => {
                self.error_at(offset, "retype this curly quote as a straight one")
            }
            _ => self.error_at(offset, message),
        }
    }

    pub(crate) fn error(&self, at: &impl Ranged, cause: impl Display) -> Error {
        self.error_at(at.range().start, cause)
    }

    fn error_at(&self, offset: usize, cause: impl Display) -> Error {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        Error::new(self.kind, format!("{}:{line}:{column}: {cause}", self.name))
    }

    pub(crate) fn members<'a>(&self, value: &'a Value<'a>, what: &str) -> Result<Members<'a>> {
        let Value::Object(object) = value else {
            return Err(self.error(value, format!("{what} must be an object")));
        };
        if object.properties.len() > MAX_MEMBERS {
            return Err(self.error(value, format!("{what} has over {MAX_MEMBERS} keys")));
        }
        let mut seen = HashSet::new();
        let mut members = object.properties.iter();
        if let Some(twice) = members.find(|member| !seen.insert(member.name.as_str())) {
            let key = quote(twice.name.as_str());
            return Err(self.error(&twice.name, format!("{key} is there twice; keep one")));
        }
        let is_set = |member: &&ObjectProp| !matches!(member.value, Value::NullKeyword(_));
        Ok(Members(object.properties.iter().filter(is_set).collect()))
    }

    /// A string, or a number or boolean as it was written.
    pub(crate) fn string(&self, value: &Value, what: &str) -> Result<String> {
        match value {
            Value::StringLit(string) => Ok(string.value.to_string()),
            Value::NumberLit(number) => Ok(number.value.to_owned()),
            Value::BooleanLit(flag) => Ok(flag.value.to_string()),
            _ => Err(self.error(value, format!("{what} must be a string"))),
        }
    }

    /// The member `key` without the space around it, unless it is absent or blank.
    pub(crate) fn word(&self, members: &Members, key: &str) -> Result<Option<String>> {
        let Some(value) = members.get(key) else {
            return Ok(None);
        };
        let word = self.string(value, &format!("`{key}`"))?;
        Ok(Some(word.trim().to_owned()).filter(|word| !word.is_empty()))
    }
}

impl<'a> Members<'a> {
    pub(crate) fn get(&self, key: &str) -> Option<&'a Value<'a>> {
        let found = self.iter().find(|(name, _)| *name == key);
        found.map(|(_, value)| value)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&'a str, &'a Value<'a>)> {
        self.0
            .iter()
            .map(|&member| (member.name.as_str(), &member.value))
    }
}
