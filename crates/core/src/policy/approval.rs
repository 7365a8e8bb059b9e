//! Asking someone whether a call may run.

use std::sync::Arc;

use async_trait::async_trait;

use crate::json::Duplicates;
use crate::limits::turn_for_tree;
use crate::{Json, ListedTool, Result, Run, ToolDefinition};

/// Decides calls whose verdict is [`Ask`](crate::Verdict::Ask).
///
/// It is asked last, about the arguments as they will be sent. An error, a panic or no answer
/// within the [limit](crate::Limits::approval_timeout) means that the call does not run.
///
/// Any `Fn(&ApprovalRequest) -> Approval` is an approver. Implement the trait for one that waits.
///
/// ```
/// use toolrack_core::{Approval, ApprovalRequest, Runtime};
///
/// let builder = Runtime::builder().approver(|request: &ApprovalRequest| {
///     match request.run().context().caller() {
///         Some("operations") => Approval::Approved,
///         _ => Approval::Denied("only operations may do this".into()),
///     }
/// });
/// ```
#[async_trait]
pub trait Approver: Send + Sync + 'static {
    /// Decides one call.
    async fn decide(&self, request: &ApprovalRequest) -> Result<Approval>;

    /// Who the audit trail says has decided.
    fn name(&self) -> &str {
        "approver"
    }
}

#[async_trait]
impl<F> Approver for F
where
    F: Fn(&ApprovalRequest) -> Approval + Send + Sync + 'static,
{
    async fn decide(&self, request: &ApprovalRequest) -> Result<Approval> {
        Ok(self(request))
    }
}

/// An [`Approver`]'s answer.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Approval {
    /// This one call may run.
    Approved,
    /// It may not, for this reason. The call fails with `PERMISSION_DENIED`.
    Denied(String),
    /// Nobody can say now. As with no approver, the request is left in the store, if there is one,
    /// and the call fails with `APPROVAL_REQUIRED`.
    Undecided,
}

/// A call that waits for an [`Approver`].
#[derive(Debug, Clone)]
pub struct ApprovalRequest {
    pub(crate) run: Run,
    pub(crate) tool: ListedTool,
    pub(crate) arguments: Json,
    pub(crate) rule: Arc<str>,
    /// Whether that is a flow.
    pub(crate) is_flow: bool,
}

impl ApprovalRequest {
    /// The agent, the caller and their context.
    pub fn run(&self) -> &Run {
        &self.run
    }

    /// The tool.
    pub fn definition(&self) -> &ToolDefinition {
        self.tool.definition()
    }

    /// The arguments, as they will be sent.
    pub fn arguments(&self) -> &Json {
        &self.arguments
    }

    /// The rule that asks, such as `permissions.ask: tool:send_*`.
    pub fn rule(&self) -> &str {
        &self.rule
    }

    /// The flow, rule or protected file that would ask about this call even if the tool were
    /// allowed. A yes for the whole tool must not cover such a call.
    pub async fn rule_on_arguments(&self) -> Result<Option<Arc<str>>> {
        if self.is_flow {
            return Ok(Some(Arc::clone(&self.rule)));
        }
        let _turn = turn_for_tree(&self.arguments).await;
        let tree = self.arguments.to_tree(Duplicates::Refuse)?;
        let files = self.run.services().protected_from(self.definition());
        let decision = match (self.tool.standing().rule_on(&tree), files) {
            (None, Some(files)) => files.decide(self.definition(), &tree.value).await,
            (decision, _) => decision.cloned(),
        };
        Ok(decision.and_then(|it| it.rule))
    }
}
