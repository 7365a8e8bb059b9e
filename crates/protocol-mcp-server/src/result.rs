//! A result in the terms of the caller's revision. Clients refuse all of one that has anything else.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde_json::json;
use toolrack_core::{Content, ContentKind, Json, JsonObject, Output};
use toolrack_mcp_wire::names::Era;
use toolrack_mcp_wire::names::revision::MODERN;

/// The first revision with audio.
const WITH_AUDIO: &str = "2025-03-26";
/// The first revision with links and structured content.
const WITH_LINKS: &str = "2025-06-18";

/// `output`, with what `revision` lacks converted.
pub(crate) fn for_revision(output: Output, revision: &str) -> Output {
    let output = with_readable_structure(with_sound_members(output), revision);
    let output = with_sound_blocks(output);
    let is_lacking = |block: &Content| match block.kind() {
        ContentKind::Text | ContentKind::Image | ContentKind::Resource => false,
        ContentKind::Audio => revision < WITH_AUDIO,
        _ => true,
    };
    if revision >= WITH_LINKS || !output.content().any(|block| is_lacking(&block)) {
        return output;
    }
    let blocks = output.content().enumerate();
    output.with_content(blocks.map(|(index, block)| match is_lacking(&block) {
        true => audio_as_resource(&block, index).unwrap_or_else(|| as_text(&block)),
        false => block,
    }))
}

/// A prompt's messages, with each block as `revision` would have it in a tool's result.
pub(crate) fn prompt_for(output: &Output, revision: &str) -> Output {
    let message = |message: Json| {
        let fields = message.as_object().unwrap_or_default();
        let fields = fields.filter_map(|key, value| {
            let block = Output::from_content([Content::from_json(value.clone())]);
            let converted = || for_revision(block, revision).content().next();
            let converted = (key == "content").then(converted).flatten();
            Some(converted.map_or(value, |it| it.as_json().clone()))
        });
        fields.into()
    };
    let needs_care = |list: &str| revision < WITH_LINKS || may_have_misfits(list);
    with_each(output, "messages", needs_care, message).into()
}

/// A resource's contents. What a caller may read depends on who it is, so no cache may share them.
pub(crate) fn contents_for(output: &Output, era: Era) -> Output {
    let part = |part: Json| without_nulls(&part.as_object().unwrap_or_default()).into();
    let result = with_each(output, "contents", may_have_nulls, part);
    if era == Era::Legacy {
        return result.into();
    }
    let lifetime = result.get("ttlMs").unwrap_or(json!(0).into());
    let result = result.with("ttlMs", lifetime);
    result.with("cacheScope", json!("private")).into()
}

/// The result with each item of its list `key` put through `change`, if the list's text `needs_care`.
fn with_each(
    output: &Output,
    key: &str,
    needs_care: impl Fn(&str) -> bool,
    change: impl Fn(Json) -> Json,
) -> JsonObject {
    let result = without_nulls(output.as_object());
    let list = result
        .get(key)
        .filter(|list| list.as_str().starts_with('['));
    if list.as_ref().is_some_and(|list| !needs_care(list.as_str())) {
        return result;
    }
    let items = list.and_then(|list| list.items());
    result.with(key, Json::array(items.into_iter().flatten().map(change)))
}

fn without_nulls(object: &JsonObject) -> JsonObject {
    match object.iter().any(|(_, value)| value.is_null()) {
        true => object.filter_map(|_, value| Some(value).filter(|it| !it.is_null())),
        false => object.clone(),
    }
}

/// A search spares most results the reading of their blocks.
fn may_have_misfits(blocks: &str) -> bool {
    static KEYS: LazyLock<[Finder; 2]> =
        LazyLock::new(|| ["\"annotations\"", "\"_meta\""].map(Finder::new));
    KEYS.iter().any(|key| key.find(blocks.as_bytes()).is_some())
}

/// The same for members that are `null`. Inside a text, the quote before one would be escaped.
fn may_have_nulls(parts: &str) -> bool {
    static NULL: LazyLock<Finder> = LazyLock::new(|| Finder::new("null"));
    NULL.find_iter(parts.as_bytes()).any(|at| {
        let key = parts[..at].trim_end().strip_suffix(':').map(str::trim_end);
        key.is_some_and(|key| key.ends_with('"') && !key.ends_with("\\\""))
    })
}

