//! Which agent gets which server.

use serde_json::json;
use toolrack_core::{Agent, ErrorKind, FnTool, Result, Runtime};
use toolrack_protocol_mcp_client::{self as mcp, AgentServers, External, McpClient};
use toolrack_testkit::mcp::{Fault, HttpReply, MockServer, MockTool, RunningServer};

use crate::http::count;
use crate::rig::{fails, in_memory, names};

fn one_tool() -> MockServer {
    MockServer::new().tools([MockTool::new("b", [])])
}

async fn start(
    mock: &RunningServer,
    servers: &[&str],
    agents: impl IntoIterator<Item = Agent>,
) -> Result<Runtime> {
    let client = McpClient::new().servers(servers.iter().map(|name| in_memory(name, mock)));
    let builder = Runtime::builder().plugin(client);
    agents
        .into_iter()
        .fold(builder, |builder, agent| builder.agent(agent))
        .start()
        .await
}

fn inline(agent: &str, server: External) -> Agent {
    Agent::new(agent).with(AgentServers::default().external(server))
}

#[tokio::test]
async fn an_agent_gets_only_the_servers_that_it_names() {
    let mock = one_tool().start();
    let agents = [
        Agent::new("one").with(mcp::servers(["3d lab", "t_3d_lab"])),
        Agent::new("none"),
    ];
    let rack = start(&mock, &["3d lab", "other"], agents).await.unwrap();
    let tools = rack.tools("one").await.unwrap();
    assert_eq!(names(&tools), ["t_3d_lab__b"]);
    fails(
        tools.call("other__b", json!({})).await,
        ErrorKind::ToolNotFound,
        &[],
    );
    assert!(rack.tools("none").await.unwrap().list().is_empty());
}

#[tokio::test]
async fn servers_connect_side_by_side() {
    let together = Fault::on("initialize", [toolrack_testkit::mcp::Step::Barrier(3)]);
    let mock = one_tool().fault(together).start();
    start(&mock, &["x", "y", "z"], []).await.unwrap();
    assert_eq!(mock.record().seen().handshakes().len(), 3);
}

#[tokio::test]
async fn mistakes_in_an_agents_servers_fail_the_start() {
    let mock = one_tool().start();
    let config = |json| Agent::new("a").plugin_config("mcp_client", json);
    let url = "http://127.0.0.1:9/mcp";
    let twice = json!({"external": [{"name": "w", "url": url}, {"name": "W", "url": url}]});
    let cases = [
        (
            json!({"servers": ["filez"]}),
            ErrorKind::InvalidConfig,
            r#""filez"; there are: files"#,
        ),
        (
            json!({"server": ["files"]}),
            ErrorKind::InvalidConfig,
            "unknown field `server`",
        ),
        (
            json!({"external": [{"name": "w", "command": "sh"}]}),
            ErrorKind::InvalidConfig,
            "HTTP only",
        ),
        (
            json!({"external": [{"name": "w", "url": "file:///x"}]}),
            ErrorKind::InvalidConfig,
            "`url`",
        ),
        (
            json!({"external": [{"name": "files", "url": url}]}),
            ErrorKind::ToolNameCollision,
            "`files__*`",
        ),
        (twice, ErrorKind::ToolNameCollision, "`w__*`"),
    ];
    for (json, kind, part) in cases {
        fails(
            start(&mock, &["files"], [config(json)]).await,
            kind,
            &["`a`", part],
        );
    }
}

#[tokio::test]
async fn servers_whose_names_come_out_alike_fail_before_either_starts() {
    let mock = one_tool().start();
    fails(
        start(&mock, &["a.b", "a_b"], []).await,
        ErrorKind::InvalidName,
        &["a.b", "a_b"],
    );
    assert!(mock.record().seen().starts().is_empty());
}

#[tokio::test]
async fn a_local_tool_with_a_servers_name_is_a_collision() {
    let mock = one_tool().start();
    let local = FnTool::new("a__b", "", |(), _call| async { Ok(()) });
    let rack = start(
        &mock,
        &["a"],
        [Agent::new("x").tool(local).with(mcp::servers(["a"]))],
    )
    .await;
    let parts = ["tool:a__b", "plugin:mcp_client/a__b"];
    fails(
        rack.unwrap().tools("x").await,
        ErrorKind::ToolNameCollision,
        &parts,
    );
}

#[tokio::test]
async fn inline_servers_connect_on_first_use_and_are_shared_only_with_equal_headers() {
    let mock = one_tool().start();
    let url = mock.listen().await.unwrap();
    let wiki = |header, key| External::new("wiki", &*url).header(header, key);
    let agents = [
        inline("a", wiki("x-key", "1")),
        inline("b", wiki("X-Key", "1")),
        inline("c", wiki("x-key", "2")),
    ];
    let rack = start(&mock, &[], agents).await.unwrap();
    assert_eq!(mock.record().seen().connections(), 0);

    let (a, b, c) = tokio::try_join!(rack.tools("a"), rack.tools("b"), rack.tools("c")).unwrap();
    for tools in [a, b, c] {
        tools.call("wiki__b", json!({})).await.unwrap();
    }
    rack.stop().await.unwrap();
    let seen = mock.record().seen();
    let keys: Vec<_> = seen
        .requests("tools/call")
        .iter()
        .map(|call| call.header("x-key").unwrap())
        .collect();
    assert_eq!(keys, ["1", "1", "2"]);
    assert_eq!((seen.handshakes().len(), count(&seen, "DELETE")), (2, 2));
}

#[tokio::test]
async fn a_failed_inline_connection_is_tried_again_and_mixes_with_named_servers() {
    let named = one_tool().start();
    let flaky = MockServer::new().tools([MockTool::new("read", []), MockTool::new("wipe", [])]);
    let flaky = flaky
        .fault(Fault::Post(HttpReply::new(503)).times(1))
        .start();
    let wiki = External::new("wiki", flaky.listen().await.unwrap());
    let agent = Agent::new("a")
        .with(mcp::servers(["files"]).external(wiki))
        .deny("plugin:mcp_client/*__wipe");
    let rack = start(&named, &["files"], [agent]).await.unwrap();

    fails(
        rack.tools("a").await,
        ErrorKind::ServerUnavailable,
        &["`wiki`", "503"],
    );
    let tools = rack.tools("a").await.unwrap();
    assert_eq!(names(&tools), ["files__b", "wiki__read"]);
    fails(
        tools.call("wiki__wipe", json!({})).await,
        ErrorKind::PermissionDenied,
        &[],
    );
}
