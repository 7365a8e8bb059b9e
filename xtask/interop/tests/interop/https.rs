//! Servers, issuers and the gateway behind nginx, as they are deployed.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use toolrack_core::{ErrorKind, Output, Result};
use toolrack_protocol_mcp_client::{Connection, Server};
use toolrack_testkit::mcp::{Fault, HttpMode, MockServer, MockTool, Revision, RunningServer, Step};

use crate::certificate::Certificate;
use crate::issuer::{AUDIENCE, Issuer};
use crate::nginx::Nginx;
use crate::peers;
use crate::toolrack::Toolrack;

async fn behind_nginx(mock: MockServer, directives: &str) -> (RunningServer, Nginx) {
    let mock = mock.start();
    let nginx = Nginx::before(&mock.listen().await.unwrap(), directives).await;
    (mock, nginx)
}

fn through(nginx: &Nginx) -> Server {
    Server::http("s", &nginx.url).ca_certificate(nginx.certificate.pem())
}

async fn call(connection: &Connection, tool: &str) -> Result<Output> {
    let tools = connection.tools()?;
    tools.call(&format!("s__{tool}"), json!({})).await
}

#[tokio::test]
async fn every_http_transport_carries_calls_cancellations_and_list_changes() {
    for (mode, revision) in [
        (HttpMode::Json, Revision::V2025_11_25),
        (HttpMode::Sse, Revision::V2025_11_25),
        (HttpMode::Json, Revision::V2026_07_28),
        (HttpMode::Sse, Revision::V2026_07_28),
        (HttpMode::LegacySse, Revision::V2024_11_05),
    ] {
        println!("over {mode:?}, {revision:?}");
        let mock = MockServer::new().http(mode).revisions([revision]);
        let (mock, nginx) = behind_nginx(mock, "").await;
        let connection = through(&nginx).connect().await.unwrap();
        call(&connection, "write").await.unwrap();
        assert_eq!(mock.record().seen().writes().len(), 1);

        let record = mock.record();
        tokio::select! {
            outcome = call(&connection, "hang") => panic!("it ended: {outcome:?}"),
            _ = record.wait_until(|seen| seen.calls().len() == 2) => {}
        }
        record
            .wait_until(|seen| !seen.cancellations().is_empty())
            .await;

        let tools = connection.tools().unwrap();
        let before = tools.list();
        mock.set_tools([MockTool::new("new", [])]);
        let changed = tokio::time::timeout(Duration::from_secs(60), tools.changed(&before));
        changed.await.expect("the notice comes");
        call(&connection, "new").await.unwrap();
    }
}

#[tokio::test]
async fn a_certificate_that_is_not_trusted_or_not_the_servers_is_refused() {
    let (mock, nginx) = behind_nginx(MockServer::new(), "").await;
    let stranger = Certificate::of("IP:127.0.0.1").await;
    let by_name = nginx.url.replace("127.0.0.1", "localhost");
    for (server, cause) in [
        (Server::http("s", &nginx.url), "`ca_file`"),
        (through(&nginx).ca_certificate(stranger.pem()), "`ca_file`"),
        (
            Server::http("s", by_name).ca_certificate(nginx.certificate.pem()),
            "not valid for name \"localhost\"",
        ),
    ] {
        let error = server.connect().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ServerUnavailable);
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert_eq!(mock.record().seen().connections(), 0);
}

#[tokio::test]
async fn a_redirect_to_plain_http_is_refused_with_a_url_that_works() {
    let mock = MockServer::new().path("/mcp/").fault(Fault::Redirect {
        from: "/mcp".into(),
        status: 307,
        to: "http://$HOST/mcp/".into(),
    });
    let (_mock, nginx) = behind_nginx(mock, "").await;
    let without_slash = Server::http("s", nginx.url.trim_end_matches('/'));
    let refused = without_slash.ca_certificate(nginx.certificate.pem());
    let error = refused.connect().await.unwrap_err().to_string();
    let advice = format!("configure {} instead", nginx.url);
    assert!(error.contains(&advice), "{error}");
    through(&nginx).connect().await.unwrap();
}

#[tokio::test]
async fn calls_at_once_and_after_a_pause_share_one_http_2_connection() {
    let mock = MockServer::new().tool(MockTool::new("meet", [Step::Barrier(64)]));
    let directive = r#"proxy_set_header X-Way "$server_protocol $connection";"#;
    let (mock, nginx) = behind_nginx(mock, directive).await;
    let connection = through(&nginx).connect().await.unwrap();
    call(&connection, "echo").await.unwrap();
    tokio::time::sleep(Duration::from_secs(6)).await;
    for outcome in join_all((0..64).map(|_| call(&connection, "meet"))).await {
        outcome.unwrap();
    }
    let seen = mock.record().seen();
    let ways = BTreeSet::from_iter(seen.messages().iter().map(|it| it.header("x-way").unwrap()));
    assert!(
        ways.len() == 1 && ways.iter().all(|it| it.starts_with("HTTP/2")),
        "{ways:?}"
    );
}

