//! What the whole policy says about one tool, and about one call to it.

use std::cmp::Reverse;
use std::sync::Arc;

use super::budget::BudgetRule;
use super::flow::FlowRule;
use super::layer::Role;
use super::rule::ArgumentRule;
use super::{Decision, Layer, uri};
use crate::json::Tree;
use crate::{Error, ErrorKind, Lock, RunKind, ToolDefinition, ToolId, Verdict};

/// The layers of permissions over one agent, and the lock.
#[derive(Clone, Default)]
pub(crate) struct Policy {
    pub(crate) top_level: Option<Arc<Layer>>,
    pub(crate) agent: Option<Arc<Layer>>,
    /// What [`Runtime::restrict`](crate::Runtime::restrict) has added, and whether to the agent's.
    pub(crate) further: Arc<[(Arc<Layer>, bool)]>,
    pub(crate) lock: Option<Arc<Lock>>,
}

/// On what ground an entry is put to the permissions. A `deny`, an `ask` or a rule holds on any.
#[derive(PartialEq)]
pub(crate) enum Basis {
    /// The lists as they are written.
    Selectors,
    /// An agent that is offered to callers, which needs no entry in the agent's own `allow`.
    OfferedAgent,
    /// A prompt or resource of a server whose tools are all open. It needs an entry only in an
    /// `allow` that has some of its kind.
    OpenServer,
    /// A link that the caller was given, or its tool's page. It needs an entry only in an `allow`
    /// that has some of its server's resources.
    OwnLink,
    /// It is denied, for this reason.
    HeldBack(String),
}

/// All that can be decided about a tool before its arguments are known.
pub(crate) struct Standing {
    pub(crate) decision: Decision,
    /// Why it is denied, if the permissions as they are written would let it run.
    pub(crate) withheld: Option<Error>,
    /// Whether a lock holds its calls to the definition as it is listed.
    pub(crate) is_locked: bool,
    /// The rules that are as strict as `decision` or more, strictest first.
    rules: Vec<Arc<ArgumentRule>>,
    /// The same for flows.
    pub(crate) flows: Vec<Arc<FlowRule>>,
    pub(crate) budgets: Vec<Arc<BudgetRule>>,
}

impl Policy {
    /// The layers whose mistakes withhold tools.
    pub(crate) fn checked_layers(&self) -> impl Iterator<Item = &Layer> {
        self.top_level.iter().chain(&self.agent).map(Arc::as_ref)
    }

    pub(crate) fn layers(&self) -> impl Iterator<Item = &Layer> {
        self.levels().map(|(layer, _)| layer)
    }

    /// This policy, with the layers that are the own of `other`'s agent too.
    pub(crate) fn and_own_of(self, other: &Self) -> Self {
        let own = other.agent.iter().map(|layer| (Arc::clone(layer), true));
        let own = own.chain(other.further.iter().filter(|it| it.1).cloned());
        Self {
            further: self.further.iter().cloned().chain(own).collect(),
            ..self
        }
    }

    /// Each layer, and whether it is the agent's own.
    fn levels(&self) -> impl Iterator<Item = (&Layer, bool)> {
        let top_level = self.top_level.iter().map(|layer| (&**layer, false));
        let own = self.agent.iter().map(|layer| (&**layer, true));
        let further = self
            .further
            .iter()
            .map(|(layer, is_own)| (&**layer, *is_own));
        top_level.chain(own).chain(further)
    }

    /// `mistake` is one in the permissions, which may have been meant to stop this tool.
    pub(crate) fn standing(
        &self,
        id: &ToolId,
        definition: &ToolDefinition,
        basis: &Basis,
        mistake: Option<&Error>,
    ) -> Standing {
        let mut standing = self.permitted(id, definition, basis);
        if standing.decision.verdict == Verdict::Deny || id.kind() == RunKind::Resource {
            return standing;
        }
        let withheld = format!("`{}` is withheld", id.name());
        let objection = || self.lock.as_ref()?.objection(definition);
        if let Some(mistake) = mistake {
            let text = mistake.to_string();
            let summary = text.lines().next().unwrap_or_default();
            standing.decision = Decision::new(Verdict::Deny, summary);
            standing.withheld = Some(mistake.clone().context(withheld));
        } else if let Some(objection) = objection() {
            tracing::warn!("{withheld}: {objection}");
            let message = format!("{withheld}: {objection}; review the change, and lock it again");
            standing.decision = Decision::new(Verdict::Deny, objection);
            standing.withheld = Some(Error::new(ErrorKind::DefinitionChanged, message));
        }
        standing
    }

