//! An admin who decides one caller's approvals, and a caller who waits for that.

use std::time::Duration;

use toolrack_core::ErrorKind::{ApprovalNotFound, PermissionDenied};
use toolrack_core::*;

use crate::audit::Lines;
use crate::fixtures::*;
use crate::stored_approvals::{Desk, by, pending};

async fn send_as(tools: &ToolSet, caller: &str) -> Result<Output> {
    tools.call_with("send", no_arguments(), by(caller)).await
}

#[tokio::test]
async fn one_callers_approvals_are_listed_and_decided_and_no_others() {
    let desk = Desk::new();
    let tools = desk.tools();
    let ours = pending(send_as(&tools, "ours").await);
    let theirs = pending(send_as(&tools, "theirs").await);
    let approvals = desk.approvals.clone().of_caller("ours");
    let listed = approvals.list().await.unwrap();
    assert_eq!(Vec::from_iter(listed.iter().map(|it| it.id())), [&ours]);
    for outcome in [
        approvals.get(&theirs).await,
        approvals.decided(&theirs).await,
        approvals.approve(&theirs).await,
        approvals.deny(&theirs).await,
    ] {
        fails(outcome, ApprovalNotFound, &[]);
    }
    desk.approvals.approve(&theirs).await.unwrap();
    send_as(&tools, "theirs").await.unwrap();
}

#[tokio::test]
async fn the_reason_reaches_the_store_the_audit_trail_and_a_denied_caller() {
    let (desk, lines) = (Desk::new(), Lines::default());
    let tools = desk.tools();
    let id = pending(send_as(&tools, "c").await);
    let approvals = desk.approvals.clone().audit(lines.clone()).by("finance");
    approvals.because("over budget").deny(&id).await.unwrap();

    let stored = desk.approvals.get(&id).await.unwrap();
    assert_eq!(stored.decided_by(), Some("finance"));
    assert_eq!(stored.reason(), Some("over budget"));
    assert_eq!(lines.take()[0]["approval"]["reason"], "over budget");
    fails(
        send_as(&tools, "c").await,
        PermissionDenied,
        &["over budget"],
    );
    assert_eq!(desk.approvals.approve(&id).await.unwrap().reason(), None);
}

#[tokio::test(start_paused = true)]
async fn a_wait_ends_with_the_decision() {
    let desk = Desk::new();
    let tools = desk.tools();
    let id = pending(send_as(&tools, "c").await);
    let deny = async {
        tokio::time::sleep(Duration::from_secs(60)).await;
        Approvals::new(desk.store.clone()).deny(&id).await.unwrap();
    };
    let (decided, ()) = tokio::join!(desk.approvals.decided(&id), deny);
    assert_eq!(decided.unwrap().state(), ApprovalState::Denied);

    desk.approvals.approve(&id).await.unwrap();
    send_as(&tools, "c").await.unwrap();
    fails(
        desk.approvals.decided(&id).await,
        ApprovalNotFound,
        &["spent"],
    );
}
