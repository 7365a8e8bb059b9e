//! The one path that every tool call takes.

use std::pin::pin;
use std::sync::Arc;

use humantime::format_duration;
use serde_json::Value;
use tracing::field::Empty;
use tracing::{Instrument, Span};

use super::chain::{Chain, Prepared};
use super::record::CallRecord;
use super::{Scope, consent, shielded};
use crate::audit::Trail;
use crate::error::{excerpt, suggestion};
use crate::json::Duplicates;
use crate::limits::within;
use crate::policy::Decision;
use crate::tool::invalid_arguments;
use crate::{
    ApprovalRequest, CallContext, Error, ErrorKind, Explanation, Json, ListedTool, Origin, Output,
    Result, Run, RunKind, ToolCall, ToolId, ToolList, Verdict,
};

pub(crate) async fn call(
    scope: &Arc<Scope>,
    list: ToolList,
    name: &str,
    arguments: Json,
    context: CallContext,
) -> Result<Output> {
    let found = list
        .find(name)
        .cloned()
        .ok_or_else(|| not_found(&list, name));
    // A long call must not keep a replaced list alive.
    drop(list);
    let id = match &found {
        Ok(tool) => tool.id().clone(),
        Err(_) => ToolId::new(&Origin::Tool, &excerpt(name)),
    };
    let run = Run::new(scope, RunKind::Tool, id, found.clone().ok(), context);
    let span = CallSpan::start(&run);

    let mut record = CallRecord::open(&run, &arguments);
    let trail = record.trail.as_deref_mut();
    let steps = async { checked_call(&run, &found?, arguments, trail).await };
    let guarded = shielded(Culprit(&run), steps).instrument(span.0.clone());
    let outcome = scope.services.lifecycle.admit(&run, pin!(guarded)).await;
    span.end(&outcome);
    record.close(&outcome);
    outcome
}

/// The call's span. If it is dropped before it has ended, the call was cancelled.
struct CallSpan(Span);

impl CallSpan {
    fn start(run: &Run) -> Self {
        let span = tracing::info_span!(
            "tool_call",
            tool = run.id().name(),
            agent = run.agent(),
            call = run.serial(),
            otel.status_code = Empty,
            "error.type" = Empty,
        );
        // With no span around the call, its `_meta` is all that can name a parent.
        if !span.is_disabled()
            && let Some((propagator, meta)) = run.propagator().zip(run.context().meta())
            && Span::current().is_none()
        {
            propagator.extract(meta, &span);
        }
        Self(span)
    }

    fn end(mut self, outcome: &Result<Output>) {
        if self.0.is_disabled() {
            return;
        }
        match outcome {
            Ok(output) if output.is_error() => self.fail(ErrorKind::ToolError),
            Ok(_) => {}
            Err(error) => self.fail(error.kind()),
        }
        self.0 = Span::none();
    }

    fn fail(&self, kind: ErrorKind) {
        self.0.record("otel.status_code", "error");
        self.0.record("error.type", kind.code());
    }
}

impl Drop for CallSpan {
    fn drop(&mut self) {
        if !self.0.is_disabled() {
            self.fail(ErrorKind::Cancelled);
        }
    }
}

/// The steps in their order. An early return is a refusal, which no hook sees or reverses.
async fn checked_call(
    run: &Run,
    tool: &ListedTool,
    mut arguments: Json,
    mut trail: Option<&mut Trail>,
) -> Result<Output> {
    let mut decision = judge(run, tool, &arguments, trail.as_deref_mut())?;
    let chain = Chain::new(run, tool.tool().hook());
    match chain.before(&arguments).await? {
        Prepared::Unchanged => {}
        Prepared::Changed(changed) => {
            decision = judge(run, tool, &changed, trail.as_deref_mut())?;
            arguments = changed;
        }
        Prepared::Answered(output) => return chain.after(&arguments, output).await,
    }
    if decision.verdict == Verdict::Ask {
        let request = ApprovalRequest {
            run: run.clone(),
            tool: tool.clone(),
            arguments: arguments.clone(),
            rule: decision.rule.clone().unwrap_or_default(),
        };
        let mut unaudited = None;
        let note = trail.map_or(&mut unaudited, |trail| &mut trail.approval);
        if let Err(refusal) = Box::pin(consent::obtain(&request, note)).await {
            chain.observe_suspension(&arguments, &refusal).await;
            return Err(refusal);
        }
    }
    let repeatable = tool.definition().is_retry_safe();
    let is_locked = run.services().settings.lock.is_some() && tool.definition().server().is_some();
    let is_pinned = is_locked || decision.verdict == Verdict::Ask;
    let attempt = || attempt(run, tool, arguments.clone(), is_pinned);
    let output = chain.attempts(&arguments, repeatable, attempt).await?;
    chain.after(&arguments, output).await
}

