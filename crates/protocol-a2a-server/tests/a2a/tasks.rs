use serde_json::{Value, json};
use toolrack_agent::{AgentExt, Message, ModelFailure};
use toolrack_testkit::model::Reply;

use crate::rig::{World, json_of, message, next, rest, server, state};

#[tokio::test(start_paused = true)]
async fn a_context_is_a_thread_and_each_message_a_task() {
    let world = World::new([
        Reply::call("ship", json!({})),
        Reply::text("Shipped."),
        Reply::text("Once."),
    ]);
    let replica = world.replica(server()).await;

    let first = replica.send("Ship it.", json!({})).await;
    assert_eq!(state(&first), "COMPLETED");
    assert_eq!(
        first["artifacts"][0]["parts"],
        json!([{"text": "Shipped."}])
    );
    assert_eq!(first["history"][0]["taskId"], first["id"]);
    assert_eq!(replica.on(&first, "GetTask").await, first);

    let second = replica
        .send("How often?", json!({"contextId": first["contextId"]}))
        .await;
    assert_ne!(second["id"], first["id"]);
    assert_eq!(second["contextId"], first["contextId"]);
    assert_eq!(
        world.model.requests()[2].messages()[0],
        Message::User("Ship it.".into())
    );

    let bare = replica
        .call(
            "ann",
            "GetTask",
            json!({"id": first["id"], "historyLength": 0}),
        )
        .await;
    assert_eq!(bare.get("history"), None);
    assert_eq!(
        replica.send("More.", json!({"taskId": first["id"]})).await["code"],
        -32004
    );
    assert_eq!(replica.on(&first, "SubscribeToTask").await["code"], -32004);
    assert_eq!(replica.on(&first, "CancelTask").await["code"], -32002);
}

