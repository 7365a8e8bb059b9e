//! The one path that every call takes: to a tool, for a prompt or for a resource.

use std::pin::pin;
use std::sync::Arc;

use humantime::format_duration;
use tracing::field::Empty;
use tracing::{Instrument, Span};

use super::chain::Prepared;
use super::judge::{judge, judge_again};
use super::record::{self, CallRecord};
use super::{Subject, consent, shielded};
use crate::audit::{Auditor, Trail};
use crate::json::Duplicates;
use crate::limits::within;
use crate::resources::{self, Place};
use crate::text::{excerpt, suggestion};
use crate::{
    ApprovalRequest, CallContext, Error, ErrorKind, Json, ListedTool, Origin, Output, Result, Run,
    RunKind, ToolCall, ToolId, ToolList, ToolSet, Verdict,
};

/// How a call ended.
pub(crate) struct Ending {
    pub(crate) outcome: Result<Output>,
    /// Whether its set changed after the verdict, and that kept the call from being sent.
    pub(crate) is_outdated: bool,
}

/// What a call is for.
#[derive(Clone, Copy)]
pub(crate) enum Target<'a> {
    /// A tool or a prompt, by its name.
    Listed(&'a str),
    /// A URI, and where it leads.
    Resource(&'a str, Option<&'a Place>),
}

impl Target<'_> {
    /// Its entry, even if that is denied.
    pub(super) fn find(self, list: &ToolList) -> Result<ListedTool> {
        match self {
            Self::Listed(name) => list
                .find(name)
                .cloned()
                .ok_or_else(|| not_found(list, name)),
            Self::Resource(uri, place) => {
                let entry = place.and_then(|place| place.entry(list));
                entry.ok_or_else(|| resources::not_found(uri))
            }
        }
    }
}

