//! `toolrack approvals`

mod watch;

use serde::Serialize;
use toolrack_core::{ApprovalState, Approvals, Error, ErrorKind, Result, StoredApproval};

use super::Invocation;
use crate::advice;
use crate::options::ApprovalsCommand;
use crate::render;
use crate::signals::unless_stopped;
use crate::terminal::{self, Level, Screen};

pub(super) async fn run(invocation: &Invocation<'_>, command: &ApprovalsCommand) -> Result<()> {
    let stop = invocation.stop;
    let approvals = unless_stopped(stop, invocation.config.approvals()).await?;
    let approvals = approvals.by(terminal::user());
    let (id, approves) = match command {
        ApprovalsCommand::List => return list(invocation, &approvals).await,
        ApprovalsCommand::Watch => {
            return tokio::select! {
                watched = watch::run(invocation, &approvals) => watched,
                () = stop.cancelled() => Ok(()),
            };
        }
        ApprovalsCommand::Approve { id } => (id, true),
        ApprovalsCommand::Deny { id } => (id, false),
    };
    let id = &unless_stopped(stop, approvals.complete_id(id)).await?;
    let deciding = async {
        if let Some(agent) = &invocation.options.agent {
            check_agent(&approvals.get(id).await?, agent)?;
        }
        match approves {
            true => approvals.approve(id).await,
            false => approvals.deny(id).await,
        }
    };
    let decided = unless_stopped(stop, deciding).await?;
    if invocation.options.json {
        return invocation.print_json(&decided).await;
    }
    let text = render::approval(&decided, Screen::stdout())?;
    invocation.print(text).await?;
    if decided.run_id().is_some() {
        #[cfg(feature = "models")]
        if let Err(error) = unless_stopped(stop, invocation.config.suspended_run(id)).await
            && error.kind() == ErrorKind::ApprovalNotFound
        {
            terminal::report(Level::Info, "no run waits for it now");
            return Ok(());
        }
        advise_resume(invocation, decided.id());
    } else if decided.state() == ApprovalState::Approved {
        terminal::report(
            Level::Info,
            "it runs once: now if its call is held open, or else when that is made again",
        );
    }
    Ok(())
}

fn check_agent(approval: &StoredApproval, agent: &str) -> Result<()> {
    if approval.agent() == agent {
        return Ok(());
    }
    let message = format!(
        "this approval is for agent `{}`, and nothing was decided; leave `--agent` out",
        approval.agent().escape_debug()
    );
    Err(Error::new(ErrorKind::InvalidArguments, message))
}

/// All, or those of the `--agent`.
async fn list_of(
    invocation: &Invocation<'_>,
    approvals: &Approvals,
) -> Result<Vec<StoredApproval>> {
    let mut approvals = approvals.list().await?;
    if let Some(agent) = &invocation.options.agent {
        approvals.retain(|approval| approval.agent() == agent);
    }
    Ok(approvals)
}

async fn list(invocation: &Invocation<'_>, approvals: &Approvals) -> Result<()> {
    let approvals = unless_stopped(invocation.stop, list_of(invocation, approvals)).await?;
    if invocation.options.json {
        return invocation.print_json(&Listing { approvals }).await;
    }
    if approvals.is_empty() {
        terminal::report(Level::Info, "there are no approvals");
    }
    let text = render::approvals(&approvals, Screen::stdout())?;
    invocation.print(text).await?;
    if approvals.iter().any(|approval| approval.run_id().is_some()) {
        advise_resume(invocation, "ID");
    }
    Ok(())
}

fn advise_resume(invocation: &Invocation<'_>, id: &str) {
    let toolrack = advice::command(invocation.options);
    let text = format!(
        "once all its approvals are decided, `{toolrack} resume {id}` continues the run; \
         leave that to the client if the run came over AG-UI or A2A"
    );
    terminal::report(Level::Info, &text);
}

#[derive(Serialize)]
struct Listing {
    approvals: Vec<StoredApproval>,
}
