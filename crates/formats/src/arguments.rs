//! From the arguments that a model wrote to those that are sent.

use std::collections::{BTreeMap, HashSet};

use toolrack_core::{Error, ErrorKind, Json, JsonObject, Result};

use crate::document::{Document, Members, members};
use crate::text::{object, strings};

/// The call path checks no deeper.
const MAX_DEPTH: usize = 128;

/// How many subschemas are read to answer one question about a schema.
const MAX_STEPS: usize = 1024;

/// How many references and combinators may lead from one to the next.
const MAX_HOPS: usize = 32;

/// `originals` maps the keys that the model was shown to those of `schema`.
pub(crate) fn prepare(
    text: &str,
    schema: &Json,
    originals: &BTreeMap<String, String>,
) -> Result<Json> {
    if matches!(text.trim(), "" | "null") {
        return Ok(JsonObject::new().into());
    }
    let arguments = JsonObject::from_bytes(text.to_owned(), MAX_DEPTH).map_err(|error| {
        let message = format!("the arguments must be one JSON object: {error}");
        Error::new(ErrorKind::InvalidArguments, message)
    })?;
    let arguments = Json::from(arguments);
    let mender = Mender {
        document: Document::new(schema),
        originals,
    };
    if !mender.may_change(&arguments) {
        return Ok(arguments);
    }
    let shape = mender.shape([(schema.clone(), Force::Certain)]);
    Ok(mender
        .mend(&arguments, &shape, MAX_DEPTH)
        .unwrap_or(arguments))
}

struct Mender<'a> {
    document: Document,
    originals: &'a BTreeMap<String, String>,
}

/// One of the schemas that speak about a value.
struct Facet {
    keywords: Members,
    properties: Members,
    force: Force,
}

/// How far a schema binds a value. A schema inside another binds no more than that one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Force {
    /// Under `if` or `not`: it names keys, and says nothing about what they take.
    Tested,
    /// On one branch of several.
    Possible,
    Certain,
}

impl Facet {
    fn requires(&self, key: &str) -> bool {
        self.keywords
            .get("required")
            .is_some_and(|list| strings(list).any(|name| name == key))
    }

    fn mentions(&self, key: &str) -> bool {
        let rules = ["dependentRequired", "dependentSchemas", "dependencies"];
        let rules = rules.iter().filter_map(|rule| self.keywords.get(*rule));
        self.properties.contains_key(key)
            || self.requires(key)
            || rules
                .flat_map(members)
                .any(|(name, others)| name == key || strings(&others).any(|other| other == key))
    }

    /// The schemas that may speak about the member `key`.
    fn member(&self, key: &str) -> Vec<(Json, Force)> {
        if let Some(own) = self.properties.get(key) {
            return vec![(own.clone(), self.force)];
        }
        // Which pattern matches is not worked out, so any of them may.
        let get = |key| self.keywords.get(key);
        let patterned = get("patternProperties").map(members).unwrap_or_default();
        let others = get("additionalProperties").or(get("unevaluatedProperties"));
        let schemas = patterned.into_values().chain(others.cloned());
        schemas
            .map(|schema| (schema, self.force.min(Force::Possible)))
            .collect()
    }

    /// The schemas of the first items, and that of the others.
    fn items(&self) -> (Vec<Json>, Option<Json>) {
        let get = |key| self.keywords.get(key).cloned();
        match get("items").and_then(|items| items.as_array()) {
            Some(first) => (first, get("additionalItems")),
            None => {
                let first = get("prefixItems").and_then(|first| first.as_array());
                let rest = get("items").or(get("unevaluatedItems"));
                (first.unwrap_or_default(), rest)
            }
        }
    }
}

