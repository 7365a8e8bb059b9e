//! Reads what a client sent, and checks what holds on every transport.

use bytes::Bytes;
use serde_json::json;
use toolrack_core::{Error, ErrorKind, Json, JsonObject};
use toolrack_mcp_wire::names::{code, meta, revision};
use toolrack_mcp_wire::{Message, RpcError, Undecodable};

use crate::exchange::Reply;
use crate::{McpServer, call};

/// A longer progress token gets no reports, since each would repeat it.
const MAX_TOKEN_BYTES: usize = 1024;

pub(crate) enum Incoming {
    Request(Request),
    /// The client no longer wants the answer to the request with this id.
    Cancel(Json),
    /// Several messages, not yet read.
    Batch(Json),
    /// Another notification, or a response. We need neither.
    Ignored,
}

pub(crate) struct Request {
    pub(crate) id: Json,
    pub(crate) method: Method,
    pub(crate) params: JsonObject,
    pub(crate) meta: Option<JsonObject>,
    pub(crate) message: Message,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Method {
    Call,
    List,
    Initialize,
    Discover,
    Listen,
    Other,
}

/// The two families of revisions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Era {
    /// Up to 2025-11-25, which start with `initialize`.
    Legacy,
    /// From 2026-07-28, where each request describes itself.
    Modern,
}

impl Incoming {
    pub(crate) fn decode(bytes: Bytes, server: &McpServer) -> Result<Self, Reply> {
        let max_depth = server.max_depth;
        let message = match Message::decode(bytes, max_depth) {
            Ok(message) => message,
            Err(why) => return batch_or_refusal(why, max_depth),
        };
        let method = match message.method().as_deref() {
            Some("tools/call") => Method::Call,
            Some("tools/list") => Method::List,
            Some("initialize") => Method::Initialize,
            Some("server/discover") => Method::Discover,
            Some("subscriptions/listen") => Method::Listen,
            Some(_) => Method::Other,
            None if message.has("result") || message.has("error") => return Ok(Self::Ignored),
            None => return Err(invalid(usable_id(&message), "a request needs a `method`")),
        };
        let params = message.params().unwrap_or_default();
        let arguments = params.get("arguments").filter(|_| method == Method::Call);
        let limit = server.max_metadata_values;
        match usable_id(&message) {
            Some(id) if has_much_metadata(message.as_json(), arguments, limit) => {
                let problem = format!(
                    "apart from a call's arguments, the request holds more JSON values than the \
                     server's `max_metadata_values` of {limit}; send fewer, or raise that under \
                     `[serve.mcp_limits]`"
                );
                Err(invalid(Some(id), problem))
            }
            Some(id) => Ok(Self::Request(Request {
                id,
                method,
                meta: params.get_object("_meta"),
                params,
                message,
            })),
            None if message.has("id") => Err(invalid(None, "an `id` is a string or a number")),
            None if message.method().as_deref() == Some("notifications/cancelled") => {
                Ok(params.get("requestId").map_or(Self::Ignored, Self::Cancel))
            }
            None => Ok(Self::Ignored),
        }
    }

    /// Refuses a message past `max_message_bytes`, of which only its outline is left.
    pub(crate) fn from_outline(outline: Bytes, server: &McpServer) -> Result<Self, Reply> {
        let id = match Self::decode(outline, server) {
            Ok(Self::Request(request)) => Some(request.id),
            Ok(Self::Cancel(_) | Self::Ignored) => return Ok(Self::Ignored),
            Ok(Self::Batch(_)) | Err(_) => None,
        };
        Err(too_large(id, server.max_message_bytes))
    }
}

