use serde_json::{Map, Value, json};
use toolrack_core::Schema;
use toolrack_formats::Vendor;

use crate::fixtures::{portable, raw, tree};

/// What becomes of the schema of one property.
fn property(schema: Value, vendor: Vendor) -> Value {
    let tool = portable(
        json!({"type": "object", "properties": {"p": schema}}),
        vendor,
    );
    assert!(
        tool.changes()
            .iter()
            .any(|change| change.pointer().starts_with("/properties/p")),
        "{tool:?}"
    );
    tree(tool.input_schema())["properties"]["p"].take()
}

#[test]
fn a_schema_that_needs_nothing_keeps_its_text() {
    let schema = raw(r#"{ "type": "object", "properties": {
        "n": {"type": ["integer", "null"], "enum": [1, 2.0]}, "id": {"const": "on"},
        "format": {"default": {"$ref": "data", "items": [true]}} } }"#);
    for &vendor in Vendor::ALL {
        let tool = portable(&schema, vendor);
        assert_eq!((tool.input_schema(), tool.changes()), (&schema, &[][..]));
    }
}

#[test]
fn sparse_schemas_are_filled_in() {
    for schema in [
        json!({}),
        json!(true),
        json!(null),
        json!({"type": "object"}),
    ] {
        let tool = portable(schema, Vendor::OpenAiChat);
        assert_eq!(
            tool.input_schema().as_str(),
            r#"{"type":"object","properties":{}}"#
        );
    }
    assert_eq!(property(json!(true), Vendor::Anthropic), json!({}));
    assert_eq!(
        property(json!({"type": "array"}), Vendor::Anthropic),
        json!({"type": "array", "items": {}})
    );
}

#[test]
fn a_choice_at_the_root_is_folded_and_told_in_words() {
    let schema = json!({"type": "object", "oneOf": [{"required": ["id"]}, {"required": ["slug"]}]});
    let tool = portable(schema, Vendor::Anthropic);
    assert_eq!(
        tree(tool.input_schema()),
        json!({"type": "object", "properties": {}})
    );
    assert_eq!(
        tool.description(),
        "Echoes.\n\nGive exactly one of: `id`; `slug`."
    );
    assert_eq!(
        tool.changes()[0].to_string(),
        "#: folded `oneOf` into one object"
    );
}

#[test]
fn required_is_the_intersection_of_choices_and_the_union_of_all_of() {
    let branch = |kind: &str| json!({"properties": {"kind": {"const": kind}, kind: {}}, "required": ["kind", kind]});
    for (key, joined, required) in [
        ("anyOf", "anyOf", json!(["kind"])),
        ("allOf", "allOf", json!(["kind", "a", "b"])),
    ] {
        let schema =
            json!({key: [{"$ref": "#/$defs/a"}, branch("b")], "$defs": {"a": branch("a")}});
        let folded = tree(portable(schema, Vendor::OpenAiChat).input_schema());
        assert_eq!(folded["required"], required);
        assert_eq!(
            folded["properties"],
            json!({"kind": {joined: [{"const": "a"}, {"const": "b"}]}, "a": {}, "b": {}})
        );
    }
}

#[test]
fn bedrocks_root_has_only_three_keywords() {
    let schema = json!({"type": "object", "title": "T", "description": "Mind the gap.", "additionalProperties": false});
    let tool = portable(&schema, Vendor::Bedrock);
    assert_eq!(
        tree(tool.input_schema()),
        json!({"type": "object", "properties": {}})
    );
    assert!(tool.description().contains("Mind the gap."));
    assert_eq!(
        tree(portable(schema, Vendor::Anthropic).input_schema())["additionalProperties"],
        false
    );
}

#[test]
fn older_drafts_are_converted_by_shape() {
    let cases = [
        (
            json!({"minimum": 5, "exclusiveMinimum": true}),
            json!({"exclusiveMinimum": 5}),
        ),
        (
            json!({"maximum": 5, "exclusiveMaximum": false}),
            json!({"maximum": 5}),
        ),
        (
            json!({"items": [{}], "additionalItems": {"type": "null"}}),
            json!({"prefixItems": [{}], "items": {"type": "null"}}),
        ),
        (
            json!({"dependencies": {"a": ["b"]}}),
            json!({"dependentRequired": {"a": ["b"]}}),
        ),
        (
            json!({"$schema": "any", "type": "any", "required": true}),
            json!({}),
        ),
    ];
    for (old, new) in cases {
        assert_eq!(property(old, Vendor::Anthropic), new);
    }
}

#[test]
fn refused_formats_and_patterns_move_to_the_description() {
    assert_eq!(
        property(
            json!({"format": "uri", "description": "Where."}),
            Vendor::OpenAiChat
        ),
        json!({"description": "Where.\nFormat: uri."})
    );
    assert_eq!(
        property(json!({"format": "uuid"}), Vendor::Gemini),
        json!({"description": "Format: uuid."})
    );
    for pattern in ["^(?!tmp)", "^[x[]$"] {
        let words = format!("Must match the regular expression {pattern}");
        assert_eq!(
            property(json!({"pattern": pattern}), Vendor::Anthropic),
            json!({"description": words})
        );
    }
    let fine =
        json!({"type": "object", "properties": {"p": {"format": "uuid", "pattern": "^\\d+$"}}});
    assert_eq!(portable(fine, Vendor::OpenAiChat).changes(), []);
}

