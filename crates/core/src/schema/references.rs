//! Finds every subschema that a reference could mean.
//!
//! Which one it does mean depends on the draft and, for a dynamic reference, on the route to it.
//! A bound on cost has to hold for all of them, so where there is doubt this gives each.

use std::collections::HashMap;

use serde_json::Value;

/// Tells apart subschemas that are equal.
pub(super) fn address(schema: &Value) -> usize {
    std::ptr::from_ref(schema).addr()
}

#[derive(Default)]
pub(super) struct References<'a> {
    /// For each subschema with a reference: the root, and those around it that have an id.
    bases: HashMap<usize, Vec<&'a Value>>,
    /// Subschemas with an id, by its last segment.
    resources: HashMap<String, Vec<&'a Value>>,
    /// Subschemas by their anchor. A `$recursiveAnchor` has the empty name.
    anchors: HashMap<&'a str, Vec<&'a Value>>,
}

impl<'a> References<'a> {
    pub(super) fn new(root: &'a Value) -> Self {
        let mut references = Self::default();
        references.collect(root, &mut vec![root]);
        references
    }

    /// What `reference`, which `schema` has under `keyword`, could mean.
    pub(super) fn targets(
        &self,
        schema: &Value,
        keyword: &str,
        reference: &Value,
    ) -> Vec<&'a Value> {
        let Some(reference) = reference.as_str() else {
            return Vec::new();
        };
        let (document, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let fragment = percent_decoded(fragment);
        let is_pointer = fragment.is_empty() || fragment.starts_with('/');
        let mut targets = Vec::new();
        if is_pointer {
            let bases = match document {
                "" => self.bases.get(&address(schema)),
                _ => self.resources.get(&last_segment(document)),
            };
            let bases = bases.into_iter().flatten();
            targets.extend(bases.filter_map(|&base| base.pointer(&fragment)));
        }
        if !is_pointer || keyword == "$recursiveRef" {
            targets.extend(self.anchors.get(&*fragment).into_iter().flatten());
        }
        targets.sort_by_key(|target| address(target));
        targets.dedup_by_key(|target| address(target));
        targets
    }

    fn collect(&mut self, value: &'a Value, around: &mut Vec<&'a Value>) {
        let outer = around.len();
        for (keyword, member) in value.as_object().into_iter().flatten() {
            let mut anchor = |name| self.anchors.entry(name).or_default().push(value);
            match (keyword.as_str(), member) {
                ("$anchor" | "$dynamicAnchor", Value::String(name)) => anchor(name),
                ("$recursiveAnchor", Value::Bool(true)) => anchor(""),
                ("$id" | "id", Value::String(id)) => {
                    let (document, name) = id.split_once('#').unwrap_or((id, ""));
                    if !name.is_empty() {
                        anchor(name);
                    }
                    if !document.is_empty() {
                        let alike = self.resources.entry(last_segment(document));
                        alike.or_default().push(value);
                        around.push(value);
                    }
                }
                _ => {}
            }
        }
        if ["$ref", "$dynamicRef", "$recursiveRef"]
            .iter()
            .any(|key| value.get(key).is_some())
        {
            self.bases.insert(address(value), around.clone());
        }
        let members = value.as_object().into_iter().flat_map(|map| map.values());
        for inner in members.chain(value.as_array().into_iter().flatten()) {
            self.collect(inner, around);
        }
        around.truncate(outer);
    }
}

/// The part of a URI that every way of writing it has in common.
fn last_segment(uri: &str) -> String {
    let segment = uri.rsplit(['/', ':', '?']).next().unwrap_or_default();
    percent_decoded(segment).trim_matches('.').to_lowercase()
}

pub(super) fn percent_decoded(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let escape = piece.split_at_checked(2);
        match escape.and_then(|(hex, rest)| Some((u8::from_str_radix(hex, 16).ok()?, rest))) {
            Some((byte, rest)) => bytes.extend([byte].into_iter().chain(rest.bytes())),
            None => bytes.extend("%".bytes().chain(piece.bytes())),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
