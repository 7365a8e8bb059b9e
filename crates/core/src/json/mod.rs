//! JSON that stays as it came.

mod canonical;
mod number;
mod object;
mod rewrite;
mod scan;
mod tree;
mod unquote;

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use bytes::Bytes;
use bytestring::ByteString;
use memchr::memmem::Finder;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

pub(crate) use canonical::Layout;
pub use object::JsonObject;
pub(crate) use tree::{Duplicates, Tree};
pub(crate) use unquote::Key;

use crate::{Error, ErrorKind, Result};

/// One well-formed JSON value, held as the text it came in.
///
/// Nothing is parsed until someone asks, so unknown fields, key order and numbers of any size
/// survive, and forwarding a value costs a copy at most. Cloning shares the text. Two values are
/// equal when their text is.
///
/// Its serde implementations work with `serde_json` only, and not inside `flatten`, `untagged`
/// or internally tagged types.
///
/// ```
/// use toolrack_core::Json;
///
/// let json: Json = r#"{"id": 123456789012345678901234567890, "ok": true}"#.parse()?;
/// let object = json.as_object().unwrap();
/// assert_eq!(object.get("id").unwrap().as_str(), "123456789012345678901234567890");
/// assert!(object.get("ok").unwrap().parse::<bool>()?);
/// # Ok::<(), toolrack_core::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Json(ByteString);

impl Json {
    /// The JSON `null`.
    pub const NULL: Self = Self(ByteString::from_static("null"));

    /// The schema that any object fits.
    pub(crate) const ANY_OBJECT: Self = Self(ByteString::from_static(r#"{"type":"object"}"#));

    /// Serialises `value`.
    pub fn new<T: Serialize + ?Sized>(value: &T) -> Result<Self> {
        Ok(Self::trusted(serde_json::to_string(value)?))
    }

    /// The array of `items`.
    pub fn array(items: impl IntoIterator<Item = Json>) -> Self {
        let mut text = String::from("[");
        for item in items {
            if text.len() > 1 {
                text.push(',');
            }
            text.push_str(item.as_str());
        }
        Self::trusted(text + "]")
    }

    /// Checks that `bytes` hold one JSON value, and keeps them without a copy.
    pub fn from_bytes(bytes: impl Into<Bytes>) -> Result<Self> {
        let text = utf8(bytes.into())?;
        match scan::document(text.as_bytes()) {
            Ok(span) => Ok(Self(text).slice(span)),
            Err(_) => Err(syntax_error(&text)),
        }
    }

    /// The JSON text. For a string, that includes its quotes: see [`as_string`](Self::as_string).
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Parses the value straight into `T`. An error names the field at fault.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        serde_json::from_str(&self.0).map_err(|error| {
            // Tracking the path costs time, so only a failure pays for it.
            let mut again = serde_json::Deserializer::from_str(&self.0);
            match serde_path_to_error::deserialize::<_, T>(&mut again) {
                Err(traced) => Error::new(ErrorKind::InvalidJson, traced.to_string()),
                Ok(_) => error.into(),
            }
        })
    }

    /// The members, if this is an object.
    pub fn as_object(&self) -> Option<JsonObject> {
        JsonObject::index(self)
    }

    /// The items, if this is an array.
    pub fn as_array(&self) -> Option<Vec<Json>> {
        self.items().map(Vec::from_iter)
    }

    /// The items, one by one, if this is an array.
    pub fn items(&self) -> Option<impl Iterator<Item = Json> + use<>> {
        let (array, mut at) = (self.clone(), 0);
        self.0.starts_with('[').then(|| {
            std::iter::from_fn(move || {
                let span = scan::item_after(array.0.as_bytes(), at)?;
                at = span.end;
                Some(array.slice(span))
            })
        })
    }

    /// The text with its escapes resolved, if this is a string. Half of a surrogate pair, which
    /// JavaScript leaves when it cuts a string, becomes U+FFFD.
    pub fn as_string(&self) -> Option<Cow<'_, str>> {
        self.0.starts_with('"').then(|| unescape(&self.0))
    }

    /// Whether this is `null`.
    pub fn is_null(&self) -> bool {
        self.as_str() == "null"
    }

