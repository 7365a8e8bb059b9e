//! `[permissions]`, at the top level and under an agent.

use schemars::JsonSchema;
use serde::Deserialize;
use toolrack_core::{Agent, Error, ErrorKind, Permissions, Result, Runtime};

use super::budget::BudgetSection;
use super::flow::FlowSection;
use super::rule::RuleSection;
use crate::file::{Located, Source};
use crate::text::{Expander, Text};

/// Selectors and rules. A server's tool is selected by its name, `SERVER__TOOL`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Permissions")]
pub(crate) struct PermissionsSection {
    /// Selectors of the tools that may be called. Default: all.
    allow: Option<Located<Vec<Text>>>,
    /// Selectors of the tools whose calls need approval. Default: `[]`.
    ask: Vec<Text>,
    /// Selectors of the tools that may not be called. Default: `[]`.
    deny: Vec<Text>,
    /// Rules that tighten the verdict for some calls, by their arguments. Default: `[]`.
    rules: Vec<Located<RuleSection>>,
    /// Rules that tighten the verdict, by the calls that came before. Default: `[]`.
    flows: Vec<Located<FlowSection>>,
    /// Caps on each caller's calls in a period. Default: `[]`.
    budgets: Vec<Located<BudgetSection>>,
}

impl PermissionsSection {
    pub(crate) fn validate(&self, source: &Source) -> Result<()> {
        if let Some(allow) = self.allow.as_ref().filter(|allow| allow.value.is_empty()) {
            let problem = "`allow` is empty, which could mean all tools or none; for all, remove \
                           it, and for none of any server, write `deny = [\"*__*\"]`";
            let message = format!("{}: {problem}", source.place(allow.offset));
            return Err(Error::new(ErrorKind::InvalidPermission, message));
        }
        self.rules
            .iter()
            .try_for_each(|rule| rule.value.validate(source))
    }

    /// What can be applied of a file that nobody has reloaded. Whoever edited it could read a secret
    /// through a reference.
    pub(crate) fn without_references(&self) -> Self {
        let is_literal = |text: &Text| text.as_literal().is_some();
        let mut section = self.clone();
        section.allow.take_if(|it| !it.value.iter().all(is_literal));
        section.ask.retain(is_literal);
        section.deny.retain(is_literal);
        section.rules.retain(|rule| rule.value.is_literal());
        section.flows.retain(|flow| flow.value.is_literal());
        section.budgets.retain(|budget| budget.value.is_literal());
        section
    }

    /// Whether a tool has to be named in `allow` to be called.
    pub(crate) fn has_allow_list(&self) -> bool {
        self.allow.is_some()
    }

    /// `agent` is the one whose permissions these are, if they are not the top level's.
    pub(crate) async fn build(
        &self,
        agent: Option<&str>,
        expand: &Expander,
    ) -> Result<Permissions> {
        let allow = self.allow.as_ref().map_or(&[][..], |allow| &allow.value);
        let allow = expand.list(allow).await?.into_iter();
        let ask = expand.list(&self.ask).await?.into_iter();
        let deny = expand.list(&self.deny).await?.into_iter();
        let permissions = self.tables(agent, expand).await?;
        let permissions = allow.fold(permissions, Permissions::allow);
        let permissions = ask.fold(permissions, Permissions::ask);
        Ok(deny.fold(permissions, Permissions::deny))
    }

    /// The rules, flows and budgets. Core would refuse a bad one at the start, but it cannot know
    /// the line.
    async fn tables(&self, agent: Option<&str>, expand: &Expander) -> Result<Permissions> {
        let (mut tables, none) = (Vec::new(), Permissions::new);
        for rule in &self.rules {
            tables.push((rule.offset, none().rule(rule.value.build(expand).await?)));
        }
        for flow in &self.flows {
            tables.push((flow.offset, none().flow(flow.value.build(expand).await?)));
        }
        for it in &self.budgets {
            tables.push((it.offset, none().budget(it.value.build(expand).await?)));
        }
        let mut all = none();
        tables.iter().for_each(|(_, it)| all.merge(it.clone()));
        if !tables.is_empty()
            && let Err(error) = compile(agent, all.clone()).await
        {
            for (offset, table) in tables {
                if compile(None, table).await.is_err() {
                    return Err(error.context(expand.source.place(offset)));
                }
            }
            return Err(error);
        }
        Ok(all)
    }
}

/// A runtime with no plugins starts nothing, and only checks what it is given.
async fn compile(agent: Option<&str>, permissions: Permissions) -> Result<()> {
    let builder = match agent {
        Some(name) => Runtime::builder().agent(Agent::new(name).permissions(permissions)),
        None => Runtime::builder().permissions(permissions),
    };
    builder.start().await.map(drop)
}
