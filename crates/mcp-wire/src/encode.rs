//! Writes JSON-RPC envelopes around payloads that are already JSON text.
//!
//! A `method` is always one of our own literals, so it needs no escaping.

use toolrack_core::{Json, Progress};

use crate::RpcError;
use crate::names::meta;

/// A request. `params` appends one JSON object.
pub fn request(out: &mut Vec<u8>, id: u64, method: &str, params: impl FnOnce(&mut Vec<u8>)) {
    raw(out, &[r#"{"jsonrpc":"2.0","id":"#]);
    number(out, id);
    raw(out, &[r#","method":""#, method, r#"","params":"#]);
    params(out);
    out.push(b'}');
}

/// A notification.
pub fn notification(method: &str, params: impl Into<Json>) -> Vec<u8> {
    let params = params.into();
    format!(r#"{{"jsonrpc":"2.0","method":"{method}","params":{params}}}"#).into()
}

/// The notification that gives up our request `id`.
pub(crate) fn cancellation(id: u64) -> Vec<u8> {
    let params = serde_json::json!({"requestId": id, "reason": "the caller gave up"});
    notification("notifications/cancelled", params)
}

/// The notification of `progress` under `token`, unless it has a number that JSON lacks.
pub fn progress(token: &Json, progress: &Progress) -> Option<Vec<u8>> {
    let is_finite = progress.done().is_finite() && progress.total().is_none_or(f64::is_finite);
    let params = Json::new(progress)
        .ok()
        .filter(|_| is_finite)?
        .as_object()?;
    Some(notification(
        "notifications/progress",
        params.with(meta::PROGRESS_TOKEN, token),
    ))
}

/// A successful response. `result` appends one JSON object.
pub fn response(out: &mut Vec<u8>, id: &Json, result: impl FnOnce(&mut Vec<u8>)) {
    raw(
        out,
        &[r#"{"jsonrpc":"2.0","id":"#, id.as_str(), r#","result":"#],
    );
    result(out);
    out.push(b'}');
}

/// An error response. With no `id`, it answers a request whose id could not be read.
pub fn error(out: &mut Vec<u8>, id: Option<&Json>, error: &RpcError) {
    let id = id.map_or("null", Json::as_str);
    raw(
        out,
        &[r#"{"jsonrpc":"2.0","id":"#, id, r#","error":{"code":"#],
    );
    number(out, error.code);
    raw(out, &[r#","message":"#]);
    string(out, &error.message);
    if let Some(data) = &error.data {
        raw(out, &[r#","data":"#, data.as_str()]);
    }
    raw(out, &["}}"]);
}

/// Pieces of JSON text, as they are.
#[inline(always)]
pub fn raw(out: &mut Vec<u8>, pieces: &[&str]) {
    out.reserve(pieces.iter().map(|piece| piece.len()).sum());
    for piece in pieces {
        out.extend_from_slice(piece.as_bytes());
    }
}

/// A JSON string.
pub fn string(out: &mut Vec<u8>, text: &str) {
    // Writing to a `Vec` cannot fail.
    let _ = serde_json::to_writer(out, text);
}

/// An integer.
pub fn number(out: &mut Vec<u8>, number: impl Into<serde_json::Number>) {
    let _ = serde_json::to_writer(out, &number.into());
}

/// Puts a message on one line, as stdio and SSE need. In JSON a raw line break can only be white
/// space between tokens, so a space means the same.
pub fn onto_one_line(message: &mut [u8]) {
    let mut from = 0;
    while let Some(found) = memchr::memchr2(b'\n', b'\r', &message[from..]) {
        message[from + found] = b' ';
        from += found + 1;
    }
}
