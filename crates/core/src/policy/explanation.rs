//! What the policy would say about a call.

use serde::Serialize;

use super::Decision;
use crate::{Allowance, Error, Verdict};

/// What the policy says about one call, from [`ToolSet::explain`](crate::ToolSet::explain). It
/// serialises as `{"verdict", "rule"}`, with `flows` and `budgets` if it has any.
#[derive(Debug, Clone, Serialize)]
pub struct Explanation {
    #[serde(flatten)]
    pub(crate) decision: Decision,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) flows: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) budgets: Vec<Allowance>,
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

    /// The [flows](crate::Flow) that could make the verdict stricter.
    pub fn flows(&self) -> &[String] {
        &self.flows
    }

    /// What the caller has left of each [budget](crate::Budget) on the tool. Only
    /// [`explain_with`](crate::ToolSet::explain_with) looks that up.
    pub fn budgets(&self) -> &[Allowance] {
        &self.budgets
    }

    /// How the arguments fail the tool's own schema, which would stop the call before any rule.
    pub fn invalid_arguments(&self) -> Option<&Error> {
        self.invalid_arguments.as_ref()
    }
}
