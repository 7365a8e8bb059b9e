//! `toolrack approvals watch`

use std::collections::HashSet;
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::time::sleep;
use toolrack_core::{ApprovalState, Approvals, ErrorKind, Result, StoredApproval};

use super::{Invocation, list_of};
use crate::render;
use crate::terminal::{self, CAUTION, Keys, Level, Prompt, Screen, write_stderr};

const POLL: Duration = Duration::from_millis(200);
/// After a request has vanished, a key may still be on its way that was meant for it.
const REACTION_TIME: Duration = Duration::from_secs(1);
const END_OF_INPUT: u8 = 4;

/// Returns when the person quits, or nobody reads any more.
pub(super) async fn run(invocation: &Invocation<'_>, approvals: &Approvals) -> Result<()> {
    let is_asking = Prompt::new().is_some() && Screen::stdout().is_terminal();
    let is_asking = is_asking && !invocation.options.json;
    let mut keys = is_asking.then(Keys::open).transpose()?;
    let (mut shown, mut is_first) = (HashSet::new(), true);
    loop {
        let mut pending = list_of(invocation, approvals).await?;
        pending.retain(|it| it.state() == ApprovalState::Pending);
        let ids = HashSet::<_>::from_iter(pending.iter().map(StoredApproval::id));
        shown.retain(|id: &String| ids.contains(id.as_str()));
        if std::mem::take(&mut is_first) {
            terminal::report(Level::Info, "watching for calls that need approval");
        }
        let is_new = |it: &&StoredApproval| shown.insert(it.id().to_owned());
        // After a question, the rest of this list may be out of date.
        let fresh = pending.iter().filter(is_new);
        let fresh = Vec::from_iter(fresh.take(if is_asking { 1 } else { usize::MAX }));
        for approval in &fresh {
            keys.iter_mut().for_each(Keys::forget);
            let text = match invocation.options.json {
                true => Screen::stdout().json_line(&serde_json::to_string(approval)?),
                false => format!("\n{}", render::approval(approval, Screen::stdout())?),
            };
            if !terminal::print_part(text).await? {
                return Ok(());
            }
            if let Some(keys) = &mut keys
                && !decide(approvals, approval, keys).await?
            {
                return Ok(());
            }
        }
        if fresh.is_empty() {
            tokio::select! {
                () = sleep(POLL) => {}
                Some(Choice::Quit) = OptionFuture::from(keys.as_mut().map(choice)) => return Ok(()),
            }
        }
    }
}

/// Takes one key for `approval`, and says whether to go on.
async fn decide(approvals: &Approvals, approval: &StoredApproval, keys: &mut Keys) -> Result<bool> {
    let (id, question) = (approval.id(), "Run it? [y]es, [n]o, [s]kip, [q]uit");
    write_stderr(&format!("{} ", Screen::stderr().paint(CAUTION, question)));
    let decided = tokio::select! {
        choice = choice(keys) => match choice {
            Choice::Yes => approvals.approve_if_pending(id).await,
            Choice::No => approvals.deny(id).await,
            Choice::Skip => Ok(approval.clone()),
            Choice::Quit => {
                write_stderr("\n");
                return Ok(false);
            }
        },
        elsewhere = approvals.decided(id) => {
            sleep(REACTION_TIME).await;
            elsewhere
        }
    };
    let outcome = match decided {
        Ok(now) if now.state() == ApprovalState::Pending => "skipped".to_owned(),
        Ok(now) => now.state().to_string(),
        Err(error) if error.kind() == ErrorKind::ApprovalNotFound => "no longer waiting".into(),
        Err(error) => return Err(error),
    };
    write_stderr(&format!("{outcome}\n"));
    Ok(true)
}

enum Choice {
    Yes,
    No,
    Skip,
    Quit,
}

async fn choice(keys: &mut Keys) -> Choice {
    loop {
        return match keys.next().await.map(|key| key.to_ascii_lowercase()) {
            Some(b'y') => Choice::Yes,
            Some(b'n') => Choice::No,
            Some(b's') => Choice::Skip,
            Some(b'q' | END_OF_INPUT) | None => Choice::Quit,
            Some(_) => continue,
        };
    }
}
