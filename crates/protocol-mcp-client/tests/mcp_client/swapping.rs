//! Servers that are added, replaced and removed under a running runtime, and what keeps one open.

use std::time::Duration;

use serde_json::json;
use toolrack_core::{
    Agent, AgentView, ErrorKind, FnTool, Output, Permissions, Plugin, Result, Runtime, ToolFeed,
    ToolSet, async_trait,
};
use toolrack_protocol_mcp_client::{self as mcp, Connections, External, McpClient, Server, State};
use toolrack_testkit::mcp::{Event, Fault, MockServer, MockTool, RunningServer, Seen, Step};

use crate::rig::{Way, fails, in_memory, names};

/// A server whose tool `write` answers with `answer`, as `slow` does after 5 seconds.
fn mock(answer: &str) -> MockServer {
    let answer = Step::Text(answer.into());
    let pause = Step::Sleep(Duration::from_millis(1));
    MockServer::new().tools([
        MockTool::new("write", [Step::Write, pause, answer.clone()]),
        MockTool::new("slow", [Step::Sleep(Duration::from_secs(5)), answer]),
    ])
}

async fn start(server: Server, agent: Agent) -> (Runtime, Connections, ToolSet) {
    let client = McpClient::new().server(server);
    let connections = client.connections();
    let rack = Runtime::builder().plugin(client);
    let rack = rack.agent(agent.with(mcp::servers(["s"])));
    let rack = rack.start().await.unwrap();
    let tools = rack.tools("a").await.unwrap();
    (rack, connections, tools)
}

async fn write(tools: &ToolSet) -> Result<Output> {
    tools.call("s__write", json!({})).await
}

async fn closed(mock: &RunningServer) {
    let has_closed = |seen: &Seen| seen.count(&Event::InputClosed) == 1;
    mock.record().wait_until(has_closed).await;
}

#[tokio::test]
async fn a_server_and_its_agent_are_added_and_removed() {
    let client = McpClient::new();
    let connections = client.connections();
    let mock = mock("new").start();
    let early = connections.set(in_memory("s", &mock)).await;
    fails(early, ErrorKind::NotRunning, &[]);
    let rack = Runtime::builder().plugin(client).start().await.unwrap();
    let agent = || Agent::new("a").with(mcp::servers(["s"]));
    assert!(rack.set_agent(agent()).await.is_err());

    connections.set(in_memory("s", &mock)).await.unwrap();
    let tools = rack.set_agent(agent()).await.unwrap();
    assert_eq!(write(&tools).await.unwrap().text(), "new");

    assert!(connections.remove("s").is_some() && connections.remove("s").is_none());
    assert!(tools.list().is_empty() && connections.all().is_empty());
    closed(&mock).await;
    connections.set(in_memory("s", &mock)).await.unwrap();
    assert_eq!(write(&tools).await.unwrap().text(), "new");
}

#[tokio::test]
async fn an_agent_whose_server_is_removed_while_it_is_added_gets_the_next_of_that_name() {
    /// Runs after the client has handed out the feed, and before the agent is in the runtime.
    struct Remover(Connections);

    #[async_trait]
    impl Plugin for Remover {
        fn name(&self) -> &str {
            "remover"
        }

        async fn resolve_agent_tools(&self, _: &AgentView) -> Result<Vec<ToolFeed>> {
            self.0.remove("s").unwrap();
            Ok(Vec::new())
        }
    }

    let (old, new) = (mock("old").start(), mock("new").start());
    let client = McpClient::new().server(in_memory("s", &old));
    let connections = client.connections();
    let rack = Runtime::builder().plugin(client);
    let rack = rack.plugin(Remover(connections.clone()));
    let rack = rack.start().await.unwrap();
    let agent = Agent::new("a").with(mcp::servers(["s"]));
    let tools = rack.set_agent(agent).await.unwrap();
    assert!(tools.list().is_empty());

    connections.set(in_memory("s", &new)).await.unwrap();
    assert_eq!(write(&tools).await.unwrap().text(), "new");
}

