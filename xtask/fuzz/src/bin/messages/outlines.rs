//! The outline of a message is that message with its payloads emptied.

use bytes::Bytes;
use serde_json::Value;
use toolrack_mcp_wire::Outline;

use crate::framing::chunks;

pub(crate) fn outline(pieces: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Bytes {
    let mut outline = Outline::default();
    for piece in pieces {
        outline.push(piece.as_ref());
    }
    outline.finish()
}

pub(crate) fn check(data: &[u8]) {
    let whole = outline([data]);
    assert_eq!(outline(chunks(data)), whole);

    // A longer message may have a string that is left out, and serde_json gives `$` keys a meaning.
    let is_plain = data.len() <= 1024 && !data.contains(&b'$');
    let (mut expected, levels) = match serde_json::from_slice(data) {
        Ok(message @ Value::Object(_)) if is_plain => (message, 1),
        Ok(batch @ Value::Array(_)) if is_plain => (batch, 2),
        _ => return,
    };
    empty_below(&mut expected, levels);
    let as_event = String::from_utf8_lossy(data).replace('\n', "\ndata: ");
    let found = outline([format!("event: message\ndata: {as_event}\nid: 1\n\n")]);
    assert_eq!(serde_json::from_slice::<Value>(&found).unwrap(), expected);
}

fn empty_below(value: &mut Value, levels: usize) {
    let inner = |inner| empty_below(inner, levels - 1);
    match value {
        Value::Array(items) if levels == 0 => items.clear(),
        Value::Object(members) if levels == 0 => members.clear(),
        Value::Array(items) => items.iter_mut().for_each(inner),
        Value::Object(members) => members.values_mut().for_each(inner),
        _ => {}
    }
}
