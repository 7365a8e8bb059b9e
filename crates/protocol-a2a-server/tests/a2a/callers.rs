use http::Request;
use http_body_util::BodyExt;
use serde_json::json;
use toolrack_testkit::model::Reply;

use crate::rig::{World, deploy, json_of, message, server, state};

#[tokio::test(start_paused = true)]
async fn another_caller_finds_neither_the_task_nor_its_thread() {
    let world = World::new([deploy(), Reply::text("Hello, Bob.")]);
    let replica = world.replica(server().allow_self_approval(true)).await;
    let task = replica.send("My secret.", json!({})).await;

    for method in ["GetTask", "CancelTask", "SubscribeToTask"] {
        assert_eq!(
            replica.call("bob", method, json!({"id": task["id"]})).await["code"],
            -32001
        );
    }
    let yes = json!({"taskId": task["id"], "parts": [{"data": {"approved": true}}]});
    assert_eq!(
        replica
            .call("bob", "SendMessage", message("Yes.", yes))
            .await["code"],
        -32001
    );
    replica
        .call(
            "bob",
            "SendMessage",
            message("Hi.", json!({"contextId": task["contextId"]})),
        )
        .await;

    assert_eq!(
        (world.model.requests()[1].messages().len(), world.deploys()),
        (1, 0)
    );
    assert_eq!(state(&replica.on(&task, "GetTask").await), "INPUT_REQUIRED");
}

#[tokio::test(start_paused = true)]
async fn a_caller_needs_the_action_and_the_agent() {
    let replica = World::new([]).replica(server()).await;
    for (caller, status) in [
        ("nobody", 401),
        ("mcp-only", 403),
        ("no-agent", 403),
        ("ann", 200),
    ] {
        assert_eq!(
            replica.post(caller, "{}".into()).await.status(),
            status,
            "{caller}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_card_says_where_and_how_to_call_and_can_be_kept_private() {
    let world = World::new([]);
    let get = || Request::get("/.well-known/agent-card.json").header("x-forwarded-proto", "https");
    let card = world
        .replica(server())
        .await
        .request(get(), String::new())
        .await;
    let card = json_of(card.into_body()).await;
    let interface = json!({"url": "https://localhost:8080/a2a", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"});
    assert_eq!(card["supportedInterfaces"], json!([interface]));
    assert_eq!(
        card["securitySchemes"],
        json!({"bearer": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}})
    );
    assert_eq!(card["description"], "Runs things.");
    assert!(!card.to_string().contains("deploy"), "{card}");

    let private = world
        .replica(server().public_card(false).url("https://a.example/x"))
        .await;
    assert_eq!(private.request(get(), String::new()).await.status(), 401);
    let card = private
        .request(
            get().header("authorization", "Bearer the-api-key-of-ann"),
            String::new(),
        )
        .await;
    assert_eq!(
        json_of(card.into_body()).await["supportedInterfaces"][0]["url"],
        "https://a.example/x"
    );
}

#[tokio::test(start_paused = true)]
async fn one_caller_cannot_take_every_task_or_subscription() {
    let world = World::new((0..5).map(|_| Reply::call("hang", json!({}))));
    let limited = server().max_running(4).max_followers(4);
    let replica = world.replica(limited).await;
    let (mut open, mut taken) = (Vec::new(), Vec::new());
    let mut task = json!(null);
    for (n, caller) in ["ann", "ann", "ann", "ann", "bob"].into_iter().enumerate() {
        let mut params = message(&n.to_string(), json!({}));
        params["configuration"] = json!({"returnImmediately": true});
        let sent = replica.call(caller, "SendMessage", params).await;
        task = sent.get("task").cloned().unwrap_or(task);
        let params = json!({"id": task["id"]});
        let mut stream = replica.open(caller, "SubscribeToTask", params).await;
        let first = stream.frame().await.unwrap().unwrap().into_data().unwrap();
        taken.push((sent.get("task").is_some(), first.starts_with(b"data:")));
        open.push(stream);
    }
    assert_eq!(taken, [true, true, true, false, true].map(|is| (is, is)));
}

#[tokio::test(start_paused = true)]
async fn a_request_with_too_many_values_is_refused_before_it_is_parsed() {
    let replica = World::new([]).replica(server()).await;
    let more = json!({"metadata": {"x": vec![[0]; 50_000]}});
    let refusal = replica.send("Hi.", more).await["message"].to_string();
    assert!(refusal.contains("`max_values` of 100000"), "{refusal}");
}

#[tokio::test(start_paused = true)]
async fn a_full_history_takes_no_large_message_and_loses_none() {
    let replica = World::new([deploy()]).replica(server()).await;
    let task = replica.send("Deploy.", json!({})).await;
    let more = || json!({"taskId": task["id"], "metadata": {"x": vec![0; 90_000]}});
    for text in ["One.", "Two."] {
        assert_eq!(state(&replica.send(text, more()).await), "INPUT_REQUIRED");
    }
    let refusal = replica.send("Three.", more()).await["message"].to_string();
    assert!(refusal.contains("no room"), "{refusal}");
    let task = replica.send("Four.", json!({"taskId": task["id"]})).await;
    assert_eq!(task["history"].as_array().unwrap().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn one_callers_large_tasks_leave_memory_for_anothers() {
    let world = World::new((0..14).map(|_| Reply::call("hang", json!({}))));
    let replica = world.replica(server().max_message_bytes(101_000)).await;
    let begin = async |caller, n: u8| {
        let mut params = message(
            &n.to_string(),
            json!({"metadata": {"x": "x".repeat(100_000)}}),
        );
        params["configuration"] = json!({"returnImmediately": true});
        replica.call(caller, "SendMessage", params).await
    };
    for n in 0..12 {
        assert_eq!(state(&begin("ann", n).await["task"]), "WORKING");
    }
    let refusal = begin("ann", 12).await["message"].to_string();
    assert!(
        refusal.contains("share of the server's memory"),
        "{refusal}"
    );
    assert_eq!(state(&begin("bob", 13).await["task"]), "WORKING");
}
