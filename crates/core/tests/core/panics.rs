//! A panic stays in its own call.

use toolrack_core::*;

use crate::fixtures::*;

#[tokio::test(start_paused = true)]
async fn a_tool_that_panics_fails_its_own_call_only() {
    let at_once = FnTool::new(
        "at_once",
        "",
        |(), _call| -> std::future::Ready<Result<()>> { panic!("a literal") },
    );
    let later = FnTool::new::<(), (), _, _>("later", "", |(), _call| async {
        settle().await;
        panic!("row {}", std::hint::black_box(7))
    });
    let odd =
        FnTool::new::<(), (), _, _>("odd", "", |(), _call| async { std::panic::panic_any(7) });
    let tools = ToolSet::builder()
        .tool(at_once)
        .tool(later)
        .tool(odd)
        .tool(slow(1))
        .build()
        .unwrap();
    for (name, message) in [
        ("at_once", "a literal"),
        ("later", "row 7"),
        ("odd", "no message"),
    ] {
        let (other, panicked) =
            tokio::join!(text_of(&tools, "slow"), tools.call(name, no_arguments()));
        assert!(fails(panicked, ErrorKind::Panicked, &[name, message]).may_have_run());
        assert_eq!(other, "done");
    }
}

#[tokio::test]
async fn error_hooks_hear_of_a_panic_and_may_recover() {
    let tool = FnTool::new::<(), (), _, _>("t", "", |(), _call| async { panic!("oops") });
    let hook = Journal::default()
        .hook("h")
        .erring(OnError::Recover(Output::from_text("fallback")));
    assert_eq!(
        text_of(&set_of(tool.with_hook(hook)), "t").await,
        "fallback"
    );
}

#[tokio::test]
async fn a_progress_sink_that_panics_leaves_the_stream_working() {
    let tools = set_of(FnTool::new("t", "", |(), call| async move {
        call.report(Progress::new(1.0));
        Ok("done")
    }));
    let mut events = tools.subscribe();
    let context = CallContext::new().on_progress(|_| panic!("oops"));
    fails(
        tools.call_with("t", no_arguments(), context).await,
        ErrorKind::Panicked,
        &[],
    );
    assert_eq!(text_of(&tools, "t").await, "done");
    assert_eq!(waiting(&mut events).len(), 6);
}
