//! The MCP client, and its servers.

use serde_json::json;
use toolrack_auth_api_key::ApiKeySigner;
use toolrack_core::{Agent, Result, Runtime};
use toolrack_http::signer_fn;
use toolrack_protocol_mcp_client::import::ServerList;
use toolrack_protocol_mcp_client::{self as mcp, External, McpClient, Protocol, Server, Transport};
use toolrack_testkit::mcp::{Fault, HttpMode, MockServer, MockTool, Revision, Step};

use super::{MIB, MINUTE, NOWHERE, secrets};

#[tokio::test]
async fn mcp_servers() -> Result<()> {
    let echo = MockTool::new("Echo", [Step::Echo])
        .description("Echoes.")
        .input_schema(json!({"type": "object"}))
        .field("title", json!("Echo"));
    let mock = MockServer::new()
        .name("mock")
        .revisions([Revision::V2025_11_25])
        .capabilities(json!({"tools": {}}))
        .tools([])
        .tool(echo)
        .page_size(1)
        .resource("a://b", "text")
        .http(HttpMode::Sse)
        .sessions(true)
        .path("/tools")
        .raw_resource("a://raw", "[]")
        .fault(Fault::NoCacheHints)
        .fault(Fault::on("ping", [Step::Echo]).times(1))
        .start();
    let record = mock.record().clone().patience(MINUTE);
    assert!(record.seen().calls().is_empty());
    let url = mock.listen().await?;
    let shop = Server::http("shop", &url)
        .header("x-tenant", "7")
        .signer(ApiKeySigner::new("key").header("x-key"))
        .signer(ApiKeySigner::from_provider(secrets(), "token"))
        .signer(signer_fn(async |request| Ok(request)))
        .redact("s3cret")
        .include(["*"])
        .exclude(["Drop*"])
        .rename("Echo", "say")
        .retry_safe(["Echo"])
        .skills(false)
        .protocol(Protocol::V2025_11_25)
        .required(true)
        .reconnect(true)
        .startup_timeout(MINUTE)
        .probe_timeout(MINUTE)
        .timeout(MINUTE)
        .max_duration(MINUTE)
        .max_message_bytes(MIB)
        .max_depth(64)
        .max_tools(9);
    let client = McpClient::new()
        .server(shop)
        .servers([Server::stream("piped", mock.connect())]);
    let connections = client.connections();
    let wiki = External::new("wiki", &url)
        .header("x-key", "key")
        .redact("key");
    let rack = Runtime::builder()
        .plugin(client)
        .agent(Agent::new("clerk").with(mcp::servers(["shop", "piped"]).external(wiki)))
        .start()
        .await?;

    let tools = rack.tools("clerk").await?;
    let list = tools.list();
    let ids: Vec<_> = list.iter().map(|tool| tool.id().as_str()).collect();
    assert_eq!(
        ids,
        [
            "plugin:mcp_client/piped__echo",
            "plugin:mcp_client/shop__say",
            "plugin:mcp_client/wiki__echo"
        ]
    );
    assert_eq!(
        connections.get("shop").unwrap().status().protocol(),
        Some("2025-11-25")
    );
    rack.stop().await?;

    let child = Server::stdio("files", "npx")
        .arg("-y")
        .args(["server"])
        .env("A", "b")
        .pass_env("C")
        .inherit_env(false)
        .cwd(".");
    let legacy = Server::sse("old", NOWHERE)
        .sse_endpoint(NOWHERE)
        .ca_certificate("");
    let reopened = Server::streams("again", move || std::future::ready(Ok(mock.connect())));
    let list = ServerList::parse(r#"{"mcpServers": {"A b": {"url": "${URL}"}}}"#, ".mcp.json")?;
    let imported = list.entries()[0].server_with(|_| Some(NOWHERE.to_owned()))?;
    assert_eq!(
        [child, legacy, reopened, imported].map(|server| server.transport()),
        [
            Transport::Stdio,
            Transport::Sse,
            Transport::Stream,
            Transport::Http
        ]
    );
    Ok(())
}
