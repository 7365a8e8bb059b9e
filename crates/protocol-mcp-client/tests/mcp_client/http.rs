//! Streamable HTTP's sessions, GET stream and redirects.

use toolrack_core::ErrorKind;
use toolrack_protocol_mcp_client::Server;
use toolrack_testkit::mcp::{Fault, HttpReply, MockServer, Seen};

use crate::rig::{Client, Way, fails, until};

pub(crate) fn count(seen: &Seen, http_method: &str) -> usize {
    let messages = seen.messages();
    messages
        .iter()
        .filter(|sent| sent.http_method() == Some(http_method))
        .count()
}

#[tokio::test]
async fn headers_go_on_every_request_and_the_session_is_deleted_at_the_end() {
    let (mock, client) = Way::Json
        .connect_with(MockServer::new(), |s| s.header("X-Key", "k\n"))
        .await;
    mock.record()
        .wait_until(|seen| count(seen, "GET") == 1)
        .await;
    client.connection.close().await;
    client.connection.close().await;
    let seen = mock.record().seen();
    assert_eq!(count(&seen, "DELETE"), 1);
    assert!(
        seen.messages()
            .iter()
            .all(|sent| sent.header("x-key") == Some("k"))
    );
}

#[tokio::test]
async fn connections_are_used_again() {
    for way in [Way::Json, Way::Events] {
        let (mock, client) = way.connect(MockServer::new()).await;
        for _ in 0..100 {
            client.call("echo").await.unwrap();
        }
        assert!(mock.record().seen().connections() < 20);
    }
}

#[tokio::test]
async fn a_refused_get_means_posts_only() {
    for status in [400, 404, 405] {
        let (mock, client) = Way::Json
            .connect(MockServer::new().fault(Fault::Get(HttpReply::new(status))))
            .await;
        mock.record()
            .wait_until(|seen| count(seen, "GET") == 1)
            .await;
        tokio::time::sleep(std::time::Duration::from_millis(600)).await;
        client.call("echo").await.unwrap();
        let seen = mock.record().seen();
        assert_eq!((count(&seen, "GET"), seen.handshakes().len()), (1, 1));
    }
}

#[tokio::test]
async fn a_get_stream_that_ends_at_once_is_reopened_with_back_off() {
    let empty = Fault::Get(HttpReply::new(200).body("text/event-stream", ""));
    let started = std::time::Instant::now();
    let (mock, client) = Way::Json.connect(MockServer::new().fault(empty)).await;
    until(|| count(&mock.record().seen(), "GET") >= 4).await;
    // The three pauses are at least 0.25, 0.5 and 1 s, and a slow machine only lengthens them.
    assert!(started.elapsed().as_millis() >= 1750);
    client.call("echo").await.unwrap();
    assert_eq!(mock.record().seen().handshakes().len(), 1);
}

#[tokio::test]
async fn a_get_stream_that_brought_a_message_is_reopened_without_a_growing_pause() {
    let event = "data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/message\"}\n\n";
    let brief = Fault::Get(HttpReply::new(200).body("text/event-stream", event));
    let (mock, _client) = Way::Json.connect(MockServer::new().fault(brief)).await;
    // Growing pauses would add up to more than `until` waits.
    until(|| count(&mock.record().seen(), "GET") >= 12).await;
}

#[tokio::test]
async fn a_refusal_that_is_about_us_is_not_hidden_behind_a_try_of_legacy_sse() {
    let modern = r#"{"jsonrpc":"2.0","id":1,"error":{"code":-32021,"message":"needs more"}}"#;
    let cases = [
        (HttpReply::new(401), ErrorKind::AuthFailed, "401"),
        (HttpReply::new(403), ErrorKind::AuthFailed, "403"),
        (
            HttpReply::new(429).header("retry-after", "7"),
            ErrorKind::ServerUnavailable,
            "Retry-After: 7",
        ),
        (HttpReply::new(500), ErrorKind::ServerUnavailable, "500"),
        (
            HttpReply::new(400).body("application/json", modern),
            ErrorKind::ServerUnavailable,
            "needs more",
        ),
    ];
    for (reply, kind, part) in cases {
        let (mock, server) = Way::Json
            .serve(MockServer::new().fault(Fault::Post(reply)))
            .await;
        fails(server.connect().await, kind, &[part]);
        assert_eq!(count(&mock.record().seen(), "GET"), 0);
    }
}

