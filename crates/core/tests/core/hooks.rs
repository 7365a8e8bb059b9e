//! The order of hooks, and what each can decide.

use serde_json::json;
use toolrack_core::*;

use crate::fixtures::*;

fn hooked(tool: FnTool, hooks: impl IntoIterator<Item = ScriptedHook>) -> ToolSet {
    let builder = hooks
        .into_iter()
        .fold(ToolSet::builder(), ToolSetBuilder::hook);
    builder.tool(tool).build().unwrap()
}

#[tokio::test]
async fn every_step_goes_own_hook_then_plugins_in_order_then_global() {
    let journal = Journal::default();
    let plugin = |name| {
        let hook = journal.hook(name);
        Journal::default()
            .plugin(name)
            .setup(|setup| setup.add_hook(hook))
    };
    let tool = journal
        .flaky(&[ErrorKind::ToolError, ErrorKind::ApprovalRequired])
        .with_hook(journal.hook("own"));
    let rack = Runtime::builder()
        .hook(journal.hook("global"))
        .plugin(plugin("z"))
        .plugin(plugin("a"))
        .agent(Agent::new("x").tool(tool));
    let rack = rack.start().await.unwrap();
    let tools = rack.tools("x").await.unwrap();
    let all = |step| {
        ["own", "z", "a", "global"]
            .map(|name| format!("{name} {step}"))
            .to_vec()
    };
    for last in ["error", "suspend", "after"] {
        assert_eq!(
            tools.call("flaky", no_arguments()).await.is_ok(),
            last == "after"
        );
        assert_eq!(
            journal.take(),
            [all("before"), vec!["ran".into()], all(last)].concat()
        );
    }
}

#[tokio::test]
async fn each_hook_gets_the_input_and_output_that_the_last_one_left() {
    struct Double;

    #[async_trait]
    impl Hook for Double {
        async fn before_run(&self, _: &Run, input: &Json) -> Result<BeforeRun> {
            let n: u32 = input.as_object().unwrap().get("n").unwrap().parse()?;
            Ok(BeforeRun::Replace(json!({"n": n * 2}).into()))
        }
    }

    let journal = Journal::default();
    let tools = ToolSet::builder()
        .tool(journal.tool("t"))
        .hook(Double)
        .hook(Double)
        .hook(journal.hook("a").appending(" a"))
        .hook(journal.hook("b").appending(" b"))
        .build()
        .unwrap();
    assert_eq!(
        tools.call("t", json!({"n": 3})).await.unwrap().text(),
        r#"{"n":12} a b"#
    );
}

