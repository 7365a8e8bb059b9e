//! What JSON and TOML have in common, with places.

use super::file::Problem;

#[derive(Clone)]
pub(super) struct Node {
    pub(super) offset: usize,
    pub(super) kind: Kind,
}

#[derive(Clone)]
pub(super) enum Kind {
    Null,
    /// A string, or a number or boolean as it was written.
    Scalar(String),
    List(Vec<Node>),
    Map(Vec<Field>),
}

#[derive(Clone)]
pub(super) struct Field {
    pub(super) offset: usize,
    pub(super) key: String,
    pub(super) value: Node,
}

/// `word` without letter case and separators, in which clients and people differ.
pub(super) fn folded(word: &str) -> String {
    word.trim()
        .to_ascii_lowercase()
        .replace(['_', '-', ' '], "")
}

impl Node {
    pub(super) fn fields(&self) -> &[Field] {
        match &self.kind {
            Kind::Map(fields) => fields,
            _ => &[],
        }
    }

    pub(super) fn scalar(&self) -> Option<&str> {
        match &self.kind {
            Kind::Scalar(text) => Some(text),
            _ => None,
        }
    }

    /// The field under any of the [folded] `keys`. Two of them are ambiguous.
    pub(super) fn get(&self, keys: &[&str]) -> Result<Option<&Field>, Problem> {
        let mut found = (self.fields().iter())
            .filter(|field| !field.is_null() && keys.contains(&folded(&field.key).as_str()));
        match (found.next(), found.next()) {
            (Some(first), Some(second)) => Err(second.repeats(first)),
            (first, _) => Ok(first),
        }
    }

    pub(super) fn get_path(&self, keys: &[&str]) -> Result<Option<&Field>, Problem> {
        let Some((first, rest)) = keys.split_first() else {
            return Ok(None);
        };
        match self.get(&[first])? {
            Some(field) if !rest.is_empty() => field.value.get_path(rest),
            field => Ok(field),
        }
    }

    /// Whether it asks for nothing, so that ignoring it loses nothing.
    pub(super) fn is_blank(&self) -> bool {
        match &self.kind {
            Kind::Null => true,
            Kind::Scalar(text) => text.is_empty() || text == "false",
            Kind::List(items) => items.is_empty(),
            Kind::Map(fields) => fields.is_empty(),
        }
    }
}

impl Field {
    pub(super) fn is_null(&self) -> bool {
        matches!(self.value.kind, Kind::Null)
    }

    /// The key, fit for a message. One that is a whole `NAME=value` line loses its value.
    pub(super) fn shown(&self) -> String {
        let key = self.key.split(['=', ':']).next().unwrap_or_default();
        format!("`{}`", key[..key.floor_char_boundary(64)].escape_debug())
    }

    pub(super) fn problem(&self, predicate: &str) -> Problem {
        Problem::at(self.offset, format!("{} {predicate}", self.shown()))
    }

    pub(super) fn repeats(&self, first: &Self) -> Problem {
        if self.key == first.key {
            self.problem("is given twice; remove one")
        } else {
            self.problem(&format!(
                "sets the same thing as {}; remove one",
                first.shown()
            ))
        }
    }

    pub(super) fn text(&self) -> Result<&str, Problem> {
        (self.value.scalar()).ok_or_else(|| self.problem("must be a string"))
    }

    pub(super) fn flag(&self) -> Result<bool, Problem> {
        match self.value.scalar().map(folded).as_deref() {
            Some("true" | "1") => Ok(true),
            Some("false" | "0") => Ok(false),
            _ => Err(self.problem("must be true or false")),
        }
    }

    /// Each string with its place. A lone word counts as a list of one.
    pub(super) fn list(&self) -> Result<Vec<(usize, &str)>, Problem> {
        let wrong = || self.problem("must be a list of strings");
        match &self.value.kind {
            Kind::List(items) => (items.iter())
                .map(|item| Ok((item.offset, item.scalar().ok_or_else(wrong)?)))
                .collect(),
            Kind::Scalar(word) if word.is_empty() => Ok(Vec::new()),
            Kind::Scalar(word) if !word.contains([' ', ',']) => Ok(vec![(self.value.offset, word)]),
            _ => Err(wrong()),
        }
    }

    pub(super) fn names(&self) -> Result<Vec<String>, Problem> {
        let names = self.list()?.into_iter();
        Ok(names.map(|(_, name)| name.trim().to_owned()).collect())
    }

    pub(super) fn map(&self) -> Result<&[Field], Problem> {
        match &self.value.kind {
            Kind::Map(fields) => Ok(fields),
            Kind::List(items) if items.is_empty() => Ok(&[]),
            _ => Err(self.problem("must be an object of names and values")),
        }
    }
}