    /// Whether this holds more than `limit` values, itself included and keys aside.
    ///
    /// Ask before parsing a stranger's JSON into a tree, where each value takes 100 bytes or more
    /// though its text may take two.
    ///
    /// ```
    /// let json: toolrack_core::Json = r#"{"a": [1, 2]}"#.parse()?;
    /// assert!(json.has_more_values_than(3) && !json.has_more_values_than(4));
    /// # Ok::<(), toolrack_core::Error>(())
    /// ```
    pub fn has_more_values_than(&self, limit: usize) -> bool {
        self.0.len() > limit && self.value_count() > limit
    }

    /// How many values this holds, itself included and keys aside.
    pub fn value_count(&self) -> usize {
        scan::value_count(self.0.as_bytes())
    }

    /// Whether parsing this into 64-bit numbers, as a [`Value`] has, would change one of them.
    pub fn would_round(&self) -> bool {
        let tree = self.to_tree(Duplicates::KeepLast);
        tree.is_ok_and(|tree| tree.is_rounded(&tree.value, &|_| true))
    }

    /// The strings under `quoted_key` at any depth, and perhaps some more. It is a search of the
    /// text, which is many times faster than reading it.
    pub(crate) fn strings_under(
        &self,
        quoted_key: &'static Finder<'static>,
    ) -> impl Iterator<Item = Cow<'_, str>> {
        let text = self.0.as_bytes();
        let mut scanner = scan::Scanner::new(text);
        quoted_key.find_iter(text).filter_map(move |at| {
            let (_, start) = scanner.key(at).ok()?;
            let end = scanner.string_end(start).ok()?;
            Some(unescape(&self.0[start..end]))
        })
    }

    /// Builds the tree that a schema is checked against.
    pub(crate) fn to_tree(&self, duplicates: Duplicates) -> Result<Tree> {
        tree::build(&self.0, duplicates)
    }

    /// The same value without line breaks, which in JSON can only be white space.
    pub(crate) fn on_one_line(&self) -> Self {
        if self.0.contains(['\n', '\r']) {
            Self::trusted(self.0.replace(['\n', '\r'], " "))
        } else {
            self.clone()
        }
    }

    /// Wraps text that is well-formed by construction and has no white space around it.
    pub(crate) fn trusted(text: String) -> Self {
        Self(text.into())
    }

    fn slice(&self, span: Range<usize>) -> Self {
        Self(self.0.slice_ref(&self.0[span]))
    }
}

/// A byte order mark is skipped, as RFC 8259 allows.
fn utf8(bytes: Bytes) -> Result<ByteString> {
    let text = ByteString::try_from(bytes).map_err(|error| {
        let message = format!("not UTF-8 from byte {}", error.valid_up_to());
        Error::new(ErrorKind::InvalidJson, message)
    })?;
    Ok(match crate::text::without_bom(&text) {
        rest if rest.len() < text.len() => text.slice_ref(rest),
        _ => text,
    })
}

/// The scanner only says that text is malformed; serde_json says where and how.
fn syntax_error(text: &str) -> Error {
    match serde_json::from_str::<IgnoredAny>(text) {
        Err(error) => error.into(),
        Ok(_) => Error::new(ErrorKind::InvalidJson, "expected a JSON object"),
    }
}

/// The text of a well-formed string literal, quotes included.
fn unescape(literal: &str) -> Cow<'_, str> {
    struct Lossy;
    impl serde::de::Visitor<'_> for Lossy {
        type Value = String;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            let mut text = String::with_capacity(bytes.len());
            for chunk in bytes.utf8_chunks() {
                text.push_str(chunk.valid());
                // Half a pair comes as three invalid bytes, of which this is the first.
                if chunk.invalid() == [0xed] {
                    text.push(char::REPLACEMENT_CHARACTER);
                }
            }
            Ok(text)
        }
    }

    let inner = &literal[1..literal.len() - 1];
    if !inner.contains('\\') {
        return Cow::Borrowed(inner);
    }
    let text = serde_json::Deserializer::from_str(literal).deserialize_bytes(Lossy);
    Cow::Owned(text.unwrap_or_default())
}

impl FromStr for Json {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::from_bytes(text.to_owned())
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        Self::from(&value)
    }
}

impl From<&Value> for Json {
    fn from(value: &Value) -> Self {
        // A tree has only string keys and finite numbers, so it always serialises.
        Self::new(value).unwrap_or(Self::NULL)
    }
}

impl From<&Json> for Json {
    fn from(json: &Json) -> Self {
        json.clone()
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let raw: &RawValue = serde_json::from_str(&self.0).map_err(serde::ser::Error::custom)?;
        raw.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        Ok(Self::trusted(Box::<str>::from(raw).into()))
    }
}
