//! A JSON object whose members can be reached without parsing their values.

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::scan::{self, Fault, Member};
use super::{Json, syntax_error, unescape, utf8};
use crate::{Error, ErrorKind, Result};

/// A [`Json`] object with an index of its members.
///
/// Reading a member copies nothing. Changing one leaves the text of the others as it was. Where a
/// key occurs twice the last one counts, as in JavaScript.
///
/// ```
/// use serde_json::json;
/// use toolrack_core::JsonObject;
///
/// let object = JsonObject::from_bytes(r#"{"price":1.50,"note":"old"}"#, 16)?;
/// let changed = object.without("note").with("paid", json!(true));
/// assert_eq!(changed.as_json().as_str(), r#"{"price":1.50,"paid":true}"#);
/// # Ok::<(), toolrack_core::Error>(())
/// ```
#[derive(Clone)]
pub struct JsonObject {
    json: Json,
    members: Vec<Member>,
}

impl JsonObject {
    /// The object with no members.
    pub fn new() -> Self {
        Self {
            json: Json("{}".into()),
            members: Vec::new(),
        }
    }

    /// Checks and indexes `bytes` in one pass, and keeps them without a copy.
    ///
    /// More than `max_depth` levels of objects and arrays, this one included, give
    /// [`ErrorKind::LimitExceeded`]. Anything but one object gives [`ErrorKind::InvalidJson`].
    pub fn from_bytes(bytes: impl Into<Bytes>, max_depth: usize) -> Result<Self> {
        let text = utf8(bytes.into())?;
        let trimmed = match text.as_bytes()[..] {
            [b'{', .., b'}'] => &text,
            _ => text.trim_matches([' ', '\n', '\r', '\t']),
        };
        match scan::members(trimmed.as_bytes(), max_depth) {
            Ok(members) => {
                let is_whole = trimmed.len() == text.len();
                let json = Json(if is_whole {
                    text
                } else {
                    text.slice_ref(trimmed)
                });
                Ok(Self { json, members })
            }
            Err(Fault::Syntax) => Err(syntax_error(&text)),
            Err(Fault::TooDeep) => Err(Error::new(
                ErrorKind::LimitExceeded,
                format!("JSON is nested more than {max_depth} levels deep"),
            )),
        }
    }

    pub(super) fn index(json: &Json) -> Option<Self> {
        let members = scan::members(json.as_str().as_bytes(), usize::MAX).ok()?;
        let json = json.clone();
        Some(Self { json, members })
    }

    /// The value under `key`.
    #[inline]
    pub fn get(&self, key: &str) -> Option<Json> {
        self.find(key).map(|member| self.json.slice(member.value()))
    }

    /// Whether there is a member called `key`.
    #[inline]
    pub fn contains_key(&self, key: &str) -> bool {
        self.find(key).is_some()
    }

