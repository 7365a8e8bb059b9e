//! What stays out of an export.

use serde_json::json;
use toolrack_protocol_mcp_client::Server;
use toolrack_testkit::mcp::{MockServer, MockTool, Step};

use crate::client::{Client, exporting_to, upstream};
use crate::receiver::Receiver;

#[tokio::test]
async fn no_secret_or_content_is_exported() {
    let receiver = Receiver::start().await;
    let refusal = Step::Error {
        code: -32000,
        message: "canary-message".into(),
    };
    let server = (MockServer::new().sessions(true).path("/canary-path/mcp"))
        .tool(MockTool::new("work", [Step::Echo]))
        .tool(MockTool::new("refuse", [refusal]))
        .start();
    let url = server.listen().await.unwrap() + "?key=canary-query";
    let url = url.replace("://", "://canary-user:canary-password@");
    let up = Server::http("up", url).header("x-api-key", "canary-header");
    let otel = exporting_to(&receiver.url).header("x-token", "canary-collector");
    assert!(!format!("{otel:?}").contains("canary"));
    let client = Client::start(otel, up).await;
    let call = (client.tools).call("up__work", json!({"card": "canary-argument"}));
    assert!(call.await.unwrap().text().contains("canary-argument"));
    let refused = client.call_with_meta("up__refuse", json!({"baggage": "a=canary-baggage"}));
    refused.await.unwrap_err();
    drop(tracing::info_span!(target: "library", "login", token = "canary-library"));
    tracing::info_span!(target: "toolrack", "job")
        .in_scope(|| tracing::error!(target: "toolrack", "canary-log"));
    client.stop().await;

    let (seen, upstream) = (receiver.seen(), server.record().seen());
    assert!(seen.mentions("tools/call refuse") && !seen.mentions("canary"));
    assert_eq!(seen.requests[0].1["x-token"], "canary-collector");
    let session = upstream.requests("tools/call")[0].header("mcp-session-id");
    assert!(!seen.mentions(session.unwrap()));
    let shown = |name| &seen.span("client", name).attributes["mcp.session.id"];
    assert_eq!(shown("tools/call work"), shown("tools/call refuse"));
    assert!(
        shown("tools/call work")
            .as_str()
            .unwrap()
            .starts_with("sha256:")
    );
}

#[tokio::test]
async fn content_is_recorded_on_request_up_to_a_cap() {
    let receiver = Receiver::start().await;
    let (_server, url) = upstream(Step::Text("é".repeat(50_000))).await;
    let otel = exporting_to(&receiver.url).record_content(true);
    let client = Client::start(otel, Server::http("up", url)).await;
    let call = client.tools.call("up__work", json!({"city": "Oslo"}));
    call.await.unwrap();
    client.stop().await;

    let seen = receiver.seen();
    let call = &seen.span("client", "tool_call").attributes;
    assert_eq!(call["gen_ai.tool.call.arguments"], r#"{"city":"Oslo"}"#);
    let result = call["gen_ai.tool.call.result"].as_str().unwrap();
    assert!(result.ends_with("é…") && result.len() <= 8192 + "…".len());
}
