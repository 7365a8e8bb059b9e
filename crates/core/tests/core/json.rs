//! The JSON scanner and object edits, against serde_json.

use fastrand::Rng;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use toolrack_core::*;

use crate::fixtures::*;

/// Keys as they are written. Some are the same key.
const KEYS: [&str; 9] = [
    "a",
    r"\u0061",
    "b",
    "",
    r#"q\""#,
    r"\\",
    "é",
    r"\n",
    "a long key of words",
];

fn pick(rng: &mut Rng, choices: &[&'static str]) -> &'static str {
    choices[rng.usize(..choices.len())]
}

fn spaced(rng: &mut Rng, text: &str) -> String {
    let mut space = || pick(rng, &["", "", "", " ", "\t", "\r\n"]);
    format!("{}{text}{}", space(), space())
}

fn object(rng: &mut Rng, depth: usize) -> String {
    let members: Vec<_> = (0..rng.usize(..5))
        .map(|_| {
            let key = format!("\"{}\"", pick(rng, &KEYS));
            format!("{}:{}", spaced(rng, &key), document(rng, depth))
        })
        .collect();
    format!("{{{}}}", spaced(rng, &members.join(",")))
}

fn document(rng: &mut Rng, depth: usize) -> String {
    let text = match rng.u8(..if depth == 0 { 3 } else { 7 }) {
        0 => pick(rng, &["true", "false", "null"]).to_owned(),
        1 => [
            &["", "-"][..],
            &["0", "7", "1024"],
            &["", ".0", ".25"],
            &["", "e2", "E+1", "e-02"],
        ]
        .map(|parts| pick(rng, parts))
        .concat(),
        2 => {
            let pieces = [
                "x",
                "plain text ",
                "é",
                "😀",
                "\x7f",
                "]}",
                r#"\""#,
                r"\\",
                r"\/",
                r"\b\f\n\r\t",
                r"\u00E9",
                r"\ud83d\ude00",
            ];
            format!(
                "\"{}\"",
                (0..rng.usize(..7))
                    .map(|_| pick(rng, &pieces))
                    .collect::<String>()
            )
        }
        3 => {
            let items: Vec<_> = (0..rng.usize(..4))
                .map(|_| document(rng, depth - 1))
                .collect();
            format!("[{}]", spaced(rng, &items.join(",")))
        }
        _ => object(rng, depth - 1),
    };
    spaced(rng, &text)
}

/// The tree that our own accessors give.
fn tree(json: &Json) -> Value {
    match (json.as_object(), json.as_array(), json.as_string()) {
        (Some(object), None, None) => object_tree(&object),
        (None, Some(items), None) => items.iter().map(tree).collect(),
        (None, None, Some(text)) => text.into(),
        (None, None, None) => json.parse().unwrap(),
        _ => panic!("{json} has two types"),
    }
}

fn object_tree(object: &JsonObject) -> Value {
    assert_eq!(object.is_empty(), object.iter().next().is_none());
    let members = object.iter().map(|(key, _)| {
        let value = match (object.get_object(&key), object.get_string(&key)) {
            (Some(inner), _) => object_tree(&inner),
            (_, Some(text)) => text.into(),
            _ => tree(&object.get(&key).unwrap()),
        };
        (key, value)
    });
    members.collect()
}

#[test]
fn generated_documents_read_as_serde_json_reads_them() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..3_000 {
        let text = document(&mut rng, 4);
        let (json, expected) = (raw(&text), serde_json::from_str::<Value>(&text).unwrap());
        assert_eq!(json.as_str(), text.trim());
        assert_eq!(tree(&json), expected, "{text}");
        assert_eq!(serde_json::to_string(&json).unwrap(), text.trim());
        assert_eq!(serde_json::from_str::<Json>(&text).unwrap(), json);
    }
}

#[test]
fn validation_sees_the_value_that_serde_json_reads() {
    let mut rng = Rng::with_seed(2);
    let mut accepted = 0;
    for _ in 0..1_000 {
        let text = document(&mut rng, 2);
        let schema = json!({"const": serde_json::from_str::<Value>(&text).unwrap()});
        match Schema::compile(schema).unwrap().validate(raw(&text)) {
            Ok(()) => accepted += 1,
            Err(error) => assert!(
                error.to_string().contains("occurs twice"),
                "{text}: {error}"
            ),
        }
    }
    assert!(accepted > 500, "{accepted}");
}

#[test]
fn mutated_documents_are_accepted_exactly_when_serde_json_accepts_them() {
    let mut rng = Rng::with_seed(3);
    let mut accepted = 0;
    for _ in 0..30_000 {
        let mut bytes = document(&mut rng, 3).into_bytes();
        for _ in 0..rng.usize(1..3) {
            let at = rng.usize(..=bytes.len());
            let byte = if rng.bool() {
                rng.u8(..)
            } else {
                *rng.choice(b"{}[]\",:\\u0-+.e \x1f\x0c").unwrap()
            };
            match rng.u8(..7) {
                0 => bytes.truncate(at),
                1 | 2 if at < bytes.len() => drop(bytes.remove(at)),
                3 | 4 if at < bytes.len() => bytes[at] = byte,
                _ => bytes.insert(at, byte),
            }
        }
        let valid = str::from_utf8(&bytes)
            .is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok());
        let shown = bytes.escape_ascii();
        assert_eq!(Json::from_bytes(bytes.clone()).is_ok(), valid, "{shown}");
        let is_object = valid && bytes.trim_ascii().starts_with(b"{");
        assert_eq!(
            JsonObject::from_bytes(bytes.clone(), 64).is_ok(),
            is_object,
            "{shown}"
        );
        accepted += usize::from(valid);
    }
    assert!((1_000..20_000).contains(&accepted), "{accepted}");
}

