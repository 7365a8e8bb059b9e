use serde_json::{Value, json};
use toolrack_core::ApprovalState;
use toolrack_testkit::model::Reply;

use crate::rig::{Rig, says};

fn refund() -> Reply {
    Reply::call("refund", json!({"order": 7}))
}

fn resumes(ids: &[String], status: &str, payload: Value) -> Value {
    let entries = ids
        .iter()
        .map(|id| json!({"interruptId": id, "status": status, "payload": payload}));
    let mut input = says("Refund it.");
    input["resume"] = entries.collect();
    input
}

fn approves(ids: &[String], approved: bool) -> Value {
    resumes(ids, "resolved", json!({"approved": approved}))
}

async fn self_approving(replies: impl IntoIterator<Item = Reply>) -> Rig {
    Rig::with(
        replies,
        |plugin| plugin.allow_self_approval(true),
        |builder| builder,
    )
    .await
}

#[tokio::test]
async fn only_the_operator_approves_and_the_call_runs_once() {
    let rig = Rig::new([refund(), Reply::text("Refunded.")]).await;
    let events = rig.run(says("Refund it.")).await;
    let (ids, call) = (
        events.interrupts(),
        events.all("TOOL_CALL_START", "toolCallId")[0],
    );
    let interrupt = &events.last()["outcome"]["interrupts"][0];
    assert_eq!(
        (&interrupt["reason"], &interrupt["toolCallId"]),
        (&json!("tool_call"), &json!(call))
    );
    assert!(!interrupt.to_string().contains("order"), "{interrupt}");

    assert_eq!(rig.run(approves(&ids, true)).await.interrupts(), ids);
    assert_eq!(rig.refunds(), 0);

    rig.operator.approve(&ids[0]).await.unwrap();
    let resumed = rig.run(resumes(&ids, "resolved", Value::Null)).await;
    assert!(
        resumed
            .outline()
            .starts_with("RUN_STARTED TOOL_CALL_RESULT TEXT_"),
        "{resumed:?}"
    );
    assert_eq!(resumed.all("TOOL_CALL_RESULT", "toolCallId"), [call]);
    assert_eq!(
        rig.run(approves(&ids, true)).await.ending(),
        "APPROVAL_NOT_FOUND"
    );
    assert_eq!(rig.refunds(), 1);
}

#[tokio::test]
async fn a_waiting_thread_takes_no_message_until_every_interrupt_is_answered() {
    let rig = Rig::new([
        refund().and_call("refund", json!({"order": 8})),
        Reply::text("As you wish."),
    ])
    .await;
    let ids = rig.run(says("Refund it.")).await.interrupts();

    let blocked = rig.run(says("Hello?")).await;
    assert_eq!(
        (blocked.outline().as_str(), blocked.ending()),
        ("RUN_STARTED RUN_ERROR", "APPROVAL_REQUIRED")
    );
    assert!(
        ids.iter()
            .all(|id| blocked.last()["message"].as_str().unwrap().contains(id))
    );
    assert_eq!(
        rig.run(approves(&ids[..1], false)).await.ending(),
        "APPROVAL_REQUIRED"
    );

    let with_new_message = |mut input: Value| {
        input["messages"] = says("Never mind.")["messages"].take();
        input
    };
    assert_eq!(
        rig.run(with_new_message(approves(&ids, true)))
            .await
            .ending(),
        "INVALID_ARGUMENTS"
    );
    let next = rig
        .run(with_new_message(resumes(&ids, "cancelled", Value::Null)))
        .await;
    assert_eq!(
        next.all("TEXT_MESSAGE_CONTENT", "delta").concat(),
        "As you wish."
    );
    assert_eq!(
        rig.operator.get(&ids[0]).await.unwrap().state(),
        ApprovalState::Denied
    );
}

#[tokio::test]
async fn a_caller_may_always_refuse_and_a_replay_runs_nothing() {
    for (status, payload) in [
        ("resolved", json!({"approved": false})),
        ("cancelled", Value::Null),
    ] {
        let rig = Rig::new([refund(), Reply::text("Not refunded.")]).await;
        let ids = rig.run(says("Refund it.")).await.interrupts();
        rig.operator.approve(&ids[0]).await.unwrap();
        let input = resumes(&ids, status, payload);
        let events = rig.run(input.clone()).await;
        assert!(events.all("TOOL_CALL_RESULT", "content")[0].starts_with("PERMISSION_DENIED"));
        assert_ne!(rig.run(input).await.ending(), "success");
        assert_eq!((rig.refunds(), rig.model.requests().len()), (0, 2));
    }
}

