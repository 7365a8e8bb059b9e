//! Older drafts' forms as 2020-12 has them, told by shape since `$schema` is often wrong.

use toolrack_core::Json;

use super::Rewriter;
use crate::document::{Members, members};
use crate::text::{object, strings};

const TYPES: [&str; 7] = [
    "array", "boolean", "integer", "null", "number", "object", "string",
];

impl Rewriter<'_> {
    pub(super) fn modernise(&mut self, schema: &mut Members, at: &str) {
        for key in [
            "$schema",
            "$id",
            "id",
            "$anchor",
            "$dynamicAnchor",
            "$recursiveAnchor",
        ] {
            if schema.shift_remove(key).is_some() {
                self.report(at, format!("dropped `{key}`"));
            }
        }
        for (flag, bound) in [
            ("exclusiveMinimum", "minimum"),
            ("exclusiveMaximum", "maximum"),
        ] {
            let Some(exclusive) = schema.get(flag).and_then(|flag| flag.parse().ok()) else {
                continue;
            };
            schema.shift_remove(flag);
            if exclusive && let Some(number) = schema.shift_remove(bound) {
                schema.insert(flag.to_owned(), number);
            }
            self.report(
                at,
                format!("replaced the boolean `{flag}` by a plain bound"),
            );
        }
        if let Some(first) = schema.get("items").filter(|items| is_array(items)).cloned() {
            schema.shift_remove("items");
            if first
                .items()
                .is_some_and(|mut items| items.next().is_some())
            {
                schema.insert("prefixItems".to_owned(), first);
            }
            let rest = schema.shift_remove("additionalItems");
            schema.extend(rest.map(|rest| ("items".to_owned(), rest)));
            self.report(at, "turned the list under `items` into `prefixItems`");
        }
        if let Some(dependencies) = schema.shift_remove("dependencies") {
            let (names, schemas): (Members, Members) = members(&dependencies)
                .into_iter()
                .partition(|(_, rule)| is_array(rule));
            for (key, rules) in [("dependentRequired", names), ("dependentSchemas", schemas)] {
                if rules.is_empty() {
                    continue;
                }
                if schema.contains_key(key) {
                    self.loosen(
                        at,
                        format!("dropped the `dependencies` that `{key}` replaces"),
                    );
                } else {
                    schema.insert(key.to_owned(), object(rules));
                }
            }
            self.report(at, "split `dependencies` into its 2020-12 keywords");
        }
        schema.retain(|key, value| {
            let fits = is_well_formed(key, value);
            if !fits {
                self.loosen(
                    at,
                    format!("dropped `{key}`, which is not valid in 2020-12"),
                );
            }
            fits
        });
    }
}

fn is_array(json: &Json) -> bool {
    json.as_str().starts_with('[')
}

fn is_well_formed(key: &str, value: &Json) -> bool {
    let text = value.as_str();
    let length = || value.items().map_or(0, Iterator::count);
    match key {
        "type" if is_array(value) => {
            let named = |name: &&&str| strings(value).any(|listed| listed == **name);
            length() > 0 && TYPES.iter().filter(named).count() == length()
        }
        "type" => value
            .as_string()
            .is_some_and(|name| TYPES.contains(&&*name)),
        "required" | "enum" | "examples" => is_array(value),
        "allOf" | "anyOf" | "oneOf" | "prefixItems" => length() > 0,
        "properties" | "patternProperties" | "dependentRequired" | "dependentSchemas" | "$defs" => {
            text.starts_with('{')
        }
        "title" | "description" | "format" | "pattern" => text.starts_with('"'),
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => {
            text.starts_with(|first: char| first == '-' || first.is_ascii_digit())
        }
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties" => {
            text.starts_with(|first: char| first.is_ascii_digit())
        }
        "uniqueItems" | "deprecated" | "readOnly" | "writeOnly" => matches!(text, "true" | "false"),
        "additionalItems" | "$dynamicRef" | "$recursiveRef" => false,
        _ => true,
    }
}
