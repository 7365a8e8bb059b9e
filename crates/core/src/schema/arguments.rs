//! Sets a rule's schema against a tool's schema, and against one call's arguments.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;
use smallvec::{SmallVec, smallvec};

use super::graph::Graph;
use super::types::NULL;
use crate::json::Tree;

/// One step into a value: a member's key, or any item.
pub(crate) type Step = Option<String>;

/// Subschemas that apply to one value, by their places in a [`Graph`].
type Places = SmallVec<[usize; 2]>;

/// What a tool's schema says of the key at the end of a path.
pub(crate) enum Declared<'a> {
    Yes,
    /// It lists these keys there, and perhaps takes others too.
    No {
        keys: Vec<&'a str>,
        is_open: bool,
    },
}

impl Graph {
    /// The path to each key that the schema names, outermost first.
    pub(super) fn key_paths(&self) -> Vec<Vec<Step>> {
        let (mut paths, mut seen) = (Vec::new(), HashSet::new());
        let mut waiting = vec![(Vec::new(), Places::from_slice(&[0]))];
        while let Some((path, mut places)) = waiting.pop() {
            places.retain(|place| seen.insert(*place));
            let places = self.closure(places);
            let down = |step| [&path[..], &[step]].concat();
            for key in BTreeSet::from_iter(self.keys(&places)) {
                paths.push(down(Some(key.to_owned())));
                waiting.push((down(Some(key.to_owned())), self.under(&places, key)));
            }
            if !places.is_empty() {
                waiting.push((down(None), self.items(&places)));
            }
        }
        paths
    }

    pub(super) fn declares(&self, path: &[Step]) -> Declared<'_> {
        let mut places = self.closure(smallvec![0]);
        let Some((Some(key), outer)) = path.split_last() else {
            return Declared::Yes;
        };
        for step in outer {
            places = self.closure(match step {
                Some(key) => self.under(&places, key),
                None => self.items(&places),
            });
        }
        let keys = Vec::from_iter(self.keys(&places));
        if keys.contains(&key.as_str()) {
            return Declared::Yes;
        }
        let nodes = || places.iter().map(|&place| &self.nodes[place]);
        let is_open = !nodes().any(|node| node.lists_keys) || nodes().any(|node| node.takes_others);
        Declared::No { keys, is_open }
    }

    /// Whether a server could read `arguments` otherwise than the schema does, where it looks.
    pub(super) fn could_misread(&self, arguments: &Tree) -> bool {
        self.is_misread(&self.closure(smallvec![0]), &arguments.value, arguments)
    }

    fn is_misread(&self, places: &[usize], value: &Value, tree: &Tree) -> bool {
        if places.is_empty() {
            return false;
        }
        let nodes = || places.iter().map(|&place| &self.nodes[place]);
        let constants = || nodes().flat_map(|node| &node.constants);
        let could_decide = |rounded| {
            nodes().any(|node| node.needs_digits) || constants().any(|it| is_near(it, rounded))
        };
        if tree.is_rounded(value, &could_decide) {
            return true;
        }
        // `"9999"` fits `maximum: 100`, which is for numbers only, and `"true"` is not `true`.
        let is_quoted = |constant: &Value| {
            let text = value
                .as_str()
                .filter(|_| constant.is_number() || constant.is_boolean());
            text.is_some_and(|text| text.trim().eq_ignore_ascii_case(&constant.to_string()))
        };
        if !nodes().any(|node| node.has_type)
            && (ignores(nodes().map(|node| node.bounds), value) || constants().any(is_quoted))
        {
            return true;
        }
        match value {
            Value::Array(items) => {
                let inner = self.closure(self.items(places));
                items.iter().any(|item| self.is_misread(&inner, item, tree))
            }
            Value::Object(members) => {
                let keys = SmallVec::<[&str; 8]>::from_iter(self.keys(places));
                members.iter().any(|(key, member)| {
                    // Go's servers, among others, take `Force` for `force`.
                    let is_respelt = !keys.contains(&key.as_str())
                        && keys.iter().any(|known| is_same_but_for_case(known, key));
                    is_respelt
                        || self.is_misread(&self.closure(self.under(places, key)), member, tree)
                })
            }
            _ => false,
        }
    }

    /// `arguments` as a server reads them that takes `null` for "not given", if that could matter:
    /// such a `null` passes `required` and every bound.
    pub(super) fn without_nulls(&self, arguments: &Tree) -> Option<Value> {
        let strip = || self.strip_nulls(&self.closure(smallvec![0]), &arguments.value);
        arguments.has_null.then(strip)?
    }

    fn strip_nulls(&self, places: &[usize], value: &Value) -> Option<Value> {
        let mut copy = None;
        match value {
            _ if places.is_empty() => {}
            Value::Array(items) => {
                let inner = self.closure(self.items(places));
                for (index, item) in items.iter().enumerate() {
                    if let Some(item) = self.strip_nulls(&inner, item) {
                        copy.get_or_insert_with(|| value.clone())[index] = item;
                    }
                }
            }
            Value::Object(members) => {
                let is_required = |key| {
                    places
                        .iter()
                        .any(|&it| self.nodes[it].required.contains(key))
                };
                let names_null = |&place: &usize| {
                    let refused = self.nodes[place].typing.refused;
                    refused != 0 && refused & NULL == 0
                };
                for (key, member) in members {
                    let inner = self.closure(self.under(places, key));
                    if member.is_null() && is_required(key) && !inner.iter().any(names_null) {
                        let copy = copy.get_or_insert_with(|| value.clone());
                        copy.as_object_mut()?.remove(key);
                    } else if let Some(member) = self.strip_nulls(&inner, member) {
                        copy.get_or_insert_with(|| value.clone())[key] = member;
                    }
                }
            }
            _ => {}
        }
        copy
    }

    /// `places`, and all the subschemas that they apply to the same value.
    fn closure(&self, mut places: Places) -> Places {
        if places.len() < 2
            && places
                .iter()
                .all(|&it| self.nodes[it].same_value.is_empty())
        {
            return places;
        }
        let mut found = BTreeSet::new();
        while let Some(place) = places.pop() {
            if found.insert(place) {
                places.extend_from_slice(&self.nodes[place].same_value);
            }
        }
        found.into_iter().collect()
    }

    fn keys<'a>(&'a self, places: &[usize]) -> impl Iterator<Item = &'a str> {
        let nodes = places.iter().map(|&place| &self.nodes[place]);
        nodes
            .flat_map(|node| node.properties.keys().chain(&node.required))
            .map(String::as_str)
    }

    fn under(&self, places: &[usize], key: &str) -> Places {
        let nodes = places.iter().map(|&place| &self.nodes[place]);
        let applied = nodes.flat_map(|node| match node.properties.get(key) {
            Some(place) => std::slice::from_ref(place),
            None => &node.any_member,
        });
        applied.copied().collect()
    }

    fn items(&self, places: &[usize]) -> Places {
        let nodes = places.iter().map(|&place| &self.nodes[place]);
        nodes.flat_map(|node| &node.any_item).copied().collect()
    }
}

