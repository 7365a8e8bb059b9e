//! Properties of the rewriting, on seeded random schemas.

use fastrand::Rng;
use serde_json::{Map, Value, json};
use toolrack_core::Schema;
use toolrack_formats::Vendor;

use crate::fixtures::{portable, tree};

const VENDORS: [Vendor; 3] = [Vendor::Anthropic, Vendor::Gemini, Vendor::Bedrock];
/// Keys, each with what it is renamed to.
const KEYS: [(&str, &str); 4] = [("a", "a"), ("b", "b"), ("$top", "_top"), ("x-y", "x_y")];

fn pick<T: Clone>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())].clone()
}

fn schema(rng: &mut Rng, depth: usize) -> Value {
    let inner = |rng: &mut Rng| schema(rng, depth - 1);
    match rng.usize(..if depth == 0 { 8 } else { 16 }) {
        0 => json!(rng.usize(..4) > 0),
        1 => json!({"type": pick(rng, &["string", "integer", "array", "object"])}),
        2 => json!({"type": "string", "pattern": pick(rng, &["^t", "^(?!tmp)"])}),
        3 => json!({"type": "string", "format": pick(rng, &["uri", "date"])}),
        4 => json!({"enum": [1, "tmp"]}),
        5 => json!({"minimum": 2}),
        6 | 7 => {
            json!({"$ref": pick(rng, &["#", "#/$defs/one", "#/definitions/two"]), "title": "T"})
        }
        8 | 9 => json!({pick(rng, &["allOf", "anyOf", "oneOf"]): [inner(rng), inner(rng)]}),
        10 => json!({"not": inner(rng)}),
        11 => json!({"if": inner(rng), "then": inner(rng), "else": inner(rng)}),
        12 => json!({"type": "array", "items": inner(rng)}),
        _ => record(rng, depth - 1),
    }
}

/// It declares every key, so that a value's keys are renamed wherever a schema speaks of them.
fn record(rng: &mut Rng, depth: usize) -> Value {
    let properties = KEYS.map(|(key, _)| {
        (
            key.to_owned(),
            if rng.bool() {
                schema(rng, depth)
            } else {
                json!({})
            },
        )
    });
    let required: Vec<_> = KEYS
        .iter()
        .filter(|_| rng.usize(..5) == 0)
        .map(|(key, _)| key)
        .collect();
    json!({"type": "object", "properties": Map::from_iter(properties), "required": required})
}

fn document(rng: &mut Rng) -> Value {
    let mut root = record(rng, 2);
    if rng.bool() {
        root[pick(rng, &["allOf", "anyOf", "oneOf"])] = json!([record(rng, 1), record(rng, 1)]);
    }
    root["$defs"] = json!({"one": schema(rng, 1)});
    root["definitions"] = json!({"two": record(rng, 1)});
    root
}

fn arguments(rng: &mut Rng, depth: usize) -> Value {
    let members = KEYS.iter().filter_map(|(key, _)| {
        let value = match rng.usize(..8) {
            0..3 => return None,
            3 if depth > 0 => arguments(rng, depth - 1),
            4 if depth > 0 => json!([arguments(rng, depth - 1)]),
            _ => pick(rng, &[json!(1), json!(3), json!("tmp"), json!("text")]),
        };
        Some(((*key).to_owned(), value))
    });
    Value::Object(members.collect())
}

#[test]
fn a_rewritten_schema_has_nothing_that_is_refused_and_needs_no_second_rewriting() {
    for seed in 0..120 {
        let original = document(&mut Rng::with_seed(seed));
        for vendor in VENDORS {
            let tool = portable(&original, vendor);
            let (text, root) = (tool.input_schema().as_str(), tree(tool.input_schema()));
            assert!(
                root["type"] == "object" && root["properties"].is_object(),
                "seed {seed}"
            );
            assert!(
                ["allOf", "anyOf", "oneOf", "not"]
                    .iter()
                    .all(|key| root.get(key).is_none()),
                "seed {seed}"
            );
            for refused in [
                r#""$top""#,
                r#""x-y""#,
                r#""definitions""#,
                r#":"uri""#,
                r#":"^(?!"#,
                ":true",
            ] {
                assert!(!text.contains(refused), "seed {seed}: {refused} in {text}");
            }
            assert!(
                vendor == Vendor::Anthropic || !text.contains(r#""$ref""#),
                "seed {seed}"
            );
            assert_eq!(
                portable(&original, vendor).input_schema(),
                tool.input_schema(),
                "seed {seed}"
            );
            assert_eq!(
                portable(tool.input_schema(), vendor).changes(),
                [],
                "seed {seed}, {vendor}"
            );
        }
    }
}

#[test]
fn arguments_that_the_tool_takes_fit_the_rewritten_schema_and_still_fit_when_mapped_back() {
    let mut checked = 0;
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let original = document(rng);
        // References that loop on one value do not compile.
        let Ok(own) = Schema::compile(&original) else {
            continue;
        };
        let valid: Vec<_> = (0..40)
            .map(|_| arguments(rng, 2))
            .filter(|value| own.validate(value).is_ok())
            .collect();
        for vendor in VENDORS.into_iter().filter(|_| !valid.is_empty()) {
            let tool = portable(&original, vendor);
            let shown = Schema::compile(tool.input_schema()).unwrap();
            for value in &valid {
                let written = KEYS
                    .iter()
                    .fold(value.to_string(), |text, (old, new)| text.replace(old, new));
                let fits = shown.validate(crate::fixtures::raw(&written));
                assert!(
                    fits.is_ok(),
                    "seed {seed}, {vendor}: {written}: {fits:?}\n{original}"
                );
                let sent = tool.arguments(&written).unwrap();
                assert!(
                    own.validate(&sent).is_ok(),
                    "seed {seed}: {written} became {sent}\n{original}"
                );
                checked += 1;
            }
        }
    }
    assert!(checked > 1000, "only {checked} values were valid");
}
