//! Secrets in URLs, headers and environments reach no message.

use toolrack_core::Agent;
use toolrack_protocol_mcp_client::{self as mcp, External, McpClient, Server};
use toolrack_testkit::mcp::{Fault, HttpReply, MockServer, Step};

use crate::rig::Log;

#[tokio::test]
async fn no_failure_shows_a_secret_from_the_url_or_a_header() {
    let echoed = "bad key canary-query, token canary-header at /canary-path/mcp";
    let other = MockServer::new().path("/canary-path").start();
    let elsewhere = other.listen().await.unwrap() + "?key=canary-query";
    let faults = [
        Fault::on("initialize", [Step::Disconnect]),
        Fault::on("tools/list", [Step::Disconnect]),
        Fault::on("tools/call", [Step::Disconnect]),
        Fault::on(
            "tools/call",
            [Step::Error {
                code: 1,
                message: echoed.into(),
            }],
        ),
        Fault::Post(HttpReply::new(401).body("text/plain", echoed)),
        Fault::Post(HttpReply::new(404).body("text/plain", echoed)),
        Fault::Post(HttpReply::new(200).body("text/plain", echoed)),
        Fault::Post(HttpReply::new(307).header("location", elsewhere)),
    ];
    for fault in faults {
        let log = Log::capture();
        let mock = MockServer::new()
            .path("/canary-path/mcp")
            .fault(fault)
            .start();
        let url = mock
            .listen()
            .await
            .unwrap()
            .replace("//", "//me:canary-password@");
        let server =
            Server::http("s", url + "?key=canary-query").header("x-token", "Bearer canary-header");
        let failed = async {
            let connection = server.connect().await?;
            let called = connection
                .tools()?
                .call("s__echo", serde_json::json!({}))
                .await;
            tracing::info!("{connection:?}");
            called
        };
        let shown = format!("{:?}\n{}", failed.await.unwrap_err(), log.text());
        assert!(!shown.contains("canary"), "{shown}");
        assert!(
            mock.record().seen().messages()[0]
                .query()
                .unwrap()
                .contains("canary-query")
        );
    }
}

#[test]
fn debug_output_shows_no_secret() {
    let external = External::new("w", "https://example.com/?key=canary").header("k", "canary");
    let config = mcp::servers(["s"]).external(external);
    let client = McpClient::new()
        .server(Server::http("h", "https://example.com/canary").header("k", "canary"))
        .server(
            Server::stdio("c", "demo")
                .arg("--key=canary")
                .env("KEY", "canary"),
        );
    let shown = format!(
        "{client:?} {config:?} {:?}",
        Agent::new("a").with(config.clone())
    );
    assert!(
        shown.contains("Stdio") && !shown.contains("canary"),
        "{shown}"
    );
}

#[tokio::test]
async fn a_secret_is_found_in_the_spellings_that_servers_quote_it_in() {
    let echoed = r"Basic bWU6cEBzc2NhbmFyeQ==, p@sscanary, AbC\/canary+9, AbC%2Fcanary%2B9";
    let mock = MockServer::new()
        .fault(Fault::Post(HttpReply::new(401).body("text/plain", echoed)))
        .start();
    let url = mock
        .listen()
        .await
        .unwrap()
        .replace("//", "//me:p%40sscanary@");
    let refused = Server::http("s", url)
        .header("x-key", "AbC/canary+9")
        .connect()
        .await;
    assert!(
        refused
            .unwrap_err()
            .to_string()
            .ends_with("Basic ***, ***, ***, ***")
    );
}

#[cfg(feature = "sse")]
#[tokio::test]
async fn a_legacy_stream_that_fails_shows_no_secret_from_its_url() {
    let refusal = HttpReply::new(404).body("text/plain", "no /canary-path/sse?key=canary-query");
    for fault in [
        Fault::on("initialize", [Step::Disconnect]),
        Fault::Get(refusal.clone()),
        Fault::Post(refusal),
    ] {
        let log = Log::capture();
        let mock = MockServer::new().http(toolrack_testkit::mcp::HttpMode::LegacySse);
        let mock = mock.path("/canary-path/sse").fault(fault).start();
        let url = mock.listen().await.unwrap() + "?key=canary-query";
        let error = Server::sse("s", url).connect().await.unwrap_err();
        let shown = format!("{error:?}\n{}", log.text());
        assert!(!shown.contains("canary"), "{shown}");
        assert_eq!(
            mock.record().seen().messages()[0].query(),
            Some("key=canary-query")
        );
    }
}
