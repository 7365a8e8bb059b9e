//! Our client against the TypeScript SDK and FastMCP, on each transport and revision.

use serde_json::{Value, json};
use toolrack_core::{Agent, ErrorKind, Runtime};
use toolrack_protocol_mcp_client::{McpClient, Protocol, Server};

use crate::peers::{self, NEW, OLD};
use crate::process::{CommandLine, DEADLINE, Listening};
use crate::toolrack::Toolrack;

/// Makes a module of tests for each combination.
macro_rules! combinations {
    ($($name:ident: $server:ident, $transport:literal, $revision:ident;)*) => {$(
        mod $name {
            use super::*;

            #[tokio::test]
            async fn calls_arrive_under_the_chosen_revision() {
                let peer = Peer::start(peers::$server(), $transport, &[]).await;
                assert_answers(&peer, Some($revision), $revision).await;
            }

            #[tokio::test]
            async fn a_new_tool_reaches_a_running_agent() {
                let peer = Peer::start(peers::$server(), $transport, &[]).await;
                assert_list_is_live(&peer, $revision).await;
            }
        }
    )*};
}

combinations! {
    typescript_stdio_old: sdk_server, "stdio", OLD;
    typescript_stdio_new: sdk_server, "stdio", NEW;
    typescript_http_old: sdk_server, "http", OLD;
    typescript_http_new: sdk_server, "http", NEW;
    fastmcp_stdio_old: fastmcp_server, "stdio", OLD;
    fastmcp_stdio_new: fastmcp_server, "stdio", NEW;
    fastmcp_http_old: fastmcp_server, "http", OLD;
    fastmcp_http_new: fastmcp_server, "http", NEW;
}

#[tokio::test]
async fn the_default_is_the_old_revision_where_both_are_spoken() {
    for transport in ["stdio", "http"] {
        let peer = Peer::start(peers::sdk_server(), transport, &[]).await;
        assert_answers(&peer, None, OLD).await;
    }
}

#[tokio::test]
async fn the_default_moves_up_when_the_old_revision_is_refused() {
    for transport in ["stdio", "http"] {
        let peer = Peer::start(peers::sdk_server(), transport, &["--modern-only"]).await;
        assert_answers(&peer, None, NEW).await;
    }
}

#[tokio::test]
async fn auto_finds_the_new_revision() {
    for server in [peers::sdk_server(), peers::fastmcp_server()] {
        for transport in ["stdio", "http"] {
            let peer = Peer::start(server.clone(), transport, &[]).await;
            assert_answers(&peer, Some("auto"), NEW).await;
        }
    }
}

enum Peer {
    Stdio(CommandLine),
    Http(Box<Listening>),
}

impl Peer {
    async fn start(server: CommandLine, transport: &str, options: &[&str]) -> Self {
        let server = server.arg(transport).args(options);
        match transport {
            "stdio" => Self::Stdio(server),
            _ => Self::Http(Box::new(peers::listen(&server, "/mcp").await)),
        }
    }
}

/// Through the command, with `protocol` as the server's setting.
async fn assert_answers(peer: &Peer, protocol: Option<&str>, revision: &str) {
    let (mut entry, transport): (Value, _) = match peer {
        Peer::Stdio(command) => (json!(command), "stdio"),
        Peer::Http(server) => (json!({"url": server.url}), "http"),
    };
    if let Some(protocol) = protocol {
        entry["protocol"] = protocol.into();
    }
    let rack = Toolrack::new(&json!({"servers": {"peer": entry}}));

    // Both ends have their say about the revision.
    let status = rack.check().await;
    assert_eq!(status["protocol"], revision, "{status}");
    assert_eq!(status["transport"], transport, "{status}");
    assert_eq!(status["tools"], 4, "{status}");
    let arrived = rack.run(&["--json", "call", "peer__revision"]).await.json();
    assert_eq!(arrived["content"][0]["text"], revision);

    let sum = rack
        .run(&["--json", "call", "peer__add", "a=19", "b=23"])
        .await;
    assert_eq!(sum.json()["structuredContent"], json!({"sum": 42}));
}

/// Through the library, since the connection has to outlast a call.
async fn assert_list_is_live(peer: &Peer, revision: &str) {
    let server = match peer {
        Peer::Stdio(line) => Server::stdio("peer", &line.command).args(&line.args),
        Peer::Http(server) => Server::http("peer", server.url.as_str()),
    };
    let rack = Runtime::builder()
        .plugin(McpClient::new().server(server.protocol(revision.parse::<Protocol>().unwrap())))
        .agent(Agent::new("watcher").with(toolrack_protocol_mcp_client::servers(["peer"])))
        .start()
        .await
        .unwrap();
    let tools = rack.tools("watcher").await.unwrap();
    let call = async |name: &str| tools.call(name, json!({})).await;

    assert_eq!(call("peer__revision").await.unwrap().text(), revision);
    let failed = call("peer__fail").await.unwrap();
    assert!(
        failed.is_error() && failed.text().contains("out of stock"),
        "{failed:?}"
    );

    let before = tools.list();
    assert_eq!(
        call("peer__extra").await.unwrap_err().kind(),
        ErrorKind::ToolNotFound
    );
    assert_eq!(call("peer__grow").await.unwrap().text(), "ok");

    let after = tokio::time::timeout(DEADLINE, tools.changed(&before)).await;
    assert_eq!(after.expect("the list changes").len(), before.len() + 1);
    assert_eq!(call("peer__extra").await.unwrap().text(), "grown");
    rack.stop().await.unwrap();
}
