//! A schema that decides a rule, and so must not fail open.

use std::fmt;

use jsonschema::{Draft, PatternOptions, Validator};
use serde_json::{Map, Value};

use super::Step;
use super::graph::Graph;
use crate::json::{Duplicates, Tree};
use crate::text::{excerpt, suggestion};
use crate::{Error, ErrorKind, Json, Result};

const DRAFT: &str = "https://json-schema.org/draft/2020-12/schema";

/// What a keyword's value is.
#[derive(Clone, Copy, PartialEq)]
enum Holds {
    /// A schema, or a list of them.
    Schemas,
    /// A table of schemas.
    Table,
    Data,
}

/// The values that a keyword can refuse.
#[derive(Clone, Copy, PartialEq)]
enum Checks {
    /// Objects, and perhaps others.
    Objects,
    /// Only strings, numbers or arrays.
    Others,
    Nothing,
}

#[rustfmt::skip]
const KEYWORDS: [(Holds, Checks, &[&str]); 7] = [
    (Holds::Schemas, Checks::Objects, &[
        "additionalProperties", "allOf", "anyOf", "else", "if", "not", "oneOf", "propertyNames",
        "then", "unevaluatedProperties",
    ]),
    (Holds::Schemas, Checks::Others, &["contains", "items", "prefixItems", "unevaluatedItems"]),
    (Holds::Table, Checks::Objects, &[
        "dependencies", "dependentSchemas", "patternProperties", "properties",
    ]),
    (Holds::Table, Checks::Nothing, &["$defs", "definitions"]),
    (Holds::Data, Checks::Objects, &[
        "$dynamicRef", "$ref", "const", "dependentRequired", "enum", "maxProperties",
        "minProperties", "required", "type",
    ]),
    (Holds::Data, Checks::Others, &[
        "exclusiveMaximum", "exclusiveMinimum", "format", "maxContains", "maxItems", "maxLength",
        "maximum", "minContains", "minItems", "minLength", "minimum", "multipleOf", "pattern",
        "uniqueItems",
    ]),
    (Holds::Data, Checks::Nothing, &[
        "$anchor", "$comment", "$dynamicAnchor", "$id", "$schema", "default", "description",
        "examples", "title",
    ]),
];

/// Keywords that are ignored without one of some others.
const PARTNERS: [(&str, &[&str]); 5] = [
    ("if", &["then", "else"]),
    ("then", &["if"]),
    ("else", &["if"]),
    ("minContains", &["contains"]),
    ("maxContains", &["contains"]),
];

/// A schema in which everything written has an effect, where a tool's schema is read leniently.
///
/// - It is always of draft 2020-12. An older draft ignores the keywords that it lacks, so falling
///   back on one would turn a mistake into a rule that does nothing.
/// - `format` is checked, and an unknown keyword or format is an error.
/// - Patterns run in linear time. One that backtracks would let a caller choose between stalling
///   the thread and making the engine give up, which counts as no match.
pub(crate) struct Condition {
    validator: Validator,
    graph: Graph,
}

impl Condition {
    pub(crate) fn compile(json: &Json) -> Result<Self> {
        let tree = json.to_tree(Duplicates::Refuse)?;
        Self::build(&tree.value).map_err(|problem| Error::new(ErrorKind::InvalidConfig, problem))
    }

    fn build(schema: &Value) -> Result<Self, String> {
        check_keywords(schema)?;
        check_root(schema)?;
        let broken = |cause| format!("the JSON Schema does not compile: {cause}");
        let graph = Graph::new(schema).map_err(broken)?;
        let options = jsonschema::options()
            .offline()
            .with_draft(Draft::Draft202012)
            .should_validate_formats(true)
            .should_ignore_unknown_formats(false)
            .with_pattern_options(PatternOptions::regex());
        let validator = options.build(schema).map_err(|error| {
            let (path, cause) = (error.instance_path().as_str(), error.to_string());
            let hint = if cause.ends_with("\"regex\"") {
                "; a rule's patterns have no look-around or back-references, so use `not` or `allOf`"
            } else {
                ""
            };
            broken(match path {
                "" => format!("{}{hint}", excerpt(&cause)),
                _ => format!("at {path}: {}{hint}", excerpt(&cause)),
            })
        })?;
        Ok(Self { validator, graph })
    }

    /// Whether `arguments` fit, or `None` if they are too deep to tell or could be read two ways.
    pub(crate) fn fits(&self, arguments: &Tree) -> Option<bool> {
        let can_tell = self.graph.exceeded_depth(&arguments.value).is_none()
            && !self.graph.could_misread(arguments);
        let fits = can_tell.then(|| self.validator.is_valid(&arguments.value))?;
        let other_reading = self.graph.without_nulls(arguments);
        let agrees = other_reading.is_none_or(|value| self.validator.is_valid(&value) == fits);
        agrees.then_some(fits)
    }

    /// The path to each key that it names.
    pub(crate) fn key_paths(&self) -> Vec<Vec<Step>> {
        self.graph.key_paths()
    }
}

impl fmt::Debug for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Condition").finish_non_exhaustive()
    }
}

fn meaning(keyword: &str) -> Option<(Holds, Checks)> {
    let row = KEYWORDS.iter().find(|(.., names)| names.contains(&keyword));
    row.map(|&(holds, checks, _)| (holds, checks))
}

/// Arguments are an object, so a schema that says nothing about objects fits all of them.
fn check_root(schema: &Value) -> Result<(), String> {
    let mut keywords = schema.as_object().into_iter().flat_map(Map::keys);
    let is = |keyword: &str, wanted| meaning(keyword).is_some_and(|(_, checks)| checks == wanted);
    if let Some(keyword) = keywords.clone().find(|keyword| is(keyword, Checks::Others)) {
        return Err(format!(
            "{keyword:?} has no effect on the arguments as a whole; put it under `properties` and \
             the argument's name"
        ));
    }
    if !keywords.any(|keyword| is(keyword, Checks::Objects)) {
        return Err("it checks nothing; give an object with `required` or `properties`".to_owned());
    }
    Ok(())
}

fn check_keywords(schema: &Value) -> Result<(), String> {
    let keywords = match schema {
        Value::Object(keywords) => keywords,
        Value::Array(schemas) => return schemas.iter().try_for_each(check_keywords),
        _ => return Ok(()),
    };
    for (keyword, value) in keywords {
        match (meaning(keyword).ok_or_else(|| unknown(keyword))?.0, value) {
            (Holds::Schemas, _) => check_keywords(value)?,
            (Holds::Table, Value::Object(table)) => table.values().try_for_each(check_keywords)?,
            _ => {}
        }
    }
    let has = |keyword: &&str| keywords.contains_key(*keyword);
    for (keyword, partners) in PARTNERS {
        if has(&keyword) && !partners.iter().any(has) {
            let partners = partners.join("` or `");
            return Err(format!("`{keyword}` has no effect without `{partners}`"));
        }
    }
    match keywords.get("$schema").and_then(Value::as_str) {
        Some(draft) if draft.trim_end_matches('#') != DRAFT => {
            Err("a rule's schema is of draft 2020-12; leave `$schema` out".to_owned())
        }
        _ => Ok(()),
    }
}

fn unknown(keyword: &str) -> String {
    let known = KEYWORDS.iter().flat_map(|(.., names)| *names).copied();
    let mut hint = suggestion(keyword, known);
    if hint.is_empty() {
        hint = "; an argument's name goes under `properties`".to_owned();
    }
    let keyword = excerpt(keyword);
    format!("{keyword:?} is no keyword of JSON Schema 2020-12, and would have no effect{hint}")
}
