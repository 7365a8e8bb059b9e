//! What one client can cost.

use std::io::Cursor;
use std::pin::pin;

use futures_util::poll;
use serde_json::{Value, json};
use toolrack_core::{FnTool, Json, Output, ToolDefinition, ToolSet};
use toolrack_protocol_mcp_server::McpServer;

use crate::peer::{
    Pipe, call, initialize, listen, on_both, reply_on_both, request, text, with_meta,
};
use crate::shelf::{Shelf, one_more};

fn call_with(id: u32, tool: &str, arguments: Value) -> Value {
    request(
        id,
        "tools/call",
        json!({"name": tool, "arguments": arguments}),
    )
}

#[tokio::test]
async fn a_line_past_the_cap_is_refused_under_its_own_id() {
    let shelf = Shelf::new();
    let mut pipe = Pipe::new(shelf.server().max_message_bytes(1000));
    pipe.send(call(1, "wait")).await;
    let params = json!({"name": "mirror", "arguments": {"id": 1, "text": "\"}".repeat(100_000)}});
    let rest = format!(r#""jsonrpc":"2.0","method":"tools/call","params":{params}"#);
    for (line, id) in [
        (format!(r#"{{"id":2,{rest}}}"#), json!(2)),
        (format!(r#"{{{rest}, "id": "b"}}"#), json!("b")),
    ] {
        let refusal = pipe.ask(line).await;
        assert_eq!(refusal["id"], id);
        assert!(refusal["error"].to_string().contains("max_message_bytes"));
    }
    // A notification gets no answer, however long it is.
    pipe.send(format!("{{{rest}}}")).await;
    assert_eq!(pipe.ask(call(3, "mirror")).await["id"], 3);
    shelf.gate.add_permits(1);
    assert_eq!(text(&pipe.next().await), "released");
}

#[tokio::test]
async fn only_a_calls_arguments_may_hold_many_values() {
    let many = json!(vec![[0]; 6_000]);
    let mut handshake = initialize("2025-11-25");
    handshake["params"]["capabilities"]["experimental"] = json!({"x": {"y": many}});
    let mut wide = call(1, "mirror");
    (0..10_000).for_each(|n| wide[n.to_string()] = json!(0));
    for message in [
        handshake,
        wide,
        with_meta(call(1, "mirror"), "x", many.clone()),
        with_meta(listen(1), "x", many.clone()),
        request(1, "ping", json!({"arguments": many})),
    ] {
        let refusal = reply_on_both(Shelf::new().server(), &message).await;
        assert_eq!(refusal["id"], message["id"]);
        let error = refusal["error"].to_string();
        assert!(error.contains("`max_metadata_values` of 10000"), "{error}");
    }
    let message = call_with(1, "mirror", json!({"x": many}));
    let reply = reply_on_both(Shelf::new().server(), message).await;
    assert_eq!(reply["result"]["x"], many);
}

#[tokio::test]
async fn a_huge_progress_token_is_not_repeated_in_every_report() {
    let message = with_meta(call(1, "count"), "progressToken", "x".repeat(100_000));
    assert_eq!(on_both(Shelf::new().server(), message).await.len(), 1);
}

#[tokio::test]
async fn a_flooding_client_leaves_turns_for_other_work() {
    let notice = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
    for line in ["y", "", notice] {
        // Always ready, as a pipe is whose writer is the faster.
        let flood = Cursor::new(format!("{line}\n").repeat(2_000));
        let serving = Shelf::new().server().serve(flood, Vec::new());
        assert!(poll!(pin!(serving)).is_pending(), "{line}");
    }
}

#[tokio::test(start_paused = true)]
async fn results_that_the_client_does_not_read_have_a_cap() {
    // The results share one text, so that the test is small.
    let result = Output::from_text("x".repeat(15_000_000));
    let large = FnTool::from_definition(ToolDefinition::new("large", ""), move |_| {
        std::future::ready(Ok(result.clone()))
    });
    let tools = ToolSet::builder().tool(large).build().unwrap();
    let mut pipe = Pipe::new(McpServer::tools(tools));
    let calls: Vec<_> = (0..20).map(|id| call(id, "large").to_string()).collect();
    pipe.send(calls.join("\n")).await;
    let mut dropped = 0;
    for _ in calls {
        let line = pipe.line().await.unwrap();
        if line.len() < 15_000_000 {
            assert!(line.contains("the call ran") && line.contains("max_buffered_bytes"));
            dropped += 1;
        }
    }
    // One is being written, and 17 fit under the cap.
    assert_eq!(dropped, 2);
    pipe.send(call(20, "large")).await;
    assert!(pipe.line().await.unwrap().len() > 15_000_000);
}

#[tokio::test(start_paused = true)]
async fn the_calls_in_flight_on_a_stream_have_a_cap_in_bytes() {
    let shelf = Shelf::new();
    let mut pipe = Pipe::new(shelf.server().max_buffered_bytes(450_000));
    let large = |id| call_with(id, "wait", json!({"text": "x".repeat(100_000)}));
    for id in 0..4 {
        pipe.send(large(id)).await;
        one_more(&shelf.entered).await;
    }
    assert!(text(&pipe.ask(large(4)).await).contains("`max_buffered_bytes` of 450000"));
    assert_eq!(text(&pipe.ask(call(5, "count")).await), "counted");
    shelf.gate.add_permits(5);
    for _ in 0..4 {
        pipe.next().await;
    }
    assert_eq!(text(&pipe.ask(large(6)).await), "released");
}

#[tokio::test]
async fn a_results_meta_is_written_once_however_often_its_key_is_repeated() {
    let meta = r#""_meta":{"io.modelcontextprotocol/serverInfo":{},"a":1,"b":2}"#;
    let result: Json = format!(r#"{{"_meta":0,"_meta":0,{meta}}}"#)
        .parse()
        .unwrap();
    let tool = FnTool::from_definition(ToolDefinition::new("t", ""), move |_| {
        std::future::ready(Ok(result.as_object().unwrap().into()))
    });
    let server = McpServer::tools(ToolSet::builder().tool(tool).build().unwrap());
    let reply = &on_both(server, call(1, "t")).await[0];
    assert!(
        reply.ends_with(r#""result":{"_meta":{"a":1,"b":2}}}"#),
        "{reply}"
    );
}
