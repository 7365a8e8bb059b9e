//! Which parts of a result are paged, and which come with the first page.

use serde_json::Value;
use toolrack_core::{Content, ContentKind, Json, JsonObject, Output};

use super::reading::Page;

pub(super) struct Split {
    /// What a model reads: the blocks' text or, if that is short, the structured content.
    pub(super) text: String,
    /// The paged parts as the server wrote them. It is empty if `text` has all of them.
    pub(super) json: String,
    /// How much of the first page is taken by what is not paged.
    pub(super) inline_bytes: usize,
    unpaged: Vec<Content>,
    keeps_structured: bool,
}

impl Split {
    /// Nothing, if `output` is within `limit`.
    pub(super) fn of(output: &Output, limit: usize) -> Option<Self> {
        let (paged, unpaged): (Vec<_>, Vec<_>) = output.content().partition(is_paged);
        let text = Vec::from_iter(paged.iter().map(text_of)).join("\n");
        let block_bytes = text.len() + paged.iter().map(bytes_beside_text).sum::<usize>();
        let structured = output.structured().filter(|it| !it.is_null());
        let structured_bytes = structured.as_ref().map_or(0, |it| it.as_str().len());
        if block_bytes + structured_bytes <= limit {
            return None;
        }
        let is_small = |bytes| bytes <= limit / 4;
        // Beside an image, it most likely repeats that, and is nothing to read.
        if let Some(structured) = &structured
            && is_small(block_bytes)
            && unpaged.is_empty()
        {
            return Some(Self {
                text: structured.to_string(),
                json: String::new(),
                inline_bytes: block_bytes,
                unpaged: paged,
                keeps_structured: false,
            });
        }
        let moved = structured.filter(|_| !is_small(structured_bytes));
        let keeps_structured = moved.is_none();
        let is_only_text = matches!(&paged[..], [only] if is_bare_text(only))
            && moved.as_ref().is_none_or(|it| it.as_str() == text);
        let json = || {
            let blocks = Json::array(paged.iter().map(|it| it.as_json().clone()));
            let moved = moved.map(|it| ("structuredContent", it));
            let members = [("content", blocks)].into_iter().chain(moved);
            JsonObject::from_iter(members).as_json().to_string()
        };
        Some(Self {
            json: if is_only_text { String::new() } else { json() },
            text,
            inline_bytes: if keeps_structured {
                structured_bytes
            } else {
                0
            },
            unpaged,
            keeps_structured,
        })
    }

    /// `output`, with `page` in place of all that is paged.
    pub(super) fn join(&self, output: &Output, page: Page) -> Output {
        let rest = output.as_object().filter(|key| match key {
            "structuredContent" => self.keeps_structured,
            key => key != "content",
        });
        page.into_output(&rest.into(), self.unpaged.iter().cloned())
    }
}

/// Pages are text, and they are for the model.
fn is_paged(block: &Content) -> bool {
    let is_binary = match block.kind() {
        ContentKind::Image | ContentKind::Audio => true,
        ContentKind::Resource => block.text().is_none(),
        _ => false,
    };
    let annotations = fields(block).get_object("annotations");
    let audience = annotations.and_then(|it| it.get("audience")?.parse::<Vec<Value>>().ok());
    !is_binary && audience.is_none_or(|it| it.is_empty() || it.contains(&"assistant".into()))
}

fn text_of(block: &Content) -> String {
    let text = block.text().map(String::from);
    text.unwrap_or_else(|| block.as_json().to_string())
}

fn bytes_beside_text(block: &Content) -> usize {
    let others = [block.meta(), fields(block).get("annotations")];
    others.iter().flatten().map(|it| it.as_str().len()).sum()
}

fn is_bare_text(block: &Content) -> bool {
    let is_plain = |key: &str, value: Json| matches!(key, "type" | "text") || value.is_null();
    block.kind() == ContentKind::Text && fields(block).iter().all(|(key, it)| is_plain(&key, it))
}

fn fields(block: &Content) -> JsonObject {
    block.as_json().as_object().unwrap_or_default()
}
