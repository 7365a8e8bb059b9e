//! What goes to a server, and what comes back, stays as it was written.

use serde_json::{Value, json};
use toolrack_core::{CallContext, ContentKind, ErrorKind, Json, ToolSet};
use toolrack_testkit::mcp::{MockServer, MockTool, Step};

use crate::rig::{Way, fails};

const RICH: &str = concat!(
    r#"{"content":[{"type":"text","text":"hi","annotations":{"priority":0.25}},"#,
    r#"{"type":"image","data":"AQI=","mimeType":"image/svg+xml"},"#,
    r#"{"type":"audio","data":"Aw==","mimeType":"audio/wav"},"#,
    r#"{"type":"resource","resource":{"uri":"a://b","text":"inside"}},"#,
    r#"{"type":"resource_link","uri":"a://c","name":"c"},{"type":"hologram","x":1}],"#,
    r#""structuredContent":{"z":1.50,"a":1e999},"_meta":{"cost":3},"novel":[]}"#,
);

#[tokio::test]
async fn a_result_keeps_every_block_and_field() {
    use ContentKind::*;
    for way in Way::ALL {
        let mock = MockServer::new().tool(MockTool::new("t", [Step::Result(RICH.into())]));
        let (_mock, client) = way.connect(mock).await;
        let output = client.call("t").await.unwrap();
        assert_eq!(output.as_object().as_json().as_str(), RICH);
        let blocks: Vec<_> = output.content().collect();
        let kinds: Vec<_> = blocks.iter().map(|block| block.kind()).collect();
        assert_eq!(kinds, [Text, Image, Audio, Resource, ResourceLink, Unknown]);
        assert!(
            blocks
                .iter()
                .all(|block| block.result_meta().unwrap().as_str() == r#"{"cost":3}"#)
        );
    }
}

#[tokio::test]
async fn numbers_of_any_size_pass_both_ways_as_written() {
    let numbers = r#"{"z":9007199254740993,"b":18446744073709551615,"c":0.1,"d":123456789012345678901234567890.10}"#;
    for way in Way::ALL {
        let (mock, client) = way.connect(MockServer::new()).await;
        let output = client
            .tools
            .call("s__echo", numbers.parse::<Json>().unwrap())
            .await
            .unwrap();
        assert_eq!(mock.record().seen().calls()[0].arguments(), Some(numbers));
        assert_eq!(output.structured().unwrap().as_str(), numbers);
    }
}

#[tokio::test]
async fn arguments_written_over_several_lines_are_one_message() {
    let (_mock, client) = Way::Stream.connect(MockServer::new()).await;
    let pretty: Json = "{\r\n  \"a\": \"x\\ny\"\n}".parse().unwrap();
    let output = client.tools.call("s__echo", pretty).await.unwrap();
    assert_eq!(output.parse::<Value>().unwrap(), json!({"a": "x\ny"}));
}

#[tokio::test]
async fn a_tools_own_error_is_not_replaced_by_a_complaint_about_its_schema() {
    let schema = r#"{"type":"object","required":["rows"]}"#;
    let mock = MockServer::new().tools([
        MockTool::new("fails", [Step::ToolError("quota used up".into())])
            .field("outputSchema", schema),
        MockTool::new("strays", []).field("outputSchema", schema),
    ]);
    let (_mock, client) = Way::Stream.connect(mock).await;
    let strict = ToolSet::builder()
        .feed(client.connection.feed())
        .validate_output(true)
        .build()
        .unwrap();
    let output = strict.call("s__fails", json!({})).await.unwrap();
    fails(
        output.into_result(),
        ErrorKind::ToolError,
        &["quota used up"],
    );
    fails(
        strict.call("s__strays", json!({})).await,
        ErrorKind::InvalidOutput,
        &["rows"],
    );
    client.call("strays").await.unwrap();
}

#[tokio::test]
async fn a_json_rpc_error_keeps_its_code_message_and_data() {
    let reply =
        r#"{"jsonrpc":"2.0","id":$ID,"error":{"code":-32000,"message":"no","data":{"why":1}}}"#;
    for way in Way::ALL {
        let (_mock, client) = way
            .connect(MockServer::new().tool(MockTool::new("t", [Step::Reply(reply.into())])))
            .await;
        fails(
            client.call("t").await,
            ErrorKind::ToolError,
            &["no (JSON-RPC error -32000", r#"{"why":1}"#],
        );
    }
}

#[tokio::test]
async fn an_answer_with_a_quoted_id_or_in_a_batch_is_taken() {
    let replies = [
        r#"{"jsonrpc":"2.0","id":"$ID","result":{"content":[],"n":1},"error":null}"#,
        r#"[{"jsonrpc":"2.0","method":"x"},{"jsonrpc":"2.0","id":$ID,"result":{"content":[],"n":1}}]"#,
    ];
    for reply in replies {
        let mock = MockServer::new().tool(MockTool::new("t", [Step::Reply(reply.into())]));
        let (_mock, client) = Way::Stream.connect(mock).await;
        assert_eq!(
            client
                .call("t")
                .await
                .unwrap()
                .as_object()
                .get("n")
                .unwrap()
                .as_str(),
            "1"
        );
    }
}

#[tokio::test]
async fn invalid_arguments_never_reach_the_server() {
    let (mock, client) = Way::Stream.connect(MockServer::new()).await;
    let wrong = client.tools.call("s__zone", json!({"zone": 7})).await;
    fails(
        wrong,
        ErrorKind::InvalidArguments,
        &["`zone`: expected string, got 7"],
    );
    assert!(mock.record().seen().requests("tools/call").is_empty());
}

#[tokio::test]
async fn the_callers_meta_goes_along_without_the_keys_of_its_own_hop() {
    let (mock, client) = Way::ModernStream.connect(MockServer::new()).await;
    let meta = json!({"trace": "t-1", "progressToken": "theirs", "io.modelcontextprotocol/protocolVersion": "x"});
    let context = CallContext::new()
        .with_meta(Json::from(meta).as_object().unwrap())
        .with_value("tenant", json!("acme"));
    client
        .tools
        .call_with("s__echo", json!({}), context)
        .await
        .unwrap();
    let seen = mock.record().seen();
    let sent = seen.requests("tools/call")[0].text();
    assert!(sent.contains(r#""trace":"t-1""#));
    assert!(!sent.contains("theirs") && !sent.contains(r#""x""#) && !sent.contains("acme"));
}

#[tokio::test]
async fn a_definition_keeps_its_schemas_and_other_fields() {
    let definition = r#"{"name":"t","title":"T","inputSchema":{"z":1,"a":1.50},"annotations":{"readOnlyHint":true}}"#;
    let (_mock, client) = Way::Stream
        .connect(MockServer::new().tools([MockTool::raw(definition, [])]))
        .await;
    let list = client.tools.list();
    let definition = list.get("s__t").unwrap().definition();
    assert_eq!(definition.input_schema().as_str(), r#"{"z":1,"a":1.50}"#);
    assert_eq!(
        definition.details().as_json().as_str(),
        r#"{"title":"T","annotations":{"readOnlyHint":true}}"#
    );
    assert!(
        !definition.is_retry_safe(),
        "a server's hint is not the user's word"
    );
}

#[tokio::test]
async fn resources_are_read() {
    for way in Way::ALL {
        let (_mock, client) = way
            .connect(MockServer::new().resource("doc://é", "text"))
            .await;
        let parts = client.connection.read_resource("doc://é").await.unwrap();
        assert_eq!(parts[0].kind(), ContentKind::Resource);
        assert_eq!(
            (&*parts[0].uri().unwrap(), &*parts[0].text().unwrap()),
            ("doc://é", "text")
        );
        fails(
            client.connection.read_resource("doc://none").await,
            ErrorKind::ToolError,
            &["JSON-RPC error"],
        );
    }
}

#[tokio::test]
async fn bytes_that_are_not_utf8_in_an_event_stream_spoil_no_other_message() {
    let garbage = Step::Bytes(b": \xff\n\ndata: \xc3\n\n".to_vec());
    let tool = MockTool::new("t", [garbage, Step::Text("\u{fffd}é".into())]);
    let ways = [Way::ModernEvents].iter().chain(&Way::IN_SESSION[1..]);
    for way in ways {
        let (_mock, client) = way.connect(MockServer::new().tool(tool.clone())).await;
        assert_eq!(client.call("t").await.unwrap().text(), "\u{fffd}é");
    }
}
