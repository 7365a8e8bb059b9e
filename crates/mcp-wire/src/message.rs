//! Reads a JSON-RPC envelope and leaves its payload as it came.

use std::borrow::Cow;

use bytes::Bytes;
use toolrack_core::{Error, ErrorKind, Json, JsonObject};

use crate::names::code;

/// One JSON-RPC request, notification or response.
#[derive(Debug, Clone)]
pub struct Message(JsonObject);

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
    pub fn decode(bytes: Bytes, max_depth: usize) -> Result<Self, Undecodable> {
        let error = match JsonObject::from_bytes(bytes.clone(), max_depth) {
            Ok(object) => return Self::from_object(object),
            Err(error) => error,
        };
        let json = Json::from_bytes(bytes).map_err(Undecodable::NotJson)?;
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
        let versioned = (message.0.get_string("jsonrpc")).is_some_and(|version| version == "2.0");
        let has = |key| message.has(key);
        if versioned && (message.method().is_some() || has("result") || has("error") || has("id")) {
            Ok(message)
        } else {
            Err(Undecodable::NotJsonRpc)
        }
    }

    /// Whether the envelope has `key`, even as null.
    pub fn has(&self, key: &str) -> bool {
        self.0.get(key).is_some()
    }

    /// The `id`, unless it is absent or null.
    pub fn id(&self) -> Option<Json> {
        self.0.get("id").filter(|id| !id.is_null())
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
