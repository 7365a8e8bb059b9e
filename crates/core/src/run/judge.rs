//! The step of the call path that gives a call its verdict.

use super::Target;
use crate::audit::Trail;
use crate::json::{Duplicates, Tree};
use crate::limits::turn_for_tree;
use crate::policy::{Decision, History};
use crate::text::excerpt;
use crate::tool::invalid_arguments;
use crate::{
    CallContext, Error, ErrorKind, Explanation, Json, ListedTool, Result, Run, RunKind, ToolSet,
    Verdict,
};

/// How far text inside converted text is converted. Each layer costs one more check.
const MAX_TEXT_LAYERS: usize = 4;

/// Checks the permission, the lock, the arguments, the rules, the protected files and the flows.
/// What passes is `Allow` or `Ask`, and `arguments` are then as they were judged.
pub(super) async fn judge(
    run: &Run,
    tool: &ListedTool,
    arguments: &mut Json,
    mut trail: Option<&mut Trail>,
) -> Result<Decision> {
    let (name, standing) = (tool.name(), tool.standing());
    let denied = |decision: &Decision, how: &str| {
        let rule = decision.rule.as_deref().unwrap_or_default();
        let verb = match run.kind() {
            RunKind::Resource => "read",
            RunKind::Prompt => "get",
            _ => "call",
        };
        let message = format!(
            "agent `{}` may not {verb} `{name}`{how} ({rule})",
            run.agent()
        );
        Err(Error::new(ErrorKind::PermissionDenied, message))
    };
    if standing.decision.verdict == Verdict::Deny {
        let withheld = standing.withheld.clone();
        return withheld.map_or_else(|| denied(&standing.decision, ""), Err);
    }
    let mut layers = 0;
    let (tree, turn) = loop {
        if let Some(trail) = &mut trail {
            trail.arguments = arguments.clone();
        }
        run.services().settings.limits.check_values(arguments)?;
        let turn = turn_for_tree(arguments).await;
        match read_arguments(tool, arguments, &mut layers)? {
            Reading::Converted(converted) => *arguments = converted,
            Reading::Checked(tree, validity) => break validity.map(|()| (tree, turn))?,
        }
    };
    let mut decision = standing.decide(&tree).clone();
    if decision.verdict == Verdict::Allow
        && let Some(files) = run.services().protected_from(tool.definition())
        && let Some(ask) = files.decide(tool.definition(), &tree.value).await
    {
        decision = ask;
    }
    if !standing.flows.is_empty() {
        // Others must not wait for the store with us.
        drop((tree, turn));
        Box::pin(apply_flows(run.history(), tool, &mut decision)).await?;
    }
    if let Some(trail) = trail {
        trail.decision = Some(decision.clone());
    }
    if decision.verdict == Verdict::Deny {
        let how = match decision.is_flow {
            true => " in this conversation",
            false => " with these arguments",
        };
        return denied(&decision, how);
    }
    Ok(decision)
}

/// A flow takes the place of a rule that is as strict, so that whoever is asked hears of the earlier
/// calls.
async fn apply_flows(
    history: History<'_>,
    tool: &ListedTool,
    decision: &mut Decision,
) -> Result<()> {
    if decision.verdict != Verdict::Deny
        && let Some(flow) = history.decide(&tool.standing().flows).await?
    {
        *decision = flow;
    }
    Ok(())
}

pub(super) async fn judge_again(
    run: &Run,
    tool: ListedTool,
    mut arguments: Json,
) -> Result<Decision> {
    judge(run, &tool, &mut arguments, None).await
}

/// What [`judge`] would decide before any flow, from the same steps.
pub(crate) fn explain(
    set: &ToolSet,
    target: Target<'_>,
    mut arguments: Json,
) -> Result<(ListedTool, Explanation)> {
    let (scope, tool) = (set.scope(), &target.find(&set.list())?);
    let mut layers = 0;
    let (tree, validity) = loop {
        scope.services.settings.limits.check_values(&arguments)?;
        match read_arguments(tool, &arguments, &mut layers)? {
            Reading::Converted(converted) => arguments = converted,
            Reading::Checked(tree, validity) => break (tree, validity),
        }
    };
    let is_callable = tool.verdict() != Verdict::Deny;
    let decision = tool.standing().decide(&tree);
    let files = scope
        .services
        .protected_from(tool.definition())
        .filter(|_| decision.verdict == Verdict::Allow);
    let ask = files.and_then(|files| files.decide_now(tool.definition(), &tree.value));
    let decision = ask.unwrap_or_else(|| decision.clone());
    let explanation = Explanation {
        flows: stricter_flows(tool, &decision),
        budgets: Vec::new(),
        invalid_arguments: validity.err().filter(|_| is_callable),
        decision,
    };
    Ok((tool.clone(), explanation))
}

pub(crate) async fn explain_with(
    set: &ToolSet,
    target: Target<'_>,
    arguments: Json,
    context: &CallContext,
) -> Result<Explanation> {
    let (tool, mut explanation) = explain(set, target, arguments)?;
    let (services, standing) = (&set.scope().services, tool.standing());
    if !standing.flows.is_empty() {
        apply_flows(services.history(context), &tool, &mut explanation.decision).await?;
        explanation.flows = stricter_flows(&tool, &explanation.decision);
    }
    explanation.budgets = services.account(context).left(&standing.budgets).await?;
    Ok(explanation)
}

fn stricter_flows(tool: &ListedTool, decision: &Decision) -> Vec<String> {
    let flows = tool.standing().flows.iter();
    let stricter = flows.filter(|flow| flow.verdict > decision.verdict);
    stricter.map(|flow| flow.describe()).collect()
}

enum Reading {
    /// The arguments' tree, and whether it fits the tool's schema.
    Checked(Tree, Result<()>),
    /// They did not fit, and had values that were sent as text. These are to be read instead.
    Converted(Json),
}

/// `layers` counts the conversions so far.
fn read_arguments(tool: &ListedTool, arguments: &Json, layers: &mut usize) -> Result<Reading> {
    let tree = arguments
        .to_tree(Duplicates::Refuse)
        .map_err(|problem| invalid_arguments(tool.name(), problem))?;
    if !tree.value.is_object() {
        let problem = format!("expected an object, got {}", excerpt(arguments.as_str()));
        return Err(invalid_arguments(tool.name(), problem));
    }
    let Some(schema) = tool.definition().input_validator() else {
        return Ok(Reading::Checked(tree, Ok(())));
    };
    let validity = schema.check(&tree.value);
    if validity.is_err()
        && *layers < MAX_TEXT_LAYERS
        && let Some(converted) = schema.unquote(arguments, &tree.value)
    {
        *layers += 1;
        return Ok(Reading::Converted(converted));
    }
    let validity = validity.map_err(|problems| invalid_arguments(tool.name(), problems));
    Ok(Reading::Checked(tree, validity))
}
