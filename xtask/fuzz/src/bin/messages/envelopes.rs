//! Messages are told apart as serde_json would, and what we encode decodes to the same.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde_json::value::RawValue;
use toolrack_core::Json;
use toolrack_mcp_wire::{Message, RpcError, Undecodable, encode, headers};

use crate::scanning::depth;

const MAX_DEPTH: usize = 6;

pub(crate) fn check_message(data: &[u8]) {
    let decoded = Message::decode(&Bytes::copy_from_slice(data), MAX_DEPTH);
    let text = crate::scanning::by_serde(data);
    let Some(text) = text.map(RawValue::get) else {
        return assert!(matches!(decoded, Err(Undecodable::NotJson(_))));
    };
    if text.starts_with('[') {
        return assert!(matches!(decoded, Err(Undecodable::Batch(ours)) if ours.as_str() == text));
    }
    let Ok(fields) = serde_json::from_str::<BTreeMap<String, &RawValue>>(text) else {
        // serde_json refuses a key with half of a surrogate pair.
        return assert!(text.starts_with('{') || matches!(decoded, Err(Undecodable::NotJsonRpc)));
    };
    let field = |key: &str| fields.get(key).map(|value| value.get());
    let string = |key| serde_json::from_str::<String>(field(key)?).ok();
    let is_message = string("jsonrpc").as_deref() == Some("2.0")
        && (field("method").is_some_and(|method| method.starts_with('"'))
            || ["id", "result", "error"]
                .into_iter()
                .any(|key| field(key).is_some()));
    let message = match decoded {
        Ok(message) if is_message && depth(text) <= MAX_DEPTH => message,
        Err(Undecodable::TooDeep(message)) if is_message && depth(text) > MAX_DEPTH => message,
        Err(Undecodable::NotJsonRpc) if !is_message => return,
        other => panic!("{text} was taken for {other:?}"),
    };
    let id = message.id();
    assert_eq!(
        id.as_ref().map(Json::as_str),
        field("id").filter(|id| *id != "null")
    );
    for (key, ours) in [("params", message.params()), ("result", message.result())] {
        let theirs = field(key).filter(|value| value.starts_with('{'));
        assert_eq!(ours.as_ref().map(|ours| ours.as_json().as_str()), theirs);
    }
    if let Some(method) = string("method") {
        assert_eq!(message.method().unwrap(), method);
    }
    assert_eq!(
        message.error().is_some(),
        field("error").is_some_and(|error| error != "null")
    );
    check_error_round_trip(id, &message.error().unwrap_or(RpcError::new(-1, text)));
}

fn check_error_round_trip(id: Option<Json>, error: &RpcError) {
    let mut out = Vec::new();
    encode::error(&mut out, id.as_ref(), error);
    encode::onto_one_line(&mut out);
    assert!(!out.contains(&b'\n') && !out.contains(&b'\r'));
    let message = Message::decode(&out.into(), usize::MAX).unwrap();
    let again = message.error().unwrap();
    let flat = |json: &Option<Json>| Some(json.as_ref()?.as_str().replace(['\n', '\r'], " "));
    assert_eq!(flat(&message.id()), flat(&id));
    assert_eq!((again.code, &again.message), (error.code, &error.message));
    assert_eq!(flat(&again.data), flat(&error.data));
}

pub(crate) fn check_header(data: &[u8]) {
    let received = http::HeaderValue::from_bytes(data).ok();
    let decoded = received.as_ref().and_then(headers::decode_value);
    for text in [str::from_utf8(data).ok(), decoded.as_deref()]
        .into_iter()
        .flatten()
    {
        let value = headers::encode_value(text);
        assert_eq!(value.as_bytes().trim_ascii(), value.as_bytes());
        assert_eq!(headers::decode_value(&value).as_deref(), Some(text));
    }
}
