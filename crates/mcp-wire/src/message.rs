//! Reads a JSON-RPC envelope and leaves its payload as it came.

use std::borrow::Cow;

use bytes::Bytes;
use toolrack_core::{Error, ErrorKind, Json, JsonObject};

use crate::names::{code, meta};

/// One JSON-RPC request, notification or response.
#[derive(Debug, Clone)]
pub struct Message(JsonObject);

/// A message, by what it asks of its receiver.
#[derive(Debug)]
pub enum Received {
    /// It needs an answer.
    Request(Request),
    /// It has a method and no usable id.
    Notification(Message),
    /// It has no method. From a [`Peer`](crate::Peer), it answers no request that waits.
    Stray(Message),
}

/// A message with a method, and an id that is a string or a number.
#[derive(Debug)]
pub struct Request {
    /// Its `id`.
    pub id: Json,
    /// Its `params`, which are empty unless they are an object.
    pub params: JsonObject,
    /// The `_meta` of those.
    pub meta: Option<JsonObject>,
    /// All of it.
    pub message: Message,
}

/// Why bytes are not a [`Message`].
#[derive(Debug)]
pub enum Undecodable {
    /// They are not JSON.
    NotJson(Error),
    /// They are JSON of another kind, such as a log line.
    NotJsonRpc,
    /// They are a message that is nested too deeply. Only its envelope should be read.
    TooDeep(Message),
    /// They are an array: a batch, which only 2025-03-26 allows.
    Batch(Json),
}

/// The `error` of a response.
#[derive(Debug, Clone)]
pub struct RpcError {
    /// Its `code`.
    pub code: i64,
    /// Its `message`.
    pub message: String,
    /// Its `data`.
    pub data: Option<Json>,
}

impl Message {
    /// Checks and indexes `bytes` in one pass, without a copy.
    pub fn decode(bytes: &Bytes, max_depth: usize) -> Result<Self, Undecodable> {
        let error = match JsonObject::from_bytes(bytes.clone(), max_depth) {
            Ok(object) => return Self::from_object(object),
            Err(error) => error,
        };
        let json = Json::from_bytes(bytes.clone()).map_err(Undecodable::NotJson)?;
        Err(match json.as_object() {
            Some(object) if error.kind() == ErrorKind::LimitExceeded => {
                Undecodable::TooDeep(Self::from_object(object)?)
            }
            _ if json.as_str().starts_with('[') => Undecodable::Batch(json),
            _ => Undecodable::NotJsonRpc,
        })
    }

    fn from_object(object: JsonObject) -> Result<Self, Undecodable> {
        let message = Self(object);
        let versioned = message.0.get_string("jsonrpc").as_deref() == Some("2.0");
        let has = |key| message.has(key);
        if versioned && (message.method().is_some() || has("result") || has("error") || has("id")) {
            Ok(message)
        } else {
            Err(Undecodable::NotJsonRpc)
        }
    }

    /// Whether the envelope has `key`, even as null.
    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// The `id`, unless it is absent or null.
    pub fn id(&self) -> Option<Json> {
        self.0.get("id").filter(|id| !id.is_null())
    }

    /// The `id`, if a request may have it.
    pub fn request_id(&self) -> Option<Json> {
        self.id().filter(is_string_or_number)
    }

    /// The `id`, if a request of ours may have it.
    pub fn our_id(&self) -> Option<u64> {
        our_id(&self.id()?)
    }

    /// The `method` of a request or notification.
    pub fn method(&self) -> Option<Cow<'_, str>> {
        self.0.get_string("method")
    }

    /// The `params`, if they are an object.
    pub fn params(&self) -> Option<JsonObject> {
        self.0.get_object("params")
    }

    /// The `result`, if it is an object.
    pub fn result(&self) -> Option<JsonObject> {
        self.0.get_object("result")
    }

    /// The `error`, read leniently, since even a malformed one says that the request failed.
    pub fn error(&self) -> Option<RpcError> {
        let error = self.0.get("error").filter(|error| !error.is_null())?;
        let fields = error.as_object().unwrap_or_default();
        let code = fields.get("code").and_then(|code| code.parse().ok());
        let message = fields.get_string("message").or_else(|| error.as_string());
        Some(RpcError {
            code: code.unwrap_or(code::INTERNAL_ERROR),
            message: message.map_or_else(|| error.to_string(), Cow::into_owned),
            data: fields.get("data"),
        })
    }

    /// The whole message.
    pub fn as_json(&self) -> &Json {
        self.0.as_json()
    }
}

/// Our ids are numbers, which some peers echo in quotes, or as `7.0`.
pub(crate) fn our_id(id: &Json) -> Option<u64> {
    let text = id.as_str().trim_matches('"');
    text.strip_suffix(".0").unwrap_or(text).parse().ok()
}

fn is_string_or_number(json: &Json) -> bool {
    matches!(json.as_str().as_bytes(), [b'"' | b'-' | b'0'..=b'9', ..])
}

impl From<Message> for Received {
    fn from(message: Message) -> Self {
        let id = match message.method().map(|_| message.request_id()) {
            Some(Some(id)) => id,
            Some(None) => return Self::Notification(message),
            None => return Self::Stray(message),
        };
        let params = message.params().unwrap_or_default();
        let meta = params.get_object("_meta");
        Self::Request(Request {
            id,
            params,
            meta,
            message,
        })
    }
}

impl Request {
    /// Its `method`.
    pub fn method(&self) -> Cow<'_, str> {
        self.message.method().unwrap_or_default()
    }

    /// The token under which it wants progress. Each report repeats it, so a long one gets none.
    pub fn progress_token(&self) -> Option<Json> {
        let token = self.meta.as_ref()?.get(meta::PROGRESS_TOKEN);
        token.filter(|token| is_string_or_number(token) && token.as_str().len() <= 1024)
    }
}

impl RpcError {
    /// An error without `data`.
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            data: None,
        }
    }

    /// Whether only a 2026-07-28 server sends this code.
    pub fn is_modern(&self) -> bool {
        matches!(
            self.code,
            code::HEADER_MISMATCH | code::MISSING_CAPABILITY | code::UNSUPPORTED_VERSION
        )
    }
}
