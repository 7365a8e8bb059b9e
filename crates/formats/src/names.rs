//! Tool names and property keys that every vendor takes.

use std::collections::{BTreeMap, BTreeSet};

use sha2::{Digest, Sha256};
use toolrack_core::Json;

use crate::text::strings;

const MAX_LENGTH: usize = 64;

/// How deep in a schema's JSON property keys are looked for.
const MAX_DEPTH: usize = 128;

/// A stand-in for each of `names` that is too long or has other characters than `[A-Za-z0-9_]`.
///
/// No stand-in is among `names`, and none depends on the order in which they came.
pub(crate) fn stand_ins(names: &BTreeSet<String>) -> BTreeMap<String, String> {
    let mut taken = names.clone();
    let unfit = names.iter().filter(|name| !fits(name));
    let pairs = unfit.map(|name| {
        let mut candidate = clean(name);
        let mut attempt = 0;
        while candidate.len() > MAX_LENGTH || !taken.insert(candidate.clone()) {
            candidate = with_suffix(name, attempt);
            attempt += 1;
        }
        (name.clone(), candidate)
    });
    pairs.collect()
}

/// Every name that `schema` gives a property, at any depth.
pub(crate) fn property_keys(schema: &Json) -> BTreeSet<String> {
    let mut keys = BTreeSet::new();
    let mut pending = vec![(schema.clone(), 0)];
    while let Some((json, depth)) = pending.pop() {
        let mut children = json.as_array().unwrap_or_default();
        for (key, value) in json.as_object().unwrap_or_default().iter() {
            if key == "required" {
                keys.extend(strings(&value));
            } else if let ("properties", Some(properties)) = (&*key, value.as_object()) {
                keys.extend(properties.iter().map(|(name, _)| name.into_owned()));
            }
            children.push(value);
        }
        if depth < MAX_DEPTH {
            pending.extend(children.into_iter().map(|child| (child, depth + 1)));
        }
    }
    keys
}

fn fits(name: &str) -> bool {
    name.len() <= MAX_LENGTH && clean(name) == name
}

pub(crate) fn clean(name: &str) -> String {
    let plain = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    match plain.bytes().next() {
        None | Some(b'0'..=b'9') => format!("_{plain}"),
        Some(_) => plain,
    }
}

/// Conversations that hold these names outlive a process, so the digest may never change.
pub(crate) fn with_suffix(name: &str, attempt: u32) -> String {
    let digest = match attempt {
        0 => Sha256::digest(name),
        _ => Sha256::digest(format!("{name}#{attempt}")),
    };
    let suffix = u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]);
    let mut start = clean(name);
    start.truncate(MAX_LENGTH - "_01234567".len());
    format!("{start}_{suffix:08x}")
}