    /// The text of the string under `key`.
    #[inline]
    pub fn get_string(&self, key: &str) -> Option<Cow<'_, str>> {
        let member = self.find(key)?;
        let value = &self.json.as_str()[member.value()];
        match member.is_plain_string {
            true => Some(value[1..value.len() - 1].into()),
            false => value.starts_with('"').then(|| unescape(value)),
        }
    }

    /// The object under `key`. The pass that indexed this object indexed its small children too,
    /// so opening an envelope does not read the contents again.
    pub fn get_object(&self, key: &str) -> Option<JsonObject> {
        let parent = self.find(key)?;
        let json = self.json.slice(parent.value());
        let inside = self.members.iter().filter_map(|child| child.within(parent));
        let members: Vec<_> = inside.collect();
        if members.is_empty() {
            json.as_object()
        } else {
            Some(Self { json, members })
        }
    }

    /// The members, in the order of the text.
    pub fn iter(&self) -> impl Iterator<Item = (Cow<'_, str>, Json)> {
        self.own()
            .map(|member| (self.key(member), self.json.slice(member.value())))
    }

    /// The members, with each key as the string literal that was written.
    pub(super) fn written_members(&self) -> impl Iterator<Item = (Json, Json)> {
        self.own().map(|member| {
            (
                self.json.slice(member.key()),
                self.json.slice(member.value()),
            )
        })
    }

    /// Whether there are no members.
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// A copy with `value` under `key`, as its last member.
    #[must_use]
    pub fn with(&self, key: &str, value: impl Into<Json>) -> Self {
        let mut text = self.open_text(|kept| kept != key);
        let is_as_it_was = text.len() + 1 == self.json.as_str().len();
        let comma = text.len();
        push_member(&mut text, key, &value.into());
        if !is_as_it_was || self.is_empty() || u32::try_from(text.len() + 1).is_err() {
            return Self::close(text);
        }
        // Only the new member is scanned, since the others may be long.
        let added = Self::close(format!("{{{}", &text[comma + 1..])).members;
        let added = added.into_iter().map(|member| member.moved(comma as u32));
        Self {
            members: self.members.iter().copied().chain(added).collect(),
            json: Json::trusted(text + "}"),
        }
    }

    /// A copy without `key`.
    #[must_use]
    pub fn without(&self, key: &str) -> Self {
        self.filter(|kept| kept != key)
    }

    /// A copy with only the members whose key passes `keep`.
    #[must_use]
    pub fn filter(&self, keep: impl Fn(&str) -> bool) -> Self {
        if self.own().all(|member| keep(&self.key(member))) {
            return self.clone();
        }
        Self::close(self.open_text(keep))
    }

    /// A copy with each value put through `change`, which gives `None` to leave the member out. If
    /// nothing changes, neither does the text.
    #[must_use]
    pub fn filter_map(&self, mut change: impl FnMut(&str, Json) -> Option<Json>) -> Self {
        let mut is_same = true;
        let members = Vec::from_iter(self.iter().filter_map(|(key, old)| {
            let new = change(&key, old.clone());
            is_same &= new == Some(old);
            Some((key, new?))
        }));
        if is_same {
            self.clone()
        } else {
            Self::from_iter(members)
        }
    }

    /// The whole object.
    pub fn as_json(&self) -> &Json {
        &self.json
    }

    fn own(&self) -> impl DoubleEndedIterator<Item = &Member> {
        self.members.iter().filter(|member| !member.nested)
    }

    fn key(&self, member: &Member) -> Cow<'_, str> {
        unescape(&self.json.as_str()[member.key()])
    }

    /// Inlined, so that a key which is a constant is compared without a call.
    #[inline]
    fn find(&self, key: &str) -> Option<&Member> {
        let text = self.json.as_str().as_bytes();
        self.own().rfind(|member| match member.key() {
            span if member.has_plain_key => {
                span.len() == key.len() + 2 && text[span.start + 1..span.end - 1] == *key.as_bytes()
            }
            _ => self.has_escaped_key(member, key),
        })
    }

    #[cold]
    fn has_escaped_key(&self, member: &Member, key: &str) -> bool {
        self.key(member) == key
    }

    /// The opening brace and the members that pass `keep`.
    fn open_text(&self, keep: impl Fn(&str) -> bool) -> String {
        let source = self.json.as_str();
        let mut text = String::with_capacity(source.len() + 64);
        text.push('{');
        for member in self.own().filter(|member| keep(&self.key(member))) {
            if text.len() > 1 {
                text.push(',');
            }
            text.push_str(&source[member.key().start..member.value().end]);
        }
        text
    }

    fn close(mut text: String) -> Self {
        text.push('}');
        let json = Json::trusted(text);
        // Only text past 4 GiB cannot be indexed. It is still forwarded whole.
        let members = scan::members(json.as_str().as_bytes(), usize::MAX).unwrap_or_default();
        Self { json, members }
    }
}

fn push_member(text: &mut String, key: &str, value: &Json) {
    if text.len() > 1 {
        text.push(',');
    }
    if key
        .bytes()
        .any(|byte| matches!(byte, b'"' | b'\\' | 0..0x20))
    {
        text.push_str(&serde_json::Value::from(key).to_string());
    } else {
        text.extend(["\"", key, "\""]);
    }
    text.extend([":", value.as_str()]);
}

impl Default for JsonObject {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: AsRef<str>> FromIterator<(K, Json)> for JsonObject {
    fn from_iter<I: IntoIterator<Item = (K, Json)>>(members: I) -> Self {
        let mut text = String::with_capacity(128);
        text.push('{');
        for (key, value) in members {
            push_member(&mut text, key.as_ref(), &value);
        }
        Self::close(text)
    }
}

impl From<JsonObject> for Json {
    fn from(object: JsonObject) -> Self {
        object.json
    }
}

impl PartialEq for JsonObject {
    fn eq(&self, other: &Self) -> bool {
        self.json == other.json
    }
}

impl Eq for JsonObject {}

impl fmt::Debug for JsonObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.json.fmt(f)
    }
}

impl Serialize for JsonObject {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for JsonObject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let object = Json::deserialize(deserializer)?.as_object();
        object.ok_or_else(|| de::Error::custom("expected an object"))
    }
}
