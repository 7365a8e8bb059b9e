//! Builds the tree that a schema is checked against.
//!
//! serde_json's own parser will not do for a check: it drops a repeated key silently, refuses
//! `1e999`, and gives keys such as `$serde_json::private::RawValue` a meaning, so that the tree
//! could differ from the text that is sent.

use std::collections::HashSet;

use serde_json::map::Entry;
use serde_json::{Map, Value};

use super::scan::{self, Fault, Scanner};
use super::{number, unescape};
use crate::text::excerpt;
use crate::{Error, ErrorKind, Result};

/// Validation recurses, so depth is bounded by the stack.
const MAX_DEPTH: usize = 128;

/// What to do about a key that occurs twice in one object.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Duplicates {
    Refuse,
    KeepLast,
}

/// A value, parsed.
pub(crate) struct Tree {
    pub(crate) value: Value,
    pub(crate) has_null: bool,
    /// The bits of the floats that stand in for numbers which they cannot hold.
    rounded: HashSet<u64>,
}

impl Tree {
    /// Whether `part` is or holds a number that may differ from the one that was written, and for
    /// which that `matters`.
    pub(crate) fn is_rounded(&self, part: &Value, matters: &impl Fn(f64) -> bool) -> bool {
        let inner = |inner| self.is_rounded(inner, matters);
        match part {
            _ if self.rounded.is_empty() => false,
            Value::Array(items) => items.iter().any(inner),
            Value::Object(members) => members.values().any(inner),
            _ => part
                .as_f64()
                .is_some_and(|it| self.rounded.contains(&it.to_bits()) && matters(it)),
        }
    }
}

enum Problem {
    Scan(Fault),
    Duplicate(String),
}

impl From<Fault> for Problem {
    fn from(fault: Fault) -> Self {
        Self::Scan(fault)
    }
}

/// The tree of well-formed `text`.
pub(super) fn build(text: &str, duplicates: Duplicates) -> Result<Tree> {
    let mut builder = Builder {
        text,
        scanner: Scanner::new(text.as_bytes()),
        duplicates,
        has_null: false,
        rounded: HashSet::new(),
    };
    match builder.value(0, MAX_DEPTH) {
        Ok((value, _)) => Ok(Tree {
            value,
            has_null: builder.has_null,
            rounded: builder.rounded,
        }),
        Err(Problem::Duplicate(key)) => Err(Error::new(
            ErrorKind::InvalidJson,
            format!("the key {:?} occurs twice in one object", excerpt(&key)),
        )),
        Err(Problem::Scan(Fault::TooDeep)) => Err(Error::new(
            ErrorKind::LimitExceeded,
            format!("JSON is nested more than {MAX_DEPTH} levels deep"),
        )),
        Err(Problem::Scan(Fault::Syntax)) => Err(super::syntax_error(text)),
    }
}

struct Builder<'a> {
    text: &'a str,
    scanner: Scanner<'a>,
    duplicates: Duplicates,
    has_null: bool,
    rounded: HashSet<u64>,
}

impl Builder<'_> {
    /// The value that starts at `at`, and its end.
    fn value(&mut self, at: usize, depth_left: usize) -> Result<(Value, usize), Problem> {
        let inner = || depth_left.checked_sub(1).ok_or(Fault::TooDeep);
        match self.text.as_bytes().get(at) {
            Some(b'{') => self.object(at, inner()?),
            Some(b'[') => self.array(at, inner()?),
            _ => {
                let end = self.scanner.value_end(at, 0)?;
                Ok((self.scalar(&self.text[at..end]), end))
            }
        }
    }

    fn object(&mut self, at: usize, depth_left: usize) -> Result<(Value, usize), Problem> {
        let bytes = self.text.as_bytes();
        // Spare room in each of many small objects would add up.
        let mut map = Map::with_capacity(if at == 0 { 4 } else { 1 });
        let end = scan::sequence_end(bytes, at, *b"{}", |key_start| {
            let (key_end, start) = self.scanner.key(key_start)?;
            let (value, end) = self.value(start, depth_left)?;
            match map.entry(unescape(&self.text[key_start..key_end])) {
                Entry::Vacant(slot) => drop(slot.insert(value)),
                Entry::Occupied(slot) if self.duplicates == Duplicates::Refuse => {
                    return Err(Problem::Duplicate(slot.key().clone()));
                }
                Entry::Occupied(mut slot) => drop(slot.insert(value)),
            }
            Ok(end)
        })?;
        Ok((Value::Object(map), end))
    }

    fn array(&mut self, at: usize, depth_left: usize) -> Result<(Value, usize), Problem> {
        let mut items = Vec::new();
        let end = scan::sequence_end(self.text.as_bytes(), at, *b"[]", |start| {
            let (item, end) = self.value(start, depth_left)?;
            items.push(item);
            Ok::<_, Problem>(end)
        })?;
        // Spare room would make `[[0],[0],…]` three times as large.
        items.shrink_to_fit();
        Ok((Value::Array(items), end))
    }

    fn scalar(&mut self, text: &str) -> Value {
        match text {
            "null" => {
                self.has_null = true;
                Value::Null
            }
            "true" => Value::Bool(true),
            "false" => Value::Bool(false),
            _ if text.starts_with('"') => Value::String(unescape(text).into_owned()),
            _ => {
                let (number, is_exact) = number::read(text);
                if !is_exact {
                    self.rounded.extend(number.as_f64().map(f64::to_bits));
                }
                Value::Number(number)
            }
        }
    }
}
