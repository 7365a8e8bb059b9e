//! Rules on a call's arguments.

use super::Decision;
use super::selector::Selector;
use crate::json::Tree;
use crate::schema::{Condition, Declared, Step};
use crate::text::nearest;
use crate::{Error, ErrorKind, Json, Result, ToolDefinition, Verdict};

/// Tightens the verdict for calls whose arguments fit, or do not fit, a JSON Schema.
///
/// A rule sees the arguments as they are finally sent, after any hook has changed them. It never
/// loosens a verdict. With both [`when`](Self::when) and [`unless`](Self::unless), it applies to
/// arguments that fit the first and not the second. Arguments that cannot be judged for certain
/// count as matching the rule: see the manual's page on permissions.
///
/// The schemas are of draft 2020-12, and their patterns have no look-around or back-references.
/// The start fails for a rule with no schema, or with one that does not compile or has a keyword
/// that would be ignored. `properties` alone also fits arguments that lack the key, so name it in
/// `required`.
///
/// ```
/// use serde_json::json;
/// use toolrack_core::{Permissions, Rule};
///
/// let large = json!({"required": ["cents"], "properties": {"cents": {"minimum": 10_000}}});
/// let permissions = Permissions::new().rule(Rule::ask("tool:refund").when(large));
/// ```
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct Rule {
    verdict: Verdict,
    selector: String,
    when: Option<Json>,
    unless: Option<Json>,
}

impl Rule {
    /// A rule that needs approval for some calls to the tools that `selector` matches.
    pub fn ask(selector: impl Into<String>) -> Self {
        Self::new(Verdict::Ask, selector.into())
    }

    /// A rule that refuses some calls to the tools that `selector` matches. They stay listed.
    pub fn deny(selector: impl Into<String>) -> Self {
        Self::new(Verdict::Deny, selector.into())
    }

    fn new(verdict: Verdict, selector: String) -> Self {
        Self {
            verdict,
            selector,
            when: None,
            unless: None,
        }
    }

    /// Applies the rule to arguments that fit `schema`.
    pub fn when(mut self, schema: impl Into<Json>) -> Self {
        self.when = Some(schema.into());
        self
    }

    /// Applies the rule to arguments that do not fit `schema`.
    pub fn unless(mut self, schema: impl Into<Json>) -> Self {
        self.unless = Some(schema.into());
        self
    }
}

/// A [`Rule`], checked.
#[derive(Debug)]
pub(crate) struct ArgumentRule {
    pub(super) decision: Decision,
    when: Option<Condition>,
    unless: Option<Condition>,
    keys: Vec<Vec<Step>>,
}

impl ArgumentRule {
    /// `place` names the rule in messages, as in `permissions.rules[0]`.
    pub(super) fn compile(rule: &Rule, place: &str) -> Result<(Selector, Self)> {
        let invalid = |problem| Error::new(ErrorKind::InvalidPermission, problem);
        if rule.when.is_none() && rule.unless.is_none() {
            let list = rule.verdict;
            return Err(invalid(format!(
                "{place}: a rule needs `when` or `unless`; for every call, use the `{list}` list"
            )));
        }
        let selector = Selector::parse(&rule.selector).map_err(|error| error.context(place))?;
        // Callers are shown this, so it leaves out the schemas, whose values may be secret.
        let text = format!("{place}: {} {}", rule.verdict, rule.selector);
        let compile = |key, schema: &Option<Json>| {
            let Some(schema) = schema else {
                return Ok(None);
            };
            let compiled = Condition::compile(schema).map(Some);
            compiled.map_err(|error| invalid(format!("{place}.{key}: {error}")))
        };
        let (when, unless) = (
            compile("when", &rule.when)?,
            compile("unless", &rule.unless)?,
        );
        let conditions = when.iter().chain(&unless);
        let rule = Self {
            keys: conditions.flat_map(Condition::key_paths).collect(),
            decision: Decision::new(rule.verdict, text),
            when,
            unless,
        };
        Ok((selector, rule))
    }

    pub(super) fn applies(&self, arguments: &Tree) -> bool {
        let fits = |condition: &Option<Condition>| condition.as_ref()?.fits(arguments);
        // Only a definite answer lets a call off.
        fits(&self.when) != Some(false) && fits(&self.unless) != Some(true)
    }

    /// Says so if the rule names an argument that none of `tools` has. Where it may be meant for
    /// other tools, or these may take more than they list, only a likely slip counts.
    pub(super) fn unknown_argument(
        &self,
        tools: &[&ToolDefinition],
        is_complete: bool,
    ) -> Option<String> {
        self.keys.iter().find_map(|path| {
            let (mut known, mut is_certain) = (Vec::new(), is_complete && !tools.is_empty());
            for tool in tools {
                match tool.input_validator().map(|schema| schema.declares(path)) {
                    Some(Declared::Yes) => return None,
                    Some(Declared::No { keys, is_open }) => {
                        known.extend(keys);
                        is_certain &= !is_open;
                    }
                    None => is_certain = false,
                }
            }
            let (key, outer) = path.split_last()?;
            let (key, near) = (key.as_deref()?, nearest(key.as_deref()?, known));
            let is_named_too =
                |near: &str| self.keys.contains(&[outer, &[Some(near.into())]].concat());
            let way_out = match near {
                Some(near) if is_slip(key, near) && !is_named_too(near) => {
                    format!("name `{near}` in the rule too")
                }
                _ if is_certain => "end the selector with `?`".to_owned(),
                _ => return None,
            };
            let hint = near
                .map(|near| format!("; the nearest is `{near}`"))
                .unwrap_or_default();
            let path = Vec::from_iter(path.iter().flatten().map(String::as_str)).join(".");
            Some(format!(
                "no tool that it matches has the argument `{path}`{hint}\n\
                 Correct it or, if it is meant, {way_out}."
            ))
        })
    }
}

/// Whether two keys differ by no more than their case, their separators and one slip of the hand.
fn is_slip(written: &str, meant: &str) -> bool {
    let plain = |key: &str| key.to_lowercase().replace(['_', '-'], "");
    strsim::damerau_levenshtein(&plain(written), &plain(meant)) <= usize::from(meant.len() > 3)
}
