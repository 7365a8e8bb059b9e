//! Reading and writing JSON-RPC envelopes.

use toolrack_core::Json;
use toolrack_mcp_wire::names::code;
use toolrack_mcp_wire::{Message, RpcError, Undecodable, encode};

const PAYLOAD: &str = r#"{"z":1.50, "a":123456789012345678901234567890}"#;

fn decode(text: &str) -> Result<Message, Undecodable> {
    Message::decode(&text.to_owned().into(), 4)
}

fn raw(text: &str) -> Json {
    text.parse().unwrap()
}

fn written(write: impl FnOnce(&mut Vec<u8>)) -> Message {
    let mut out = Vec::new();
    write(&mut out);
    Message::decode(&out.into(), 4).unwrap()
}

#[test]
fn requests_and_notifications_keep_their_payload_as_written() {
    let request = written(|out| {
        encode::request(out, u64::MAX, "tools/call", |out| {
            encode::raw(out, &[PAYLOAD])
        })
    });
    let notice = written(|out| out.extend(encode::notification("tools/call", raw(PAYLOAD))));
    assert_eq!(
        [request.id(), notice.id()],
        [Some(raw("18446744073709551615")), None]
    );
    for message in [request, notice] {
        assert_eq!(message.method().unwrap(), "tools/call");
        assert_eq!(message.params().unwrap().as_json().as_str(), PAYLOAD);
        assert!(message.result().is_none() && message.error().is_none());
    }
}

#[test]
fn a_response_repeats_the_id_as_written() {
    for id in ["0", "1.0", r#""\u0031""#, "123456789012345678901234567890"] {
        let message =
            written(|out| encode::response(out, &raw(id), |out| encode::raw(out, &[PAYLOAD])));
        assert_eq!(message.id().unwrap().as_str(), id);
        assert_eq!(message.result().unwrap().as_json().as_str(), PAYLOAD);
    }
}

#[test]
fn an_errors_text_stays_text() {
    let mut sent = RpcError::new(code::HEADER_MISMATCH, "\"},\n\"id\":1\\");
    sent.data = Some(raw(PAYLOAD));
    let message = written(|out| encode::error(out, None, &sent));
    let read = message.error().unwrap();
    assert!(read.is_modern() && message.id().is_none());
    assert_eq!(
        (read.code, read.message, read.data),
        (sent.code, sent.message, sent.data)
    );
}

#[test]
fn a_malformed_error_still_says_that_the_request_failed() {
    let read = |error| {
        decode(&format!(r#"{{"jsonrpc":"2.0","id":1,"error":{error}}}"#))
            .unwrap()
            .error()
    };
    for (error, message) in [
        (r#""boom""#, "boom"),
        (r#"{"code":"x","message":"boom"}"#, "boom"),
        ("{}", "{}"),
    ] {
        let error = read(error).unwrap();
        assert_eq!(
            (error.code, &*error.message),
            (code::INTERNAL_ERROR, message)
        );
        assert!(!error.is_modern());
    }
    assert!(read("null").is_none());
}

#[test]
fn members_may_come_in_any_order_and_inner_ones_are_not_mistaken_for_them() {
    let message =
        decode(r#" {"result":{"id":9,"method":"x"}, "\u0069d":1, "extra":[], "jsonrpc":"2.0"} "#)
            .unwrap();
    assert_eq!((message.id(), message.method()), (Some(raw("1")), None));
}

#[test]
fn other_text_is_told_apart_by_what_it_is() {
    for text in [
        "ready v1",
        "",
        r#"{"jsonrpc":"2.0","id":1"#,
        "{} {}",
        r#"{"a":[[[[[[[["#,
    ] {
        assert!(
            matches!(decode(text), Err(Undecodable::NotJson(_))),
            "{text}"
        );
    }
    for text in [
        "7",
        r#"{"level":"info"}"#,
        r#"{"jsonrpc":"1.0","id":1}"#,
        r#"{"id":1,"result":{}}"#,
        r#"{"jsonrpc":"2.0"}"#,
        r#"{"a":[[[[[]]]]]}"#,
    ] {
        assert!(
            matches!(decode(text), Err(Undecodable::NotJsonRpc)),
            "{text}"
        );
    }
    assert!(matches!(decode("[{}, 1]"), Err(Undecodable::Batch(items)) if items == raw("[{}, 1]")));
}

#[test]
fn a_message_that_is_too_deep_still_gives_its_id() {
    let nested = |arrays| {
        format!(
            r#"{{"jsonrpc":"2.0","result":{{"a":{}{}}},"id":7}}"#,
            "[".repeat(arrays),
            "]".repeat(arrays)
        )
    };
    decode(&nested(2)).unwrap();
    for arrays in [3, 200_000] {
        assert!(
            matches!(decode(&nested(arrays)), Err(Undecodable::TooDeep(message)) if message.id() == Some(raw("7")))
        );
    }
}
