//! What the whole policy says about one tool, and about one call to it.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::rule::ArgumentRule;
use super::{Decision, Layer};
use crate::{Error, Lock, ToolDefinition, ToolId, Verdict};

/// The layers of permissions over one agent, and the lock.
#[derive(Default)]
pub(crate) struct Policy {
    pub(crate) layers: Vec<Arc<Layer>>,
    pub(crate) lock: Option<Arc<Lock>>,
}

/// All that can be decided about a tool before its arguments are known.
pub(crate) struct Standing {
    pub(crate) decision: Decision,
    /// Whether it is denied for no other reason than that it differs from the lock.
    pub(crate) withheld: bool,
    /// The rules that could tighten `decision`, strictest first.
    rules: Box<[Arc<ArgumentRule>]>,
}

impl Policy {
    pub(crate) fn standing(&self, id: &ToolId, definition: &ToolDefinition) -> Standing {
        let mut decision = Decision::strictest(&self.layers, id);
        let lock = self
            .lock
            .as_ref()
            .filter(|_| decision.verdict != Verdict::Deny);
        let objection = lock.and_then(|lock| lock.objection(definition));
        if let Some(objection) = objection {
            tracing::warn!("`{}` is withheld: {objection}", id.name());
            decision = Decision {
                verdict: Verdict::Deny,
                rule: Some(objection.into()),
            };
        }
        let rules = self.layers.iter().flat_map(|layer| &layer.rules);
        let tighter = rules.filter(|rule| rule.decision.verdict > decision.verdict);
        let mut rules: Box<[_]> = tighter
            .filter(|rule| rule.selector.matches(id))
            .cloned()
            .collect();
        rules.sort_by_key(|rule| std::cmp::Reverse(rule.decision.verdict));
        Standing {
            decision,
            withheld: objection.is_some(),
            rules,
        }
    }
}

impl Standing {
    /// The decision for one call. It takes the arguments, parsed.
    pub(crate) fn decide(&self, arguments: &Value) -> &Decision {
        let rule = self.rules.iter().find(|rule| rule.applies(arguments));
        rule.map_or(&self.decision, |rule| &rule.decision)
    }
}

/// What the policy says about one call, from [`ToolSet::explain`](crate::ToolSet::explain). It
/// serialises as `{"verdict", "rule"}`.
#[derive(Debug, Clone, Serialize)]
pub struct Explanation {
    #[serde(flatten)]
    pub(crate) decision: Decision,
    #[serde(skip)]
    pub(crate) invalid_arguments: Option<Error>,
}

impl Explanation {
    /// Whether the call would run, need approval or be refused.
    pub fn verdict(&self) -> Verdict {
        self.decision.verdict
    }

    /// The selector or rule that decides it, and where that is written. There is none for a call
    /// that nothing restricts.
    pub fn rule(&self) -> Option<&str> {
        self.decision.rule.as_deref()
    }

    /// How the arguments fail the tool's own schema, which would stop the call before any rule.
    pub fn invalid_arguments(&self) -> Option<&Error> {
        self.invalid_arguments.as_ref()
    }
}
