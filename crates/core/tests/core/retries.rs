//! Retries, and the rule that a call runs at most once.

use std::time::Duration;

use tokio::time::Instant;
use toolrack_core::*;

use crate::fixtures::*;

const UNKNOWN: [ErrorKind; 5] = [
    ErrorKind::OutcomeUnknown,
    ErrorKind::Timeout,
    ErrorKind::Cancelled,
    ErrorKind::Panicked,
    ErrorKind::InvalidOutput,
];

fn retrying(tool: FnTool, backoff: Backoff) -> ToolSet {
    set_of(tool.with_hook(Journal::default().hook("h").erring(OnError::Retry(backoff))))
}

#[tokio::test(start_paused = true)]
async fn a_retry_repeats_the_tool_alone_not_the_before_hooks_or_the_approval() {
    let journal = Journal::default();
    let asked = journal.clone();
    let tools = ToolSet::builder()
        .tool(journal.flaky(&[ErrorKind::ServerUnavailable, ErrorKind::ToolError]))
        .hook(journal.hook("h").erring(OnError::Retry(Backoff::new(2))))
        .permissions(Permissions::new().ask("tool:*"))
        .approver(move |_: &ApprovalRequest| {
            asked.note("asked");
            Approval::Approved
        });
    assert_eq!(text_of(&tools.build().unwrap(), "flaky").await, "done");
    assert_eq!(
        journal.take(),
        [
            "h before", "asked", "ran", "h error", "ran", "h error", "ran", "h after"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn retries_pause_and_run_out_and_then_the_next_hook_decides() {
    let journal = Journal::default();
    let backoff = Backoff::new(3).first_delay(Duration::from_secs(2));
    let tools = ToolSet::builder()
        .tool(journal.flaky(&[ErrorKind::ToolError; 9]))
        .hook(Journal::default().hook("a").erring(OnError::Retry(backoff)))
        .hook(
            Journal::default()
                .hook("b")
                .erring(OnError::Recover(Output::from_text("gave up"))),
        );
    let began = Instant::now();
    assert_eq!(text_of(&tools.build().unwrap(), "flaky").await, "gave up");
    assert_eq!(journal.take().len(), 4);
    assert!((7..=14).contains(&began.elapsed().as_secs()));
}

#[tokio::test(start_paused = true)]
async fn an_unknown_outcome_is_repeated_only_for_a_tool_marked_safe() {
    for kind in UNKNOWN {
        let journal = Journal::default();
        let unsafe_to_repeat = retrying(journal.flaky(&[kind]), Backoff::new(5));
        assert!(
            fails(
                unsafe_to_repeat.call("flaky", no_arguments()).await,
                kind,
                &[]
            )
            .may_have_run()
        );
        assert_eq!(journal.take().len(), 1);

        let safe = retrying(
            journal.flaky(&[kind]).with_retry_safe(true),
            Backoff::new(5),
        );
        assert_eq!(text_of(&safe, "flaky").await, "done");
        assert_eq!(journal.take().len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_later_failure_does_not_hide_that_an_earlier_attempt_may_have_run() {
    let tool = Journal::default().flaky(&[ErrorKind::OutcomeUnknown, ErrorKind::ServerUnavailable]);
    let tools = retrying(tool.with_retry_safe(true), Backoff::new(1));
    assert!(
        fails(
            tools.call("flaky", no_arguments()).await,
            ErrorKind::ServerUnavailable,
            &[]
        )
        .may_have_run()
    );
}

#[test]
fn pauses_double_within_their_upper_half_up_to_the_ceiling() {
    let backoff = Backoff::new(u32::MAX)
        .first_delay(Duration::from_secs(1))
        .max_delay(Duration::from_secs(10));
    for (retries, longest) in [(0, 1), (1, 2), (3, 8), (4, 10), (u32::MAX - 1, 10)] {
        let longest = Duration::from_secs(longest);
        for _ in 0..100 {
            assert!((longest / 2..=longest).contains(&backoff.delay(retries).unwrap()));
        }
    }
    assert_eq!(Backoff::new(0).delay(0), None);
    let endless = Backoff::new(9)
        .first_delay(Duration::MAX)
        .max_delay(Duration::MAX);
    assert!(endless.delay(8).unwrap() >= Duration::MAX / 2);
}

#[test]
fn pauses_differ_so_that_clients_do_not_retry_in_step() {
    let pauses: Vec<_> = (0..100).map(|_| Backoff::new(1).delay(0)).collect();
    assert!(pauses.iter().any(|pause| *pause != pauses[0]));
}
