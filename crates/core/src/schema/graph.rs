//! Which subschemas apply which, so that the cost of a check is known before it starts.
//!
//! The validator recurses through `$ref` without a limit, and explains a failure by trying every
//! route through the schema. A few hundred bytes of schema can so overflow the stack, which ends
//! the process, or take years.

use std::collections::HashMap;

use serde_json::Value;

use super::arguments::Bounds;
use super::references::{References, address};
use super::types::Typing;

/// The most subschemas that may apply one another in a row to one value.
const MAX_CHAIN: usize = 64;
/// The most subschemas that a check may have on the stack. Each takes about a kilobyte.
const MAX_STACKED: usize = 768;
/// The most times that subschemas may be applied to one value, or to explain one failure.
pub(super) const MAX_STEPS: usize = 50_000;

/// The subschemas that the root can reach, with the root first.
pub(super) struct Graph {
    pub(super) nodes: Vec<Node>,
    longest_chain: usize,
    has_references: bool,
    has_alternatives: bool,
}

/// The subschemas that one subschema applies, by what it applies them to, and what it checks itself.
#[derive(Default)]
pub(super) struct Node {
    pub(super) same_value: Vec<usize>,
    pub(super) properties: foldhash::HashMap<String, usize>,
    pub(super) any_member: Vec<usize>,
    pub(super) any_item: Vec<usize>,
    pub(super) required: Vec<String>,
    pub(super) lists_keys: bool,
    /// Whether it says that there may be keys beside those listed.
    pub(super) takes_others: bool,
    pub(super) has_type: bool,
    /// The values of its `const`, `enum` and numeric bounds.
    pub(super) constants: Vec<Value>,
    /// Whether any digit of a number can decide, as for `multipleOf`.
    pub(super) needs_digits: bool,
    pub(super) bounds: Bounds,
    pub(super) typing: Typing,
}

impl Node {
    fn note(&mut self, keyword: &str, value: &Value) {
        let bounds = &mut self.bounds;
        match keyword {
            "required" => {
                let keys = value.as_array().into_iter().flatten();
                self.required
                    .extend(keys.filter_map(Value::as_str).map(str::to_owned));
                bounds.objects = true;
            }
            "properties" => (self.lists_keys, bounds.objects) = (true, true),
            "additionalProperties" | "unevaluatedProperties" | "patternProperties" => {
                self.takes_others |= *value != false;
                bounds.objects = true;
            }
            "type" => self.has_type = true,
            "const" => self.constants.push(value.clone()),
            "enum" => self
                .constants
                .extend(value.as_array().into_iter().flatten().cloned()),
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => {
                self.constants.push(value.clone());
                bounds.numbers = true;
            }
            "multipleOf" => (self.needs_digits, bounds.numbers) = (true, true),
            "uniqueItems" => self.needs_digits = true,
            "pattern" | "format" | "minLength" | "maxLength" => bounds.strings = true,
            "items" | "prefixItems" | "contains" | "minItems" | "maxItems" => bounds.arrays = true,
            _ => {}
        }
    }
}

#[derive(Clone, Copy)]
enum Measure {
    Unknown,
    Underway,
    Known { chain: usize, steps: usize },
}

impl Graph {
    /// Maps `root`, or says why no value can safely be checked against it.
    pub(super) fn new(root: &Value) -> Result<Self, String> {
        let (mut graph, _) = Self::link(root);
        let mut measures = vec![Measure::Unknown; graph.nodes.len()];
        for index in 0..graph.nodes.len() {
            let (chain, _) = graph.measure(index, MAX_CHAIN, &mut measures)?;
            graph.longest_chain = graph.longest_chain.max(chain);
        }
        Ok(graph)
    }

    /// The subschemas that `root` can reach.
    pub(super) fn subschemas(root: &Value) -> Vec<&Value> {
        Self::link(root).1
    }

    /// Whether even the first error can cost as much as all of them. That of an `anyOf` holds
    /// every error of every alternative.
    pub(super) fn nests_errors(&self) -> bool {
        self.has_references || self.has_alternatives
    }

    /// How deep a value may be, if `value` is deeper than that.
    pub(super) fn exceeded_depth(&self, value: &Value) -> Option<usize> {
        let limit = MAX_STACKED / self.longest_chain;
        (self.has_references && is_deeper(value, limit)).then_some(limit)
    }

    /// Whether trying every route through the schema on `value` ends soon.
    pub(super) fn is_cheap_to_explain(&self, value: &Value) -> bool {
        // Each failed alternative keeps its own copy of the value.
        let copies_much = self.has_alternatives && spend(value, &mut { MAX_STEPS }).is_none();
        !copies_much && self.walk(0, value, 0, &mut { MAX_STEPS }).is_some()
    }

