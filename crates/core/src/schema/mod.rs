//! JSON Schema validation.

mod arguments;
mod condition;
mod graph;
mod mend;
mod nullable;
mod problems;
mod references;
mod types;

use std::fmt;
use std::sync::Arc;

use jsonschema::{Draft, Validator};
use serde_json::Value;

pub(crate) use self::arguments::{Declared, Step};
pub(crate) use self::condition::Condition;
use self::graph::Graph;
use crate::json::Duplicates;
use crate::text::excerpt;
use crate::{Error, ErrorKind, Json, JsonObject, Result};

/// A compiled JSON Schema, of draft 4 to 2020-12.
///
/// `$schema` picks the draft. Without it the draft is 2020-12, or the newest older one under
/// which the schema is valid. A `$ref` to another document is never fetched, and `format` is a
/// hint, not a check. OpenAPI's `nullable: true` allows a `null`. A schema whose references loop on
/// one value, or multiply without end, does not compile.
///
/// ```
/// use serde_json::json;
/// use toolrack_core::Schema;
///
/// let schema = Schema::compile(json!({"properties": {"age": {"type": "integer"}}}))?;
/// schema.validate(json!({"age": 7}))?;
///
/// let error = schema.validate(json!({"age": "seven"})).unwrap_err();
/// assert_eq!(error.to_string(), r#"`age`: expected integer, got "seven""#);
/// # Ok::<(), toolrack_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Schema(Arc<Compiled>);

struct Compiled {
    validator: Validator,
    graph: Graph,
}

impl Schema {
    /// Compiles `schema`, or says with [`ErrorKind::InvalidConfig`] what is wrong with it.
    pub fn compile(schema: impl Into<Json>) -> Result<Self> {
        Self::build(&schema.into())
    }

    /// Not generic, or each crate that called it would compile its own copy of jsonschema.
    fn build(schema: &Json) -> Result<Self> {
        let invalid = |cause: String| {
            let message = format!("the JSON Schema does not compile: {cause}");
            Error::new(ErrorKind::InvalidConfig, message)
        };
        let tree = schema.to_tree(Duplicates::KeepLast);
        let mut tree = tree.map_err(|error| invalid(error.to_string()))?.value;
        if schema.as_str().contains("nullable") {
            tree = nullable::spell_out(&tree);
        }
        let graph = Graph::new(&tree).map_err(invalid)?;
        let options = || {
            jsonschema::options()
                .offline()
                .should_validate_formats(false)
        };
        let validator = options().build(&tree).or_else(|error| {
            let unlabelled = tree.get("$schema").is_none();
            [Draft::Draft7, Draft::Draft4]
                .into_iter()
                .filter(|_| unlabelled)
                .find_map(|draft| options().with_draft(draft).build(&tree).ok())
                .ok_or_else(|| match error.instance_path().as_str() {
                    "" => invalid(excerpt(&error.to_string())),
                    path => invalid(format!("at {path}: {}", excerpt(&error.to_string()))),
                })
        })?;
        Ok(Self(Arc::new(Compiled { validator, graph })))
    }

    /// `schema` in the form that strict readers take. A keyword whose value has the wrong shape, at
    /// any depth, gets the value that was plainly meant, or is dropped. `true` and `false` become
    /// objects, except under `additionalProperties` and its like. A sound schema keeps its text.
    ///
    /// ```
    /// use serde_json::json;
    /// use toolrack_core::Schema;
    ///
    /// let mended = Schema::mend(&json!({"properties": [], "required": null}).into());
    /// assert_eq!(mended.as_json().as_str(), r#"{"properties":{}}"#);
    /// ```
    pub fn mend(schema: &Json) -> JsonObject {
        mend::mend(schema)
    }

    /// Checks `value`. The error, an [`ErrorKind::InvalidArguments`], gives each wrong field, what
    /// was expected and what came. An object that repeats a key is never valid.
    pub fn validate(&self, value: impl Into<Json>) -> Result<()> {
        let invalid = |message| Error::new(ErrorKind::InvalidArguments, message);
        let tree = value
            .into()
            .to_tree(Duplicates::Refuse)
            .map_err(|error| invalid(error.to_string()))?;
        self.check(&tree.value).map_err(invalid)
    }

    pub(crate) fn declares(&self, path: &[Step]) -> Declared<'_> {
        self.0.graph.declares(path)
    }

    /// `json`, whose tree is `tree`, with the values that were sent as text converted, if any were.
    pub(crate) fn unquote(&self, json: &Json, tree: &Value) -> Option<Json> {
        let graph = &self.0.graph;
        let is_shallow = graph.exceeded_depth(tree).is_none();
        is_shallow.then(|| graph.unquote(json, tree))?
    }

    pub(crate) fn check(&self, tree: &Value) -> Result<(), String> {
        let Compiled { validator, graph } = &*self.0;
        if let Some(limit) = graph.exceeded_depth(tree) {
            return Err(format!(
                "JSON is nested more than the {limit} levels that this schema can check"
            ));
        }
        if validator.is_valid(tree) {
            Ok(())
        } else if graph.is_cheap_to_explain(tree) {
            Err(problems::list(validator.iter_errors(tree)))
        } else if graph.nests_errors() {
            Err("the value does not fit the schema, and is too complex to say where".to_owned())
        } else {
            Err(problems::list(validator.validate(tree).err()) + "; and perhaps more")
        }
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Schema").finish_non_exhaustive()
    }
}