#[tokio::test(start_paused = true)]
async fn a_message_that_is_sent_again_runs_nothing() {
    let world = World::new([Reply::call("ship", json!({})), Reply::text("Shipped.")]);
    let (one, other) = (world.replica(server()).await, world.replica(server()).await);
    let (first, second) = tokio::join!(
        one.send("Ship it.", json!({})),
        other.send("Ship it.", json!({}))
    );
    assert_eq!((state(&first), &first), ("COMPLETED", &second));
    assert_eq!(one.send("Ship it.", json!({})).await, first);
    assert_eq!(world.deploys(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_stream_builds_the_final_answer_whatever_was_said_before() {
    let world = World::new([
        Reply::text("Let me look.").and_call("ship", json!({})),
        Reply::text("It is half").cut(),
        Reply::text("It is all done."),
    ]);
    let replica = world.replica(server()).await;
    let stream = replica
        .open("ann", "SendStreamingMessage", message("Go.", json!({})))
        .await;
    let (answer, states) = rest(stream).await;
    assert_eq!(
        (answer.as_str(), states.join(" ").as_str()),
        ("It is all done.", "WORKING COMPLETED")
    );
}

#[tokio::test(start_paused = true)]
async fn text_is_streamed_and_a_client_that_leaves_does_not_end_the_task() {
    let world = World::new([Reply::text("Thinking").stall()]);
    let replica = world.replica(server()).await;
    let mut stream = replica
        .open("ann", "SendStreamingMessage", message("Go.", json!({})))
        .await;
    let task = next(&mut stream).await.unwrap()["task"].take();
    if task.get("artifacts").is_none() {
        let update = next(&mut stream).await.unwrap();
        assert_eq!(update["artifactUpdate"]["lastChunk"], false, "{update}");
    }
    drop(stream);
    tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    let task = replica.on(&task, "GetTask").await;
    assert_eq!(
        (state(&task), &task["artifacts"][0]["parts"][0]["text"]),
        ("WORKING", &json!("Thinking"))
    );
    assert_eq!(replica.on(&task, "CancelTask").await.get("artifacts"), None);
}

#[tokio::test(start_paused = true)]
async fn data_parts_go_in_and_out_with_their_numbers() {
    let world = World::new([Reply::text(r#"{"id": 9007199254740993}"#)]);
    let schema = json!({"type": "object", "required": ["id"]});
    let agent = world
        .agent()
        .input_schema(schema.clone())
        .output_schema(schema);
    let replica = world.replica_of(agent, server()).await;

    let body = r#"{"jsonrpc":"2.0","id":"a","method":"SendMessage","params":{"message":
        {"messageId":"m","role":"ROLE_USER","parts":[{"data":{"id":184467440737095516160}}]}}}"#;
    let reply = json_of(replica.post("ann", body.into()).await.into_body()).await;
    let part = &reply["result"]["task"]["artifacts"][0]["parts"][0];
    assert_eq!(part["data"], json!({"id": 9_007_199_254_740_993_u64}));
    let sent = Message::User(r#"{"id":184467440737095516160}"#.into());
    assert_eq!(world.model.requests()[0].messages(), [sent]);

    assert_eq!(state(&replica.send("No id.", json!({})).await), "REJECTED");
}

#[tokio::test(start_paused = true)]
async fn a_failed_run_gives_its_code_and_keeps_the_cause_from_the_caller() {
    let world =
        World::new([Reply::text("Half").then_fail(ModelFailure::permanent("key canary is bad"))]);
    let task = world.replica(server()).await.send("Go.", json!({})).await;
    assert_eq!((state(&task), &task["artifacts"]), ("FAILED", &Value::Null));
    assert_eq!(
        task["status"]["message"]["parts"][1]["data"]["error"]["code"],
        "MODEL_ERROR"
    );
    assert!(!task.to_string().contains("canary"), "{task}");
}

#[tokio::test(start_paused = true)]
async fn past_a_limit_nothing_runs() {
    let world = World::new([Reply::call("hang", json!({})), Reply::text("Two.")]);
    let replica = world
        .replica(
            server()
                .max_running(1)
                .max_tasks(2)
                .max_followers(1)
                .max_message_bytes(200),
        )
        .await;
    let refusal = |answer: Value| answer["message"].as_str().unwrap().to_owned();
    let task = replica.begin("One.").await;
    world.hanging.notified().await;
    assert!(refusal(replica.send("Two.", json!({})).await).contains("max_running"));
    assert_eq!(replica.begin("One.").await["id"], task["id"]);

    let stream = replica
        .open("ann", "SubscribeToTask", json!({"id": task["id"]}))
        .await;
    assert!(refusal(replica.on(&task, "SubscribeToTask").await).contains("max_followers"));
    replica.on(&task, "CancelTask").await;
    assert_eq!(rest(stream).await.1, ["WORKING", "CANCELED"]);

    assert!(refusal(replica.send(&"x".repeat(200), json!({})).await).contains("max_message_bytes"));
    assert_eq!(state(&replica.send("Two.", json!({})).await), "COMPLETED");
    assert!(refusal(replica.send("Three.", json!({})).await).contains("max_tasks"));
    assert_eq!(world.model.requests().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_message_is_known_again_however_its_json_is_laid_out() {
    let world = World::new([Reply::text("Once."), Reply::text("Twice.")]);
    let replica = world.replica(server()).await;
    for message in [
        r#"{"messageId":"m","role":"ROLE_USER","parts":[{"data":{"a":1,"b":2}}]}"#,
        r#"{"parts": [{"data": {"b": 2, "a": 1}}], "role": "ROLE_USER", "messageId": "m"}"#,
    ] {
        let start = r#""jsonrpc":"2.0","id":1,"method":"SendMessage""#;
        let body = format!(r#"{{{start},"params":{{"message":{message}}}}}"#);
        let reply = crate::rig::json_of(replica.post("ann", body).await.into_body()).await;
        assert_eq!(state(&reply["result"]["task"]), "COMPLETED");
    }
    assert_eq!(world.model.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_answer_whose_number_would_be_rounded_comes_as_json_text() {
    let answer = r#"{"id":184467440737095516161}"#;
    let world = World::new([Reply::text(answer)]);
    let agent = world.agent().output_schema(json!({"type": "object"}));
    let task = world
        .replica_of(agent, server())
        .await
        .send("Go.", json!({}))
        .await;
    let expected = json!([{"text": answer, "mediaType": "application/json"}]);
    assert_eq!(task["artifacts"][0]["parts"], expected);
}