#[tokio::test]
async fn where_allowed_a_caller_approves_but_overrules_no_denial() {
    let rig = self_approving([
        refund().and_call("refund", json!({"order": 8})),
        Reply::text("One."),
        refund(),
    ])
    .await;
    let events = rig.run(says("Refund it.")).await;
    let interrupt = &events.last()["outcome"]["interrupts"][0];
    assert_eq!(
        interrupt["metadata"]["toolrack"]["arguments"],
        r#"{"order":7}"#
    );
    rig.operator.deny(&events.interrupts()[1]).await.unwrap();
    assert_eq!(
        rig.run(approves(&events.interrupts(), true)).await.ending(),
        "success"
    );
    assert_eq!(rig.refunds(), 1);

    let ids = rig
        .run_as("kim", "clerk", says("Refund it."))
        .await
        .interrupts();
    assert_eq!(
        rig.run_as("kim", "clerk", approves(&ids, true))
            .await
            .ending(),
        "interrupt"
    );
}

#[tokio::test]
async fn an_interrupt_belongs_to_its_caller_its_agent_and_its_thread() {
    let rig = self_approving([refund()]).await;
    let ids = rig.run(says("Refund it.")).await.interrupts();
    for (caller, agent, thread) in [
        ("bob", "clerk", "t"),
        ("ann", "lead", "t"),
        ("ann", "clerk", "other"),
    ] {
        for mut input in [
            approves(&ids, true),
            resumes(&ids, "cancelled", Value::Null),
        ] {
            input["threadId"] = json!(thread);
            let events = rig.run_as(caller, agent, input).await;
            assert!(
                matches!(events.ending(), "APPROVAL_NOT_FOUND" | "cancelled"),
                "{events:?}"
            );
        }
    }
    assert_eq!(
        rig.operator.get(&ids[0]).await.unwrap().state(),
        ApprovalState::Pending
    );
}

#[tokio::test]
async fn the_wait_of_a_called_agent_names_no_call_that_the_client_lacks() {
    let delegate = Reply::call("clerk", json!({"input": "Refund."}));
    let rig = self_approving([
        delegate,
        refund(),
        Reply::text("Done."),
        Reply::text("All done."),
    ])
    .await;
    let events = rig.run_as("ann", "lead", says("Refund it.")).await;
    let interrupt = &events.last()["outcome"]["interrupts"][0];
    assert_eq!(
        (&interrupt["reason"], interrupt.get("toolCallId")),
        (&json!("confirmation"), None)
    );
    let resumed = rig
        .run_as("ann", "lead", approves(&events.interrupts(), true))
        .await;
    assert_eq!((resumed.ending(), rig.refunds()), ("success", 1));
}

#[tokio::test]
async fn a_later_turn_resumes_with_the_messages_that_began_it() {
    let rig = self_approving([Reply::text("Hello."), refund(), Reply::text("Refunded.")]).await;
    rig.run(says("Hi.")).await;
    let ids = rig.run(says("Refund it.")).await.interrupts();
    let mut input = approves(&ids, true);
    input["messages"] = json!([
        {"id": "1", "role": "user", "content": "Hi."},
        {"id": "2", "role": "assistant", "content": "Hello."},
        {"id": "3", "role": "user", "content": "Refund it."},
    ]);
    let resumed = rig.run(input).await;
    assert_eq!((resumed.ending(), rig.refunds()), ("success", 1));
}

#[tokio::test]
async fn an_expired_interrupt_can_only_be_cancelled() {
    let rig = self_approving([refund(), Reply::text("Too late.")]).await;
    let ids = rig.run(says("Refund it.")).await.interrupts();
    rig.expire(&ids[0]).await;

    let stale = rig.run(approves(&ids, true)).await;
    assert_eq!(stale.ending(), "APPROVAL_NOT_FOUND");
    let cancelled = rig.run(resumes(&ids, "cancelled", Value::Null)).await;
    assert_eq!((cancelled.ending(), rig.refunds()), ("success", 0));
}
