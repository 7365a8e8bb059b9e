//! The step of the call path that gets an `ask` call its yes, or ends it.

use tokio::time::{Instant, sleep};

use super::shielded;
use crate::audit::ApprovalNote;
use crate::limits::within;
use crate::policy::{Binding, POLL};
use crate::{
    Approval, ApprovalRequest, ApprovalState, Approver, Error, ErrorKind, Result, Run,
    StoredApproval,
};

/// A decision that waits in the store comes first, so that it is spent by the call that it was
/// given for and a denial holds everywhere. Then comes whoever can be asked on the spot. Failing
/// both, the request is left in the store. `note` is told what happened, for the audit.
///
/// It gives the stored approval that it spent, if the yes came from one.
pub(super) async fn obtain(
    request: &ApprovalRequest,
    note: &mut Option<ApprovalNote>,
) -> Result<Option<StoredApproval>> {
    let run = request.run();
    let (name, settings) = (run.id().name(), &run.services().settings);
    let approvals = match run.services().approvals() {
        Some(approvals) => Some((approvals, Binding::of(request, run.services().instance())?)),
        None => None,
    };
    let failed = |error: Error| match error.kind() {
        ErrorKind::LimitExceeded => error,
        _ => error.context(format_args!("`{name}` needs approval, and was not run")),
    };
    let claim = async |limits| match &approvals {
        Some((approvals, binding)) => approvals
            .claim(request, binding, limits)
            .await
            .map_err(failed),
        None => Ok(None),
    };

    let mut stored = claim(None).await?;
    let mut why = String::new();
    if stored
        .as_ref()
        .is_none_or(|stored| stored.state() == ApprovalState::Pending)
    {
        let mut on_the_spot = |state| {
            let by = approver(run).map(|approver| approver.name().to_owned());
            *note = Some(ApprovalNote {
                id: None,
                state,
                by,
                reason: None,
            });
        };
        // The answer may take minutes, so what the store said before it no longer counts.
        stored = match ask_on_the_spot(request).await {
            Ok(Approval::Approved) => {
                let denial = match &approvals {
                    Some((approvals, binding)) => approvals.settle(binding, stored.as_ref()).await,
                    None => Ok(None),
                };
                let Some(denial) = denial.map_err(failed)? else {
                    on_the_spot(ApprovalState::Approved);
                    return Ok(None);
                };
                Some(denial)
            }
            Ok(Approval::Denied(reason)) => {
                on_the_spot(ApprovalState::Denied);
                return Err(not_approved(name, &reason));
            }
            unanswered => {
                why = unanswered
                    .err()
                    .unwrap_or_else(|| "which nobody has given".to_owned());
                hold(run, || claim(Some(&settings.limits))).await?
            }
        };
    }

    let needs = format!("`{name}` needs approval ({})", request.rule());
    let Some(stored) = stored else {
        return Err(Error::new(
            ErrorKind::ApprovalRequired,
            format!("{needs}, {why}"),
        ));
    };
    let id = stored.id();
    *note = Some(stored.note());
    match stored.state() {
        ApprovalState::Approved => Ok(Some(stored)),
        ApprovalState::Denied => {
            let denial = match stored.reason() {
                Some(reason) => format!("the approval {id} was denied: {reason}"),
                None => format!("the approval {id} was denied"),
            };
            Err(not_approved(name, &denial).with_approval_id(id))
        }
        ApprovalState::Pending => {
            let deed = operators_deed(run, id);
            let message = format!("{needs}; once an operator has {deed}, make the same call again");
            Err(Error::new(ErrorKind::ApprovalRequired, message).with_approval_id(id))
        }
    }
}

/// Leaves the request in the store with `claim`, and claims it again while it is pending and the
/// caller [waits](crate::CallContext::with_approval_wait).
async fn hold<F: Future<Output = Result<Option<StoredApproval>>>>(
    run: &Run,
    claim: impl Fn() -> F,
) -> Result<Option<StoredApproval>> {
    let (began, mut stored, mut looks) = (Instant::now(), claim().await?, 0);
    let Some((limit, give_up)) = run.context().approval_wait() else {
        return Ok(stored);
    };
    let left = || limit.saturating_sub(began.elapsed());
    let is_stopping = || give_up.is_cancelled() || run.services().lifecycle.in_flight.is_closed();
    let is_over = || left().is_zero() || is_stopping();
    // If an equal call spends the approval, this one gets a new id.
    while let Some(id) = pending_id(&stored).filter(|_| !is_over()) {
        let message = format!("waiting until an operator has {}", operators_deed(run, &id));
        let decided = async {
            while pending_id(&stored).is_some_and(|it| it == id) && !is_over() {
                sleep(POLL.delay(looks).unwrap_or_default().min(left())).await;
                if !is_stopping() {
                    (stored, looks) = (claim().await?, looks + 1);
                }
            }
            Result::<()>::Ok(())
        };
        run.while_waiting(&message, decided).await?;
    }
    Ok(stored)
}

fn pending_id(stored: &Option<StoredApproval>) -> Option<String> {
    let pending = stored
        .as_ref()
        .filter(|it| it.state() == ApprovalState::Pending);
    pending.map(|it| it.id().to_owned())
}

fn operators_deed(run: &Run, id: &str) -> String {
    match &run.services().settings.approve_command {
        Some(command) => format!("run `{command} {id}`"),
        None => format!("approved {id}"),
    }
}

/// Returns `spent` to the store, since its call failed with `error` and provably did not run.
pub(super) async fn give_back(run: &Run, spent: &StoredApproval, error: Error) -> Error {
    let Some(approvals) = run.services().approvals() else {
        return error;
    };
    match approvals.give_back(spent).await {
        Ok(()) => error.with_approval_id(spent.id()),
        Err(cause) => {
            tracing::warn!(
                ?cause,
                "the approval {} is spent on a call that did not run",
                spent.id()
            );
            error
        }
    }
}

fn approver(run: &Run) -> Option<&dyn Approver> {
    let shared = run.services().settings.approver.as_deref();
    run.context().approver().or(shared)
}

/// The approver's answer, or a clause that says why there is none.
async fn ask_on_the_spot(request: &ApprovalRequest) -> Result<Approval, String> {
    let (run, settings) = (request.run(), &request.run().services().settings);
    let approver = approver(run).ok_or("and there is nobody to ask")?;
    let answer = async { approver.decide(request).await };
    let answer = within(
        settings.limits.approval_timeout,
        shielded("the approver", answer),
    )
    .await;
    let answer = answer.ok_or("and none came within `approval_timeout`")?;
    answer.map_err(|error| {
        tracing::warn!(?error, "an approver failed");
        format!("and asking failed: {error}")
    })
}

fn not_approved(tool: &str, reason: &str) -> Error {
    let message = format!("the call to `{tool}` was not approved: {reason}");
    Error::new(ErrorKind::PermissionDenied, message)
}
