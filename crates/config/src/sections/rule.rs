//! `[[permissions.rules]]`

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use toolrack_core::{Result, Rule};

use crate::file::Source;
use crate::text::{Expander, Setting, SettingValue, Text, Tree, choice};

/// Tightens the verdict for some calls, by their arguments. Give `when`, `unless` or both.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Rule")]
pub(super) struct RuleSection {
    /// A selector of the tools that the rule is for.
    tool: Text,
    /// What happens to a call that the rule applies to.
    effect: Setting<Effect>,
    /// A JSON Schema. The rule applies to arguments that fit it.
    when: Option<Tree>,
    /// A JSON Schema. The rule applies to arguments that do not fit it.
    unless: Option<Tree>,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Effect {
    Ask,
    Deny,
}

impl SettingValue for Effect {
    fn parse(text: &str) -> Result<Self, &'static str> {
        match text {
            "ask" => Ok(Self::Ask),
            "deny" => Ok(Self::Deny),
            _ => Err(r#"expected "ask" or "deny"; a rule can only tighten a verdict"#),
        }
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        choice(generator, ["ask", "deny"])
    }
}

impl RuleSection {
    pub(super) fn validate(&self, source: &Source) -> Result<()> {
        let mut schemas = self.when.iter().chain(&self.unless);
        schemas.try_for_each(|schema| check_references(None, schema, source))
    }

    pub(super) fn is_literal(&self) -> bool {
        let mut schemas = self.when.iter().chain(&self.unless);
        self.tool
            .as_literal()
            .and(self.effect.text().as_literal())
            .is_some()
            && schemas.all(Tree::is_literal)
    }

    pub(super) async fn build(&self, expand: &Expander) -> Result<Rule> {
        let selector = expand.text(&self.tool).await?;
        let mut rule = match expand.value(&self.effect).await? {
            Effect::Ask => Rule::ask(selector),
            Effect::Deny => Rule::deny(selector),
        };
        if let Some(schema) = &self.when {
            rule = rule.when(schema.to_json(expand).await?);
        }
        if let Some(schema) = &self.unless {
            rule = rule.unless(schema.to_json(expand).await?);
        }
        Ok(rule)
    }
}

/// In a pattern, `${HOME}` could mean the variable or those very characters, and the wrong guess
/// would be a rule that silently never applies.
fn check_references(key: Option<&str>, tree: &Tree, source: &Source) -> Result<()> {
    match tree {
        Tree::Text(text) if key == Some("pattern") && text.as_literal().is_none() => {
            let problem = r"a rule's `pattern` takes no reference; to match `${`, write '\$\{'";
            Err(source.error_at(text.offset, problem))
        }
        Tree::Text(text) if text.can_change() => {
            let problem = "an error in a rule quotes it, so it takes \
                           nothing from a file or Vault";
            Err(source.error_at(text.offset, problem))
        }
        Tree::Text(_) | Tree::Scalar(_) => Ok(()),
        Tree::List(items) => items
            .iter()
            .try_for_each(|item| check_references(None, item, source)),
        Tree::Table(entries) => entries
            .iter()
            .try_for_each(|(key, value)| check_references(Some(key), value, source)),
    }
}
