use serde_json::{Value, json};
use toolrack_agent::RuntimeExt;
use toolrack_core::ErrorKind;
use toolrack_testkit::model::Reply;

use crate::rig::{World, deploy, message, rest, server, state};

fn waits_for(task: &Value) -> Vec<String> {
    assert_eq!(state(task), "INPUT_REQUIRED");
    let approvals = task["status"]["message"]["parts"][1]["data"]["approvals"]
        .as_array()
        .unwrap();
    approvals
        .iter()
        .map(|one| one["approvalId"].as_str().unwrap().to_owned())
        .collect()
}

fn saying(task: &Value, data: Value) -> Value {
    json!({"taskId": task["id"], "parts": [{"data": data}]})
}

#[tokio::test(start_paused = true)]
async fn only_the_operator_approves_and_any_replica_goes_on_once() {
    let world = World::new([deploy(), Reply::text("It is live.")]);
    let (one, other) = (world.replica(server()).await, world.replica(server()).await);
    let task = one.send("Deploy.", json!({})).await;
    let ids = waits_for(&task);
    assert!(!task.to_string().contains("arguments"), "{task}");

    let again = one
        .send("Yes.", saying(&task, json!({"approved": true})))
        .await;
    assert_eq!((waits_for(&again), world.deploys()), (ids.clone(), 0));

    let watching = one
        .open("ann", "SubscribeToTask", json!({"id": task["id"]}))
        .await;
    world.operator().approve(&ids[0]).await.unwrap();
    let go_on = || json!({"taskId": task["id"]});
    let (first, second) = tokio::join!(other.send("Go on.", go_on()), one.send("Go on.", go_on()));
    assert_eq!(
        (state(&first), state(&second), world.deploys()),
        ("COMPLETED", "COMPLETED", 1)
    );
    assert_eq!(rest(watching).await.0, "It is live.");
}

#[tokio::test(start_paused = true)]
async fn a_caller_may_always_refuse_and_a_misspelt_refusal_resumes_nothing() {
    let world = World::new([deploy(), Reply::text("Not deployed.")]);
    let replica = world.replica(server()).await;
    let task = replica.send("Deploy.", json!({})).await;
    world
        .operator()
        .approve(&waits_for(&task)[0])
        .await
        .unwrap();

    for data in [
        json!({"aproved": false}),
        json!({"approved": false, "approvalId": "other"}),
    ] {
        assert_eq!(
            replica.send("No.", saying(&task, data)).await["code"],
            -32602
        );
    }
    let elsewhere = json!({"taskId": task["id"], "contextId": "other"});
    assert_eq!(replica.send("Go.", elsewhere).await["code"], -32602);
    let ended = replica
        .send("No.", saying(&task, json!({"approved": false})))
        .await;
    assert_eq!((state(&ended), world.deploys()), ("COMPLETED", 0));
}

#[tokio::test(start_paused = true)]
async fn where_allowed_a_caller_approves_each_call_but_overrules_no_denial() {
    let three = deploy()
        .and_call("deploy", json!({"to": "b"}))
        .and_call("deploy", json!({"to": "c"}));
    let world = World::new([three, Reply::text("Two are live.")]);
    let replica = world.replica(server().allow_self_approval(true)).await;
    let task = replica.send("Deploy.", json!({})).await;
    let ids = waits_for(&task);
    world.operator().deny(&ids[2]).await.unwrap();

    let first = saying(&task, json!({"approvalId": ids[0], "approved": true}));
    assert_eq!(waits_for(&replica.send("One.", first).await), ids[1..2]);
    let ended = replica
        .send("All.", saying(&task, json!({"approved": true})))
        .await;
    assert_eq!((state(&ended), world.deploys()), ("COMPLETED", 2));
}

#[tokio::test(start_paused = true)]
async fn a_caller_with_listed_actions_needs_approve_among_them() {
    let world = World::new([deploy()]);
    let replica = world.replica(server().allow_self_approval(true)).await;
    let task = replica
        .call("kim", "SendMessage", message("Deploy.", json!({})))
        .await["task"]
        .take();
    let yes = message("Yes.", saying(&task, json!({"approved": true})));
    assert_eq!(
        state(&replica.call("kim", "SendMessage", yes).await["task"]),
        "INPUT_REQUIRED"
    );
    assert_eq!(world.deploys(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_task_cannot_be_resumed_even_by_the_operator() {
    let world = World::new([deploy()]);
    let replica = world.replica(server()).await;
    let task = replica.send("Deploy.", json!({})).await;
    let id = &waits_for(&task)[0];
    assert_eq!(state(&replica.on(&task, "CancelTask").await), "CANCELED");

    world.operator().approve(id).await.unwrap();
    assert_eq!(
        replica.rack.resume(id).await.unwrap_err().kind(),
        ErrorKind::ApprovalNotFound
    );
    assert_eq!(world.deploys(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_task_whose_run_the_operator_resumed_fails_and_is_never_called_cancelled() {
    let world = World::new([deploy(), Reply::text("It is live.")]);
    let replica = world.replica(server()).await;
    let task = replica.send("Deploy.", json!({})).await;
    let id = &waits_for(&task)[0];
    world.operator().approve(id).await.unwrap();
    replica.rack.resume(id).await.unwrap();
    assert_eq!(world.deploys(), 1);

    assert_eq!(replica.on(&task, "CancelTask").await["code"], -32002);
    let ended = replica.on(&task, "GetTask").await;
    assert_eq!(state(&ended), "FAILED");
    let error = &ended["status"]["message"]["parts"][1]["data"]["error"];
    assert_eq!(error["code"], "OUTCOME_UNKNOWN");
}

#[tokio::test(start_paused = true)]
async fn a_consent_that_is_sent_again_does_not_approve_the_next_call() {
    let next = Reply::call("deploy", json!({"to": "b"}));
    let world = World::new([deploy(), next, Reply::text("Both are live.")]);
    let replica = world.replica(server().allow_self_approval(true)).await;
    let task = replica.send("Deploy.", json!({})).await;
    let yes = || saying(&task, json!({"approved": true}));
    let second = waits_for(&replica.send("Yes.", yes()).await);
    assert_eq!(waits_for(&replica.send("Yes.", yes()).await), second);
    assert_eq!(world.deploys(), 1);

    assert_eq!(state(&replica.send("Too.", yes()).await), "COMPLETED");
    assert_eq!(state(&replica.send("Yes.", yes()).await), "COMPLETED");
    assert_eq!(world.deploys(), 2);
}

#[tokio::test(start_paused = true)]
async fn one_message_may_be_sent_until_the_operator_has_decided() {
    let world = World::new([deploy(), Reply::text("It is live.")]);
    let replica = world.replica(server()).await;
    let task = replica.send("Deploy.", json!({})).await;
    let poll = || replica.send("Well?", json!({"taskId": task["id"]}));
    let ids = waits_for(&poll().await);
    world.operator().approve(&ids[0]).await.unwrap();
    assert_eq!(state(&poll().await), "COMPLETED");
}