    fn link(root: &Value) -> (Self, Vec<&Value>) {
        let references = References::new(root);
        let (mut has_references, mut has_alternatives) = (false, false);
        let mut nodes = Vec::new();
        let mut found = vec![root];
        let mut indices = HashMap::from([(address(root), 0)]);
        while let Some(&schema) = found.get(nodes.len()) {
            let mut index = |subschema| {
                *indices.entry(address(subschema)).or_insert_with(|| {
                    found.push(subschema);
                    found.len() - 1
                })
            };
            let (mut node, mut referred) = (Node::default(), Vec::new());
            for (keyword, value) in schema.as_object().into_iter().flatten() {
                let listed = value.as_array().map_or(std::slice::from_ref(value), |v| v);
                let named = value.as_object().into_iter().flatten();
                node.note(keyword, value);
                has_alternatives |= matches!(keyword.as_str(), "anyOf" | "oneOf");
                match keyword.as_str() {
                    "$ref" | "$dynamicRef" | "$recursiveRef" => {
                        has_references = true;
                        let targets = references.targets(schema, keyword, value);
                        referred.extend(targets.into_iter().map(&mut index));
                    }
                    "allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else" => {
                        node.same_value.extend(listed.iter().map(&mut index));
                    }
                    "dependencies" | "dependentSchemas" => {
                        node.same_value.extend(named.map(|(_, each)| index(each)));
                    }
                    "properties" => {
                        let each = named.map(|(name, each)| (name.clone(), index(each)));
                        node.properties.extend(each);
                    }
                    "patternProperties" => {
                        node.any_member.extend(named.map(|(_, each)| index(each)));
                    }
                    "additionalProperties" | "unevaluatedProperties" | "propertyNames" => {
                        node.any_member.push(index(value));
                    }
                    "items" | "prefixItems" | "additionalItems" | "unevaluatedItems"
                    | "contains" => node.any_item.extend(listed.iter().map(&mut index)),
                    _ => {}
                }
            }
            node.same_value.extend(&referred);
            node.typing = Typing::of(schema, referred, &indices);
            nodes.push(node);
        }
        let graph = Self {
            nodes,
            longest_chain: 1,
            has_references,
            has_alternatives,
        };
        (graph, found)
    }

    /// The longest chain, and the number of all steps, that a node applies to one value.
    fn measure(
        &self,
        index: usize,
        room: usize,
        measures: &mut [Measure],
    ) -> Result<(usize, usize), String> {
        match measures[index] {
            Measure::Known { chain, steps } if chain <= room => return Ok((chain, steps)),
            Measure::Unknown if room > 0 => measures[index] = Measure::Underway,
            Measure::Underway => {
                return Err(
                    "a `$ref` leads back to itself with no property or item between".into(),
                );
            }
            _ => return Err(format!("it chains more than {MAX_CHAIN} subschemas")),
        }
        let (mut chain, mut steps) = (1, 1);
        for &next in &self.nodes[index].same_value {
            let (next_chain, next_steps) = self.measure(next, room - 1, measures)?;
            chain = chain.max(next_chain + 1);
            steps += next_steps;
            if steps > MAX_STEPS {
                return Err(format!("it applies over {MAX_STEPS} subschemas to a value"));
            }
        }
        measures[index] = Measure::Known { chain, steps };
        Ok((chain, steps))
    }

    /// `path` counts the bytes of the caller's own keys above `value`, which each error repeats.
    fn walk(&self, index: usize, value: &Value, path: usize, steps_left: &mut usize) -> Option<()> {
        *steps_left = steps_left.checked_sub(1 + path / 100)?;
        let node = &self.nodes[index];
        for &next in &node.same_value {
            self.walk(next, value, path, steps_left)?;
        }
        for (name, &next) in &node.properties {
            if let Some(member) = value.get(name) {
                self.walk(next, member, path, steps_left)?;
            }
        }
        for &next in &node.any_member {
            for (key, member) in value.as_object().into_iter().flatten() {
                self.walk(next, member, path + key.len(), steps_left)?;
            }
        }
        for &next in &node.any_item {
            for item in value.as_array().into_iter().flatten() {
                self.walk(next, item, path, steps_left)?;
            }
        }
        Some(())
    }
}

/// Takes a step for each value in `value`, and for each 100 bytes of its strings.
fn spend(value: &Value, steps_left: &mut usize) -> Option<()> {
    let length = value.as_str().map_or(0, str::len);
    *steps_left = steps_left.checked_sub(1 + length / 100)?;
    match value {
        Value::Array(items) => items.iter().try_for_each(|one| spend(one, steps_left)),
        Value::Object(members) => members.values().try_for_each(|one| spend(one, steps_left)),
        _ => Some(()),
    }
}

/// Whether `value` has more than `levels` levels of objects and arrays.
fn is_deeper(value: &Value, levels: usize) -> bool {
    let inner = |inner| is_deeper(inner, levels - 1);
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(inner),
        Value::Object(members) => levels == 0 || members.values().any(inner),
        _ => false,
    }
}
