//! Stopping a runtime.

use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::Instant;
use toolrack_core::*;

use crate::fixtures::*;
use crate::logs::Log;

async fn start(builder: RuntimeBuilder) -> (Runtime, ToolSet) {
    let rack = builder.agent(Agent::new("a")).start().await.unwrap();
    let tools = rack.tools("a").await.unwrap();
    (rack, tools)
}

async fn in_flight(tools: &ToolSet) -> JoinHandle<Result<Output>> {
    let tools = tools.clone();
    let call = tokio::spawn(async move { tools.call("slow", no_arguments()).await });
    settle().await;
    call
}

#[tokio::test(start_paused = true)]
async fn new_calls_are_refused_while_those_in_flight_finish_before_plugins_close() {
    let journal = Journal::default();
    let builder = Runtime::builder()
        .plugin(journal.plugin("p"))
        .hook(journal.hook("h"));
    let (rack, tools) = start(builder.tool(slow(10))).await;
    let call = in_flight(&tools).await;
    journal.take();
    let (stopped, ()) = tokio::join!(rack.stop(), async {
        rack.handle().stopping().await;
        let refused = fails(
            tools.call("slow", no_arguments()).await,
            ErrorKind::NotRunning,
            &[],
        );
        assert!(!refused.may_have_run());
        fails(rack.tools("a").await, ErrorKind::NotRunning, &[]);
    });
    stopped.unwrap();
    assert_eq!(call.await.unwrap().unwrap().text(), "done");
    assert_eq!(journal.take(), ["h after", "p close"]);
}

#[tokio::test(start_paused = true)]
async fn calls_that_outlast_the_drain_are_cancelled_and_their_end_is_told() {
    let log = Log::capture();
    let limits = Limits::new().drain_timeout(Duration::from_secs(5));
    let (rack, tools) = start(Runtime::builder().tool(slow(100)).limits(limits)).await;
    let mut events = rack.subscribe();
    let call = in_flight(&tools).await;
    let began = Instant::now();
    rack.stop().await.unwrap();
    assert_eq!(began.elapsed().as_secs(), 5);
    fails(
        call.await.unwrap(),
        ErrorKind::Cancelled,
        &["the runtime stopped"],
    );
    assert_eq!(waiting(&mut events)[1]["error"]["code"], "CANCELLED");
    assert!(events.recv().await.is_none());
    assert!(log.warnings()[0].contains("drain_timeout"));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_nobody_polls_does_not_hold_up_the_stop() {
    let (rack, tools) = start(Runtime::builder().tool(slow(100))).await;
    let mut call = Box::pin(tools.call("slow", no_arguments()));
    assert!(futures_util::poll!(&mut call).is_pending());
    rack.stop().await.unwrap();
    fails(call.await, ErrorKind::Cancelled, &[]);
}

#[tokio::test(start_paused = true)]
async fn every_plugin_closes_once_whatever_the_others_do() {
    for (trouble, kind) in [
        (Trouble::Fail, ErrorKind::Other),
        (Trouble::Panic, ErrorKind::Panicked),
        (Trouble::Hang, ErrorKind::Timeout),
    ] {
        let journal = Journal::default();
        let builder = Runtime::builder()
            .plugin(journal.plugin("one").trouble("close", Trouble::Fail))
            .plugin(journal.plugin("two").trouble("close", trouble));
        let (rack, _) = start(builder).await;
        journal.take();
        let (first, second) = tokio::join!(rack.stop(), rack.stop());
        for stopped in [first, second, rack.stop().await] {
            fails(stopped, kind, &["two"]);
        }
        assert_eq!(journal.take(), ["two close", "one close"]);
    }
}

#[tokio::test(start_paused = true)]
async fn tasks_outlive_close_and_have_ended_when_stop_returns() {
    let journal = Journal::default();
    let (rack, _) = start(Runtime::builder().plugin(journal.plugin("p"))).await;
    let note = journal.on_drop("task ended");
    rack.handle().spawn(async move {
        let _note = note;
        std::future::pending().await
    });
    journal.take();
    rack.stop().await.unwrap();
    assert_eq!(journal.take(), ["p close", "task ended"]);
}

#[tokio::test(start_paused = true)]
async fn stopping_ends_a_first_use_that_hangs() {
    let plugin = Journal::default()
        .plugin("p")
        .trouble("resolve", Trouble::Hang);
    let rack = Runtime::builder()
        .plugin(plugin)
        .agent(Agent::new("a"))
        .start()
        .await
        .unwrap();
    let (resolved, stopped) = tokio::join!(rack.tools("a"), async {
        settle().await;
        rack.stop().await
    });
    fails(resolved, ErrorKind::NotRunning, &[]);
    stopped.unwrap();
}

#[tokio::test(start_paused = true)]
async fn dropping_the_runtime_cancels_calls_and_refuses_more() {
    let (rack, tools) = start(Runtime::builder().tool(slow(100))).await;
    let call = in_flight(&tools).await;
    drop(rack);
    fails(call.await.unwrap(), ErrorKind::Cancelled, &[]);
    fails(
        tools.call("slow", no_arguments()).await,
        ErrorKind::NotRunning,
        &["dropped"],
    );
}
