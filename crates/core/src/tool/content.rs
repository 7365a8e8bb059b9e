//! One block of a result.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use serde_json::Value;

use crate::{Error, ErrorKind, Json, JsonObject, Result};

/// One block of an [`Output`](crate::Output), held as it was written.
///
/// The accessors look into an embedded resource too, so `text`, `data`, `uri` and `mime_type`
/// work on every kind of block that has them.
///
/// ```
/// use toolrack_core::{Content, ContentKind};
///
/// let image = Content::from_image(b"\x89PNG", "image/png");
/// assert_eq!(image.kind(), ContentKind::Image);
/// assert_eq!(image.data()?.unwrap(), b"\x89PNG");
/// # Ok::<(), toolrack_core::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Content {
    json: Json,
    /// The block's fields; none, if a server sent something other than an object.
    fields: JsonObject,
    resource: Option<JsonObject>,
    result_meta: Option<Json>,
}

/// The `type` of a [`Content`] block.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ContentKind {
    /// `text`.
    Text,
    /// `image`.
    Image,
    /// `audio`.
    Audio,
    /// `resource`: a document, with its text or bytes.
    Resource,
    /// `resource_link`: the address of a document.
    ResourceLink,
    /// Anything else. [`Content::as_json`] has all of it.
    Unknown,
}

impl Content {
    /// A text block.
    pub fn from_text(text: impl AsRef<str>) -> Self {
        Self::from_strings([("type", "text"), ("text", text.as_ref())])
    }

    /// An image block.
    pub fn from_image(bytes: impl AsRef<[u8]>, mime_type: &str) -> Self {
        Self::from_media("image", bytes.as_ref(), mime_type)
    }

    /// An audio block.
    pub fn from_audio(bytes: impl AsRef<[u8]>, mime_type: &str) -> Self {
        Self::from_media("audio", bytes.as_ref(), mime_type)
    }

    /// Any block, from its JSON.
    pub fn from_json(block: impl Into<Json>) -> Self {
        Self::in_result(block.into(), None)
    }

    pub(super) fn in_result(json: Json, result_meta: Option<Json>) -> Self {
        let fields = json.as_object().unwrap_or_default();
        Self {
            resource: fields.get_object("resource"),
            json,
            fields,
            result_meta,
        }
    }

    fn from_media(kind: &str, bytes: &[u8], mime_type: &str) -> Self {
        let data = STANDARD.encode(bytes);
        Self::from_strings([("type", kind), ("data", &data), ("mimeType", mime_type)])
    }

    fn from_strings<const N: usize>(members: [(&str, &str); N]) -> Self {
        let members = members.map(|(key, text)| (key, Json::from(Value::from(text))));
        let fields: JsonObject = members.into_iter().collect();
        Self {
            json: fields.as_json().clone(),
            fields,
            resource: None,
            result_meta: None,
        }
    }

    /// What sort of block this is.
    pub fn kind(&self) -> ContentKind {
        match self.fields.get_string("type").as_deref() {
            Some("text") => ContentKind::Text,
            Some("image") => ContentKind::Image,
            Some("audio") => ContentKind::Audio,
            Some("resource") => ContentKind::Resource,
            Some("resource_link") => ContentKind::ResourceLink,
            _ => ContentKind::Unknown,
        }
    }

    /// The text of a text block or a text resource.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        self.string("text")
    }

    /// The bytes of an image, a sound or a binary resource. It fails if they are not Base64.
    pub fn data(&self) -> Result<Option<Vec<u8>>> {
        let Some(encoded) = self.string("data").or_else(|| self.string("blob")) else {
            return Ok(None);
        };
        // Some encoders wrap their lines.
        let mut encoded = encoded.into_owned();
        encoded.retain(|letter| !letter.is_ascii_whitespace());
        let bytes = STANDARD_PAD_INDIFFERENT.decode(encoded).map_err(|error| {
            Error::new(ErrorKind::InvalidOutput, "the block's data is not Base64")
                .with_source(error)
        })?;
        Ok(Some(bytes))
    }

    /// The media type that the sender claims.
    pub fn mime_type(&self) -> Option<Cow<'_, str>> {
        self.string("mimeType")
    }

    /// The address of a resource or a link.
    pub fn uri(&self) -> Option<Cow<'_, str>> {
        self.string("uri")
    }

    /// The block's own `_meta`.
    pub fn meta(&self) -> Option<Json> {
        self.fields.get("_meta")
    }

    /// The `_meta` of the result that the block came in.
    pub fn result_meta(&self) -> Option<&Json> {
        self.result_meta.as_ref()
    }

    /// The whole block.
    pub fn as_json(&self) -> &Json {
        &self.json
    }

    fn string(&self, key: &str) -> Option<Cow<'_, str>> {
        self.fields
            .get_string(key)
            .or_else(|| self.resource.as_ref()?.get_string(key))
    }
}
