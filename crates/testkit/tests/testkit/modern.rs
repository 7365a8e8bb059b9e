use serde_json::{Value, json};
use toolrack_testkit::mcp::{Fault, HttpMode, MockServer, MockTool, Revision, Step};

use crate::wire::{
    Http, LIST_CHANGED, Pipe, Reply, call, cancelled, initialize, list, modern, request,
};

const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

fn server() -> MockServer {
    MockServer::new().revisions([Revision::V2026_07_28])
}

fn listen(id: u32) -> Value {
    request(
        id,
        "subscriptions/listen",
        json!({"notifications": {"toolsListChanged": true}}),
    )
}

fn headed(client: &Http, message: &Value) -> Http {
    let client = client
        .with("mcp-protocol-version", "2026-07-28")
        .with("mcp-method", message["method"].as_str().unwrap());
    match message["params"]["name"].as_str() {
        Some(name) => client.with("mcp-name", name),
        None => client,
    }
}

async fn post(client: &Http, message: Value) -> Reply {
    headed(client, &message).post(modern(message)).await
}

async fn refusal(reply: Reply) -> (u16, i64) {
    (
        reply.status(),
        reply.json().await["error"]["code"].as_i64().unwrap(),
    )
}

#[tokio::test]
async fn initialize_is_refused_with_the_revision_to_use() {
    let (server, client) = Http::to(server()).await;
    let reply = client.post(initialize("2025-11-25")).await;
    assert_eq!(
        (reply.status(), reply.header("mcp-session-id")),
        (400, None)
    );
    for reply in [
        reply.json().await,
        Pipe::to(&server).ask(initialize("2025-11-25")).await,
    ] {
        assert_eq!(reply["error"]["code"], -32022);
        assert_eq!(
            reply["error"]["data"],
            json!({"supported": ["2026-07-28"], "requested": "2025-11-25"})
        );
    }
    assert_eq!(client.get().await.status(), 405);
    assert_eq!(
        client.send("DELETE", String::new()).await.unwrap().status(),
        405
    );
}

#[tokio::test]
async fn each_request_needs_its_meta() {
    let server = server().start();
    let mut pipe = Pipe::to(&server);
    assert_eq!(pipe.ask(list(1)).await["error"]["code"], -32602);
    for (key, value, code) in [
        ("clientCapabilities", json!(null), -32602),
        ("protocolVersion", json!("2099"), -32022),
    ] {
        let mut request = modern(list(1));
        request["params"]["_meta"][format!("io.modelcontextprotocol/{key}")] = value;
        assert_eq!(pipe.ask(request).await["error"]["code"], code);
    }
    assert_eq!(
        pipe.ask(modern(call(2, "echo"))).await["result"]["resultType"],
        "complete"
    );
}

#[tokio::test]
async fn both_eras_share_an_endpoint_and_keep_their_shapes() {
    let both = MockServer::new().revisions([Revision::V2025_11_25, Revision::V2026_07_28]);
    let (server, client) = Http::to(both.clone()).await;
    let discovered = post(&client, request(1, "server/discover", json!({})))
        .await
        .json()
        .await;
    assert_eq!(
        discovered["result"]["supportedVersions"],
        json!(["2026-07-28", "2025-11-25"])
    );
    let new = post(&client, list(2)).await.json().await["result"].take();
    assert_eq!(
        (&new["ttlMs"], &new["cacheScope"]),
        (&json!(0), &json!("public"))
    );
    let old = client.in_session().await.post(list(3)).await.json().await["result"].take();
    assert_eq!(old, json!({"tools": new["tools"]}));
    assert_eq!(
        server.record().seen().handshakes(),
        [Revision::V2026_07_28, Revision::V2025_11_25]
    );

    server.reconfigure(both.fault(Fault::NoCacheHints));
    let bare = post(&client, list(4)).await.json().await["result"].take();
    assert_eq!(
        bare,
        json!({"resultType": "complete", "tools": new["tools"]})
    );
}

#[tokio::test]
async fn headers_must_match_the_body() {
    let (server, client) = Http::to(server().http(HttpMode::Sse)).await;
    let message = modern(call(1, "echo"));
    assert_eq!(
        refusal(client.post(message.clone()).await).await,
        (400, -32020)
    );
    for name in ["mcp-protocol-version", "mcp-method", "mcp-name"] {
        let reply = headed(&client, &message)
            .with(name, "other")
            .post(message.clone())
            .await;
        assert_eq!(refusal(reply).await, (400, -32020), "{name}");
    }
    assert_eq!(
        refusal(post(&client, request(2, "ping", json!({}))).await).await,
        (404, -32601)
    );
    assert!(server.record().seen().calls().is_empty());
}

