//! What JSON, TOML and YAML have in common, with places.

use super::file::{Problem, Read};

pub(super) const MAX_DEPTH: usize = 128;
pub(super) const TOO_DEEP: &str = "it is nested too deeply";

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
    pub(super) folded: String,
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

    pub(super) fn items(&self) -> &[Self] {
        match &self.kind {
            Kind::List(items) => items,
            _ => &[],
        }
    }

    pub(super) fn children(&self) -> impl Iterator<Item = &Self> {
        let values = self.fields().iter().map(|field| &field.value);
        values.chain(self.items())
    }

    /// How many values it is, with all that are inside it.
    pub(super) fn size(&self) -> usize {
        1 + self.children().map(Self::size).sum::<usize>()
    }

    pub(super) fn is_list_of_maps(&self) -> bool {
        let mut items = self.items().iter();
        items.any(|item| matches!(item.kind, Kind::Map(_)))
    }

    pub(super) fn scalar(&self) -> Option<&str> {
        match &self.kind {
            Kind::Scalar(text) => Some(text),
            _ => None,
        }
    }

    /// The field under any of the [folded] `keys`. Two of them are ambiguous.
    pub(super) fn get(&self, keys: &[&str]) -> Read<Option<&Field>> {
        let mut found = self
            .fields()
            .iter()
            .filter(|field| !field.is_null() && keys.contains(&field.folded.as_str()));
        match (found.next(), found.next()) {
            (Some(first), Some(second)) => Err(second.repeats(first)),
            (first, _) => Ok(first),
        }
    }

    pub(super) fn get_path(&self, keys: &[&str]) -> Read<Option<&Field>> {
        let Some((first, rest)) = keys.split_first() else {
            return Ok(None);
        };
        match self.get(&[first])? {
            Some(field) if !rest.is_empty() => field.value.get_path(rest),
            field => Ok(field),
        }
    }

    pub(super) fn has(&self, keys: &[&str]) -> bool {
        !matches!(self.get(keys), Ok(None))
    }

    pub(super) fn text_at(&self, path: &[&str]) -> Read<Option<&str>> {
        self.get_path(path)?.map(Field::text).transpose()
    }

    pub(super) fn flag_at(&self, path: &[&str]) -> Read<Option<bool>> {
        self.get_path(path)?.map(Field::flag).transpose()
    }

    pub(super) fn names_at(&self, path: &[&str]) -> Read<Vec<String>> {
        self.get_path(path)?.map_or(Ok(Vec::new()), Field::names)
    }

    pub(super) fn fields_at(&self, path: &[&str]) -> Read<&[Field]> {
        Ok(self.get_path(path)?.map_or(&[], |it| it.value.fields()))
    }

    pub(super) fn items_at(&self, path: &[&str]) -> Read<&[Self]> {
        Ok(self.get_path(path)?.map_or(&[], |it| it.value.items()))
    }

    pub(super) fn says_off(&self) -> Read<bool> {
        Ok(
            self.flag_at(&["disabled"])? == Some(true)
                || self.flag_at(&["enabled"])? == Some(false),
        )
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
    pub(super) fn new(offset: usize, key: String, value: Node) -> Self {
        Self {
            offset,
            folded: folded(&key),
            key,
            value,
        }
    }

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

    /// For a restriction that we cannot keep.
    pub(super) fn not_carried(&self, predicate: &str) -> Problem {
        Problem::not_carried(self.offset, &format!("{} {predicate}", self.shown()))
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

    pub(super) fn text(&self) -> Read<&str> {
        self.value
            .scalar()
            .ok_or_else(|| self.problem("must be a string"))
    }

    pub(super) fn flag(&self) -> Read<bool> {
        match self.value.scalar().map(folded).as_deref() {
            Some("true" | "1") => Ok(true),
            Some("false" | "0") => Ok(false),
            _ => Err(self.problem("must be true or false")),
        }
    }

    /// Each string with its place. A lone word counts as a list of one.
    pub(super) fn list(&self) -> Read<Vec<(usize, &str)>> {
        let wrong = || self.problem("must be a list of strings");
        match &self.value.kind {
            Kind::List(items) => items
                .iter()
                .map(|item| Ok((item.offset, item.scalar().ok_or_else(wrong)?)))
                .collect(),
            Kind::Scalar(word) if word.is_empty() => Ok(Vec::new()),
            Kind::Scalar(word) if !word.contains([' ', ',']) => Ok(vec![(self.value.offset, word)]),
            _ => Err(wrong()),
        }
    }

    /// The names of servers or tools that it lists.
    pub(super) fn names(&self) -> Read<Vec<String>> {
        let names = self.list()?.into_iter();
        names
            .map(|(_, it)| self.as_name(it).map(str::to_owned))
            .collect()
    }

    pub(super) fn name(&self) -> Read<&str> {
        self.as_name(self.text()?)
    }

    pub(super) fn key_as_name(&self) -> Read<&str> {
        self.as_name(&self.key)
    }

    /// A condition in brackets is left off, so that what restricts holds for the whole tool.
    fn as_name<'a>(&self, text: &'a str) -> Read<&'a str> {
        match text.split('(').next().unwrap_or_default().trim() {
            name if name.contains(['$', '{']) => Err(self.not_carried("has a reference in a name")),
            name => Ok(name),
        }
    }

    pub(super) fn map(&self) -> Read<&[Field]> {
        match &self.value.kind {
            Kind::Map(fields) => Ok(fields),
            Kind::List(items) if items.is_empty() => Ok(&[]),
            _ => Err(self.problem("must be an object of names and values")),
        }
    }
}
