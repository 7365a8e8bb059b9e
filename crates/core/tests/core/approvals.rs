//! Calls that need a yes.

use serde_json::json;
use toolrack_core::*;

use crate::fixtures::*;

fn asking(journal: &Journal) -> ToolSetBuilder {
    let definition =
        ToolDefinition::new("t", "Sends.").with_input_schema(json!({"maxProperties": 1}));
    ToolSet::builder()
        .tool(journal.tool_for(definition))
        .permissions(Permissions::new().ask("tool:*"))
}

struct Scripted(Option<Result<Approval>>);

#[async_trait]
impl Approver for Scripted {
    async fn decide(&self, _: &ApprovalRequest) -> Result<Approval> {
        match &self.0 {
            Some(answer) => answer.clone(),
            None => std::future::pending().await,
        }
    }
}

#[tokio::test(start_paused = true)]
async fn anything_but_a_yes_means_that_the_call_does_not_run_and_no_hook_recovers() {
    use ErrorKind::{ApprovalRequired, PermissionDenied};
    let journal = Journal::default();
    let base =
        || asking(&journal).hook(journal.hook("h").erring(OnError::Recover(Output::empty())));
    let with = |answer| base().approver(Scripted(answer));
    for (builder, kind, message) in [
        (base(), ApprovalRequired, "nobody to ask"),
        (
            with(Some(Ok(Approval::Undecided))),
            ApprovalRequired,
            "nobody has given",
        ),
        (
            with(Some(Err(Error::new(ErrorKind::Timeout, "chat is down")))),
            ApprovalRequired,
            "chat is down",
        ),
        (with(None), ApprovalRequired, "approval_timeout"),
        (
            base().approver(|_: &ApprovalRequest| -> Approval { panic!("oops") }),
            ApprovalRequired,
            "the approver panicked",
        ),
        (
            with(Some(Ok(Approval::Denied("not today".into())))),
            PermissionDenied,
            "not today",
        ),
    ] {
        let error = fails(
            builder.build().unwrap().call("t", no_arguments()).await,
            kind,
            &[message],
        );
        assert!(!error.may_have_run());
        let steps = if kind == ApprovalRequired { 2 } else { 1 };
        assert_eq!(journal.take(), ["h before", "h suspend"][..steps]);
    }
}

#[tokio::test]
async fn each_call_is_asked_about_last_with_the_arguments_that_will_be_sent() {
    let journal = Journal::default();
    let seen = journal.clone();
    let tools = asking(&journal)
        .hook(
            Journal::default()
                .hook("h")
                .before(BeforeRun::Replace(raw(r#"{"n":2}"#))),
        )
        .approver(move |request: &ApprovalRequest| {
            let caller = request.run().context().caller().unwrap();
            let (what, rule) = (request.definition().description(), request.rule());
            seen.note(format!("{caller} {what} {} {rule}", request.arguments()));
            Approval::Approved
        })
        .build()
        .unwrap();
    let call = |arguments| tools.call_with("t", arguments, CallContext::new().with_caller("ops"));
    for _ in 0..2 {
        call(json!({"n": 1})).await.unwrap();
        assert_eq!(
            journal.take(),
            [
                r#"ops Sends. {"n":2} permissions.ask: tool:*"#,
                r#"ran {"n":2}"#
            ]
        );
    }
    fails(
        call(json!({"a": 1, "b": 2})).await,
        ErrorKind::InvalidArguments,
        &[],
    );
    assert_eq!(journal.take(), [""; 0]);
}

#[tokio::test]
async fn a_calls_own_approver_stands_in_for_that_call_only() {
    let tools = asking(&Journal::default())
        .approver(Scripted(Some(Ok(Approval::Undecided))))
        .build()
        .unwrap();
    let yes = CallContext::new().with_approver(|_: &ApprovalRequest| Approval::Approved);
    tools.call_with("t", no_arguments(), yes).await.unwrap();
    fails(
        tools.call("t", no_arguments()).await,
        ErrorKind::ApprovalRequired,
        &[],
    );
}

#[tokio::test]
async fn an_allowed_tool_asks_nobody() {
    let tools = ToolSet::builder()
        .tool(answering("t", "ran"))
        .approver(|_: &ApprovalRequest| Approval::Denied("no".into()));
    assert_eq!(text_of(&tools.build().unwrap(), "t").await, "ran");
}
