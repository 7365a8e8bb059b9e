//! Cookies go back to where they came from, and nowhere else.

use toolrack_core::ErrorKind;
use toolrack_http::signer_fn;
use toolrack_protocol_mcp_client::Server;
use toolrack_testkit::mcp::{Fault, HttpReply, MockServer, MockTool, RunningServer, Step};

use crate::http::count;
use crate::rig::{Client, Log, Way, fails};

fn setting(cookie: &str) -> MockServer {
    let (name, value) = ("set-cookie".to_owned(), cookie.to_owned());
    MockServer::new().fault(Fault::AddHeader { name, value }.times(1))
}

/// The `Cookie` header of a call that is made now.
async fn sent_now(mock: &RunningServer, client: &Client) -> String {
    client.call("echo").await.unwrap();
    let seen = mock.record().seen();
    let cookies = seen.requests("tools/call").last().unwrap().header("cookie");
    cookies.unwrap_or_default().to_owned()
}

/// Has a call answered with an error that sets `cookies`.
async fn set(mock: &RunningServer, client: &Client, cookies: &[impl AsRef<str>]) {
    let add = |reply: HttpReply, cookie| reply.header("set-cookie", cookie);
    let reply = cookies
        .iter()
        .map(AsRef::as_ref)
        .fold(HttpReply::new(429), add);
    let once = Fault::on("tools/call", [Step::Http(reply)]).times(1);
    mock.reconfigure(MockServer::new().fault(once));
    client.call("echo").await.unwrap_err();
}

#[tokio::test]
async fn every_later_request_carries_the_cookie_on_every_http_transport() {
    for way in Way::IN_SESSION.iter().chain(&[Way::ModernJson]) {
        let (name, value) = ("set-cookie".into(), "lb=b; Path=/; HttpOnly".into());
        let (mock, client) = way
            .connect(MockServer::new().fault(Fault::AddHeader { name, value }))
            .await;
        assert_eq!(sent_now(&mock, &client).await, "lb=b");
        if matches!(way, Way::Json | Way::Events) {
            mock.record()
                .wait_until(|seen| count(seen, "GET") == 1)
                .await;
            client.connection.close().await;
            assert_eq!(count(&mock.record().seen(), "DELETE"), 1);
        }
        let seen = mock.record().seen();
        let messages = seen.messages();
        let mut later = messages
            .iter()
            .skip_while(|sent| sent.header("cookie").is_none());
        assert!(messages.len() - later.clone().count() <= 2, "{way:?}");
        assert!(later.all(|sent| sent.header("cookie") == Some("lb=b")));
    }
}

#[tokio::test]
async fn cookies_are_replaced_expired_and_held_to_their_path_and_domain() {
    let (mock, client) = Way::Json.connect(MockServer::new()).await;
    let cases: [(&[&str], &str); 5] = [
        (
            &["a=1", "b=\"x y\"", "c=3; Path=/mcp"],
            "c=3; a=1; b=\"x y\"",
        ),
        (&["b=2==", "c=; Path=/mcp; Max-Age=0"], "a=1; b=2=="),
        (&["a=; Expires=Thu, 01 Jan 1970 00:00:00 GMT"], "b=2=="),
        (
            &[
                "d=4; Path=/other",
                "e=5; Domain=example.com",
                "junk",
                "=",
                "",
            ],
            "b=2==",
        ),
        (&["b=3; Max-Age=99999999999999999999999"], "b=3"),
    ];
    for (cookies, expected) in cases {
        set(&mock, &client, cookies).await;
        assert_eq!(sent_now(&mock, &client).await, expected);
    }
}

#[tokio::test]
async fn only_so_many_are_kept_and_one_that_keeps_changing_pushes_out_no_other() {
    let (mock, client) = Way::Json.connect(setting("first=1")).await;
    let mut changing = Vec::from_iter((0..60).map(|index| format!("lb={index}")));
    changing.push(format!("big={}", "x".repeat(5000)));
    set(&mock, &client, &changing).await;
    assert_eq!(sent_now(&mock, &client).await, "first=1; lb=59");
    let many = Vec::from_iter((0..60).map(|index| format!("c{index}=1")));
    set(&mock, &client, &many).await;
    assert_eq!(sent_now(&mock, &client).await.split("; ").count(), 50);
}

#[tokio::test]
async fn they_join_a_cookie_header_that_is_configured_or_signed() {
    const OWN: &str = "login=me; lb=stale";
    let configured: fn(Server) -> Server = |server| server.header("Cookie", OWN);
    let signed: fn(Server) -> Server = |server| {
        server.signer(signer_fn(|request| async move {
            request.with_header("cookie", &OWN.into())
        }))
    };
    for configure in [configured, signed] {
        let (mock, client) = Way::Json.connect_with(setting("lb=b"), configure).await;
        assert_eq!(sent_now(&mock, &client).await, "login=me; lb=b");
    }
}

#[tokio::test]
async fn one_that_a_redirect_sets_goes_with_the_next_hop() {
    let moved = HttpReply::new(307)
        .header("location", "/mcp")
        .header("set-cookie", "lb=b");
    let (name, value) = ("cookie".into(), "lb=b".into());
    let mock = MockServer::new().fault(Fault::Post(moved).times(1));
    let (mock, client) = Way::Json
        .connect(mock.fault(Fault::RequireHeader { name, value }))
        .await;
    assert_eq!(sent_now(&mock, &client).await, "lb=b");
}

#[tokio::test]
async fn neither_another_connection_nor_the_next_one_gets_them() {
    let (mock, server) = Way::Json.serve(setting("lb=b")).await;
    let (first, second) = (Client::of(server.clone()).await, Client::of(server).await);
    assert_eq!(sent_now(&mock, &first).await, "lb=b");
    assert_eq!(sent_now(&mock, &second).await, "");
    mock.forget_sessions();
    assert_eq!(sent_now(&mock, &first).await, "");
}

#[cfg(feature = "sse")]
#[tokio::test]
async fn another_port_of_the_same_host_does_not_get_them() {
    let mock = Way::LegacySse.describe(setting("lb=b")).start();
    let (stream, other) = (mock.listen().await.unwrap(), mock.listen().await.unwrap());
    let server = Server::sse("s", stream).sse_endpoint(other.replace("/sse", "/messages"));
    assert_eq!(sent_now(&mock, &Client::of(server).await).await, "");
}

#[tokio::test]
async fn they_reach_no_log_or_error() {
    let log = Log::capture();
    let said = "not canary-old, canary-new or canary-own";
    let reply = HttpReply::new(403)
        .header("set-cookie", "lb=canary-new")
        .body("text/plain", said);
    let error = Step::Error {
        code: 1,
        message: said.into(),
    };
    let mock = setting("lb=canary-old")
        .tool(MockTool::new("http", [Step::Http(reply)]))
        .tool(MockTool::new("rpc", [error]));
    let own = |server: Server| server.header("cookie", "login=canary-own; x=1");
    let (_mock, client) = Way::Json.connect_with(mock, own).await;
    for (tool, kind) in [
        ("http", ErrorKind::AuthFailed),
        ("rpc", ErrorKind::ToolError),
    ] {
        fails(client.call(tool).await, kind, &["not ***, *** or ***"]);
    }
    assert!(!log.text().contains("canary"));
}

#[tokio::test]
async fn a_cookie_that_is_not_ascii_goes_back_as_it_came() {
    let (mock, client) = Way::Json.connect(setting("city=Zürich")).await;
    assert_eq!(sent_now(&mock, &client).await, "city=Zürich");
}
