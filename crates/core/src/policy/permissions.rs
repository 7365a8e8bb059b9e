//! Allow, ask and deny lists, and the verdicts that follow from them.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::rule::ArgumentRule;
use super::selector::Selector;
use crate::{Result, Rule, ToolId};

/// What the policy says about a tool. A stricter verdict is the greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// Calls run.
    Allow,
    /// Each call needs an [`Approver`](crate::Approver)'s yes.
    Ask,
    /// The tool is neither listed nor callable.
    Deny,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny => "deny",
        })
    }
}

/// Lists of selectors that decide which tools may run.
///
/// A selector is a [`ToolId`] in which `*` stands for any run of characters within one segment:
/// `tool:get_*`, `plugin:mcp_*/read_*`. `plugin:*` is every plugin's tools.
///
/// Deny beats ask, and ask beats allow. With no `allow`, everything else is allowed; with one,
/// everything else is denied. A malformed selector fails the start, and one that matches no tool
/// is logged as a warning.
///
/// ```
/// use toolrack_core::Permissions;
///
/// let permissions = Permissions::new()
///     .allow("plugin:mcp_client/files__*")
///     .ask("plugin:mcp_client/files__write_*")
///     .deny("plugin:mcp_client/*__delete_*");
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Permissions {
    selectors: Vec<(Verdict, String)>,
    rules: Vec<Rule>,
}

impl Permissions {
    /// Permissions that allow everything.
    pub fn new() -> Self {
        Self::default()
    }

    /// Allows the tools that `selector` matches, and so denies those that nothing matches.
    pub fn allow(self, selector: impl Into<String>) -> Self {
        self.add(Verdict::Allow, selector.into())
    }

    /// Needs an approval for each call to the tools that `selector` matches.
    pub fn ask(self, selector: impl Into<String>) -> Self {
        self.add(Verdict::Ask, selector.into())
    }

    /// Hides and refuses the tools that `selector` matches.
    pub fn deny(self, selector: impl Into<String>) -> Self {
        self.add(Verdict::Deny, selector.into())
    }

    /// Tightens the verdict for some calls, by their arguments.
    pub fn rule(mut self, rule: Rule) -> Self {
        self.rules.push(rule);
        self
    }

    fn add(mut self, verdict: Verdict, selector: String) -> Self {
        self.selectors.push((verdict, selector));
        self
    }

    /// Adds to these lists, so that setting permissions twice never drops a `deny`.
    pub(crate) fn merge(&mut self, other: Self) {
        self.selectors.extend(other.selectors);
        self.rules.extend(other.rules);
    }
}

/// A verdict and the rule behind it, which is absent when nothing restricts the tool.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Decision {
    pub(crate) verdict: Verdict,
    pub(crate) rule: Option<Arc<str>>,
}

/// One set of [`Permissions`], checked. A tool must pass every layer over it.
#[derive(Debug)]
pub(crate) struct Layer {
    lines: Vec<(Selector, Decision)>,
    otherwise: Decision,
    pub(super) rules: Vec<Arc<ArgumentRule>>,
}

impl Layer {
    /// `place` names the lists in messages, as in `agents.researcher.permissions`.
    pub(crate) fn compile(permissions: &Permissions, place: &str) -> Result<Self> {
        let mut lines = Vec::new();
        for &(verdict, ref text) in &permissions.selectors {
            let selector = Selector::parse(text)
                .map_err(|error| error.context(format_args!("{place}.{verdict}")))?;
            let rule = Some(format!("{place}.{verdict}: {text}").into());
            lines.push((selector, Decision { verdict, rule }));
        }
        lines.sort_by_key(|(_, decision)| std::cmp::Reverse(decision.verdict));
        let has_allow_list = (lines.iter()).any(|(_, line)| line.verdict == Verdict::Allow);
        let otherwise = if has_allow_list {
            Decision {
                verdict: Verdict::Deny,
                rule: Some(format!("{place}.allow does not list it").into()),
            }
        } else {
            Decision::UNRESTRICTED
        };
        let rules = permissions.rules.iter().enumerate().map(|(index, rule)| {
            ArgumentRule::compile(rule, &format!("{place}.rules[{index}]")).map(Arc::new)
        });
        let rules = rules.collect::<Result<_>>()?;
        Ok(Self {
            lines,
            otherwise,
            rules,
        })
    }

    fn decide(&self, id: &ToolId) -> &Decision {
        let line = self.lines.iter().find(|(selector, _)| selector.matches(id));
        line.map_or(&self.otherwise, |(_, decision)| decision)
    }

    /// Warns of each selector that matches none of `ids`, since a typo in a `deny` fails open.
    pub(crate) fn warn_unmatched(&self, ids: &[ToolId]) {
        let lines = self
            .lines
            .iter()
            .map(|(selector, decision)| (selector, decision));
        let rules = self
            .rules
            .iter()
            .map(|rule| (&rule.selector, &rule.decision));
        for (selector, decision) in lines.chain(rules) {
            if !ids.iter().any(|id| selector.matches(id)) {
                tracing::warn!(
                    target: "toolrack_core::selectors",
                    "a selector matches no tool: {}",
                    decision.rule.as_deref().unwrap_or(selector.as_str()),
                );
            }
        }
    }
}

impl Decision {
    const UNRESTRICTED: Self = Self {
        verdict: Verdict::Allow,
        rule: None,
    };

    /// The strictest of the layers' decisions; of equals, the first that has a rule.
    pub(crate) fn strictest(layers: &[Arc<Layer>], id: &ToolId) -> Self {
        let decisions = layers.iter().rev().map(|layer| layer.decide(id));
        decisions
            .max_by_key(|decision| (decision.verdict, decision.rule.is_some()))
            .map_or(Self::UNRESTRICTED, Self::clone)
    }
}
