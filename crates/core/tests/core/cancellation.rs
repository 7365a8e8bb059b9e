//! Dropping, cancelling and timing out a call.

use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use toolrack_core::*;

use crate::fixtures::*;

/// A tool `t` that takes a minute, and hands out the signal of each attempt.
fn watched(journal: &Journal) -> (FnTool, Receiver<Cancellation>) {
    let (journal, (sender, signals)) = (journal.clone(), channel());
    let tool = FnTool::new("t", "", move |(), call| {
        let signal = call.run().cancellation();
        assert!(!signal.is_cancelled());
        sender.send(signal).unwrap();
        let note = journal.on_drop("dropped");
        async move {
            let _note = note;
            tokio::time::sleep(Duration::from_secs(60)).await;
            Ok("done")
        }
    });
    (tool, signals)
}

#[tokio::test(start_paused = true)]
async fn dropping_the_future_drops_the_tool_fires_the_signal_and_is_told() {
    let journal = Journal::default();
    let (tool, signals) = watched(&journal);
    let tools = set_of(tool);
    let mut events = tools.subscribe();
    tokio::time::timeout(Duration::from_secs(1), tools.call("t", no_arguments()))
        .await
        .unwrap_err();
    assert_eq!(journal.take(), ["dropped"]);
    assert!(signals.recv().unwrap().is_cancelled());
    assert_eq!(waiting(&mut events)[1]["error"]["code"], "CANCELLED");
}

#[tokio::test(start_paused = true)]
async fn the_callers_signal_ends_the_call_and_no_hook_retries_it() {
    let journal = Journal::default();
    let (tool, signals) = watched(&journal);
    let hook = journal.hook("h").erring(OnError::Retry(Backoff::new(3)));
    let tools = set_of(tool.with_retry_safe(true).with_hook(hook));
    let signal = Cancellation::new();
    let call = || {
        tools.call_with(
            "t",
            no_arguments(),
            CallContext::new().with_cancellation(signal.clone()),
        )
    };
    let (outcome, ()) = tokio::join!(call(), async {
        settle().await;
        signal.cancel();
    });
    fails(outcome, ErrorKind::Cancelled, &["the caller cancelled"]);
    assert!(signals.recv().unwrap().is_cancelled());
    assert_eq!(journal.take(), ["h before", "dropped"]);

    fails(call().await, ErrorKind::Cancelled, &[]);
    assert_eq!(journal.take(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_ends_well_fires_no_signal() {
    let (tool, signals) = watched(&Journal::default());
    assert_eq!(text_of(&set_of(tool), "t").await, "done");
    assert!(!signals.recv().unwrap().is_cancelled());
}

#[tokio::test(start_paused = true)]
async fn a_deadline_fails_the_call_but_leaves_the_callers_signal_alone() {
    let tools = set_of(slow(60).with_max_duration(Duration::from_secs(5)));
    let signal = Cancellation::new();
    let call = tools.call_with(
        "slow",
        no_arguments(),
        CallContext::new().with_cancellation(signal.clone()),
    );
    fails(
        call.await,
        ErrorKind::Timeout,
        &["`max_duration` of 5s", "may have run"],
    );
    assert!(!signal.is_cancelled());
}

#[tokio::test(start_paused = true)]
async fn each_attempt_that_times_out_is_signalled_even_if_a_hook_recovers() {
    let journal = Journal::default();
    let (tool, signals) = watched(&journal);
    let tools = ToolSet::builder()
        .tool(
            tool.with_max_duration(Duration::from_secs(5))
                .with_retry_safe(true),
        )
        .hook(journal.hook("a").erring(OnError::Retry(Backoff::new(1))))
        .hook(
            journal
                .hook("b")
                .erring(OnError::Recover(Output::from_text("fallback"))),
        );
    assert_eq!(text_of(&tools.build().unwrap(), "t").await, "fallback");
    let fired: Vec<_> = signals
        .try_iter()
        .map(|signal| signal.is_cancelled())
        .collect();
    assert_eq!(fired, [true, true]);
}

#[tokio::test]
async fn a_tool_that_is_always_busy_still_meets_its_deadline() {
    let busy = FnTool::new::<(), (), _, _>("t", "", |(), _call| async {
        loop {
            tokio::task::consume_budget().await;
        }
    });
    let tools = set_of(busy.with_max_duration(Duration::from_millis(10)));
    let call = tokio::time::timeout(Duration::from_secs(60), tools.call("t", no_arguments()));
    fails(call.await.unwrap(), ErrorKind::Timeout, &[]);
}
