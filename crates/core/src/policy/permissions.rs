//! Allow, ask and deny lists, and the verdicts that follow from them.

use std::collections::HashSet;
use std::fmt;

use serde::Serialize;

use crate::{Budget, Flow, Rule};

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

impl Verdict {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny => "deny",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Lists of selectors that decide which tools may run.
///
/// A selector is a server's tool by name, as in `files__read_*`, or any tool by its
/// [id](crate::ToolId), as in `tool:get_*` or `plugin:*`. A `*` stands for any run of characters
/// within one segment.
///
/// Deny beats ask, and ask beats allow. With no `allow`, everything else is allowed; with one,
/// everything else is denied. Any other selector that misses the server or the tool that it
/// names fails with `INVALID_PERMISSION`, unless it ends in `?`.
///
/// ```
/// use toolrack_core::Permissions;
///
/// let permissions = Permissions::new()
///     .allow("files__*")
///     .ask("files__write_*")
///     .deny("*__delete_*");
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Permissions {
    pub(super) selectors: Vec<(Verdict, String)>,
    pub(super) rules: Vec<Rule>,
    pub(super) flows: Vec<Flow>,
    pub(super) budgets: Vec<Budget>,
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

    /// Tightens the verdict for some calls, by the calls that came before.
    pub fn flow(mut self, flow: Flow) -> Self {
        self.flows.push(flow);
        self
    }

    /// Caps how often each caller calls some tools.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.budgets.push(budget);
        self
    }

    fn add(mut self, verdict: Verdict, selector: String) -> Self {
        self.selectors.push((verdict, selector));
        self
    }

    /// Adds all of `other` to these.
    pub fn merge(&mut self, other: Self) {
        self.selectors.extend(other.selectors);
        self.rules.extend(other.rules);
        self.flows.extend(other.flows);
        self.budgets.extend(other.budgets);
    }

    /// Whether it has every restriction of `other`, and the same `allow`.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.selector_set(), other.selector_set());
        let has_allow = theirs.iter().any(|it| it.0 == Verdict::Allow);
        let allows_more = || ours.difference(&theirs).any(|it| it.0 == Verdict::Allow);
        theirs.is_subset(&ours)
            && !(has_allow && allows_more())
            && other.rules.iter().all(|rule| self.rules.contains(rule))
            && other.flows.iter().all(|flow| self.flows.contains(flow))
            && other.budgets.iter().all(|it| self.budgets.contains(it))
    }

    fn selector_set(&self) -> HashSet<&(Verdict, String)> {
        self.selectors.iter().collect()
    }
}
