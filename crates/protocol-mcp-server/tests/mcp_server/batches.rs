//! JSON-RPC batches.

use serde_json::{Value, json};

use crate::peer::{Pipe, Web, call, initialize, listen, messages, parse, request, text};
use crate::shelf::{Shelf, one_more};

const BATCHING: &str = "2025-03-26";

fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

/// Each reply's id and error code, in a fixed order.
fn outcomes(replies: &Value) -> Vec<String> {
    let outcome = |reply: &Value| format!("{} {}", reply["id"], reply["error"]["code"]);
    let mut outcomes: Vec<_> = replies.as_array().unwrap().iter().map(outcome).collect();
    outcomes.sort();
    outcomes
}

#[tokio::test]
async fn each_request_of_a_batch_gets_its_own_reply_in_one_array() {
    let batch = json!([
        call(1, "mirror"),
        request(2, "ping", json!({})),
        notification("notifications/initialized", json!({})),
        call(3, "denied"),
        initialize(BATCHING),
        listen(4),
        [call(5, "mirror")],
        7,
    ]);
    let expected = [
        "0 -32600",
        "1 null",
        "2 null",
        "3 -32602",
        "4 -32600",
        "null -32600",
        "null -32600",
    ];
    let web = Web::new(Shelf::new().server()).await;
    assert_eq!(outcomes(&web.ask(&batch).await), expected);
    let events = messages(web.post(&batch, &[("accept", "text/event-stream")]).await).await;
    assert_eq!(
        outcomes(&events.iter().map(|event| parse(event)).collect()),
        expected
    );

    let mut pipe = Pipe::new(Shelf::new().server());
    pipe.ask(initialize(BATCHING)).await;
    assert_eq!(outcomes(&pipe.ask(&batch).await), expected);
}

#[tokio::test]
async fn a_batch_of_notifications_gets_no_reply() {
    let batch = json!([notification("notifications/initialized", json!({}))]);
    let web = Web::new(Shelf::new().server()).await;
    assert_eq!(web.post(&batch, &[]).await.status(), 202);
    let mut pipe = Pipe::new(Shelf::new().server());
    pipe.ask(initialize(BATCHING)).await;
    pipe.send(batch).await;
    assert_eq!(pipe.finish().await, [] as [Value; 0]);
}

#[tokio::test]
async fn a_batch_that_is_empty_too_long_or_of_another_revision_does_not_run() {
    let shelf = Shelf::new();
    let web = Web::new(shelf.server().max_batch(2)).await;
    for (calls, revision, cause) in [
        (0, BATCHING, "empty"),
        (3, BATCHING, "`max_batch`"),
        (1, "2025-06-18", BATCHING),
    ] {
        let batch: Value = (0..calls).map(|id| call(id, "wait")).collect();
        let response = web
            .post(&batch, &[("mcp-protocol-version", revision)])
            .await;
        assert_eq!(response.status(), 400);
        let refusal = parse(&response.text().await.unwrap());
        assert!(
            refusal["error"]["message"]
                .as_str()
                .unwrap()
                .contains(cause),
            "{refusal}"
        );
        let mut pipe = Pipe::new(shelf.server().max_batch(2));
        pipe.ask(initialize(revision)).await;
        assert_eq!(pipe.ask(&batch).await, refusal);
    }
    assert_eq!(shelf.entered.available_permits(), 0);
}

#[tokio::test]
async fn cancelling_one_call_of_a_batch_releases_the_other_replies() {
    let shelf = Shelf::new();
    let mut pipe = Pipe::new(shelf.server());
    pipe.ask(initialize(BATCHING)).await;
    pipe.send(json!([call(1, "wait"), call(2, "count")])).await;
    one_more(&shelf.entered).await;
    let replies = pipe
        .ask(notification(
            "notifications/cancelled",
            json!({"requestId": 1}),
        ))
        .await;
    assert_eq!(outcomes(&replies), ["2 null"]);
    assert_eq!(text(&replies[0]), "counted");
    one_more(&shelf.dropped).await;
}

#[tokio::test]
async fn a_long_batch_is_answered_whole_or_refused_whole() {
    let batch = |calls| Value::from_iter((0..calls).map(|id| call(id, "mirror")));
    let server = Shelf::new().server().max_batch(2000);
    let web = Web::new(server.clone()).await;
    let mut pipe = Pipe::new(server);
    pipe.ask(initialize(BATCHING)).await;
    for replies in [web.ask(batch(1500)).await, pipe.ask(batch(1500)).await] {
        assert_eq!(outcomes(&replies).len(), 1500);
    }
    for refusal in [web.ask(batch(2001)).await, pipe.ask(batch(2001)).await] {
        assert!(refusal["error"].to_string().contains("`max_batch` of 2000"));
    }
}
