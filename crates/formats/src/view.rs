//! What a model is shown of a result.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use toolrack_core::{Content, ContentKind, Error, Output, Result};

use crate::image;
use crate::text::excerpt;

/// When a model is shown a result's `structuredContent`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum Structured {
    /// Only when the result has no text block.
    #[default]
    IfNoText,
    /// After the blocks, unless one of them holds the same JSON.
    Always,
    /// In place of the text blocks, unless the result is a failure. Other blocks stay.
    InsteadOfText,
    /// Not at all.
    Never,
}

/// The settings of a [`ModelView`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct ViewOptions {
    max_text_bytes: usize,
    max_images: usize,
    max_image_bytes: usize,
    structured: Structured,
}

impl Default for ViewOptions {
    fn default() -> Self {
        Self {
            max_text_bytes: 100_000,
            max_images: 20,
            max_image_bytes: 3_750_000,
            structured: Structured::default(),
        }
    }
}

impl ViewOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Caps the text of one result; the mark of a cut comes on top. The default is 100,000.
    pub fn max_text_bytes(mut self, bytes: usize) -> Self {
        self.max_text_bytes = bytes;
        self
    }

    /// Caps the images of one result; the rest are described. The default is 20. Use 0 for a model
    /// that takes none.
    pub fn max_images(mut self, count: usize) -> Self {
        self.max_images = count;
        self
    }

    /// Caps each image; a larger one is described. The default is 3,750,000, or 5 MB of Base64.
    pub fn max_image_bytes(mut self, bytes: usize) -> Self {
        self.max_image_bytes = bytes;
        self
    }

    /// Sets when `structuredContent` is shown.
    pub fn structured(mut self, structured: Structured) -> Self {
        self.structured = structured;
        self
    }

    /// The [cap on text](Self::max_text_bytes).
    pub fn text_limit(&self) -> usize {
        self.max_text_bytes
    }

    /// Whether an image of `bytes` is shown, in a result that already shows `earlier` others.
    pub fn shows_image(&self, earlier: usize, bytes: usize) -> bool {
        earlier < self.max_images && bytes <= self.max_image_bytes
    }
}

/// One piece of a [`ModelView`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ViewPart {
    /// Text, which is never blank.
    Text(String),
    /// An image.
    Image(Image),
}

/// A PNG, JPEG, GIF or WebP image.
#[derive(Clone, PartialEq, Eq)]
pub struct Image {
    mime_type: &'static str,
    bytes: Vec<u8>,
}

impl Image {
    /// The type that the bytes' signature shows, whatever the tool called it.
    pub fn mime_type(&self) -> &'static str {
        self.mime_type
    }

    /// The bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The bytes in padded Base64, on one line.
    pub fn to_base64(&self) -> String {
        STANDARD.encode(&self.bytes)
    }

    /// What stands in its place for a model that cannot take it.
    fn placeholder(&self) -> String {
        format!("[image not shown: {self:?}]")
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {} bytes", self.mime_type, self.bytes.len())
    }
}

/// What a model is shown of a call's result or error: at least one part, and an error flag.
///
/// ```
/// use toolrack_core::Output;
/// use toolrack_formats::{ModelView, ViewOptions};
///
/// let options = ViewOptions::new().max_text_bytes(5);
/// let view = ModelView::from_output(&Output::from_text("éééé"), &options);
/// assert_eq!(view.text(), "éé\n[truncated: 4 of 8 bytes shown]");
/// assert!(!view.is_error());
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ModelView {
    parts: Vec<ViewPart>,
    is_error: bool,
    is_truncated: bool,
}

impl ModelView {
    /// The view of whatever a call gave.
    pub fn new(outcome: &Result<Output>, options: &ViewOptions) -> Self {
        match outcome {
            Ok(output) => Self::from_output(output, options),
            Err(error) => Self::from_error(error, options),
        }
    }

    /// The view of a result. Embedded text is inlined, and a block that is neither text nor an
    /// accepted image is described in a line.
    pub fn from_output(output: &Output, options: &ViewOptions) -> Self {
        let structured = output.structured().filter(|json| !json.is_null());
        let replaces_text = options.structured == Structured::InsteadOfText
            && structured.is_some()
            && !output.is_error();
        let mut view = Builder::new(options);
        let mut has_text = false;
        for block in output.content() {
            match (block.kind(), block.text()) {
                (ContentKind::Text, _) if replaces_text => {}
                (ContentKind::Text, Some(text)) => {
                    has_text |= !text.trim().is_empty();
                    view.text(&text);
                }
                _ => view.block(&block),
            }
        }
        let wanted = match options.structured {
            Structured::IfNoText => !has_text,
            Structured::Always | Structured::InsteadOfText => {
                !(has_text && output.text_repeats_structured())
            }
            Structured::Never => false,
        };
        if let Some(json) = structured.filter(|_| wanted) {
            view.text(json.as_str());
        }
        view.finish(output.is_error())
    }