#[tokio::test]
async fn marked_arguments_must_be_mirrored() {
    let count = json!({"type": "integer", "x-mcp-header": "Count"});
    let nested = MockTool::new("nested", [])
        .input_schema(json!({"properties": {"page": {"properties": {"count": count}}}}));
    let (_server, client) = Http::to(server().tool(nested)).await;
    for (tool, arguments, header, status) in [
        (
            "zone",
            json!({"zone": "eu"}),
            Some(("mcp-param-zone", "eu")),
            200,
        ),
        (
            "zone",
            json!({"zone": "eu"}),
            Some(("mcp-param-zone", "us")),
            400,
        ),
        ("zone", json!({"zone": "eu"}), None, 400),
        (
            "zone",
            json!({"zone": "é"}),
            Some(("mcp-param-zone", "=?base64?w6k=?=")),
            200,
        ),
        (
            "zone",
            json!({"zone": "é"}),
            Some(("mcp-param-zone", "é")),
            400,
        ),
        ("zone", json!({"zone": null}), None, 200),
        ("zone", json!({}), Some(("mcp-param-zone", "eu")), 400),
        (
            "nested",
            json!({"page": {"count": 42.0}}),
            Some(("mcp-param-count", "42")),
            200,
        ),
        ("nested", json!({"page": {"count": 42}}), None, 400),
    ] {
        let client = header.map_or(client.clone(), |(name, value)| client.with(name, value));
        let message = request(
            1,
            "tools/call",
            json!({"name": tool, "arguments": arguments}),
        );
        assert_eq!(
            post(&client, message).await.status(),
            status,
            "{arguments} {header:?}"
        );
    }
}

#[tokio::test]
async fn closing_the_response_cancels_the_call() {
    for mode in [HttpMode::Json, HttpMode::Sse] {
        let (server, client) = Http::to(server().http(mode)).await;
        post(&client, call(1, "echo")).await.text().await.unwrap();
        let waiting =
            tokio::spawn(async move { post(&client, call(2, "hang")).await.text().await });
        server
            .record()
            .wait_until(|seen| seen.calls().len() == 2)
            .await;
        waiting.abort();
        let seen = server
            .record()
            .wait_until(|seen| !seen.cancellations().is_empty())
            .await;
        assert_eq!(seen.cancellations(), ["2"]);
    }
}

#[tokio::test]
async fn a_drop_by_the_server_is_no_cancellation() {
    let (server, client) = Http::to(server().tool(MockTool::new("drop", [Step::Disconnect]))).await;
    let message = modern(call(1, "drop"));
    assert!(
        headed(&client, &message)
            .send("POST", message.to_string())
            .await
            .is_none()
    );
    server.stop().await;
    assert!(server.record().seen().cancellations().is_empty());
}

#[tokio::test]
async fn a_subscription_is_acknowledged_notified_and_ended() {
    let (server, client) = Http::to(server()).await;
    let mut stream = post(&client, listen(5)).await;
    let acknowledged = stream.next().await;
    assert_eq!(
        acknowledged["method"],
        "notifications/subscriptions/acknowledged"
    );
    assert_eq!(
        acknowledged["params"]["notifications"],
        json!({"toolsListChanged": true})
    );

    server.set_tools([]);
    let notice = stream.next().await;
    assert_eq!(notice["method"], LIST_CHANGED);
    assert_eq!(notice["params"]["_meta"][SUBSCRIPTION], 5);

    server.end_subscriptions();
    assert_eq!(stream.next().await["result"]["_meta"][SUBSCRIPTION], 5);
    assert_eq!(stream.text().await.unwrap(), "");
}

#[tokio::test]
async fn on_a_pipe_only_an_open_subscription_gets_notices() {
    let server = server().start();
    let mut pipe = Pipe::to(&server);
    pipe.ask(modern(listen(1))).await;
    server.notify_tools_changed(1);
    assert_eq!(pipe.next().await["method"], LIST_CHANGED);

    pipe.send(cancelled(1)).await;
    pipe.ask(modern(list(2))).await;
    server.notify_tools_changed(1);
    assert_eq!(pipe.ask(modern(list(3))).await["id"], 3);
}
