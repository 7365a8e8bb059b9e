//! Schemas with `$ref`: nothing is fetched, overflows the stack or takes for ever.

use std::io::ErrorKind::WouldBlock;
use std::net::TcpListener;

use serde_json::{Map, Value, json};
use toolrack_core::*;

use crate::fixtures::*;

/// `length` definitions that each lead to the next through `link`, and then `last`.
fn chain(length: usize, link: impl Fn(Value) -> Value, last: Value) -> Value {
    let next = |index: usize| json!({"$ref": format!("#/$defs/d{}", index + 1)});
    let mut definitions: Map<_, _> = (0..length)
        .map(|index| (format!("d{index}"), link(next(index))))
        .collect();
    definitions.insert(format!("d{length}"), last);
    json!({"$ref": "#/$defs/d0", "$defs": definitions})
}

fn nested(depth: usize, leaf: &str) -> Json {
    raw(&format!(
        "{}{leaf}{}",
        r#"{"k":"#.repeat(depth),
        "}".repeat(depth)
    ))
}

#[test]
fn another_document_is_never_fetched() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("http://{}/schema.json", listener.local_addr().unwrap());
    for schema in [
        json!({"$ref": url}),
        json!({"$schema": url}),
        json!({"$id": url, "items": {"$ref": "other.json"}}),
    ] {
        fails(Schema::compile(schema), ErrorKind::InvalidConfig, &[]);
    }
    assert_eq!(listener.accept().unwrap_err().kind(), WouldBlock);
}

#[test]
fn a_file_is_never_read() {
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("referenced-schema.json");
    std::fs::write(&path, "{}").unwrap();
    let schema = json!({"$ref": format!("file://{}", path.display())});
    fails(Schema::compile(schema), ErrorKind::InvalidConfig, &[]);
}

#[test]
fn recursion_through_a_property_works_by_every_kind_of_reference() {
    let node =
        |reference: Value| json!({"type": ["object", "integer"], "properties": {"k": reference}});
    let with = |mut schema: Value, key: &str, value: Value| {
        schema[key] = value;
        schema
    };
    let draft_2019 = json!("https://json-schema.org/draft/2019-09/schema");
    for schema in [
        node(json!({"$ref": "#"})),
        chain(0, |link| link, node(json!({"$ref": "#/$defs/d0"}))),
        with(node(json!({"$ref": "#top"})), "$anchor", json!("top")),
        with(
            node(json!({"$ref": "tree"})),
            "$id",
            json!("https://example.com/tree"),
        ),
        with(
            node(json!({"$dynamicRef": "#top"})),
            "$dynamicAnchor",
            json!("top"),
        ),
        with(
            with(
                node(json!({"$recursiveRef": "#"})),
                "$recursiveAnchor",
                json!(true),
            ),
            "$schema",
            draft_2019,
        ),
    ] {
        let compiled = Schema::compile(&schema).unwrap();
        compiled.validate(nested(128, "1")).unwrap();
        fails(
            compiled.validate(nested(2, "true")),
            ErrorKind::InvalidArguments,
            &["`k.k`: expected"],
        );
    }
}

#[test]
fn a_loop_on_one_value_does_not_compile() {
    for schema in [
        json!({"$ref": "#"}),
        json!({"properties": {"a": {"not": {"$ref": "#/properties/a"}}}}),
        json!({"$anchor": "top", "anyOf": [{"$ref": "#top"}]}),
        json!({"$id": "https://example.com/a", "allOf": [{"$ref": "./a#"}]}),
        json!({"$ref": "#/$defs/a%20b~1c", "$defs": {"a b/c": {"$ref": "#"}}}),
        chain(
            25,
            |link| json!({"allOf": [link, link]}),
            json!({"$ref": "#"}),
        ),
    ] {
        fails(
            Schema::compile(schema),
            ErrorKind::InvalidConfig,
            &["leads back to itself"],
        );
    }
}

#[test]
fn chains_that_are_too_long_or_multiply_do_not_compile() {
    fails(
        Schema::compile(chain(20_000, |link| link, json!({}))),
        ErrorKind::InvalidConfig,
        &["chains more than 64"],
    );
    let doubling = chain(30, |link| json!({"anyOf": [link, link]}), json!(false));
    fails(
        Schema::compile(doubling),
        ErrorKind::InvalidConfig,
        &["applies over"],
    );
}

#[test]
fn definitions_that_each_use_the_next_twice_in_properties_are_fine() {
    let schema = chain(
        100,
        |link| json!({"properties": {"k": link, "j": link}}),
        json!({"type": "integer"}),
    );
    let compiled = Schema::compile(schema).unwrap();
    compiled.validate(nested(100, "1")).unwrap();
    fails(
        compiled.validate(nested(100, "true")),
        ErrorKind::InvalidArguments,
        &["expected integer"],
    );
}

#[test]
fn a_deep_value_under_long_chains_is_refused_before_the_stack_runs_out() {
    for links in [2, 10, 30] {
        let node = json!({"type": ["object", "integer"], "properties": {"k": {"$ref": "#"}}});
        let schema = chain(
            links,
            |link| json!({"anyOf": [link, {"type": "null"}]}),
            node,
        );
        let compiled = Schema::compile(schema).unwrap();
        let deepest = (1..=128)
            .rfind(|&depth| compiled.validate(nested(depth, "1")).is_ok())
            .unwrap();
        assert!(deepest >= 12, "{deepest}");
        fails(
            compiled.validate(nested(deepest, "true")),
            ErrorKind::InvalidArguments,
            &["got true"],
        );
        fails(
            compiled.validate(nested(deepest + 1, "1")),
            ErrorKind::InvalidArguments,
            &["levels that this schema can check"],
        );
    }
}

#[test]
fn a_failure_under_recursive_alternatives_is_reported_without_trying_every_route() {
    let branch = |required: &[&str]| json!({"type": "object", "required": required, "properties": {"k": {"$ref": "#"}}});
    let mut schema = json!({"anyOf": [{"type": "integer"}, branch(&[]), branch(&["k"])]});
    for unevaluated in [true, false] {
        schema["unevaluatedProperties"] = unevaluated.into();
        let compiled = Schema::compile(&schema).unwrap();
        compiled.validate(nested(60, "1")).unwrap();
        fails(
            compiled.validate(nested(60, "true")),
            ErrorKind::InvalidArguments,
            &["does not fit"],
        );
    }
}
