use std::time::Duration;

use serde_json::{Value, json};
use toolrack_testkit::model::{Reply, ScriptedModel};

use crate::rig::{Replica, World, deploy, message, server, state};

fn ids(page: &Value) -> Vec<Value> {
    let tasks = page["tasks"].as_array().unwrap_or_else(|| panic!("{page}"));
    tasks.iter().map(|task| task["id"].clone()).collect()
}

async fn list(replica: &Replica, params: Value) -> Value {
    replica.call("ann", "ListTasks", params).await
}

#[tokio::test]
async fn pages_give_each_of_a_callers_tasks_once_and_the_newest_first() {
    let mut world = World::new([]);
    world.model = ScriptedModel::from_fn(|_| Reply::text("Done."));
    let replica = world.replica(server()).await;
    replica
        .call("bob", "SendMessage", message("Mine.", json!({})))
        .await;
    let mut sent = Vec::new();
    for number in 0..70 {
        let task = replica.send(&number.to_string(), json!({})).await;
        sent.push(task["id"].clone());
        // A task's time is in milliseconds.
        std::thread::sleep(Duration::from_millis(2));
    }
    sent.reverse();

    let first = list(&replica, json!({})).await;
    assert_eq!(
        (&first["totalSize"], &first["pageSize"]),
        (&json!(70), &json!(50))
    );
    assert_eq!(first["tasks"][0].get("artifacts"), None);
    replica.send("Meanwhile.", json!({})).await;
    let second = list(
        &replica,
        json!({"pageToken": first["nextPageToken"], "pageSize": 20}),
    )
    .await;
    assert_eq!([ids(&first), ids(&second)].concat(), sent);
    assert_eq!(second["nextPageToken"], "");

    let since = &first["tasks"][1]["status"]["timestamp"];
    assert_eq!(
        list(&replica, json!({"statusTimestampAfter": since})).await["totalSize"],
        3
    );
}

#[tokio::test]
async fn filters_go_by_a_tasks_context_and_its_true_state() {
    let world = World::new([Reply::text("Done."), deploy(), Reply::text("Live.")]);
    let replica = world.replica(server()).await;
    let done = replica.send("One.", json!({"contextId": "a"})).await;
    let waiting = replica.send("Two.", json!({"contextId": "b"})).await;

    let page = list(
        &replica,
        json!({"contextId": "a", "includeArtifacts": true, "historyLength": 0}),
    )
    .await;
    assert_eq!(ids(&page), [done["id"].clone()]);
    assert_eq!(page["tasks"][0]["artifacts"], done["artifacts"]);
    assert_eq!(page["tasks"][0].get("history"), None);
    let needing_input = json!({"status": "TASK_STATE_INPUT_REQUIRED", "contextId": ""});
    assert_eq!(
        ids(&list(&replica, needing_input.clone()).await),
        [waiting["id"].clone()]
    );

    let approval = world.operator().list().await.unwrap().remove(0);
    world.operator().approve(approval.id()).await.unwrap();
    toolrack_agent::RuntimeExt::resume(&replica.rack, approval.id())
        .await
        .unwrap();
    assert_eq!(list(&replica, needing_input).await["totalSize"], 0);
    assert_eq!(
        state(&list(&replica, json!({"contextId": "b"})).await["tasks"][0]),
        "FAILED"
    );
}

#[tokio::test]
async fn a_page_of_large_tasks_ends_early_and_a_bad_request_is_named() {
    let world = World::new([
        Reply::text("Done."),
        Reply::text("Done."),
        Reply::text("Done."),
    ]);
    let replica = world.replica(server().max_message_bytes(4000)).await;
    for name in ["a", "b", "c"] {
        replica
            .send(name, json!({"parts": [{"text": name.repeat(3000)}]}))
            .await;
    }
    let first = list(&replica, json!({})).await;
    let second = list(&replica, json!({"pageToken": first["nextPageToken"]})).await;
    assert_eq!((ids(&first).len(), ids(&second).len()), (2, 1));

    assert_eq!(
        list(&replica, json!({"context_id": "a"})).await["code"],
        -32602
    );
    for (key, value) in [
        ("pageSize", json!(0)),
        ("pageSize", json!(101)),
        ("pageToken", json!("x")),
        ("status", json!("done")),
        ("historyLength", json!(-1)),
    ] {
        let error = list(&replica, json!({key: value})).await;
        assert_eq!(error["code"], -32602);
        assert!(error["message"].as_str().unwrap().contains(key), "{error}");
    }
}
