//! The HTTP+SSE transport of 2024-11-05.

use toolrack_core::ErrorKind;
use toolrack_protocol_mcp_client::{Protocol, Server, Transport};
use toolrack_testkit::mcp::{Fault, HttpMode, HttpReply, MockServer, RunningServer, Step};

use crate::rig::{Client, Way, fails};

#[tokio::test]
async fn it_is_taken_by_itself_whatever_the_revision_setting_and_gets_the_headers() {
    for protocol in [Protocol::V2025_11_25, Protocol::Auto, Protocol::V2026_07_28] {
        let guarded = MockServer::new().fault(Fault::RequireHeader {
            name: "x-key".into(),
            value: "k".into(),
        });
        let configure = |server: Server| server.header("x-key", "k").protocol(protocol);
        let (_mock, client) = Way::LegacySse.connect_with(guarded, configure).await;
        assert_eq!(client.connection.status().transport(), Transport::Sse);
        client.call("echo").await.unwrap();
    }
}

#[tokio::test]
async fn when_both_tries_fail_the_error_shows_both() {
    let mock = MockServer::new()
        .fault(Fault::Post(HttpReply::new(404)))
        .fault(Fault::Get(HttpReply::new(405)));
    let (_mock, server) = Way::Json.serve(mock).await;
    let parts = ["Streamable HTTP", "404", "legacy SSE", "405"];
    fails(server.connect().await, ErrorKind::ServerUnavailable, &parts);
}

async fn announcing(announce: &str, path: &str) -> (RunningServer, Server) {
    let (announce, path) = (announce.to_owned(), path.to_owned());
    let mock = MockServer::new().http(HttpMode::LegacySse).path("/p/sse");
    let mock = mock.fault(Fault::Endpoint { announce, path }).start();
    let server = Server::sse("s", mock.listen().await.unwrap());
    (mock, server)
}

#[tokio::test]
async fn the_announced_endpoint_is_resolved_as_a_url() {
    for (announce, path) in [("/m?s=$SESSION", "/m"), ("m?s=$SESSION", "/p/m")] {
        let (mock, server) = announcing(announce, path).await;
        Client::of(server).await.call("echo").await.unwrap();
        assert_eq!(
            mock.record().seen().messages()[0].http_method(),
            Some("GET")
        );
    }
}

#[tokio::test]
async fn an_endpoint_that_lost_its_prefix_is_shown_and_can_be_overridden() {
    let (_mock, server) = announcing("/m?s=$SESSION", "/p/m").await;
    let parts = ["/m answered HTTP 404", "`sse_endpoint`"];
    fails(
        server.clone().connect().await,
        ErrorKind::ServerUnavailable,
        &parts,
    );
    Client::of(server.sse_endpoint("/p/m"))
        .await
        .call("echo")
        .await
        .unwrap();
}

#[tokio::test]
async fn an_endpoint_on_another_origin_gets_nothing() {
    let other = MockServer::new().start();
    let announce = other.listen().await.unwrap() + "?s=$SESSION";
    let (_mock, server) = announcing(&announce, "/m").await;
    fails(
        server.connect().await,
        ErrorKind::ServerUnavailable,
        &["another origin"],
    );
    assert_eq!(other.record().seen().connections(), 0);
}

#[tokio::test]
async fn a_call_that_is_refused_later_does_not_change_the_transport() {
    let refusal = Fault::on("tools/call", [Step::Http(HttpReply::new(405))]).times(1);
    let (mock, client) = Way::Json.connect(MockServer::new().fault(refusal)).await;
    fails(
        client.call("echo").await,
        ErrorKind::ServerUnavailable,
        &["405"],
    );
    client.call("echo").await.unwrap();
    assert_eq!(client.connection.status().transport(), Transport::Http);
    assert_eq!(mock.record().seen().handshakes().len(), 1);
}

#[tokio::test]
async fn neither_the_stream_nor_a_message_follows_a_redirect_to_another_origin() {
    let other = MockServer::new().http(HttpMode::LegacySse).start();
    let moved = HttpReply::new(307).header("location", other.listen().await.unwrap());
    for fault in [Fault::Get(moved.clone()), Fault::Post(moved)] {
        let mock = MockServer::new().http(HttpMode::LegacySse);
        let mock = mock.fault(fault).start();
        let server = Server::sse("s", mock.listen().await.unwrap()).header("x-demo-key", "canary");
        fails(
            server.connect().await,
            ErrorKind::ServerUnavailable,
            &["another origin"],
        );
    }
    assert_eq!(other.record().seen().connections(), 0);
}