#[test]
fn every_byte_is_judged_rightly_at_every_place_in_a_string() {
    // Strings are searched in blocks of 64 bytes, and keys of under 16 in a way of their own.
    for length in [0, 14, 15, 16, 62, 63, 64, 65, 129] {
        let word = "n".repeat(length);
        for text in [
            format!(r#""{word}""#),
            format!(r#"[{{"{word}":"\n{word}","n":1234567890}}]"#),
        ] {
            for (byte, at) in (0..0x80).flat_map(|byte| (0..text.len()).map(move |at| (byte, at))) {
                let mut bytes = text.clone().into_bytes();
                bytes[at] = byte;
                let valid = serde_json::from_slice::<serde::de::IgnoredAny>(&bytes).is_ok();
                assert_eq!(
                    Json::from_bytes(bytes).is_ok(),
                    valid,
                    "{byte} at {at} of {text}"
                );
            }
        }
    }
}

#[test]
fn edits_agree_with_a_list_of_members() {
    let members = |object: &JsonObject| -> Vec<_> {
        object
            .iter()
            .map(|(key, value)| (key.into_owned(), value))
            .collect()
    };
    let mut rng = Rng::with_seed(4);
    for _ in 0..1_000 {
        let mut edited = JsonObject::from_bytes(object(&mut rng, 2), 16).unwrap();
        let mut model = members(&edited);
        for _ in 0..4 {
            let key: String =
                serde_json::from_str(&format!("\"{}\"", pick(&mut rng, &KEYS))).unwrap();
            model.retain(|(kept, _)| *kept != key);
            let value = rng.bool().then(|| raw(&document(&mut rng, 2)));
            edited = match &value {
                Some(value) => edited.with(&key, value),
                None => edited.without(&key),
            };
            assert_eq!(edited.get(&key), value);
            model.extend(value.map(|value| (key, value)));
            assert_eq!(members(&edited), model);
            assert_eq!(
                object_tree(&edited),
                edited.as_json().parse::<Value>().unwrap()
            );
        }
        assert_eq!(members(&model.iter().cloned().collect()), model);
    }
}

#[test]
fn the_depth_limit_is_exact_for_any_mix_of_containers() {
    let mut rng = Rng::with_seed(5);
    for depth in 1..60 {
        let mut text = pick(
            &mut rng,
            if depth == 1 {
                &["{}"]
            } else {
                &["{}", "[]", "[1]"]
            },
        )
        .to_owned();
        for level in (1..depth).rev() {
            text = if level == 1 || rng.bool() {
                format!(r#"{{"k":{text}}}"#)
            } else {
                format!("[0,{text}]")
            };
        }
        JsonObject::from_bytes(text.clone(), depth).unwrap();
        fails(
            JsonObject::from_bytes(text, depth - 1),
            ErrorKind::LimitExceeded,
            &[],
        );
    }
}

#[test]
fn depth_costs_no_stack() {
    let text = format!("{}{}", "[".repeat(500_000), "]".repeat(500_000));
    assert_eq!(raw(&text).as_array().unwrap().len(), 1);
    assert_eq!(serde_json::to_string(&raw(&text)).unwrap(), text);
}

#[test]
fn half_a_surrogate_pair_is_one_replacement_character() {
    assert_eq!(
        raw(r#""a\ud83db\ude00\ud83d""#).as_string().unwrap(),
        "a\u{fffd}b\u{fffd}\u{fffd}"
    );
    assert_eq!(
        raw(r#"{"\ud83d":1}"#).as_object().unwrap().get("\u{fffd}"),
        Some(raw("1"))
    );
}

#[test]
fn an_error_says_where() {
    fails(
        "{\n\"a\": tru}".parse::<Json>(),
        ErrorKind::InvalidJson,
        &["line 2"],
    );
    fails(
        Json::from_bytes(&b"\"a\xff\""[..]),
        ErrorKind::InvalidJson,
        &["UTF-8 from byte 2"],
    );
    fails(
        JsonObject::from_bytes("[]", 9),
        ErrorKind::InvalidJson,
        &["expected a JSON object"],
    );
}
