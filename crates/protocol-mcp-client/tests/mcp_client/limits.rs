//! Caps on what a server may send.

use toolrack_core::ErrorKind;
use toolrack_testkit::mcp::{MockServer, MockTool, Step};

use crate::rig::{Way, fails};

#[tokio::test]
async fn a_five_mebibyte_result_is_ordinary() {
    for way in Way::ALL {
        let large = MockServer::new().tool(MockTool::new("t", [Step::Large(5 << 20)]));
        let (_mock, client) = way.connect(large).await;
        assert_eq!(client.call("t").await.unwrap().text().len(), 5 << 20);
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
async fn a_batch_past_the_cap_is_noise() {
    let answer = r#"{"jsonrpc":"2.0","id":$ID,"result":{"content":[]}}"#;
    let batch = Step::Send(format!("[{answer}{}]", ",1".repeat(100_000)));
    let tool = MockTool::new("t", [batch, Step::Text("after it".into())]);
    let (_mock, client) = Way::Stream.connect(MockServer::new().tool(tool)).await;
    assert_eq!(client.call("t").await.unwrap().text(), "after it");
}