#[tokio::test(start_paused = true)]
async fn a_call_in_flight_finishes_on_the_server_that_was_replaced() {
    let (old, new) = (mock("old").start(), mock("new").start());
    let (_rack, connections, tools) = start(in_memory("s", &old), Agent::new("a")).await;
    let replace = async {
        old.record()
            .wait_until(|seen| seen.calls().len() == 1)
            .await;
        connections.set(in_memory("s", &new)).await.unwrap();
        assert_eq!(write(&tools).await.unwrap().text(), "new");
    };
    let (slow, ()) = tokio::join!(tools.call("s__slow", json!({})), replace);
    assert_eq!(slow.unwrap().text(), "old");
    closed(&old).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn under_load_no_swap_loses_a_write_or_repeats_one() {
    for way in [Way::Stream, Way::Events, Way::ModernJson] {
        let (mock, server) = way.serve(mock("done")).await;
        let (rack, connections, tools) = start(server.clone(), Agent::new("a")).await;
        let writers = Vec::from_iter((0..8).map(|_| {
            let tools = tools.clone();
            tokio::spawn(async move {
                for _ in 0..50 {
                    write(&tools).await.unwrap();
                }
            })
        }));
        while writers.iter().any(|writer| !writer.is_finished()) {
            connections.set(server.clone()).await.unwrap();
        }
        for writer in writers {
            writer.await.unwrap();
        }
        assert_eq!(mock.record().seen().writes().len(), 400, "{way:?}");
        rack.stop().await.unwrap();
    }
}

#[tokio::test]
async fn a_replacement_that_is_down_or_unfit_changes_nothing() {
    let old = mock("old").start();
    let own = FnTool::new("s__own", "", |(), _| async { Ok("") });
    let agent = Agent::new("a").deny("s__slow").tool(own);
    let (_rack, connections, tools) = start(in_memory("s", &old), agent).await;
    let renamed = MockServer::new().tools([MockTool::new("slower", [Step::Echo])]);
    let colliding = mock("new").tool(MockTool::new("own", [Step::Echo]));
    let down = mock("new").fault(Fault::ExitAtStart(1));
    for (unfit, kind) in [
        (renamed, ErrorKind::InvalidPermission),
        (colliding, ErrorKind::ToolNameCollision),
        (down, ErrorKind::ServerUnavailable),
    ] {
        let server = in_memory("s", &unfit.start());
        fails(connections.set(server).await, kind, &[]);
        assert_eq!(names(&tools), ["s__own", "s__write"]);
        assert_eq!(write(&tools).await.unwrap().text(), "old");
    }
}

#[tokio::test]
async fn stopping_closes_a_replaced_server_too() {
    let (old, new) = (mock("old").start(), mock("new").start());
    let (rack, connections, _tools) = start(in_memory("s", &old), Agent::new("a")).await;
    let replaced = connections.get("s").unwrap();
    let added = connections.set(in_memory("s", &new)).await.unwrap();
    rack.stop().await.unwrap();
    for connection in [replaced, added] {
        assert_eq!(connection.status().state(), State::Closed);
    }
}

#[tokio::test]
async fn the_tools_keep_their_connection_open_and_no_longer() {
    let mock = mock("done").start();
    let server = in_memory("s", &mock);
    let tools = server.connect().await.unwrap().tools().unwrap();
    tokio::task::yield_now().await;
    assert_eq!(write(&tools).await.unwrap().text(), "done");
    drop(tools);
    closed(&mock).await;
}

#[tokio::test]
async fn a_connection_calls_a_tool_by_the_servers_name_for_it() {
    let tool = MockTool::new("files.read", [Step::Text("read".into())]);
    let (_mock, server) = Way::Stream.serve(MockServer::new().tools([tool])).await;
    let connection = server.connect().await.unwrap();
    let output = connection.call("files.read", json!({})).await.unwrap();
    assert_eq!(output.text(), "read");
    let missing = connection.call("write", json!({})).await;
    fails(missing, ErrorKind::ToolNotFound, &["write"]);
}

#[tokio::test]
async fn a_replacement_may_lack_a_restricted_tool_that_the_old_server_had() {
    let old = mock("old")
        .tool(MockTool::new("slower", [Step::Echo]))
        .start();
    let agent = Agent::new("a").deny("s__slow*");
    let (_rack, connections, tools) = start(in_memory("s", &old), agent).await;
    let new = mock("new")
        .tool(MockTool::new("fresh", [Step::Echo]))
        .start();
    connections.set(in_memory("s", &new)).await.unwrap();
    assert_eq!(names(&tools), ["s__fresh", "s__write"]);
}

#[tokio::test(start_paused = true)]
async fn an_optional_replacement_is_waited_for_and_taken_even_if_it_never_answers() {
    let old = mock("old").start();
    let (_rack, connections, tools) = start(in_memory("s", &old), Agent::new("a")).await;
    let slow = mock("new").fault(Fault::SlowStart(Duration::from_secs(2)));
    let (slow, silent) = (
        slow.start(),
        mock("").fault(Fault::on("*", [Step::Hang])).start(),
    );
    let optional = |mock| in_memory("s", mock).required(false);
    connections.set(optional(&slow)).await.unwrap();
    assert_eq!(write(&tools).await.unwrap().text(), "new");
    connections.set(optional(&silent)).await.unwrap();
    assert!(tools.list().is_empty());
}

#[tokio::test]
async fn a_restriction_on_a_removed_agents_inline_server_blocks_no_other_change() {
    let mock = mock("done").start();
    let inline = External::new("db", mock.listen().await.unwrap());
    let agent = Agent::new("a").with(mcp::AgentServers::default().external(inline));
    let client = McpClient::new();
    let connections = client.connections();
    let rack = Runtime::builder().plugin(client).agent(agent);
    let rack = rack.permissions(Permissions::new().deny("db__write"));
    let rack = rack.start().await.unwrap();
    rack.remove_agent("a").unwrap();
    connections.set(in_memory("s", &mock)).await.unwrap();
}
