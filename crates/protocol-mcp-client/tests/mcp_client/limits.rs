//! Caps on what a server may send.

use std::io::Cursor;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::poll;
use serde_json::json;
use toolrack_core::ErrorKind;
use toolrack_protocol_mcp_client::Server;
use toolrack_testkit::mcp::{Fault, MockServer, MockTool, Step};

use crate::rig::{Log, Way, fails};

#[tokio::test]
async fn a_five_mebibyte_result_is_ordinary() {
    for way in Way::ALL {
        let large = MockServer::new().tool(MockTool::new("t", [Step::Large(5 << 20)]));
        let (_mock, client) = way.connect(large).await;
        assert_eq!(client.call("t").await.unwrap().text().len(), 5 << 20);
    }
}

#[tokio::test]
async fn large_answers_that_wait_for_their_turn_all_arrive() {
    for way in [Way::Json, Way::Events] {
        let tool = MockTool::new("t", [Step::Barrier(10), Step::Large(2 << 20)]);
        let (_mock, client) = way.connect(MockServer::new().tool(tool)).await;
        for answer in join_all((0..10).map(|_| client.call("t"))).await {
            assert_eq!(answer.unwrap().text().len(), 2 << 20);
        }
    }
}

#[tokio::test]
async fn a_message_past_the_cap_fails_its_call_by_name_and_the_server_is_usable_afterwards() {
    for way in Way::ALL {
        for step in [Step::Large(200_000), Step::Endless] {
            let mock = MockServer::new().tool(MockTool::new("t", [Step::Write, step]));
            let capped = way.connect_with(mock, |s| s.max_message_bytes(100_000).retry_safe(["t"]));
            let (mock, client) = capped.await;
            let parts = ["`max_message_bytes` (100000)"];
            fails(client.call("t").await, ErrorKind::OutcomeUnknown, &parts);
            client.call("echo").await.unwrap();
            assert_eq!(mock.record().seen().writes().len(), 1);
        }
    }
}

#[tokio::test]
async fn the_default_cap_is_sixteen_mebibytes() {
    let (_mock, client) = Way::Stream
        .connect(MockServer::new().tool(MockTool::new("t", [Step::Endless])))
        .await;
    fails(
        client.call("t").await,
        ErrorKind::OutcomeUnknown,
        &["16777216"],
    );
}

#[tokio::test]
async fn an_answer_that_came_before_an_endless_line_is_delivered() {
    let tool = MockTool::new(
        "t",
        [Step::Text("kept".into()), Step::Bytes(vec![b'x'; 200_000])],
    );
    let capped = Way::Stream.connect_with(MockServer::new().tool(tool), |s| {
        s.max_message_bytes(100_000)
    });
    let (_mock, client) = capped.await;
    assert_eq!(client.call("t").await.unwrap().text(), "kept");
}

#[tokio::test]
async fn absurd_nesting_fails_only_its_own_call() {
    for way in Way::ALL {
        let mock = MockServer::new()
            .tool(MockTool::new("deep", [Step::Nested(100_000)]))
            .tool(MockTool::new("fine", [Step::Nested(100)]));
        let (mock, client) = way.connect(mock).await;
        fails(
            client.call("deep").await,
            ErrorKind::OutcomeUnknown,
            &["`max_depth` (128)"],
        );
        client.call("fine").await.unwrap();
        assert_eq!(mock.record().seen().handshakes().len(), 1);
    }
}

#[tokio::test]
async fn ten_thousand_tools_are_taken_and_one_more_is_refused() {
    let with =
        |count| MockServer::new().tools((0..count).map(|n| MockTool::new(format!("t{n}"), [])));
    assert_eq!(
        Way::Stream.connect(with(10_000)).await.1.tools.list().len(),
        10_000
    );
    let (_mock, server) = Way::Stream.serve(with(10_001)).await;
    fails(
        server.connect().await,
        ErrorKind::LimitExceeded,
        &["`max_tools` (10000)"],
    );
}