#[tokio::test]
async fn http_2_can_be_turned_off() {
    let directive = "if ($http2) { return 500; }";
    let (_mock, nginx) = behind_nginx(MockServer::new(), directive).await;
    for (http2, works) in [(false, true), (true, false)] {
        let server = json!({"url": nginx.url, "ca_file": nginx.certificate.file(), "http2": http2});
        let run = Toolrack::new(&json!({"servers": {"s": server}}))
            .run(&["call", "s__echo"])
            .await;
        assert_eq!(run.code == Some(0), works, "{run:?}");
    }
}

#[tokio::test]
async fn calls_in_flight_are_not_limited_by_what_one_connection_carries() {
    const CALLS: usize = 150;
    // By default, nginx lets one connection carry 128 requests at a time.
    for limit in [
        "",
        "http2_max_concurrent_streams 8;",
        "http2_max_concurrent_streams 1;",
    ] {
        let mock = MockServer::new().tool(MockTool::new("meet", [Step::Barrier(CALLS)]));
        let (_mock, nginx) = behind_nginx(mock, limit).await;
        let connection = through(&nginx).connect().await.unwrap();
        for outcome in join_all((0..CALLS).map(|_| call(&connection, "meet"))).await {
            outcome.expect(limit);
        }
    }
}

#[tokio::test]
async fn connections_that_nginx_retires_lose_no_call_and_repeat_none() {
    for rule in [
        "keepalive_requests 10;",
        "keepalive_requests 1;",
        "keepalive_time 20ms;",
    ] {
        let (mock, nginx) = behind_nginx(MockServer::new(), rule).await;
        let connection = through(&nginx).connect().await.unwrap();
        for _ in 0..5 {
            for outcome in join_all((0..50).map(|_| call(&connection, "write"))).await {
                outcome.expect(rule);
            }
        }
        assert_eq!(mock.record().seen().writes().len(), 250, "{rule}");
    }
}

#[tokio::test]
async fn calls_that_meet_the_close_of_an_idle_connection_run_once() {
    let mock = MockServer::new().revisions([Revision::V2026_07_28]);
    let (mock, nginx) = behind_nginx(
        mock.capabilities(json!({"tools": {}})),
        "keepalive_timeout 20ms;",
    )
    .await;
    let connection = through(&nginx).connect().await.unwrap();
    for step in 0..200 {
        tokio::time::sleep(Duration::from_millis(17 + step % 6)).await;
        // A long one takes several writes, of which the second would fail.
        let text = "x".repeat(step as usize % 2 * 100_000);
        connection
            .call("write", json!({"text": text}))
            .await
            .unwrap();
    }
    assert_eq!(mock.record().seen().writes().len(), 200);
}

#[tokio::test]
async fn a_call_that_dies_with_nginx_is_not_sent_again_and_the_next_one_works() {
    let mock = MockServer::new().tool(MockTool::new("pay", [Step::Write, Step::Hang]));
    let (mock, mut nginx) = behind_nginx(mock, "").await;
    let connection = through(&nginx).connect().await.unwrap();
    let crash = async {
        let record = mock.record();
        record.wait_until(|seen| seen.writes().len() == 1).await;
        nginx.restart().await;
    };
    let (paid, ()) = tokio::join!(call(&connection, "pay"), crash);
    assert_eq!(paid.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    call(&connection, "echo").await.unwrap();
    assert_eq!(mock.record().seen().writes().len(), 1);
}

#[tokio::test]
async fn each_ca_file_is_used_from_the_token_to_the_tool() {
    let issuer = Issuer::start(Duration::from_secs(600)).await;
    issuer.set_secret("agent", "its-secret").await;
    let front = Nginx::before(issuer.url(), "").await;
    let issuers_ca = front.certificate.file();

    let gateway = Toolrack::new(&json!({
        "servers": {"all": peers::everything("stdio")},
        "serve": {"jwt": {
            "issuer": issuer.url(),
            "audience": AUDIENCE,
            "jwks_url": format!("{}jwks", front.url),
            "ca_file": issuers_ca,
        }},
    }));
    let gateway = gateway.serve_http().await;
    let nginx = Nginx::before(&gateway.url, "").await;

    let caller = Toolrack::new(&json!({"servers": {"gateway": {
        "url": nginx.url,
        "ca_file": nginx.certificate.file(),
        "oauth2": {
            "token_url": format!("{}token", front.url),
            "client_id": "agent",
            "client_secret": "its-secret",
            "ca_file": issuers_ca,
        },
    }}}));
    let sum = ["call", "gateway__all_get_sum", "a=19", "b=23"];
    assert!(caller.run(&sum).await.text().contains("42"));
}