/// Checks the permission, the lock, the arguments and the rules. What passes is `Allow` or `Ask`.
fn judge<'a>(
    run: &Run,
    tool: &'a ListedTool,
    arguments: &Json,
    mut trail: Option<&mut Trail>,
) -> Result<&'a Decision> {
    let (name, standing) = (tool.name(), tool.standing());
    let denied = |decision: &Decision, how: &str| {
        let rule = decision.rule.as_deref().unwrap_or_default();
        if standing.withheld {
            let message =
                format!("`{name}` is withheld: {rule}; review the change, and lock it again");
            return Err(Error::new(ErrorKind::DefinitionChanged, message));
        }
        let message = format!(
            "agent `{}` may not call `{name}`{how} ({rule})",
            run.agent()
        );
        Err(Error::new(ErrorKind::PermissionDenied, message))
    };
    if standing.decision.verdict == Verdict::Deny {
        return denied(&standing.decision, "");
    }
    if let Some(trail) = &mut trail {
        trail.arguments = arguments.clone();
    }
    let tree = parse_arguments(tool, arguments)?;
    validate(tool, &tree)?;
    let decision = standing.decide(&tree);
    if let Some(trail) = trail {
        trail.decision = Some(decision.clone());
    }
    if decision.verdict == Verdict::Deny {
        return denied(decision, " with these arguments");
    }
    Ok(decision)
}

/// What [`judge`] would decide, from the same steps.
pub(crate) fn explain(list: &ToolList, name: &str, arguments: &Json) -> Result<Explanation> {
    let tool = list.find(name).ok_or_else(|| not_found(list, name))?;
    let tree = parse_arguments(tool, arguments)?;
    let is_callable = tool.verdict() != Verdict::Deny;
    Ok(Explanation {
        decision: tool.standing().decide(&tree).clone(),
        invalid_arguments: validate(tool, &tree).err().filter(|_| is_callable),
    })
}

fn parse_arguments(tool: &ListedTool, arguments: &Json) -> Result<Value> {
    let tree = (arguments.to_tree(Duplicates::Refuse))
        .map_err(|problem| invalid_arguments(tool.name(), problem))?;
    if !tree.is_object() {
        let problem = format!("expected an object, got {}", excerpt(arguments.as_str()));
        return Err(invalid_arguments(tool.name(), problem));
    }
    Ok(tree)
}

fn validate(tool: &ListedTool, arguments: &Value) -> Result<()> {
    let schema = tool.definition().input_validator();
    let checked = schema.map_or(Ok(()), |schema| schema.check(arguments));
    checked.map_err(|problems| invalid_arguments(tool.name(), problems))
}

async fn attempt(run: &Run, tool: &ListedTool, arguments: Json, is_pinned: bool) -> Result<Output> {
    let name = run.id().name();
    let limit = tool.definition().max_duration();
    run.renew_cancellation();
    let call = async {
        tool.tool()
            .call(ToolCall::new(run.clone(), arguments, is_pinned))
            .await
    };
    let Some(outcome) = within(limit, shielded(Culprit(run), call)).await else {
        run.cancellation().cancel();
        let limit = format_duration(limit);
        let message = format!("`{name}` gave no result within its `max_duration` of {limit}");
        return Err(Error::new(
            ErrorKind::Timeout,
            message + "; it may have run",
        ));
    };
    let output = outcome?;
    if run.services().settings.validate_output {
        check_output(tool, &output).map_err(|problem| {
            let message = format!("the result of `{name}` does not fit its schema: {problem}");
            Error::new(ErrorKind::InvalidOutput, message)
        })?;
    }
    Ok(output)
}

fn check_output(tool: &ListedTool, output: &Output) -> Result<(), String> {
    // A failure has no reason to fit the schema, and its own text is what the caller needs.
    let schema = tool.definition().output_validator();
    let Some(schema) = schema.filter(|_| !output.is_error()) else {
        return Ok(());
    };
    let structured = output.structured().ok_or("it has no structured content")?;
    let tree = (structured.to_tree(Duplicates::Refuse)).map_err(|error| error.to_string())?;
    schema.check(&tree)
}

fn not_found(list: &ToolList, name: &str) -> Error {
    let hint = suggestion(name, list.iter().map(ListedTool::name));
    let message = format!("there is no tool `{}`{hint}", excerpt(name).escape_debug());
    Error::new(ErrorKind::ToolNotFound, message)
}

/// Names the call in the message of a panic, at no cost to a call that has none.
struct Culprit<'a>(&'a Run);

impl std::fmt::Display for Culprit<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the call to `{}`", self.0.id().name())
    }
}
