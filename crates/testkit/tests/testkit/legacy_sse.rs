use toolrack_testkit::mcp::{
    Fault, HttpMode, HttpReply, MockServer, MockTool, RunningServer, Step,
};

use crate::wire::{Http, LIST_CHANGED, Reply, call, initialize, list, scripted};

async fn endpoint(stream: &mut Reply) -> String {
    stream
        .event()
        .await
        .strip_prefix("event: endpoint\ndata: ")
        .unwrap()
        .into()
}

async fn connect(server: MockServer) -> (RunningServer, Http, Reply) {
    let (server, client) = Http::to(server.http(HttpMode::LegacySse)).await;
    assert_eq!(client.post(initialize("2025-11-25")).await.status(), 405);
    let mut stream = client.get().await;
    let client = client.at(&endpoint(&mut stream).await);
    assert_eq!(client.post(initialize("2025-11-25")).await.status(), 202);
    assert_eq!(stream.next().await["id"], 0);
    (server, client, stream)
}

#[tokio::test]
async fn answers_and_notices_come_on_the_stream() {
    let busy = MockTool::new("busy", [Step::Http(HttpReply::new(503))]);
    let (server, client, mut stream) = connect(MockServer::new().tool(busy)).await;
    assert_eq!(client.post(call(1, "hang")).await.status(), 202);
    assert_eq!(client.post(call(2, "busy")).await.status(), 503);
    assert_eq!(client.post(call(3, "echo")).await.status(), 202);
    assert_eq!(stream.next().await["id"], 3);
    server.set_tools([]);
    assert_eq!(stream.next().await["method"], LIST_CHANGED);
}

#[tokio::test]
async fn a_disconnect_drops_the_stream_and_its_session() {
    let (server, client, stream) = connect(scripted([Step::Write, Step::Disconnect])).await;
    client.post(call(1, "it")).await;
    assert!(stream.text().await.is_err());
    assert_eq!(client.post(list(2)).await.status(), 404);
    assert_eq!(server.record().seen().writes().len(), 1);
}

#[tokio::test]
async fn forgetting_the_session_ends_the_stream_after_the_answer() {
    let (_server, client, mut stream) = connect(scripted([Step::Echo, Step::ForgetSessions])).await;
    client.post(call(1, "it")).await;
    assert_eq!(stream.next().await["id"], 1);
    assert_eq!(stream.text().await.unwrap(), "");
    assert_eq!(client.post(list(2)).await.status(), 404);
}

#[tokio::test]
async fn the_announced_endpoint_can_differ_from_the_real_one() {
    let fault = Fault::Endpoint {
        announce: "/m?s=1".into(),
        path: "/p/m".into(),
    };
    let server = MockServer::new()
        .http(HttpMode::LegacySse)
        .path("/p/sse")
        .fault(fault);
    let (_server, client) = Http::to(server).await;
    let mut stream = client.get().await;
    assert_eq!(endpoint(&mut stream).await, "/m?s=1");
    assert_eq!(
        client
            .at("/m?s=1")
            .post(initialize("2025-11-25"))
            .await
            .status(),
        404
    );
    assert_eq!(
        client
            .at("/p/m?s=1")
            .post(initialize("2025-11-25"))
            .await
            .status(),
        202
    );
    assert_eq!(stream.next().await["id"], 0);
}
