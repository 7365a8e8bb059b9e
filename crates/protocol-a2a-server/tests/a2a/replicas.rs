use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use toolrack_agent::{AgentExt, ModelFailure, RunLimits};
use toolrack_core::{FnTool, Record, Store};
use toolrack_testkit::model::Reply;

use crate::rig::{World, rest, server, state};

/// The model fails once, so the run pauses for a second before it gives `reply`.
fn after_a_pause(reply: Reply) -> World {
    World::new([Reply::fail(ModelFailure::transient("busy")), reply])
}

#[tokio::test(start_paused = true)]
async fn another_replica_follows_a_task_to_its_answer() {
    let world = after_a_pause(Reply::text("All done."));
    let (one, other) = (world.replica(server()).await, world.replica(server()).await);
    let task = one.begin("Go.").await;
    let stream = other
        .open("ann", "SubscribeToTask", json!({"id": task["id"]}))
        .await;
    let (answer, states) = rest(stream).await;
    assert_eq!(
        (answer.as_str(), states.join(" ").as_str()),
        ("All done.", "WORKING COMPLETED")
    );
}

#[tokio::test(start_paused = true)]
async fn a_cancel_on_either_replica_ends_the_call_in_flight() {
    for is_local in [true, false] {
        let world = World::new([Reply::call("hang", json!({}))]);
        let (one, other) = (world.replica(server()).await, world.replica(server()).await);
        let task = one.begin("Go.").await;
        world.hanging.notified().await;
        assert_eq!(
            other.send("Hurry.", json!({"taskId": task["id"]})).await["code"],
            -32004
        );

        let replica = if is_local { &one } else { &other };
        assert_eq!(state(&replica.on(&task, "CancelTask").await), "CANCELED");
        let dropped = tokio::time::timeout(Duration::from_secs(5), world.dropped.notified());
        dropped.await.expect("the call went on");
        assert_eq!(state(&one.on(&task, "CancelTask").await), "CANCELED");
    }
}

#[tokio::test(start_paused = true)]
async fn no_call_starts_after_another_replica_took_a_cancel() {
    let world = after_a_pause(Reply::call("ship", json!({})));
    let rarely = || server().sync_interval(Duration::from_secs(15));
    let (one, other) = (world.replica(rarely()).await, world.replica(rarely()).await);
    let task = one.begin("Go.").await;
    other.on(&task, "CancelTask").await;
    tokio::time::sleep(Duration::from_secs(10)).await;
    assert_eq!((world.model.requests().len(), world.deploys()), (2, 0));
}

#[tokio::test(start_paused = true)]
async fn a_task_whose_replica_fell_silent_fails_and_is_not_run_again() {
    let world = World::new([Reply::call("hang", json!({}))]);
    let (one, other) = (world.replica(server()).await, world.replica(server()).await);
    let task = one.begin("Go.").await;
    world.hanging.notified().await;

    let record = world
        .store
        .list("a2a_tasks", None, "", 1)
        .await
        .unwrap()
        .remove(0);
    let mut stored: Value = record.value().parse().unwrap();
    stored["lease_until_ms"] = json!(1);
    let lapsed = Record::new(record.key(), stored).with_group(record.group());
    assert!(
        world
            .store
            .replace("a2a_tasks", &lapsed, record.revision())
            .await
            .unwrap()
    );

    let found = other.send("Go.", json!({})).await;
    assert_eq!((state(&found), &found["id"]), ("FAILED", &task["id"]));
    assert!(found.to_string().contains("OUTCOME_UNKNOWN"), "{found}");
    world.dropped.notified().await;
    assert_eq!(world.model.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_stops_writes_what_became_of_its_tasks() {
    let world = World::new([Reply::call("hang", json!({}))]);
    let (one, other) = (world.replica(server()).await, world.replica(server()).await);
    let task = one.begin("Go.").await;
    world.hanging.notified().await;
    one.rack.stop().await.unwrap();

    let task = other.on(&task, "GetTask").await;
    assert_eq!(state(&task), "FAILED");
    assert!(task.to_string().contains("may have run"), "{task}");
}

#[tokio::test(start_paused = true)]
async fn no_approved_call_leaves_the_queue_after_another_replica_took_a_cancel() {
    let world = World::new([Reply::call("slow", json!({})).and_call("deploy", json!({}))]);
    let begun = Arc::clone(&world.hanging);
    let slow = FnTool::new("slow", "Takes a second.", move |_: Value, _call| {
        begun.notify_one();
        async {
            tokio::time::sleep(Duration::from_secs(1)).await;
            Ok("done")
        }
    });
    let agent = world.agent().tool(slow).ask("tool:slow");
    let agent = agent.run_limits(RunLimits::new().max_concurrent_calls(1));
    let rarely = server().sync_interval(Duration::from_secs(15));
    let one = world.replica_of(agent, rarely.allow_self_approval(true));
    let (one, other) = (one.await, world.replica(server()).await);
    let task = one.send("Go.", json!({})).await;

    let yes = json!({"taskId": task["id"], "parts": [{"data": {"approved": true}}]});
    let (ended, _) = tokio::join!(one.send("Yes.", yes), async {
        world.hanging.notified().await;
        other.on(&task, "CancelTask").await
    });
    assert_eq!((state(&ended), world.deploys()), ("CANCELED", 0));
}