fn redirecting(status: u16, to: &str) -> MockServer {
    MockServer::new().path("/mcp/").fault(Fault::Redirect {
        from: "/mcp".into(),
        status,
        to: to.into(),
    })
}

async fn at_mcp(mock: MockServer) -> (toolrack_testkit::mcp::RunningServer, Server) {
    let mock = mock.start();
    let url = mock.listen().await.unwrap();
    let server = Server::http("s", url.trim_end_matches('/')).header("x-demo-key", "canary");
    (mock, server)
}

#[tokio::test]
async fn a_redirect_within_the_origin_keeps_the_body_and_the_headers() {
    for (status, to) in [(307, "/mcp/"), (308, "http://$HOST/mcp/")] {
        let (mock, server) = at_mcp(redirecting(status, to)).await;
        Client::of(server).await.call("write").await.unwrap();
        let seen = mock.record().seen();
        assert_eq!(seen.writes().len(), 1);
        assert!(
            seen.messages()
                .iter()
                .all(|sent| sent.header("x-demo-key") == Some("canary"))
        );
    }
}

#[tokio::test]
async fn other_redirects_are_refused_with_the_url_to_configure() {
    let other = MockServer::new().start();
    let other_url = other.listen().await.unwrap();
    let cases = [
        (307, &*other_url, &*other_url),
        (307, "https://$HOST/mcp/", "configure https://127.0.0.1"),
        (302, "/mcp/", "/mcp/ instead"),
        (307, "/mcp", "more than 5 times"),
    ];
    for (status, to, part) in cases {
        let (_mock, server) = at_mcp(redirecting(status, to)).await;
        fails(
            server.connect().await,
            ErrorKind::ServerUnavailable,
            &[part],
        );
    }
    assert_eq!(other.record().seen().connections(), 0);
}

#[tokio::test]
async fn settings_that_cannot_work_are_refused_by_name() {
    let url = "http://127.0.0.1:9/mcp";
    let cases = [
        (Server::http("s", "localhost:8080/mcp"), "`url`"),
        (Server::http("s", "not a url"), "`url`"),
        (Server::http("s", url).header("a b", "c"), "header name"),
        (
            Server::http("s", url).header("a", "b\r\nc: d"),
            "line break",
        ),
        (Server::http("s", url).env("A", "b"), "`env`"),
        (Server::stdio("s", "sh").header("a", "b"), "`headers`"),
        (Server::stdio("s", ""), "`command`"),
        (
            Server::stdio("s", "sh").timeout(std::time::Duration::ZERO),
            "`timeout`",
        ),
    ];
    for (server, part) in cases {
        fails(
            server.connect().await,
            ErrorKind::InvalidConfig,
            &["server `s`", part],
        );
    }
}

/// The hop is a stand-in, since the mock has no TLS.
#[tokio::test]
async fn a_redirect_from_https_to_plain_http_is_refused_with_the_https_url_to_configure() {
    let request = toolrack_net::Request {
        method: ::http::Method::POST,
        url: "https://tools.test:8443/mcp".parse().unwrap(),
        headers: ::http::HeaderMap::new(),
        body: "{}".into(),
    };
    let outcome = toolrack_net::follow(request, |hop| async move {
        assert_eq!(hop.url.scheme(), "https");
        let moved = ::http::Response::builder()
            .status(307)
            .header("location", "http://tools.test/mcp/");
        Ok(moved.body("").unwrap().into())
    });
    let Err(toolrack_net::SendError::Redirected(refusal)) = outcome.await else {
        panic!("it was not refused");
    };
    assert!(
        refusal.ends_with("configure https://tools.test:8443/mcp/ instead"),
        "{refusal}"
    );
}