/// The types of value that a subschema sets bounds for.
#[derive(Clone, Copy, Default)]
pub(super) struct Bounds {
    pub(super) numbers: bool,
    pub(super) strings: bool,
    pub(super) arrays: bool,
    pub(super) objects: bool,
}

/// Whether there are bounds, and none is for the type of `value`. A `null` means "not given".
fn ignores(bounds: impl Iterator<Item = Bounds>, value: &Value) -> bool {
    let mut is_bounded = false;
    for it in bounds {
        is_bounded |= it.numbers || it.strings || it.arrays || it.objects;
        let applies = match value {
            Value::Null => true,
            Value::Bool(_) => false,
            Value::Number(_) => it.numbers,
            Value::String(_) => it.strings,
            Value::Array(_) => it.arrays,
            Value::Object(_) => it.objects,
        };
        if applies {
            return false;
        }
    }
    is_bounded
}

/// Whether `constant` is or holds a number that the one rounded to `rounded` could be either side of.
fn is_near(constant: &Value, rounded: f64) -> bool {
    match constant {
        Value::Array(items) => items.iter().any(|item| is_near(item, rounded)),
        Value::Object(members) => members.values().any(|member| is_near(member, rounded)),
        _ => constant
            .as_f64()
            .is_some_and(|it| (rounded.next_down()..=rounded.next_up()).contains(&it)),
    }
}

/// Through both cases, so that the Kelvin sign is `k` and the long s is `s`.
fn is_same_but_for_case<'a>(one: &'a str, other: &'a str) -> bool {
    let upper = |key: &'a str| key.chars().flat_map(char::to_uppercase);
    let folded = |key| upper(key).flat_map(char::to_lowercase);
    match one.is_ascii() && other.is_ascii() {
        true => one.eq_ignore_ascii_case(other),
        false => folded(one).eq(folded(other)),
    }
}