#[test]
fn keys_are_renamed_without_collisions_whatever_their_order() {
    let keys = [
        "sort[by]",
        "$top",
        "sort_by_",
        "sort(by)",
        "",
        "9",
        &"k".repeat(65),
    ]
    .map(str::to_owned);
    let renamed = |keys: &[String]| {
        let members: Vec<_> = keys
            .iter()
            .map(|key| format!(r#""{key}":{{"const":"{key}"}}"#))
            .collect();
        let tool = portable(
            raw(&format!(
                r#"{{"properties":{{{}}},"required":["$top"]}}"#,
                members.join(",")
            )),
            Vendor::Anthropic,
        );
        let shown = tree(tool.input_schema());
        assert_eq!(shown["required"], json!(["_top"]));
        let call: Map<_, _> = shown["properties"]
            .as_object()
            .unwrap()
            .iter()
            .map(|(key, schema)| (key.clone(), schema["const"].clone()))
            .collect();
        let sent = tree(&tool.arguments(&json!(call).to_string()).unwrap());
        assert!(keys.iter().all(|key| sent[key] == *key), "{sent}");
        call
    };
    let call = renamed(&keys);
    assert_eq!(call["sort_by_"], "sort_by_");
    assert!(
        call.keys().all(|key| (1..=64).contains(&key.len())),
        "{call:?}"
    );
    assert_eq!(call, renamed(&Vec::from_iter(keys.into_iter().rev())));
}

#[test]
fn references_are_kept_where_taken_and_inlined_elsewhere() {
    let schema = json!({"type": "object", "properties": {
        "a/b": {"type": "integer"},
        "same": {"$ref": "#/properties/a~1b", "description": "Again."},
        "old": {"$ref": "#/definitions/my%20text"},
        "kid": {"$ref": "#"},
        "far": {"$ref": "other.json"},
    }, "definitions": {"my text": {"type": "string"}}});

    let kept = tree(portable(&schema, Vendor::Anthropic).input_schema());
    assert_eq!(
        kept["properties"]["old"],
        json!({"$ref": "#/$defs/my_text"})
    );
    let kept = Schema::compile(kept).unwrap();
    kept.validate(json!({"kid": {"kid": {"same": 1}}})).unwrap();
    kept.validate(json!({"kid": {"kid": {"same": "1"}}}))
        .unwrap_err();

    let inlined = portable(&schema, Vendor::Gemini);
    assert!(!inlined.input_schema().as_str().contains("$ref"));
    let properties = &tree(inlined.input_schema())["properties"];
    assert_eq!(
        properties["same"],
        json!({"type": "integer", "description": "Again."})
    );
    assert_eq!(properties["old"], json!({"type": "string"}));
    assert_eq!(properties["kid"]["type"], "object");
}

#[test]
fn references_that_double_or_chain_stay_small() {
    for (count, keys) in [(20, &["a", "b"][..]), (2000, &["a"])] {
        let definitions = (0..count).map(|n| {
            let next = keys.iter().map(|key| {
                (
                    (*key).to_owned(),
                    json!({"$ref": format!("#/$defs/d{}", n + 1)}),
                )
            });
            (
                format!("d{n}"),
                json!({"type": "object", "properties": Map::from_iter(next)}),
            )
        });
        let tool = portable(
            json!({"$ref": "#/$defs/d0", "$defs": Map::from_iter(definitions)}),
            Vendor::Bedrock,
        );
        assert!(tool.input_schema().as_str().len() < 100_000);
        assert!(
            tool.changes()
                .iter()
                .any(|change| change.message().starts_with("cut "))
        );
    }
}

#[test]
fn a_deep_schema_is_cut_and_does_not_overflow_the_stack() {
    let deep = format!(
        r#"{{"properties":{{"p":{}{{}}{}}}}}"#,
        r#"{"items":"#.repeat(3000),
        "}".repeat(3000)
    );
    assert!(
        portable(raw(&deep), Vendor::Anthropic)
            .input_schema()
            .as_str()
            .len()
            < 1000
    );
}

#[test]
fn older_forms_are_converted_even_under_a_2020_12_label() {
    let pair = json!([{"type": "string"}, {"type": "boolean"}]);
    let schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "properties": {"n": {"minimum": 5, "exclusiveMinimum": true}, "pair": {"items": pair}},
    });
    let properties = json!({"n": {"exclusiveMinimum": 5}, "pair": {"prefixItems": pair}});
    assert_eq!(
        tree(portable(schema, Vendor::Anthropic).input_schema()),
        json!({"type": "object", "properties": properties})
    );
}