pub(crate) async fn call(
    set: &ToolSet,
    target: Target<'_>,
    arguments: Json,
    context: CallContext,
) -> Ending {
    let (scope, list) = (set.scope(), set.list());
    let (kind, name) = match target {
        Target::Listed(name) => (list.kind(), name),
        Target::Resource(uri, _) => (RunKind::Resource, uri),
    };
    let found = target.find(&list).map_err(|missing| {
        let sources = set.catalog().sources();
        let absence = sources.iter().find_map(|it| it.feed.absence_of(name));
        absence.unwrap_or(missing)
    });
    let subject = match &found {
        Ok(tool) => Subject::Listed(tool.clone()),
        Err(_) => Subject::Unlisted(ToolId::new(&Origin::Tool, &excerpt(name))),
    };
    let (run, judged_on) = (Run::new(scope, kind, subject, context), list.built_at());
    // A long call must not keep a replaced list alive.
    drop(list);
    let span = CallSpan::start(&run);

    let mut record = CallRecord::open(&run, &arguments);
    let audit = record.audit.as_deref_mut();
    let outcome = {
        let steps = pin!(async {
            let tool = found.as_ref().map_err(Error::clone)?;
            let latest = || target.find(&set.list());
            let output = checked_call(&run, tool, latest, arguments, audit).await?;
            Ok(match tool.linking_server() {
                Some(server) if resources::may_have_uris(&output) => {
                    Box::pin(set.resources().adopt(&run, server, output)).await
                }
                _ => output,
            })
        });
        let guarded = shielded(Culprit(&run), steps).instrument(span.0.clone());
        scope.services.lifecycle.admit(&run, pin!(guarded)).await
    };
    let is_changed =
        |error: &Error| error.kind() == ErrorKind::DefinitionChanged && !error.may_have_run();
    let is_outdated = outcome.as_ref().is_err_and(is_changed)
        && !run.may_have_sent()
        && set.list().built_at() != judged_on;
    let outcome = outcome.map_err(|error| run.chain().after_error(error).ending_call());
    span.end(&outcome);
    Ending {
        outcome: record.close(outcome).await,
        is_outdated,
    }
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
    latest: impl Fn() -> Result<ListedTool>,
    mut arguments: Json,
    audit: Option<&mut (Arc<Auditor>, Trail)>,
) -> Result<Output> {
    let (auditor, mut trail) = audit.map(|(auditor, trail)| (&**auditor, trail)).unzip();
    let mut decision = judge(run, tool, &mut arguments, trail.as_deref_mut()).await?;
    let (chain, budgets) = (run.chain(), &tool.standing().budgets);
    match chain.before(&arguments).await? {
        Prepared::Unchanged => {}
        Prepared::Changed(changed) => {
            arguments = changed;
            decision = Box::pin(judge(run, tool, &mut arguments, trail.as_deref_mut())).await?;
        }
        Prepared::Answered(output) => {
            Box::pin(run.history().note(tool)).await?;
            return chain.after(&arguments, output).await;
        }
    }
    let (mut spent, mut counted) = (None, Vec::new());
    if decision.verdict == Verdict::Ask {
        // Nobody is asked about a call that could not run.
        Box::pin(run.account().check(budgets, run.id().name())).await?;
        let request = ApprovalRequest {
            run: run.clone(),
            tool: tool.clone(),
            arguments: arguments.clone(),
            rule: decision.rule.clone().unwrap_or_default(),
            is_flow: decision.is_flow,
        };
        let mut unaudited = None;
        let note = trail
            .as_mut()
            .map_or(&mut unaudited, |trail| &mut trail.approval);
        match Box::pin(consent::obtain(&request, note)).await {
            Ok(approval) => spent = approval.map(Box::new),
            Err(refusal) => {
                chain.observe_suspension(&arguments, &refusal).await;
                return Err(refusal);
            }
        }
    }
    let repeatable = tool.definition().is_retry_safe();
    let is_pinned = tool.standing().is_locked || decision.verdict == Verdict::Ask;
    let attempt = || attempt(run, tool, arguments.clone(), is_pinned);
    let work = async {
        if decision.verdict == Verdict::Ask {
            // A yes can take minutes, and does not lift a denial that came meanwhile.
            Box::pin(judge_again(run, latest()?, arguments.clone())).await?;
        }
        // Before any wait, so that the call which came next already finds it.
        if run.history().is_news(tool) {
            Box::pin(run.history().note(tool)).await?;
        }
        if !budgets.is_empty() {
            counted = Box::pin(run.account().spend(budgets, run.id().name())).await?;
        }
        if let Some((auditor, trail)) = auditor.zip(trail)
            && !tool.definition().is_read_only()
        {
            record::started(run, auditor, trail).await?;
        }
        chain.attempts(&arguments, repeatable, attempt).await
    };
    let error = match work.await {
        Ok(output) => return chain.after(&arguments, output).await,
        Err(error) if run.may_have_sent() => return Err(error),
        Err(error) => error,
    };
    Box::pin(run.account().refund(&counted)).await;
    Err(match spent {
        Some(spent) => Box::pin(consent::give_back(run, &spent, error)).await,
        None => error,
    })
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
    let outcome = within(limit, shielded(Culprit(run), call)).await;
    run.end_attempt(matches!(outcome, Some(Err(_))));
    let Some(outcome) = outcome else {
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
        check_output(run, tool, &output).map_err(|problem| {
            let message = format!("the result of `{name}` does not fit its schema: {problem}");
            Error::new(ErrorKind::InvalidOutput, message)
        })?;
    }
    Ok(output)
}

fn check_output(run: &Run, tool: &ListedTool, output: &Output) -> Result<(), String> {
    // A failure has no reason to fit the schema, and its own text is what the caller needs.
    let schema = tool.definition().output_validator();
    let Some(schema) = schema.filter(|_| !output.is_error()) else {
        return Ok(());
    };
    let structured = output.structured().ok_or("it has no structured content")?;
    let counted = run.services().settings.limits.check_values(&structured);
    let tree = counted.and_then(|()| structured.to_tree(Duplicates::Refuse));
    schema.check(&tree.map_err(|error| error.to_string())?.value)
}

/// The gateway never shows the nearest name, and finding it takes a look at every tool.
pub(crate) fn not_found(list: &ToolList, name: &str) -> Error {
    let (list, name) = (list.clone(), excerpt(name));
    let message = format!(
        "there is no {} `{}`",
        list.kind().noun(),
        name.escape_debug()
    );
    Error::new(ErrorKind::ToolNotFound, message)
        .with_hint(move || suggestion(&name, list.iter().map(ListedTool::name)))
}

/// Names the call in the message of a panic, at no cost to a call that has none.
struct Culprit<'a>(&'a Run);

impl std::fmt::Display for Culprit<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the call to `{}`", self.0.id().name())
    }
}