#[tokio::test]
async fn arguments_are_checked_before_the_hooks_and_again_if_they_change() {
    let journal = Journal::default();
    let definition = ToolDefinition::new("t", "").with_input_schema(json!({"required": ["n"]}));
    for (changed, problem) in [
        ("{}", "`n`: required"),
        (r#"{"n":1,"n":2}"#, "twice"),
        ("7", "an object"),
    ] {
        let hook = journal
            .hook("h")
            .before(BeforeRun::Replace(raw(changed)))
            .erring(OnError::Recover(Output::empty()));
        let tools = hooked(journal.tool_for(definition.clone()), [hook]);
        fails(
            tools.call("t", json!({})).await,
            ErrorKind::InvalidArguments,
            &[],
        );
        fails(
            tools.call("t", json!({"n": 1})).await,
            ErrorKind::InvalidArguments,
            &[problem],
        );
        assert_eq!(journal.take(), ["h before"]);
    }
}

#[tokio::test]
async fn an_answer_skips_the_tool_and_later_before_hooks_but_no_after_hook() {
    let journal = Journal::default();
    let cache = journal
        .hook("a")
        .before(BeforeRun::Answer(Output::from_text("cached")));
    let tools = hooked(journal.tool("t"), [cache, journal.hook("b").appending("!")]);
    assert_eq!(text_of(&tools, "t").await, "cached!");
    assert_eq!(journal.take(), ["a before", "a after", "b after"]);
}

#[tokio::test]
async fn a_recovery_skips_later_error_hooks_and_passes_the_after_hooks() {
    let journal = Journal::default();
    let fallback = journal
        .hook("a")
        .erring(OnError::Recover(Output::from_text("fallback")));
    let tools = hooked(
        journal.flaky(&[ErrorKind::Timeout]),
        [fallback, journal.hook("b").appending("!")],
    );
    assert_eq!(text_of(&tools, "flaky").await, "fallback!");
    assert_eq!(
        journal.take()[2..],
        ["ran", "a error", "a after", "b after"]
    );
}

#[tokio::test]
async fn a_hooks_error_replaces_the_tools_but_cannot_hide_that_it_may_have_run() {
    for (kind, may_have_run) in [
        (ErrorKind::ServerUnavailable, false),
        (ErrorKind::OutcomeUnknown, true),
    ] {
        let journal = Journal::default();
        let own = Error::new(ErrorKind::Other, "reworded").with_source("own cause");
        let tools = hooked(
            journal.flaky(&[kind]),
            [
                journal.hook("a").erring(OnError::Fail(own)),
                journal.hook("b"),
            ],
        );
        let error = fails(
            tools.call("flaky", no_arguments()).await,
            ErrorKind::Other,
            &[],
        );
        assert_eq!(format!("{error:#}"), "reworded: own cause");
        assert_eq!(error.may_have_run(), may_have_run);
        assert_eq!(journal.take()[2..], ["ran", "a error"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_fails_panics_or_hangs_fails_the_run_and_skips_the_error_hooks() {
    for (trouble, kind, message) in [
        (Trouble::Fail, ErrorKind::Other, "h failed"),
        (Trouble::Panic, ErrorKind::Panicked, "a hook panicked"),
        (Trouble::Hang, ErrorKind::Timeout, "hook_timeout"),
    ] {
        for (step, entries) in [
            ("before", &["h before"][..]),
            ("after", &["h before", "ran {}", "h after"]),
        ] {
            let journal = Journal::default();
            let tools = hooked(
                journal.tool("t"),
                [journal.hook("h").trouble(step, trouble)],
            );
            let error = fails(tools.call("t", no_arguments()).await, kind, &[message]);
            assert_eq!(journal.take(), entries);
            assert!(step == "before" || error.may_have_run(), "{error:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_observer_of_a_suspension_cannot_change_it() {
    for trouble in [Trouble::Panic, Trouble::Hang] {
        let journal = Journal::default();
        let hooks = [
            journal.hook("a").trouble("suspend", trouble),
            journal.hook("b"),
        ];
        let tools = hooked(journal.flaky(&[ErrorKind::ApprovalRequired]), hooks);
        fails(
            tools.call("flaky", no_arguments()).await,
            ErrorKind::ApprovalRequired,
            &[],
        );
        assert_eq!(journal.take()[3..], ["a suspend", "b suspend"]);
    }
}

#[tokio::test]
async fn a_reported_failure_is_an_output_not_an_error() {
    let journal = Journal::default();
    let tool = FnTool::new("t", "", |(), _call| async {
        Ok(Output::error("no such row"))
    });
    let output = hooked(tool, [journal.hook("h")])
        .call("t", no_arguments())
        .await
        .unwrap();
    assert!(output.is_error());
    assert_eq!(journal.take(), ["h before", "h after"]);
}

#[tokio::test]
async fn hooks_and_the_tool_see_the_same_run_and_context() {
    fn describe(run: &Run) -> String {
        let context = run.context();
        let (tenant, meta) = (context.value("tenant").unwrap(), context.meta().unwrap());
        let (caller, flag) = (
            context.caller().unwrap(),
            context.extension::<u8>().unwrap(),
        );
        format!(
            "{:?} {} {} {caller} {tenant} {meta:?} {flag} #{}",
            run.kind(),
            run.id(),
            run.agent(),
            run.serial()
        )
    }

    struct Describe;

    #[async_trait]
    impl Hook for Describe {
        async fn after_run(&self, run: &Run, _: &Json, output: Output) -> Result<Output> {
            assert_eq!(describe(run), output.text());
            Ok(output)
        }
    }

    let tool = FnTool::new("t", "", |(), call| async move { Ok(describe(call.run())) });
    let context = CallContext::new()
        .with_caller("ops")
        .with_value("tenant", json!("acme"))
        .with_meta(JsonObject::new().with("k", json!(1)))
        .with_extension(7_u8);
    let output = set_of(tool.with_hook(Describe))
        .call_with("t", no_arguments(), context)
        .await
        .unwrap();
    assert!(
        output
            .text()
            .starts_with(r#"Tool tool:t default ops "acme" {"k":1} 7 #"#)
    );
}
