//! JSON-RPC envelopes.

use serde::de::IgnoredAny;

use crate::mcp::{
    Message,
    json::{Object, quote},
};

pub(in crate::mcp) enum Incoming {
    Request(Request),
    Notification(Message),
    Response(Message),
    Invalid(Refusal),
}

pub(in crate::mcp) struct Request {
    pub(in crate::mcp) id: String,
    pub(in crate::mcp) method: String,
    pub(in crate::mcp) message: Message,
}

impl Incoming {
    pub(in crate::mcp) fn new(message: Message) -> Self {
        let envelope = Object::new(message.text());
        let is_rpc = envelope.string("jsonrpc").as_deref() == Some("2.0");
        let is_response = envelope.raw("result").or(envelope.raw("error")).is_some();
        match (message.method(), envelope.raw("id")) {
            (Some(method), Some(id)) if is_rpc => Self::Request(Request {
                id: id.into(),
                method: method.into(),
                message,
            }),
            (Some(_), None) if is_rpc => Self::Notification(message),
            (None, _) if is_rpc && is_response => Self::Response(message),
            _ => Self::Invalid(match serde_json::from_str::<IgnoredAny>(message.text()) {
                Ok(_) => Refusal::new(400, -32600, "Invalid request: not a JSON-RPC 2.0 message"),
                Err(error) => Refusal::new(400, -32700, format!("Parse error: {error}")),
            }),
        }
    }
}

impl Request {
    pub(super) fn params(&self) -> Object<'_> {
        Object::new(self.message.params().unwrap_or_default())
    }
}

/// A JSON-RPC error, and the status that it has on Streamable HTTP.
pub(in crate::mcp) struct Refusal {
    pub(in crate::mcp) status: u16,
    code: i64,
    message: String,
    data: Option<String>,
}

impl Refusal {
    pub(in crate::mcp) fn new(status: u16, code: i64, message: impl Into<String>) -> Self {
        Self {
            status,
            code,
            message: message.into(),
            data: None,
        }
    }

    pub(super) fn data(mut self, json: String) -> Self {
        self.data = Some(json);
        self
    }

    pub(in crate::mcp) fn render(&self, id: &str) -> String {
        let (code, message) = (self.code, quote(&self.message));
        let data = self
            .data
            .as_ref()
            .map(|data| format!(r#","data":{data}"#))
            .unwrap_or_default();
        format!(
            r#"{{"jsonrpc":"2.0","id":{id},"error":{{"code":{code},"message":{message}{data}}}}}"#
        )
    }
}

pub(super) fn response(id: &str, result: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#)
}

pub(super) fn notification(method: &str, params: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","method":"{method}","params":{params}}}"#)
}
