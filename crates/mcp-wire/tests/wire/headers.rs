//! Header values, and arguments that are repeated as headers.

use http::HeaderValue;
use serde_json::{Value, json};
use toolrack_mcp_wire::headers::{ParamHeaders, decode_value, encode_value, header_text};

fn marked(kind: impl Into<Value>, name: impl Into<Value>) -> Value {
    json!({"type": kind.into(), "x-mcp-header": name.into()})
}

fn headers(schema: Value, arguments: &str) -> Vec<String> {
    let (found, arguments) = (
        ParamHeaders::from_schema(&schema.into()).unwrap(),
        arguments.parse().unwrap(),
    );
    let present = found
        .arguments(&arguments)
        .filter_map(|(name, value)| Some(format!("{name}: {}", header_text(&value?)?)));
    let mut lines: Vec<_> = present.collect();
    lines.sort();
    lines
}

#[test]
fn only_text_that_is_unsafe_or_ambiguous_is_wrapped() {
    for plain in [
        "eu-north",
        "two words",
        "",
        "=?BASE64?YQ==?=",
        "=?base64?open",
    ] {
        assert_eq!(encode_value(plain), plain);
    }
    for (text, encoded) in [
        ("é", "w6k="),
        (" a", "IGE="),
        ("a\r\nb", "YQ0KYg=="),
        ("\x7f", "fw=="),
        ("=?base64??=", "PT9iYXNlNjQ/Pz0="),
        ("=?base64?=", "PT9iYXNlNjQ/PQ=="),
    ] {
        assert_eq!(encode_value(text), format!("=?base64?{encoded}?="));
    }
}

#[test]
fn any_text_comes_back_from_its_header() {
    let mut rng = fastrand::Rng::with_seed(1);
    let pieces = [
        "=?base64?",
        "?=",
        "YQ==",
        "a",
        " ",
        "\t",
        "\n",
        "\0",
        "é",
        "😀",
    ];
    for _ in 0..5_000 {
        let text: String = (0..rng.usize(..5))
            .map(|_| rng.choice(pieces).unwrap())
            .collect();
        let value = encode_value(&text);
        assert_eq!(value.as_bytes(), value.as_bytes().trim_ascii());
        assert_eq!(decode_value(&value).unwrap(), text);
    }
}

#[test]
fn a_malformed_value_does_not_decode() {
    for value in [
        &b"=?base64?!?="[..],
        b"=?base64?YQ?=",
        b"=?base64?/w==?=",
        b"\xe9",
    ] {
        assert_eq!(decode_value(&HeaderValue::from_bytes(value).unwrap()), None);
    }
}

#[test]
fn marked_arguments_become_headers_unless_absent_or_null() {
    let schema = || {
        json!({"properties": {
            "zone": marked(["string", "null"], "Zone"),
            "to": {"properties": {"dry": marked("boolean", "Dry-Run")}},
            "plain": {"type": "string"},
        }})
    };
    assert_eq!(
        headers(
            schema(),
            r#"{"zone":"\u00e9","to":{"dry":false},"plain":"x"}"#
        ),
        ["mcp-param-dry-run: false", "mcp-param-zone: é"]
    );
    for arguments in ["{}", r#"{"zone":null,"to":7}"#] {
        assert_eq!(headers(schema(), arguments), [""; 0]);
    }
}

#[test]
fn an_integer_is_sent_in_plain_decimal_however_it_was_written() {
    for (written, sent) in [
        ("-7", "-7"),
        ("42.0", "42"),
        ("4.2e1", "42"),
        ("-0.0", "0"),
        ("9007199254740993", "9007199254740993"),
    ] {
        let schema = json!({"properties": {"n": marked("integer", "N")}});
        assert_eq!(
            headers(schema, &format!(r#"{{"n":{written}}}"#)),
            [format!("mcp-param-n: {sent}")]
        );
    }
}

#[test]
fn a_mark_that_breaks_a_rule_is_refused_with_that_rule() {
    let on = |property: Value| json!({"properties": {"a": property}});
    let good = || marked("string", "A");
    let bad_names = [
        json!(""),
        json!("a b"),
        json!("a:b"),
        json!("a\r\nb"),
        json!("é"),
        json!(7),
    ]
    .map(|name| on(marked("string", name)));
    let bad_types = [
        json!("number"),
        json!("object"),
        json!("array"),
        json!("null"),
        json!(["string", "number"]),
        json!(null),
    ]
    .map(|kind| on(marked(kind, "A")));
    let bad_places = [
        good(),
        on(json!({"items": good()})),
        on(json!({"anyOf": [good()]})),
        json!({"then": on(good())}),
        json!({"additionalProperties": good()}),
        json!({"$defs": {"default": on(good())}}),
    ];
    let twice = [json!({"properties": {"a": good(), "b": marked("string", "a")}})];
    for (schemas, rule) in [
        (&bad_names[..], "not a header name"),
        (&bad_types, "string, integer or boolean"),
        (&bad_places, "`properties` alone"),
        (&twice, "used twice"),
    ] {
        for schema in schemas {
            let problem = ParamHeaders::from_schema(&schema.into()).unwrap_err();
            assert!(problem.contains(rule), "{schema}: {problem}");
        }
    }
}

#[test]
fn the_word_as_a_name_or_as_data_is_no_mark() {
    let schema = json!({
        "description": "x-mcp-header",
        "properties": {"x-mcp-header": {"default": {"x-mcp-header": ""}}},
        "$defs": {"x-mcp-header": {}},
        "dependentRequired": {"x-mcp-header": []},
    });
    assert!(
        ParamHeaders::from_schema(&schema.into())
            .unwrap()
            .is_empty()
    );
}
