//! The result of a run.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::sync::LazyLock;

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::{Content, ContentKind, Error, ErrorKind, Json, JsonObject, Result};

/// What a tool, task or agent gave back.
///
/// It is one JSON object with `content` (a list of blocks), and optionally `structuredContent`,
/// `isError`, `_meta` and anything else. A result from a server is held as the server wrote it,
/// and parsed only as far as it is read.
///
/// A tool that ran and reported a failure still gives an `Output`, with
/// [`is_error`](Self::is_error) set. [`into_result`](Self::into_result) turns that into an `Err`.
///
/// ```
/// use toolrack_core::Output;
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Weather {
///     celsius: i32,
/// }
///
/// let output = Output::from_structured(&Weather { celsius: 21 })?;
/// assert_eq!(output.text(), r#"{"celsius":21}"#);
/// assert_eq!(output.parse::<Weather>()?.celsius, 21);
/// # Ok::<(), toolrack_core::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Output(JsonObject);

impl Output {
    /// A result with no content.
    pub fn empty() -> Self {
        static EMPTY: LazyLock<Output> = LazyLock::new(|| Output::from_content([]));
        EMPTY.clone()
    }

    /// A result of one text block.
    pub fn from_text(text: impl AsRef<str>) -> Self {
        Self::from_content([Content::from_text(text)])
    }

    /// A result of these blocks.
    pub fn from_content(blocks: impl IntoIterator<Item = Content>) -> Self {
        Self([("content", list(blocks))].into_iter().collect())
    }

    /// A structured result, with the same JSON as text for readers that take only text.
    pub fn from_structured<T: Serialize + ?Sized>(value: &T) -> Result<Self> {
        Json::new(value).map(Self::from_structured_json)
    }

    pub(super) fn from_structured_json(json: Json) -> Self {
        let content = list([Content::from_text(json.as_str())]);
        let members = [("content", content), ("structuredContent", json)];
        Self(members.into_iter().collect())
    }

    /// A failure for the model to read and act on.
    pub fn error(message: impl AsRef<str>) -> Self {
        let content = list([Content::from_text(message)]);
        let members = [("content", content), ("isError", Value::Bool(true).into())];
        Self(members.into_iter().collect())
    }

    /// Sets `structuredContent`, leaving the blocks as they are.
    #[must_use]
    pub fn with_structured(self, value: impl Into<Json>) -> Self {
        Self(self.0.with("structuredContent", value))
    }

    /// Replaces the blocks, leaving everything else as it is.
    #[must_use]
    pub fn with_content(self, blocks: impl IntoIterator<Item = Content>) -> Self {
        Self(self.0.with("content", list(blocks)))
    }

    /// Sets `_meta`: data for the calling program, not for the model.
    #[must_use]
    pub fn with_meta(self, meta: impl Into<Json>) -> Self {
        Self(self.0.with("_meta", meta))
    }

    /// Rewrites every string of the result: in its blocks, its structured content and its `_meta`,
    /// keys included. Numbers and the layout stay as they are.
    ///
    /// ```
    /// use serde_json::json;
    /// use toolrack_core::Output;
    ///
    /// let output = Output::from_structured(&json!({"password": "hunter2"}))?;
    /// let output = output.map_strings(|text| text.replace("hunter2", "***"));
    /// assert!(!output.as_object().as_json().as_str().contains("hunter2"));
    /// # Ok::<(), toolrack_core::Error>(())
    /// ```
    #[must_use]
    pub fn map_strings(self, rewrite: impl Fn(&str) -> String) -> Self {
        let rewritten = self.0.as_json().map_strings(&rewrite);
        Self(rewritten.as_object().unwrap_or_default())
    }

    /// Whether the tool reported a failure.
    pub fn is_error(&self) -> bool {
        self.0
            .get("isError")
            .is_some_and(|flag| flag.as_str() == "true")
    }

    /// Every block, in order, whether or not its type is known.
    pub fn content(&self) -> impl Iterator<Item = Content> + use<> {
        let blocks = self.0.get("content").and_then(|list| list.items());
        let meta = self.meta();
        blocks
            .into_iter()
            .flatten()
            .map(move |block| Content::in_result(block, meta.clone()))
    }

    /// The text blocks, joined by line breaks.
    pub fn text(&self) -> String {
        let blocks = self
            .content()
            .filter(|block| block.kind() == ContentKind::Text);
        let texts = blocks.filter_map(|block| Some(block.text()?.into_owned()));
        texts
            .reduce(|all, text| all + "\n" + &text)
            .unwrap_or_default()
    }

    /// The `structuredContent`.
    pub fn structured(&self) -> Option<Json> {
        self.0.get("structuredContent")
    }

    /// Whether a text block holds the structured content too, as it is or laid out differently.
    /// Past 100,000 values, only the very same text counts.
    pub fn text_repeats_structured(&self) -> bool {
        let Some(structured) = self.structured() else {
            return false;
        };
        let tree = |json: &Json| {
            let is_small = !json.has_more_values_than(100_000);
            is_small.then(|| json.parse::<Value>().ok()).flatten()
        };
        let wanted = LazyCell::new(|| tree(&structured));
        let is_same = |text: Cow<'_, str>| {
            let written = || tree(&text.parse().ok()?);
            text == structured.as_str() || wanted.is_some() && *wanted == written()
        };
        self.content()
            .any(|block| block.kind() == ContentKind::Text && block.text().is_some_and(is_same))
    }

    /// The `_meta`.
    pub fn meta(&self) -> Option<Json> {
        self.0.get("_meta")
    }

    /// Parses the structured content into `T`, or, where there is none, the text.
    ///
    /// A result that reports a failure gives that failure, not a complaint about its shape.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        if self.is_error() {
            return Err(self.to_error());
        }
        let structured = self.structured().filter(|json| !json.is_null());
        let json = structured.map_or_else(|| self.text().parse(), Ok);
        json.and_then(|json| json.parse()).map_err(|error| {
            let wanted = std::any::type_name::<T>();
            let message = format!("the result is not a `{wanted}`: {error}");
            Error::new(ErrorKind::InvalidOutput, message)
        })
    }

    /// Turns a reported failure into an [`ErrorKind::ToolError`] that carries its text.
    pub fn into_result(self) -> Result<Self> {
        if self.is_error() {
            Err(self.to_error())
        } else {
            Ok(self)
        }
    }

    /// The whole result.
    pub fn as_object(&self) -> &JsonObject {
        &self.0
    }

    fn to_error(&self) -> Error {
        let message = match (self.text(), self.structured()) {
            (text, _) if !text.is_empty() => text,
            (_, Some(structured)) => structured.to_string(),
            _ => "the tool reported an error and gave no reason".to_owned(),
        };
        Error::new(ErrorKind::ToolError, message)
    }
}

fn list(blocks: impl IntoIterator<Item = Content>) -> Json {
    Json::array(blocks.into_iter().map(|block| block.as_json().clone()))
}

/// Takes a whole result as it was written.
impl From<JsonObject> for Output {
    fn from(result: JsonObject) -> Self {
        Self(result)
    }
}

impl Serialize for Output {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}
