//! Task and agent runs, which take the same hooks as tools.

use toolrack_core::*;

use crate::fixtures::*;

fn retry(journal: &Journal) -> ScriptedHook {
    journal.hook("own").erring(OnError::Retry(Backoff::new(3)))
}

#[tokio::test]
async fn a_run_passes_its_own_hook_and_then_the_sets() {
    for (spec, expected) in [
        (RunSpec::task("t"), "Task task:t 2!"),
        (RunSpec::agent("a"), "Agent agent:a 2!"),
    ] {
        let journal = Journal::default();
        let tools = ToolSet::builder()
            .hook(journal.hook("set").appending("!"))
            .build()
            .unwrap();
        let spec = spec.hook(journal.hook("own").before(BeforeRun::Replace(raw("2"))));
        let output = tools.run(spec, raw("1"), |run, input| async move {
            Ok(Output::from_text(format!(
                "{:?} {} {input}",
                run.kind(),
                run.id()
            )))
        });
        assert_eq!(output.await.unwrap().text(), expected);
        assert_eq!(
            journal.take(),
            ["own before", "set before", "own after", "set after"]
        );
    }
}

#[tokio::test]
async fn a_hook_can_answer_for_a_run() {
    let hook = Journal::default()
        .hook("h")
        .before(BeforeRun::Answer(Output::from_text("cached")));
    let tools = ToolSet::builder().build().unwrap();
    let output = tools.run(RunSpec::task("t").hook(hook), Json::NULL, |_, _| async {
        Ok(Output::empty())
    });
    assert_eq!(output.await.unwrap().text(), "cached");
}

#[tokio::test(start_paused = true)]
async fn a_run_that_fails_with_a_calls_error_is_not_retried_since_earlier_calls_would_be() {
    let journal = Journal::default();
    let failing_after = Journal::default().hook("h").trouble("after", Trouble::Fail);
    for tool in [
        journal.flaky(&[ErrorKind::ServerUnavailable; 9]),
        journal.flaky(&[ErrorKind::OutcomeUnknown]),
        journal.flaky(&[]).with_hook(failing_after),
    ] {
        let tools = set_of(tool);
        let spec = RunSpec::agent("a").hook(retry(&Journal::default()));
        tools
            .run(spec, no_arguments(), |_, input| tools.call("flaky", input))
            .await
            .unwrap_err();
        assert_eq!(journal.take().len(), 1);
    }

    let spec = RunSpec::agent("a").hook(retry(&Journal::default()));
    let own_failure = |_, _| async {
        journal.note("ran");
        Err(Error::new(ErrorKind::ServerUnavailable, "down"))
    };
    set_of(slow(0))
        .run(spec, no_arguments(), own_failure)
        .await
        .unwrap_err();
    assert_eq!(journal.take().len(), 4);
}

#[tokio::test]
async fn a_call_that_needs_approval_suspends_the_run_around_it() {
    let journal = Journal::default();
    let tools = ToolSet::builder()
        .tool(journal.tool("t"))
        .permissions(Permissions::new().ask("tool:t"))
        .build()
        .unwrap();
    let run = tools.run(
        RunSpec::agent("a").hook(retry(&journal)),
        no_arguments(),
        |_, input| tools.call("t", input),
    );
    fails(run.await, ErrorKind::ApprovalRequired, &[]);
    assert_eq!(journal.take(), ["own before", "own suspend"]);
}

#[tokio::test(start_paused = true)]
async fn a_runs_signal_fires_unless_it_ends_well() {
    let tools = ToolSet::builder().build().unwrap();
    for trouble in [None, Some(Trouble::Panic), Some(Trouble::Hang)] {
        let mut signal = None;
        let run = tools.run(RunSpec::task("t"), Json::NULL, |run, _| {
            signal = Some(run.cancellation());
            async move {
                match trouble {
                    None => Ok(Output::empty()),
                    Some(Trouble::Hang) => std::future::pending().await,
                    Some(_) => panic!("oops"),
                }
            }
        });
        tokio::select! { biased; _ = run => {}, () = settle() => {} }
        assert_eq!(
            signal.unwrap().is_cancelled(),
            trouble.is_some(),
            "{trouble:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn stopping_waits_for_a_run_and_refuses_the_next() {
    let rack = Runtime::builder()
        .agent(Agent::new("a"))
        .start()
        .await
        .unwrap();
    let tools = rack.tools("a").await.unwrap();
    let journal = Journal::default();
    let run = || {
        tools.run(RunSpec::agent("a"), Json::NULL, |_, _| async {
            settle().await;
            journal.note("finished");
            Ok(Output::empty())
        })
    };
    let (ran, ()) = tokio::join!(run(), async {
        rack.stop().await.unwrap();
        journal.note("stopped");
    });
    ran.unwrap();
    fails(run().await, ErrorKind::NotRunning, &[]);
    assert_eq!(journal.take(), ["finished", "stopped"]);
}
