//! A2UI's extension of A2A.

use std::collections::HashMap;

use a2a::{A2AError, AgentExtension, Part};
use http::HeaderMap;
use serde::Deserialize;
use serde_json::json;
use toolrack_core::Json;
use toolrack_protocol_a2ui::{Action, CATALOG_ID, Surface};

pub(crate) const HEADER: &str = "a2a-extensions";
const URI: &str = "https://a2ui.org/a2a-extension/a2ui/v0.9.1";
const URI_OF_0_9: &str = "https://a2ui.org/a2a-extension/a2ui/v0.9";
const MEDIA_TYPE: &str = "application/a2ui+json";
const MEDIA_TYPE_OF_0_9: &str = "application/json+a2ui";

pub(crate) fn extension() -> AgentExtension {
    let catalogues = ("supportedCatalogIds".to_owned(), json!([CATALOG_ID]));
    AgentExtension {
        uri: URI.to_owned(),
        description: Some("Shows cards, lists and forms.".to_owned()),
        required: Some(false),
        params: Some(HashMap::from([catalogues])),
    }
}

/// The URI by which a request asks for it. A2UI's own text has the header's name from A2A 0.3.
pub(crate) fn requested(headers: &HeaderMap) -> Option<&'static str> {
    let values = [HEADER, "x-a2a-extensions"].map(|name| headers.get_all(name));
    let lists = values.iter().flatten().flat_map(|value| value.to_str());
    let mut uris = lists.flat_map(|list| list.split(','));
    uris.find_map(|uri| {
        [URI, URI_OF_0_9]
            .into_iter()
            .find(|ours| *ours == uri.trim())
    })
}

pub(crate) fn part(surface: &Surface) -> Part {
    let mut part = Part::data(json!(surface.messages())).with_media_type(MEDIA_TYPE);
    part.metadata = Some(HashMap::from([("mimeType".to_owned(), json!(MEDIA_TYPE))]));
    part
}

pub(crate) fn is_part(part: &Part) -> bool {
    let in_metadata = part
        .metadata
        .as_ref()
        .and_then(|it| it.get("mimeType")?.as_str());
    let mut types = in_metadata.into_iter().chain(part.media_type.as_deref());
    types.any(|it| [MEDIA_TYPE, MEDIA_TYPE_OF_0_9].contains(&it))
}

/// Each of a part's messages: an action, or else the message itself, such as an `error`.
pub(crate) fn messages(data: Json) -> Result<Vec<Result<Action, Json>>, A2AError> {
    #[derive(Deserialize)]
    struct Message {
        action: Option<Action>,
    }

    let read = |message: Json| match message.parse() {
        Ok(Message { action }) => Ok(action.ok_or(message)),
        Err(_) => Err(A2AError::invalid_params(
            "message: an A2UI part holds messages, whose `action` has a `name` and a `surfaceId`",
        )),
    };
    let messages = data.as_array().unwrap_or_else(|| vec![data]);
    messages.into_iter().map(read).collect()
}