/// Go writes an empty member as `null`, and PHP an empty object as `[]`.
fn with_sound_members(output: Output) -> Output {
    let is_misfit = |key: &str, value: &Json| match key {
        "content" | "isError" => value.is_null(),
        "_meta" => !value.as_str().starts_with('{'),
        _ => false,
    };
    let result = output.as_object();
    let has_misfit = |key| result.get(key).is_some_and(|value| is_misfit(key, &value));
    if !(has_misfit("content") || has_misfit("isError") || has_misfit("_meta")) {
        return output;
    }
    let mended = result.filter_map(|key, value| match is_misfit(key, &value) {
        true => (key == "content").then(|| Json::array([])),
        false => Some(value),
    });
    mended.into()
}

/// Python writes a block's unset members as `null`.
fn with_sound_blocks(output: Output) -> Output {
    let is_misfit = |key: &str, value: &Json| {
        matches!(key, "annotations" | "_meta") && !value.as_str().starts_with('{')
    };
    let fields = |block: &Content| block.as_json().as_object().unwrap_or_default();
    let has_misfit = |block: Content| fields(&block).iter().any(|(key, it)| is_misfit(&key, &it));
    let content = output.as_object().get("content");
    let may_have = content.is_some_and(|content| may_have_misfits(content.as_str()));
    if !may_have || !output.content().any(has_misfit) {
        return output;
    }
    let sound = |key: &str, value| Some(value).filter(|value| !is_misfit(key, value));
    let blocks = output
        .content()
        .map(|block| fields(&block).filter_map(sound));
    output.with_content(blocks.map(Content::from_json))
}

/// Repeats the structured content as text for a caller that would otherwise not read it.
fn with_readable_structure(output: Output, revision: &str) -> Output {
    let Some(structured) = output.structured() else {
        return output;
    };
    // Before 2026-07-28 it is an object, or must not be there.
    let is_unfit = revision < MODERN && !structured.as_str().starts_with('{');
    let mut texts = std::iter::once_with(|| output.content())
        .flatten()
        .filter(|block| block.kind() == ContentKind::Text);
    let is_readable = if is_unfit {
        let string = structured.as_string();
        structured.is_null()
            || output.text_repeats_structured()
            || string.is_some() && texts.any(|block| block.text() == string)
    } else if revision < WITH_LINKS {
        texts.any(|block| block.text().is_some_and(|text| !text.is_empty()))
    } else {
        output.as_object().contains_key("content")
    };
    let output = match is_unfit {
        true => output.as_object().without("structuredContent").into(),
        false => output,
    };
    if is_readable {
        return output;
    }
    let blocks = output
        .content()
        .chain([Content::from_text(structured.as_str())]);
    output.with_content(blocks)
}

/// An embedded resource can hold any bytes.
fn audio_as_resource(block: &Content, index: usize) -> Option<Content> {
    let fields = block.as_json().as_object();
    let fields = fields.filter(|_| block.kind() == ContentKind::Audio)?;
    let resource = JsonObject::from_iter([
        ("uri", json!(format!("audio://content/{index}")).into()),
        ("mimeType", fields.get("mimeType")?),
        ("blob", fields.get("data")?),
    ]);
    let others = fields.filter(|key| !matches!(key, "mimeType" | "data"));
    let block = others.with("type", json!("resource"));
    Some(Content::from_json(block.with("resource", resource)))
}

/// A text block with all of the block's JSON, for the same audience.
fn as_text(block: &Content) -> Content {
    let fields = block.as_json().as_object().unwrap_or_default();
    let members = [
        ("type", json!("text").into()),
        ("text", json!(block.as_json().as_str()).into()),
    ];
    let annotations = fields.get_object("annotations");
    let annotations = annotations.map(|annotations| ("annotations", annotations.into()));
    Content::from_json(JsonObject::from_iter(
        members.into_iter().chain(annotations),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_null_member_is_found_however_it_is_spaced_and_one_in_a_text_is_not() {
        assert!(may_have_nulls(r#"[{"mimeType":null}]"#));
        assert!(may_have_nulls("[{\"text\":\"null\",\"_meta\" :\n null}]"));
        assert!(!may_have_nulls(r#"[{"text":"{\"a\": null} b: null"}]"#));
    }
}
