//! What a tool's input schema says about each parameter. Validation is core's job; this reads
//! only enough to show a signature and to type `key=value`.

use serde_json::Value;
use toolrack_core::Json;

/// How many subschemas one question may visit. References can loop, or fan out without end.
const MAX_VISITS: usize = 64;

#[derive(Debug)]
pub(crate) struct Parameters {
    root: Value,
    /// The root's own properties, in the server's order, which a `Value` does not keep.
    order: Vec<String>,
}

impl Parameters {
    pub(crate) fn new(schema: &Json) -> Self {
        let properties = schema
            .as_object()
            .and_then(|root| root.get_object("properties"));
        let order = properties.iter().flat_map(|object| object.iter());
        Self {
            order: order.map(|(name, _)| name.into_owned()).collect(),
            root: schema.parse().unwrap_or_default(),
        }
    }

    /// Each name and whether it is required, the required ones first.
    pub(crate) fn names(&self) -> Vec<(&str, bool)> {
        let always = self.reach([&self.root], &["allOf"]);
        let required: Vec<_> = (always.iter().flat_map(|schema| items(&schema["required"])))
            .filter_map(Value::as_str)
            .collect();
        let branches = self.branches([&self.root]).into_iter();
        let declared = branches.filter_map(|schema| schema["properties"].as_object());
        let declared = self.order.iter().chain(declared.flat_map(|map| map.keys()));

        let required_set: std::collections::HashSet<_> = required.iter().copied().collect();
        let mut seen = std::collections::HashSet::new();
        let mut names: Vec<_> = (declared.map(String::as_str).chain(required))
            .filter(|name| seen.insert(*name))
            .map(|name| (name, required_set.contains(name)))
            .collect();
        names.sort_by_key(|(_, required)| !required);
        names
    }

    /// Whether the schema says anything about parameters that it does not name.
    pub(crate) fn covers_other_names(&self) -> bool {
        let keywords = [
            "additionalProperties",
            "patternProperties",
            "unevaluatedProperties",
        ];
        let covers = |schema: &Value| keywords.iter().any(|key| schema.get(key).is_some());
        self.branches([&self.root]).into_iter().any(covers)
    }

    /// The JSON types that the parameter may have, or none if the schema does not say.
    pub(crate) fn types(&self, name: &str) -> Vec<&str> {
        self.types_of(self.schemas(name))
    }

    /// The JSON types of the parameter's items, if it is a list.
    pub(crate) fn item_types(&self, name: &str) -> Vec<&str> {
        let branches = self.branches(self.schemas(name));
        self.types_of(
            branches
                .into_iter()
                .filter_map(|schema| schema.get("items")),
        )
    }

    fn schemas(&self, name: &str) -> Vec<&Value> {
        let branches = self.branches([&self.root]);
        let declared = branches
            .iter()
            .filter_map(|schema| schema["properties"].get(name));
        let mut schemas: Vec<_> = declared.collect();
        if schemas.is_empty() {
            schemas.extend(
                branches
                    .iter()
                    .filter_map(|schema| schema.get("additionalProperties")),
            );
        }
        schemas
    }

    fn types_of<'a>(&'a self, schemas: impl IntoIterator<Item = &'a Value>) -> Vec<&'a str> {
        let mut types = Vec::new();
        for schema in self.branches(schemas) {
            let values = items(&schema["enum"]).iter().chain(schema.get("const"));
            let found: Vec<_> = match &schema["type"] {
                Value::String(name) => vec![name.as_str()],
                Value::Array(names) => names.iter().filter_map(Value::as_str).collect(),
                _ => values.map(type_of).collect(),
            };
            for name in found {
                if TYPES.contains(&name) && !types.contains(&name) {
                    types.push(name);
                }
            }
        }
        types
    }

    fn branches<'a>(&'a self, schemas: impl IntoIterator<Item = &'a Value>) -> Vec<&'a Value> {
        self.reach(schemas, &["allOf", "anyOf", "oneOf"])
    }

    /// These schemas, and those that their local references and `combinators` lead to.
    fn reach<'a>(
        &'a self,
        schemas: impl IntoIterator<Item = &'a Value>,
        combinators: &[&str],
    ) -> Vec<&'a Value> {
        let mut found: Vec<_> = schemas.into_iter().collect();
        let mut next = 0;
        while let Some(&schema) = found.get(next) {
            let pointer = schema["$ref"].as_str().and_then(|to| to.strip_prefix('#'));
            let target = pointer.and_then(|pointer| self.root.pointer(pointer));
            let parts = combinators.iter().flat_map(|key| items(&schema[key]));
            let room = MAX_VISITS.saturating_sub(found.len());
            found.extend(target.into_iter().chain(parts).take(room));
            next += 1;
        }
        found
    }
}

const TYPES: [&str; 7] = [
    "string", "integer", "number", "boolean", "array", "object", "null",
];

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}
