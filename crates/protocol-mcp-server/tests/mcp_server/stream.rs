//! What is particular to stdio and other byte streams.

use std::collections::BTreeSet;

use rmcp::ServiceExt;
use rmcp::model::CallToolRequestParams;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use toolrack_core::Cancellation;

use crate::peer::{MODERN, Pipe, call, initialize, listen, modern, request, soon, text};
use crate::shelf::{Shelf, one_more};

fn cancel(id: impl Into<Value>) -> Value {
    let params = json!({"requestId": id.into()});
    json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params})
}

#[tokio::test]
async fn the_handshake_settles_on_a_revision_that_has_one() {
    for (asked, settled) in [
        ("2024-11-05", "2024-11-05"),
        ("2025-03-26", "2025-03-26"),
        ("2025-06-18", "2025-06-18"),
        ("2025-11-25", "2025-11-25"),
        (MODERN, "2025-11-25"),
        ("1999-01-01", "2025-11-25"),
    ] {
        let server = Shelf::new()
            .server()
            .server_info("shop", "2")
            .instructions("Be brief.");
        let result = &Pipe::new(server).ask(initialize(asked)).await["result"];
        assert_eq!(result["protocolVersion"], settled);
        assert_eq!(
            result["serverInfo"],
            json!({"name": "shop", "version": "2"})
        );
        assert_eq!(result["instructions"], "Be brief.");
    }
}

#[tokio::test]
async fn one_connection_serves_both_eras() {
    let mut pipe = Pipe::new(Shelf::new().server());
    let typed = json!({"resultType": "complete"});
    assert_eq!(pipe.ask(modern(call(1, "mirror"))).await["result"], typed);
    pipe.ask(initialize("2025-11-25")).await;
    pipe.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))
        .await;
    assert_eq!(pipe.ask(call(1, "mirror")).await["result"], json!({}));
    assert_eq!(
        pipe.ask(request(1, "ping", json!({}))).await["result"],
        json!({})
    );
    assert_eq!(pipe.ask(modern(call(1, "mirror"))).await["result"], typed);
}

#[tokio::test]
async fn the_connection_outlives_bad_input() {
    let mut pipe = Pipe::new(Shelf::new().server().max_message_bytes(1000));
    assert_eq!(pipe.ask("x".repeat(500_000)).await["error"]["code"], -32600);
    pipe.input.write_all(b"\xff\xfe\n\r\n").await.unwrap();
    assert_eq!(pipe.next().await["error"]["code"], -32700);
    pipe.send(json!({"jsonrpc": "2.0", "id": 9, "result": {}}))
        .await;
    pipe.send(cancel(404)).await;
    assert_eq!(
        pipe.ask(format!("\u{feff}{}\r", call(1, "mirror"))).await["id"],
        1
    );
}

#[tokio::test]
async fn a_slow_call_holds_up_no_other_and_keeps_its_id_to_itself() {
    let shelf = Shelf::new();
    let mut pipe = Pipe::new(shelf.server());
    pipe.send(call(1, "wait")).await;
    assert_eq!(pipe.ask(call("1", "mirror")).await["result"], json!({}));
    assert_eq!(pipe.ask(call(1, "mirror")).await["error"]["code"], -32600);
    shelf.gate.add_permits(1);
    assert_eq!(text(&pipe.next().await), "released");
}

#[tokio::test]
async fn a_cancelled_call_or_subscription_is_dropped_and_never_answered() {
    let shelf = Shelf::new();
    let mut pipe = Pipe::new(shelf.server());
    pipe.ask(listen(1)).await;
    pipe.send(call("é", "wait").to_string().replace('é', r"\u00e9"))
        .await;
    one_more(&shelf.entered).await;
    pipe.send(cancel(1)).await;
    pipe.send(cancel("é")).await;
    one_more(&shelf.dropped).await;
    assert!(pipe.finish().await.is_empty());
}

#[tokio::test]
async fn at_the_cap_calls_are_refused_while_pings_and_cancellations_pass() {
    let shelf = Shelf::new();
    let mut pipe = Pipe::new(shelf.server().max_in_flight(1));
    pipe.send(call(1, "wait")).await;
    assert!(text(&pipe.ask(call(2, "count")).await).starts_with("LIMIT_EXCEEDED: "));
    assert_eq!(
        pipe.ask(request(3, "ping", json!({}))).await["result"],
        json!({})
    );
    pipe.send(cancel(1)).await;
    assert_eq!(text(&pipe.ask(call(4, "count")).await), "counted");
}

#[tokio::test]
async fn a_burst_past_the_cap_is_answered_in_full() {
    let mut pipe = Pipe::new(Shelf::new().server().max_in_flight(8));
    let burst = Vec::from_iter((0..2000).map(|id| call(id, "count").to_string()));
    pipe.send(burst.join("\n")).await;
    let replies = pipe.finish().await;
    assert!(replies.iter().all(|reply| text(reply) == "counted"));
    let ids = BTreeSet::from_iter(replies.iter().map(|reply| reply["id"].as_u64()));
    assert_eq!((replies.len(), ids.len()), (2000, 2000));
}

#[tokio::test]
async fn calls_in_flight_are_answered_after_the_input_ends_or_the_signal_fires() {
    for by_signal in [false, true] {
        let (shelf, signal) = (Shelf::new(), Cancellation::new());
        let mut pipe = Pipe::new(shelf.server().until(signal.clone()));
        pipe.ask(listen("s")).await;
        pipe.send(call(1, "wait")).await;
        one_more(&shelf.entered).await;
        match by_signal {
            true => signal.cancel(),
            false => pipe.input.shutdown().await.unwrap(),
        }
        // The subscription ends once the server has stopped reading.
        assert_eq!(pipe.next().await["id"], "s");
        shelf.gate.add_permits(1);
        assert_eq!(text(&pipe.next().await), "released");
        soon(pipe.served).await.unwrap().unwrap();
    }
}

#[tokio::test]
async fn a_client_that_stops_reading_ends_the_server_and_its_calls() {
    let shelf = Shelf::new();
    let mut pipe = Pipe::new(shelf.server());
    pipe.send(call(1, "wait")).await;
    one_more(&shelf.entered).await;
    drop(pipe.output);
    pipe.input.write_all(b"oops\n").await.unwrap();
    soon(pipe.served).await.unwrap().unwrap();
    one_more(&shelf.dropped).await;
}

#[tokio::test]
async fn rmcps_client_lists_and_calls() {
    let pipe = Pipe::new(Shelf::new().server().only(["count"]));
    let client = soon(().serve((pipe.output.into_inner(), pipe.input)))
        .await
        .unwrap();
    assert_eq!(
        soon(client.list_all_tools()).await.unwrap()[0].name,
        "count"
    );
    let result = soon(client.call_tool(CallToolRequestParams::new("count")))
        .await
        .unwrap();
    assert_eq!(result.content[0].as_text().unwrap().text, "counted");
    client.cancel().await.unwrap();
    soon(pipe.served).await.unwrap().unwrap();
}