    /// The view of an error: its code, then what [`Error::for_remote_caller`] leaves of it.
    pub fn from_error(error: &Error, options: &ViewOptions) -> Self {
        let error = error.clone().for_remote_caller();
        let mut view = Builder::new(options);
        view.text(&format!("{}: {error}", error.code()));
        view.finish(true)
    }

    /// The parts in order. Text that runs together is one part.
    pub fn parts(&self) -> &[ViewPart] {
        &self.parts
    }

    /// The whole view as text, with a line in place of each image.
    pub fn text(&self) -> String {
        let lines = self.parts.iter().map(|part| match part {
            ViewPart::Text(text) => text.clone(),
            ViewPart::Image(image) => image.placeholder(),
        });
        lines.collect::<Vec<_>>().join("\n")
    }

    /// Whether the call failed, or the tool reported a failure.
    pub fn is_error(&self) -> bool {
        self.is_error
    }

    /// Whether text was cut.
    pub fn is_truncated(&self) -> bool {
        self.is_truncated
    }
}

struct Builder<'a> {
    options: &'a ViewOptions,
    parts: Vec<ViewPart>,
    images: usize,
    shown: usize,
    offered: usize,
    /// The index of the part that the cut ends, or comes before.
    cut_at: Option<usize>,
}

impl<'a> Builder<'a> {
    fn new(options: &'a ViewOptions) -> Self {
        Self {
            options,
            parts: Vec::new(),
            images: 0,
            shown: 0,
            offered: 0,
            cut_at: None,
        }
    }

    fn text(&mut self, text: &str) {
        // Anthropic and Bedrock refuse a blank text block.
        if text.trim().is_empty() {
            return;
        }
        let joins = matches!(self.parts.last(), Some(ViewPart::Text(_)));
        self.offered += usize::from(joins) + text.len();
        if self.cut_at.is_some() {
            return;
        }
        let room = (self.options.max_text_bytes - self.shown).saturating_sub(joins.into());
        let kept = &text[..text.floor_char_boundary(room)];
        match self.parts.last_mut() {
            Some(ViewPart::Text(_)) if kept.is_empty() => {}
            Some(ViewPart::Text(before)) => before.extend(["\n", kept]),
            _ => self.parts.push(ViewPart::Text(kept.to_owned())),
        }
        self.shown += usize::from(joins && !kept.is_empty()) + kept.len();
        if kept.len() < text.len() {
            self.cut_at = Some(self.parts.len() - 1);
        }
    }

    fn block(&mut self, block: &Content) {
        let fields = block.as_json().as_object().unwrap_or_default();
        let label = |kind: &str, more: Option<String>| {
            let details = [
                block.uri(),
                fields.get_string("name"),
                fields.get_string("title"),
                fields.get_string("description"),
                block.mime_type(),
            ];
            let details = details.iter().flatten().map(|text| excerpt(text, 2048));
            format!(
                "[{kind}: {}]",
                Vec::from_iter(details.chain(more)).join(", ")
            )
        };
        let kind = match (block.kind(), block.text()) {
            (ContentKind::Resource, Some(text)) => {
                self.text(&label("resource", None));
                return self.text(&text);
            }
            (ContentKind::ResourceLink, _) => return self.text(&label("resource link", None)),
            (ContentKind::Resource, None) => "resource not shown",
            (ContentKind::Image, _) => "image not shown",
            (ContentKind::Audio, _) => "audio not shown",
            _ => {
                let kind = excerpt(&fields.get_string("type").unwrap_or_default(), 64);
                return self.text(&format!("[content of type {kind:?} not shown]"));
            }
        };
        let Ok(Some(bytes)) = block.data() else {
            return self.text(&label(kind, Some("no readable data".to_owned())));
        };
        let why = match image::mime_type(&bytes) {
            None => "",
            Some(_) if bytes.len() > self.options.max_image_bytes => ", too large",
            Some(_) if self.images >= self.options.max_images => ", past the limit on images",
            Some(mime_type) => {
                self.images += 1;
                return self.parts.push(ViewPart::Image(Image { mime_type, bytes }));
            }
        };
        self.text(&label(kind, Some(format!("{} bytes{why}", bytes.len()))));
    }

    fn finish(mut self, is_error: bool) -> ModelView {
        if let Some(ViewPart::Text(text)) = self.cut_at.and_then(|at| self.parts.get_mut(at)) {
            let (shown, offered) = (self.shown, self.offered);
            text.push_str(&format!("\n[truncated: {shown} of {offered} bytes shown]"));
        }
        if self.parts.is_empty() {
            let text = match is_error {
                true => "[the tool failed and gave no reason]",
                false => "[no output]",
            };
            self.parts.push(ViewPart::Text(text.to_owned()));
        }
        ModelView {
            parts: self.parts,
            is_error,
            is_truncated: self.cut_at.is_some(),
        }
    }
}
