//! The step of the call path that gets an `ask` call its yes, or ends it.

use super::shielded;
use crate::audit::ApprovalNote;
use crate::limits::within;
use crate::{Approval, ApprovalRequest, ApprovalState, Approvals, Error, ErrorKind, Result};

/// A decision that waits in the store comes first, so that it is spent by the call that it was
/// given for and a denial holds everywhere. Then comes whoever can be asked on the spot. Failing
/// both, the request is left in the store. `note` is told what happened, for the audit.
pub(super) async fn obtain(
    request: &ApprovalRequest,
    note: &mut Option<ApprovalNote>,
) -> Result<()> {
    let run = request.run();
    let (name, settings) = (run.id().name(), &run.services().settings);
    let approvals = settings.store.clone().map(Approvals);
    let failed = |error: Error| match error.kind() {
        ErrorKind::LimitExceeded => error,
        _ => error.context(format_args!("`{name}` needs approval, and was not run")),
    };
    let claim = async |limits| match &approvals {
        Some(approvals) => approvals.claim(request, limits).await.map_err(failed),
        None => Ok(None),
    };

    let mut stored = claim(None).await?;
    let mut why = String::new();
    if (stored.as_ref()).is_none_or(|stored| stored.state() == ApprovalState::Pending) {
        let mut on_the_spot = |state| *note = Some(ApprovalNote { id: None, state });
        // The answer may take minutes, so what the store said before it no longer counts.
        stored = match ask_on_the_spot(request).await {
            Ok(Approval::Approved) => {
                let denial = match approvals.as_ref().zip(stored.as_ref()) {
                    Some((approvals, pending)) => approvals.withdraw(pending).await,
                    None => Ok(None),
                };
                let Some(denial) = denial.map_err(failed)? else {
                    on_the_spot(ApprovalState::Approved);
                    return Ok(());
                };
                Some(denial)
            }
            Ok(Approval::Denied(reason)) => {
                on_the_spot(ApprovalState::Denied);
                return Err(not_approved(name, &reason));
            }
            unanswered => {
                why = (unanswered.err()).unwrap_or_else(|| "which nobody has given".to_owned());
                claim(Some(&settings.limits)).await?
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
    let (id, state) = (stored.id(), stored.state());
    *note = Some(ApprovalNote {
        id: Some(id.to_owned()),
        state,
    });
    match state {
        ApprovalState::Approved => Ok(()),
        ApprovalState::Denied => {
            Err(not_approved(name, &format!("the approval {id} was denied")).with_approval_id(id))
        }
        ApprovalState::Pending => {
            let message =
                format!("{needs}; once an operator has approved {id}, make the same call again");
            Err(Error::new(ErrorKind::ApprovalRequired, message).with_approval_id(id))
        }
    }
}

/// The approver's answer, or a clause that says why there is none.
async fn ask_on_the_spot(request: &ApprovalRequest) -> Result<Approval, String> {
    let (run, settings) = (request.run(), &request.run().services().settings);
    let approver = run.context().approver().or(settings.approver.as_deref());
    let approver = approver.ok_or("and there is nobody to ask")?;
    let answer = async { approver.decide(request).await };
    let answer = within(
        settings.limits.approval_timeout,
        shielded("the approver", answer),
    )
    .await;
    let answer = answer.ok_or("and none came within `approval_timeout`")?;
    answer.map_err(|error| {
        tracing::warn!(?error, "an approver failed");
        format!("and asking failed: {error:#}")
    })
}

fn not_approved(tool: &str, reason: &str) -> Error {
    let message = format!("the call to `{tool}` was not approved: {reason}");
    Error::new(ErrorKind::PermissionDenied, message)
}