impl Mender<'_> {
    fn may_change(&self, value: &Json) -> bool {
        let text = value.as_str();
        let inner = text.strip_prefix('"').unwrap_or(text);
        inner.starts_with(['{', '[']) && (!self.originals.is_empty() || text.contains("null"))
    }

    /// `schemas`, and all that their references and combinators bring in.
    fn shape(&self, schemas: impl IntoIterator<Item = (Json, Force)>) -> Vec<Facet> {
        let mut pending: Vec<_> = schemas.into_iter().collect();
        let (mut facets, mut seen) = (Vec::new(), HashSet::new());
        while let Some((schema, force)) = pending.pop().filter(|_| facets.len() < MAX_STEPS) {
            let (keywords, possible) = (members(&schema), force.min(Force::Possible));
            for (key, value) in &keywords {
                let listed = value.items().into_iter().flatten();
                match key.as_str() {
                    "$ref" => {
                        let target = self.document.resolve(value);
                        let new = target.filter(|(at, _)| seen.insert((at.clone(), force)));
                        pending.extend(new.map(|(_, target)| (target, force)));
                    }
                    "allOf" => pending.extend(listed.map(|branch| (branch, force))),
                    "anyOf" | "oneOf" => pending.extend(listed.map(|branch| (branch, possible))),
                    "then" | "else" => pending.push((value.clone(), possible)),
                    "if" | "not" => pending.push((value.clone(), Force::Tested)),
                    "dependentSchemas" | "dependencies" => {
                        pending.extend(members(value).into_values().map(|rule| (rule, possible)));
                    }
                    _ => {}
                }
            }
            facets.push(Facet {
                properties: keywords.get("properties").map(members).unwrap_or_default(),
                keywords,
                force,
            });
        }
        facets
    }

    /// The value to send, or `None` if that is `value` as it was written.
    fn mend(&self, value: &Json, shape: &[Facet], depth: usize) -> Option<Json> {
        let depth = depth.checked_sub(1).filter(|_| !shape.is_empty())?;
        if let Some(text) = value.as_string() {
            return self.mend_text(&text, shape, depth);
        }
        match value.as_object() {
            Some(object) => self.mend_object(&object, shape, depth),
            None => self.mend_array(value.as_array()?, shape, depth),
        }
    }

    /// An object or array that was sent as text. It stays text, which the call path converts.
    fn mend_text(&self, text: &str, shape: &[Facet], depth: usize) -> Option<Json> {
        let binding = shape.iter().filter(|facet| facet.force > Force::Tested);
        let types = Vec::from_iter(binding.filter_map(|facet| facet.keywords.get("type")));
        if types.is_empty() || types.iter().any(|names| names.as_str().contains("string")) {
            return None;
        }
        Json::new(self.mend(&text.parse().ok()?, shape, depth)?.as_str()).ok()
    }

    fn mend_object(&self, value: &JsonObject, shape: &[Facet], depth: usize) -> Option<Json> {
        let (mut kept, mut seen, mut changed) = (Vec::new(), HashSet::new(), false);
        for (written, mut member) in value.iter() {
            // Removing one of two equal keys would hide them from the call path, which refuses them.
            if !seen.insert(written.clone()) {
                return None;
            }
            let original = self
                .originals
                .get(&*written)
                .filter(|original| shape.iter().any(|facet| facet.mentions(original)));
            changed |= original.is_some();
            let key = original.map_or(&*written, String::as_str);
            if member.is_null() && self.null_means_absent(key, shape) {
                changed = true;
                continue;
            }
            if self.may_change(&member) {
                let inner = self.shape(shape.iter().flat_map(|facet| facet.member(key)));
                if let Some(mended) = self.mend(&member, &inner, depth) {
                    (member, changed) = (mended, true);
                }
            }
            kept.push((key.to_owned(), member));
        }
        changed.then(|| object(kept))
    }

    fn mend_array(&self, mut items: Vec<Json>, shape: &[Facet], depth: usize) -> Option<Json> {
        let lists: Vec<_> = shape.iter().map(|f| (f.items(), f.force)).collect();
        let shape_at = |index: usize| {
            let own = lists.iter().filter_map(|((first, rest), force)| {
                Some((first.get(index).or(rest.as_ref())?.clone(), *force))
            });
            let sought = shape
                .iter()
                .filter_map(|facet| facet.keywords.get("contains"));
            self.shape(own.chain(sought.map(|schema| (schema.clone(), Force::Tested))))
        };
        let positional = lists.iter().map(|((first, _), _)| first.len()).max()?;
        let (rest, mut changed) = (shape_at(positional), false);
        for (index, item) in items.iter_mut().enumerate() {
            if !self.may_change(item) {
                continue;
            }
            let own = (index < positional).then(|| shape_at(index));
            if let Some(mended) = self.mend(item, own.as_ref().unwrap_or(&rest), depth) {
                (*item, changed) = (mended, true);
            }
        }
        changed.then(|| Json::array(items))
    }

    /// Whether `key` is a declared property that is optional and not nullable.
    fn null_means_absent(&self, key: &str, shape: &[Facet]) -> bool {
        let mut steps = MAX_STEPS;
        let (mut refused_for_sure, mut declared, mut refused) = (false, 0, 0);
        for facet in shape.iter().filter(|facet| facet.force > Force::Tested) {
            let certain = facet.force == Force::Certain;
            if certain && facet.requires(key) {
                return false;
            }
            if let Some(schema) = facet.properties.get(key) {
                let refuses = self.refuses_null(schema, MAX_HOPS, &mut steps);
                refused_for_sure |= refuses && certain;
                declared += 1;
                refused += usize::from(refuses);
            }
        }
        refused_for_sure || (declared > 0 && refused == declared)
    }

    /// In doubt this is `false`, so that a null that means something is never lost.
    fn refuses_null(&self, schema: &Json, hops: usize, steps: &mut usize) -> bool {
        if hops == 0 || *steps == 0 {
            return false;
        }
        *steps -= 1;
        let keywords = members(schema);
        let branches = keywords.get("allOf").and_then(Json::items);
        if is_nullable(&keywords)
            || branches
                .into_iter()
                .flatten()
                .any(|it| is_nullable(&members(&it)))
        {
            return false;
        }
        let mut refuses = |schema: Json| self.refuses_null(&schema, hops - 1, steps);
        schema.as_str() == "false"
            || keywords
                .iter()
                .any(|(key, value)| match (&**key, value.items()) {
                    ("type", Some(_)) => strings(value).all(|name| name != "null"),
                    ("type", None) => value.as_string().is_some_and(|name| name != "null"),
                    ("const", _) => !value.is_null(),
                    ("enum", Some(mut options)) => options.all(|option| !option.is_null()),
                    ("allOf", Some(mut branches)) => branches.any(&mut refuses),
                    ("anyOf" | "oneOf", Some(mut branches)) => branches.all(&mut refuses),
                    ("$ref", _) => self
                        .document
                        .resolve(value)
                        .is_some_and(|(_, to)| refuses(to)),
                    _ => false,
                })
    }
}

/// OpenAPI's way to allow a null.
fn is_nullable(keywords: &Members) -> bool {
    let is_set = |key| keywords.get(key).is_some_and(|it| it.as_str() == "true");
    is_set("nullable") || is_set("x-nullable")
}