#[tokio::test]
async fn an_answer_is_found_in_a_batch_of_any_length() {
    let notice = r#"{"jsonrpc":"2.0","method":"notifications/message"},"#;
    let answer = r#"{"jsonrpc":"2.0","id":$ID,"result":{"content":[{"type":"text","text":"in"}]}}"#;
    for way in [Way::Stream, Way::Json, Way::Events] {
        let batch = Step::Reply(format!("[{}{answer}]", notice.repeat(1_500)));
        let mock = MockServer::new().tool(MockTool::new("t", [batch]));
        let brief = way.connect_with(mock, |s| s.timeout(Duration::from_secs(20)));
        let (_mock, client) = brief.await;
        assert_eq!(client.call("t").await.unwrap().text(), "in");
    }
}

#[tokio::test]
async fn an_answer_past_the_cap_fails_only_its_own_call_wherever_its_id_is() {
    let result = json!({"id": 1, "content": [{"type": "text", "text": "\"}".repeat(100_000)}]});
    let id_first = format!(r#"{{"jsonrpc":"2.0","id":$ID,"result":{result}}}"#);
    let id_last = format!(r#"{{"result":{result},"jsonrpc":"2.0", "id": $ID}}"#);
    let in_a_batch = format!("[{id_last}]");
    for way in Way::ALL {
        for answer in [&id_first, &id_last, &in_a_batch] {
            let mock = MockServer::new()
                .tool(MockTool::new("large", [Step::Reply(answer.clone())]))
                .tool(MockTool::new("meet", [Step::Write, Step::Barrier(2)]));
            let capped = way.connect_with(mock, |s| s.max_message_bytes(100_000));
            let (mock, client) = capped.await;
            let meanwhile = async {
                mock.record().wait_until(|s| s.writes().len() == 1).await;
                let parts = ["`max_message_bytes` (100000)"];
                fails(
                    client.call("large").await,
                    ErrorKind::OutcomeUnknown,
                    &parts,
                );
                client.call("meet").await
            };
            tokio::try_join!(client.call("meet"), meanwhile).unwrap();
        }
    }
}

#[tokio::test]
async fn a_log_line_past_the_cap_fails_no_call() {
    let params = json!({"level": "info", "data": "x".repeat(200_000)});
    let notice = json!({"jsonrpc": "2.0", "method": "notifications/message", "params": params});
    for line in [notice.to_string(), "x".repeat(200_000)] {
        let tool = MockTool::new("t", [Step::Send(line), Step::Text("after it".into())]);
        let mock = MockServer::new().tool(tool);
        let capped = Way::Stream.connect_with(mock, |s| s.max_message_bytes(100_000));
        let (_mock, client) = capped.await;
        assert_eq!(client.call("t").await.unwrap().text(), "after it");
    }
}

#[tokio::test]
async fn a_tool_whose_definition_has_too_many_values_is_left_out() {
    let log = Log::capture();
    let schema = json!({"type": "object", "examples": vec![[0]; 50_000]});
    let tools = json!([{"name": "vast", "inputSchema": schema}, {"name": "t", "inputSchema": {}}]);
    let list = Step::Result(json!({"tools": tools}).to_string());
    let mock = MockServer::new().fault(Fault::on("tools/list", [list]));
    let (_mock, client) = Way::Stream.connect(mock).await;
    assert_eq!(client.names(), ["s__t"]);
    assert_eq!(log.warnings("more than 100000 values"), 1);
}

#[tokio::test]
async fn a_flooding_server_leaves_turns_for_other_work() {
    let notice = r#"{"jsonrpc":"2.0","method":"notifications/message"}"#;
    let ping = r#"{"jsonrpc":"2.0","id":"a","method":"ping"}"#;
    let batch = format!("[0{}]\n", ",0".repeat(400_000));
    let lines = ["y", "", notice, ping].map(|line| format!("{line}\n").repeat(400_000));
    for flood in lines.into_iter().chain([batch]) {
        // Always ready, as a pipe is whose writer is the faster.
        let server = Server::streams("s", move || {
            std::future::ready(Ok(tokio::io::join(
                Cursor::new(flood.clone()),
                tokio::io::sink(),
            )))
        });
        let mut connecting = pin!(server.reconnect(false).connect());
        for _ in 0..100 {
            let polled = poll!(&mut connecting);
            assert!(polled.is_pending(), "{polled:?}");
            tokio::task::yield_now().await;
        }
    }
}