impl Request {
    /// The revision that `_meta` names.
    pub(crate) fn revision(&self) -> Option<std::borrow::Cow<'_, str>> {
        self.meta.as_ref()?.get_string(meta::PROTOCOL_VERSION)
    }

    pub(crate) fn known_revision(&self) -> Option<&'static str> {
        known_revision(self.revision()?.as_bytes())
    }

    /// Works out the request's era, and checks that it has what that era requires. `announced` is
    /// the revision that the transport names, if it does.
    pub(crate) fn era(&self, announced: Option<&str>) -> Result<Era, RpcError> {
        let declared = self.revision();
        let named = match (declared.as_deref(), self.method) {
            (Some(declared), _) => Some(declared),
            // The handshake settles the revision, whichever the client would have liked.
            (None, Method::Initialize) => return Ok(Era::Legacy),
            (None, _) => announced,
        };
        if let Some(named) = named.filter(|named| !revision::ALL.contains(named)) {
            return Err(unsupported(named));
        }
        let field = |key| self.meta.as_ref()?.get(key);
        let capabilities = field(meta::CLIENT_CAPABILITIES);
        let modern = match named {
            Some(named) => named >= revision::MODERN,
            None => capabilities.is_some() || field(meta::PROTOCOL_VERSION).is_some(),
        };
        if !modern && self.method != Method::Discover {
            return Ok(Era::Legacy);
        }
        let missing = if declared.is_none() {
            meta::PROTOCOL_VERSION
        } else if !capabilities.is_some_and(|json| json.as_str().starts_with('{')) {
            meta::CLIENT_CAPABILITIES
        } else {
            return Ok(Era::Modern);
        };
        let message = format!("`{missing}` in the request's `_meta` is missing or malformed");
        Err(RpcError::new(code::INVALID_PARAMS, message))
    }

    /// The token under which the client wants progress.
    pub(crate) fn progress_token(&self) -> Option<Json> {
        let token = self.meta.as_ref()?.get(meta::PROGRESS_TOKEN);
        token.filter(|token| is_string_or_number(token) && token.as_str().len() <= MAX_TOKEN_BYTES)
    }

    pub(crate) fn refuse(&self, error: RpcError) -> Reply {
        Reply::error(Some(self.id.clone()), error)
    }
}

/// The revision called `name`, if we speak it.
pub(crate) fn known_revision(name: &[u8]) -> Option<&'static str> {
    revision::ALL
        .into_iter()
        .find(|known| known.as_bytes() == name)
}

/// The answer to a message that was not read, because of its size.
pub(crate) fn too_large(id: Option<Json>, limit: usize) -> Reply {
    let message = format!("the message is past the server's `max_message_bytes` of {limit}");
    invalid(id, message)
}

/// The answer to a subscription that there is no room for.
pub(crate) fn too_many_subscriptions(request: &Request, limit: usize) -> Reply {
    let message = format!(
        "this caller has its share of the server's `max_subscriptions` of {limit}; try again later"
    );
    call::failure(
        request,
        Era::Modern,
        &Error::new(ErrorKind::LimitExceeded, message),
    )
}

pub(crate) fn invalid(id: Option<Json>, message: impl Into<String>) -> Reply {
    Reply::error(id, RpcError::new(code::INVALID_REQUEST, message))
}

/// The start of a client's `text`, so that a huge value does not make a huge error.
pub(crate) fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(128)]
}

fn batch_or_refusal(why: Undecodable, max_depth: usize) -> Result<Incoming, Reply> {
    Err(match why {
        Undecodable::NotJson(error) => {
            let message = format!("the message is not JSON: {error}");
            Reply::error(None, RpcError::new(code::PARSE_ERROR, message))
        }
        Undecodable::NotJsonRpc => invalid(None, "the message is not JSON-RPC 2.0"),
        Undecodable::Batch(items) => return Ok(Incoming::Batch(items)),
        Undecodable::TooDeep(message) => invalid(
            usable_id(&message),
            format!("the message is nested past the server's `max_depth` of {max_depth}"),
        ),
    })
}

fn unsupported(requested: &str) -> RpcError {
    let supported = revision::ALL.join(", ");
    let message = format!("unsupported protocol version; this server speaks {supported}");
    RpcError {
        data: Some(json!({"supported": revision::ALL, "requested": excerpt(requested)}).into()),
        ..RpcError::new(code::UNSUPPORTED_VERSION, message)
    }
}

/// Whether `message` has more than `limit` values beside `arguments`. rmcp makes trees of those.
fn has_much_metadata(message: &Json, arguments: Option<Json>, limit: usize) -> bool {
    let arguments = arguments.unwrap_or(Json::NULL);
    let bytes = message.as_str().len() - arguments.as_str().len();
    bytes > limit && message.value_count() - arguments.value_count() > limit
}

fn usable_id(message: &Message) -> Option<Json> {
    message.id().filter(is_string_or_number)
}

fn is_string_or_number(json: &Json) -> bool {
    (json.as_str()).starts_with(|first| matches!(first, '"' | '-' | '0'..='9'))
}