    /// The strictest of the layers' decisions holds; of equals, the first that has a rule.
    fn permitted(&self, id: &ToolId, definition: &ToolDefinition, basis: &Basis) -> Standing {
        let kind = id.kind();
        let base = match (basis, definition.asked_by()) {
            (Basis::HeldBack(reason), _) => Decision::new(Verdict::Deny, &**reason),
            _ if kind == RunKind::Resource && self.cannot_judge(id, definition.server()) => {
                Decision::new(
                    Verdict::Deny,
                    "no selector can judge a URI with `..` or an odd host",
                )
            }
            (_, Some(setting)) => Decision::new(Verdict::Ask, Arc::clone(setting)),
            (_, None) => Decision::UNRESTRICTED,
        };
        let (mut decision, mut rules) = (&base, Vec::new());
        let (mut flows, mut budgets) = (Vec::new(), Vec::new());
        let strictness = |decision: &Decision| (decision.verdict, decision.rule.is_some());
        for (layer, is_agents) in self.levels() {
            let mut allowed = layer.entries_for(kind);
            let is_exempt = match basis {
                Basis::OfferedAgent => is_agents,
                Basis::OpenServer => allowed.all(|it| it.decision.verdict != Verdict::Allow),
                Basis::OwnLink => allowed.all(|it| {
                    let server = it.selector.server();
                    it.decision.verdict != Verdict::Allow
                        || server.is_some() && server != definition.server()
                }),
                _ => false,
            };
            let mut listed = None;
            for place in layer.matching(id, Some(definition)) {
                let entry = &layer.entries[place];
                match &entry.role {
                    Role::Listed => listed = listed.or(Some(entry)),
                    Role::Rule(rule) => rules.push(Arc::clone(rule)),
                    Role::Flow(flow) => flows.push(Arc::clone(flow)),
                    Role::Budget(budget) => budgets.push(Arc::clone(budget)),
                    Role::After => {}
                }
            }
            let own = match listed {
                Some(entry) => &entry.decision,
                None if is_exempt => continue,
                None => &layer.otherwise,
            };
            if strictness(own) > strictness(decision) {
                decision = own;
            }
        }
        rules.retain(|rule| rule.decision.verdict >= decision.verdict);
        rules.sort_by_key(|rule| Reverse(rule.decision.verdict));
        flows.retain(|flow| flow.verdict >= decision.verdict);
        flows.sort_by_key(|flow| Reverse(flow.verdict));
        // Budgets that count the same calls share their records, and the smallest holds.
        budgets.sort_by(|a, b| (&a.counter, a.calls).cmp(&(&b.counter, b.calls)));
        budgets.dedup_by(|a, b| a.counter == b.counter);
        Standing {
            decision: decision.clone(),
            withheld: None,
            is_locked: self.lock.is_some()
                && definition.server().is_some()
                && kind != RunKind::Resource,
            rules,
            flows,
            budgets,
        }
    }

    fn cannot_judge(&self, resource: &ToolId, server: Option<&str>) -> bool {
        let mut selectors = self
            .layers()
            .flat_map(|it| it.entries_for(RunKind::Resource));
        selectors.any(|it| it.selector.server().is_none_or(|it| Some(it) == server))
            && uri::is_unclear(resource.as_str())
    }
}

impl Standing {
    /// Whether every call runs at once, flows and budgets aside.
    pub(crate) fn is_open(&self) -> bool {
        self.decision.verdict == Verdict::Allow && self.rules.is_empty()
    }

    /// It is open, whatever the conversation has read.
    pub(crate) fn is_always_open(&self) -> bool {
        self.is_open() && self.flows.is_empty()
    }

    /// The decision for one call.
    pub(crate) fn decide(&self, arguments: &Tree) -> &Decision {
        let rules = self.rules.iter().filter(|_| self.withheld.is_none());
        let mut stricter = rules.filter(|rule| rule.decision.verdict > self.decision.verdict);
        let rule = stricter.find(|rule| rule.applies(arguments));
        rule.map_or(&self.decision, |rule| &rule.decision)
    }

    /// The strictest rule that applies to `arguments`, even if the lists already say as much.
    pub(crate) fn rule_on(&self, arguments: &Tree) -> Option<&Decision> {
        let rule = self.rules.iter().find(|rule| rule.applies(arguments));
        rule.map(|rule| &rule.decision)
    }
}
