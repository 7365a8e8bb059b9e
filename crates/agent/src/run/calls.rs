//! Makes the calls of one step.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use serde_json::Value;
use toolrack_core::text::clean_name;
use toolrack_core::{
    Approval, ApprovalRequest, ApprovalState, Approvals, CallContext, Error, ErrorKind, Handle,
    Json, Output, Result, RunSpec, StoredApproval, ToolSet, Verdict,
};

use super::reporter::Reporter;
use super::stand_in::Passed;
use super::toolbox::{Resolved, Toolbox};
use super::{Handover, Slot, State};
use crate::{RunEventKind, ToolUse};

const UNANSWERED: &str = "The application has given no result; the call may have run.";

pub(super) struct Calls<'a> {
    pub(super) handle: &'a Handle,
    pub(super) tools: &'a ToolSet,
    pub(super) reporter: &'a Reporter,
    pub(super) toolbox: &'a Toolbox,
    pub(super) context: &'a CallContext,
}

impl Calls<'_> {
    /// Takes each call as far as it goes: to its result, or to an approval that it waits for.
    pub(super) async fn make(&self, calls: &mut [(ToolUse, Slot)], max_concurrent: usize) {
        let mut running = FuturesUnordered::new();
        for (call, slot) in calls {
            if running.len() >= max_concurrent.max(1) {
                running.next().await;
            }
            running.push(async move {
                *slot = self.advance(call, std::mem::replace(slot, Slot::Due)).await;
            });
        }
        while running.next().await.is_some() {}
    }

    /// Hands the caller its own calls. That comes last, so that a run never waits both for the
    /// caller and for an approval.
    pub(super) async fn tell_caller(&self, calls: &mut [(ToolUse, Slot)]) {
        for (call, slot) in calls {
            let Slot::Cleared { tool, arguments } = slot else {
                continue;
            };
            let (tool, arguments) = (tool.clone(), arguments.clone());
            // Someone else has resumed the run, or the caller has dropped the tool.
            if !self.toolbox.is_callers(&tool) {
                *slot = self.end_untold(call, &tool, Err(gone(&tool))).await;
                continue;
            }
            self.announce(call, &tool, &Ok(arguments.clone())).await;
            *slot = Slot::Callers {
                tool,
                arguments,
                result: None,
            };
        }
    }

    async fn announce(&self, call: &ToolUse, tool: &str, arguments: &Result<Json>) {
        let as_written = |_| Value::from(call.arguments()).into();
        let event = RunEventKind::ToolCall {
            call_id: call.id().to_owned(),
            tool: tool.to_owned(),
            arguments: arguments.clone().unwrap_or_else(as_written),
        };
        self.reporter.tell(event).await;
    }

    async fn advance(&self, call: &ToolUse, slot: Slot) -> Slot {
        let Resolved { tool, arguments } = self.toolbox.resolve(call).await;
        let mut resumed = None;
        match slot {
            Slot::Done(_) | Slot::Cleared { .. } => return slot,
            // A caller that hears of a call to its own tool may well make it.
            Slot::Due if self.toolbox.is_callers(&tool) => {}
            Slot::Due => self.announce(call, &tool, &arguments).await,
            Slot::Callers {
                tool,
                arguments,
                result,
            } => {
                let result = result.unwrap_or_else(|| Output::error(UNANSWERED));
                let context = self.context.clone().with_call_id(call.id());
                let spec = RunSpec::callers_tool(&clean_name(&tool)).context(context);
                let given = |_, _| std::future::ready(Ok(result.clone()));
                let result = self.tools.run(spec, arguments, given).await;
                return self.end_untold(call, &tool, result).await;
            }
            Slot::Waiting { approval: None, .. } => {
                let message =
                    format!("the call to `{tool}` was not approved: the approval expired");
                let expired = Error::new(ErrorKind::PermissionDenied, message);
                return self.end(call, tool, Err(expired)).await;
            }
            Slot::Waiting {
                approval: Some(approval),
                ..
            } if self.would_pass_denial(&tool, &approval).await => {
                let id = approval.id();
                let message =
                    format!("the call to `{tool}` was not approved: the approval {id} was denied");
                let denied = Error::new(ErrorKind::PermissionDenied, message);
                return self.end(call, tool, Err(denied)).await;
            }
            // The call path finds the decision, spends it and audits it.
            Slot::Waiting { .. } => {}
            Slot::Nested { tool_id, run } => {
                if self.id_of(&tool).as_ref() != Some(&tool_id) {
                    let gone = gone(&tool);
                    return self.end(call, tool, Err(gone)).await;
                }
                resumed = Some(*run);
            }
        }

        let tool_id = self.id_of(&tool).unwrap_or_default();
        let (context, handover) = self.context_for(call, resumed);
        let passed = Passed::for_call(call.id());
        let context = context.with_extension(Arc::clone(&passed));
        let result = match arguments {
            Ok(arguments) => self.toolbox.call(&tool, arguments, context).await,
            Err(error) => Err(error),
        };
        if let Some((tool, arguments)) = passed.take().filter(|_| result.is_ok()) {
            return Slot::Cleared { tool, arguments };
        }
        // A call that was approved and could not be sent has kept its approval, and waits again.
        if let Err(error) = &result
            && (error.kind() == ErrorKind::ApprovalRequired
                || error.approval_id().is_some() && error.kind() != ErrorKind::PermissionDenied)
        {
            if let Some(run) = handover.suspended.lock().take() {
                return Slot::Nested {
                    tool_id,
                    run: Box::new(run),
                };
            }
            if let Some(approval) = self.own_approval(call, error).await {
                let approval_id = approval.id().to_owned();
                if error.kind() != ErrorKind::ApprovalRequired {
                    tracing::warn!(?error, "the run is kept; resume it with {approval_id}");
                }
                return Slot::Waiting {
                    approval_id,
                    approval: Some(Box::new(approval)),
                };
            }
        }
        self.end(call, tool, result).await
    }

    /// The call path looks for a decision only where the policy asks for one, and the policy may
    /// have changed while the run waited.
    async fn would_pass_denial(&self, tool: &str, approval: &StoredApproval) -> bool {
        let arguments = approval.arguments().clone();
        let explained = async {
            let tools = self.toolbox.set_of(tool)?;
            tools.explain_with(tool, arguments, self.context).await
        };
        approval.state() == ApprovalState::Denied
            && match explained.await {
                Ok(now) => now.verdict() == Verdict::Allow,
                Err(error) => error.kind() == ErrorKind::StoreUnavailable,
            }
    }

    fn id_of(&self, tool: &str) -> Option<String> {
        Some(self.tools.list().get(tool)?.id().to_string())
    }

    fn context_for(&self, call: &ToolUse, resumed: Option<State>) -> (CallContext, Arc<Handover>) {
        let mut context = self.context.clone().with_call_id(call.id());
        if resumed.is_some() {
            // If this call needed approval, it had it before the nested run began. The yes goes no
            // further: not to that run's calls, nor to any that a hook makes with this context.
            let id = call.id().to_owned();
            context = context.with_approver(move |request: &ApprovalRequest| {
                match request.run().context().call_id() == Some(&id) {
                    true => Approval::Approved,
                    false => Approval::Undecided,
                }
            });
        }
        let handover = Arc::new(Handover {
            call_id: call.id().to_owned(),
            context: self.context.clone(),
            resumed,
            suspended: Mutex::new(None),
        });
        (context.with_extension(Arc::clone(&handover)), handover)
    }

    /// The approval that stopped this very call. One that stopped something inside the tool does
    /// not count: the tool has begun, and calling it again would repeat its work.
    async fn own_approval(&self, call: &ToolUse, error: &Error) -> Option<StoredApproval> {
        let approvals = Approvals::new(self.handle.store()?);
        let approval = approvals.get(error.approval_id()?).await.ok()?;
        let is_ours =
            approval.run_id() == self.context.run_id() && approval.call_id() == Some(call.id());
        is_ours.then_some(approval)
    }

    /// What the model reads, it may repeat to the caller.
    fn for_reader(&self, result: Result<Output>) -> Result<Output> {
        match self.context.caller() {
            Some(_) => result.map_err(Error::for_remote_caller),
            None => result,
        }
    }

    async fn end_untold(&self, call: &ToolUse, tool: &str, result: Result<Output>) -> Slot {
        let result = self.for_reader(result);
        Slot::Done(self.toolbox.show(call, tool, &result, self.context).await)
    }

    async fn end(&self, call: &ToolUse, tool: String, result: Result<Output>) -> Slot {
        if self.toolbox.is_callers(&tool) {
            return self.end_untold(call, &tool, result).await;
        }
        let result = self.for_reader(result);
        let seen = self.toolbox.show(call, &tool, &result, self.context).await;
        let call_id = call.id().to_owned();
        self.reporter
            .tell(RunEventKind::ToolResult {
                call_id,
                tool,
                result,
            })
            .await;
        Slot::Done(seen)
    }
}

fn gone(tool: &str) -> Error {
    let message = format!("`{tool}` did not finish: it is no longer on offer");
    Error::new(ErrorKind::ToolNotFound, message)
}
