//! One set of permissions, checked and indexed.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde::Serialize;

use super::budget::BudgetRule;
use super::flow::FlowRule;
use super::rule::ArgumentRule;
use super::selector::Selector;
use super::uri;
use crate::text::Patterns;
use crate::{Permissions, Result, RunKind, ToolDefinition, ToolId, Verdict};

/// A verdict and the rule behind it, which is absent when nothing restricts the tool.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Decision {
    pub(crate) verdict: Verdict,
    pub(crate) rule: Option<Arc<str>>,
    #[serde(skip)]
    pub(crate) is_flow: bool,
}

impl Decision {
    pub(super) const UNRESTRICTED: Self = Self {
        verdict: Verdict::Allow,
        rule: None,
        is_flow: false,
    };

    pub(super) fn new(verdict: Verdict, rule: impl Into<Arc<str>>) -> Self {
        Self {
            verdict,
            rule: Some(rule.into()),
            is_flow: false,
        }
    }
}

/// A selector, wherever it is written.
#[derive(Debug)]
pub(super) struct Entry {
    pub(super) selector: Selector,
    /// Outside the lists and rules, this only says that it restricts, and where it is written.
    pub(super) decision: Decision,
    pub(super) role: Role,
    /// Whether it matches one of the program's own tools. The start finds that out.
    pub(super) has_own_tool: AtomicBool,
}

/// What a selector is written for.
#[derive(Debug)]
pub(super) enum Role {
    /// It is in `allow`, `ask` or `deny`.
    Listed,
    Rule(Arc<ArgumentRule>),
    Flow(Arc<FlowRule>),
    /// A flow waits for it.
    After,
    Budget(Arc<BudgetRule>),
}

impl Entry {
    fn new(selector: Selector, decision: Decision, role: Role) -> Self {
        Self {
            selector,
            decision,
            role,
            has_own_tool: AtomicBool::new(false),
        }
    }

    /// Whether a tool is left open if this misses it, and nobody has said that it may.
    pub(super) fn must_match(&self) -> bool {
        self.decision.verdict != Verdict::Allow && !self.selector.is_optional
    }

    fn pattern(&self) -> String {
        match self.decision.verdict {
            Verdict::Allow if self.selector.is_for_resources() => {
                uri::plain(&self.selector.pattern)
            }
            _ => self.selector.restricting_pattern(),
        }
    }

    /// Where and how it is written.
    pub(super) fn source(&self) -> &str {
        self.decision.rule.as_deref().unwrap_or_default()
    }
}

/// A tool must pass every layer over it.
#[derive(Debug)]
pub(crate) struct Layer {
    /// Strictest first.
    pub(super) entries: Vec<Entry>,
    patterns: Patterns,
    /// The places of the entries for prompts and resources.
    beyond_tools: Vec<usize>,
    pub(super) otherwise: Decision,
}

impl Layer {
    /// `place` names the lists in messages, as in `agents.researcher.permissions`.
    pub(crate) fn compile(permissions: &Permissions, place: &str) -> Result<Self> {
        let mut entries = Vec::new();
        for &(verdict, ref text) in &permissions.selectors {
            let place = format!("{place}.{verdict}");
            let selector = Selector::parse(text).map_err(|error| error.context(&place))?;
            let decision = Decision::new(verdict, format!("{place}: {text}"));
            entries.push(Entry::new(selector, decision, Role::Listed));
        }
        for (index, rule) in permissions.rules.iter().enumerate() {
            let (selector, rule) = ArgumentRule::compile(rule, &format!("{place}.rules[{index}]"))?;
            let decision = rule.decision.clone();
            entries.push(Entry::new(selector, decision, Role::Rule(rule.into())));
        }
        for (index, flow) in permissions.flows.iter().enumerate() {
            let place = format!("{place}.flows[{index}]");
            let (selector, flow) = FlowRule::compile(flow, &place)?;
            for after in &flow.after {
                let source = format!("{place}.after: {}", after.written);
                let decision = Decision::new(flow.verdict, source);
                entries.push(Entry::new(after.selector.clone(), decision, Role::After));
            }
            let flow = Arc::new(flow);
            // A URI or a prompt's arguments can carry data out too.
            for rest in selector.rest_of_servers() {
                let decision = Decision::new(flow.verdict, format!("{place}: {rest}"));
                entries.push(Entry::new(rest, decision, Role::Flow(Arc::clone(&flow))));
            }
            let decision = Decision::new(flow.verdict, &*flow.source);
            entries.push(Entry::new(selector, decision, Role::Flow(flow)));
        }
        for (index, budget) in permissions.budgets.iter().enumerate() {
            let (selector, budget) = BudgetRule::compile(budget, place, index)?;
            let decision = Decision::new(Verdict::Deny, &*budget.source);
            entries.push(Entry::new(selector, decision, Role::Budget(budget.into())));
        }
        entries.sort_by_key(|entry| Reverse(entry.decision.verdict));
        let otherwise = match entries.last().map(|entry| entry.decision.verdict) {
            Some(Verdict::Allow) => {
                Decision::new(Verdict::Deny, format!("{place}.allow does not list it"))
            }
            _ => Decision::UNRESTRICTED,
        };
        let is_beyond_tools = |&place: &usize| entries[place].selector.kind() != RunKind::Tool;
        Ok(Self {
            beyond_tools: (0..entries.len()).filter(is_beyond_tools).collect(),
            patterns: Patterns::new(entries.iter().map(Entry::pattern)),
            entries,
            otherwise,
        })
    }

    /// The places in `entries` of those that match a tool. What restricts it also matches the name
    /// that it was renamed from, and what restricts a resource matches its likenesses.
    pub(super) fn matching(&self, id: &ToolId, definition: Option<&ToolDefinition>) -> Vec<usize> {
        if id.kind() == RunKind::Resource {
            // Working out its spellings would be most of a read's cost.
            if self.entries_for(RunKind::Resource).next().is_none() {
                return Vec::new();
            }
            let plain = uri::plain(id.as_str());
            return self.matching_any(&plain, uri::likenesses(&plain));
        }
        let former = definition.and_then(ToolDefinition::former_name);
        self.matching_any(id.as_str(), former.map(|it| id.with_name(it).to_string()))
    }

    fn matching_any(&self, id: &str, others: impl IntoIterator<Item = String>) -> Vec<usize> {
        let mut places = self.patterns.matching(id);
        for other in others {
            let restricts = |&place: &usize| self.entries[place].decision.verdict != Verdict::Allow;
            places.extend(self.patterns.matching(&other).into_iter().filter(restricts));
            places.sort_unstable();
            places.dedup();
        }
        places
    }

    pub(super) fn flows(&self) -> impl Iterator<Item = &FlowRule> {
        self.entries.iter().filter_map(|entry| match &entry.role {
            Role::Flow(flow) => Some(&**flow),
            _ => None,
        })
    }

    /// The entries for prompts, or for resources.
    pub(super) fn entries_for(&self, kind: RunKind) -> impl Iterator<Item = &Entry> {
        let others = self.beyond_tools.iter().map(|&place| &self.entries[place]);
        others.filter(move |entry| entry.selector.kind() == kind)
    }
}
