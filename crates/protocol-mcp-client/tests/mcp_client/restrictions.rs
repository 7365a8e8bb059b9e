//! Exclusions and permissions, against what a server lists and goes on to list.

use serde_json::json;
use toolrack_core::ErrorKind::{InvalidPermission, ServerUnavailable};
use toolrack_core::{Agent, Approvals, MemoryStore, Permissions, Runtime, ToolSet};
use toolrack_protocol_mcp_client::{self as mcp, External, McpClient};
use toolrack_testkit::mcp::{MockServer, MockTool};

use crate::rig::{Client, Way, fails, in_memory, names, port_of};

fn tools(names: &[&str]) -> Vec<MockTool> {
    names.iter().map(|name| MockTool::new(name, [])).collect()
}

fn offering(names: &[&str]) -> MockServer {
    MockServer::new().tools(tools(names))
}

fn under(client: &Client, permissions: Permissions) -> ToolSet {
    let tools = ToolSet::builder().feed(client.connection.feed());
    tools.permissions(permissions).build().unwrap()
}

#[tokio::test]
async fn an_exclusion_must_match_unless_it_ends_in_a_question_mark() {
    let mock = offering(&["crash", "getIssue", "getIssues", "v1"]).start();
    let excluding = |pattern| in_memory("s", &mock).exclude([pattern]).connect();
    let advice = [r#"the nearest is "crash""#, r#""CRASH?""#];
    fails(excluding("CRASH").await, InvalidPermission, &advice);
    for (pattern, left) in [
        ("absent?", "crash get_issue get_issues v1"),
        ("CRASH?", "get_issue get_issues v1"),
        ("get_issue?", "crash get_issues v1"),
        ("get-*?", "crash v1"),
        ("v?", "crash get_issue get_issues"),
    ] {
        let taken = names(&excluding(pattern).await.unwrap().tools().unwrap());
        assert_eq!(taken.join(" ").replace("s__", ""), left, "{pattern}");
    }
}

#[tokio::test]
async fn new_tools_are_left_out_while_an_exclusion_has_lost_its_tool() {
    let first = offering(&["read", "old", "crash"]);
    let (mock, client) = Way::Stream
        .connect_with(first, |s| s.exclude(["crash*"]))
        .await;
    for (listed, taken) in [
        (&["read", "explode", "crash_again"][..], &["s__read"][..]),
        (&["read", "stat", "crash"], &["s__read", "s__stat"]),
    ] {
        let before = client.tools.list();
        mock.set_tools(tools(listed));
        client.tools.changed(&before).await;
        assert_eq!(client.names(), taken);
    }
}

#[tokio::test]
async fn a_renamed_tool_is_restricted_under_both_names_and_allowed_under_the_new_one() {
    let mock = offering(&["deleteFile", "read"]).start();
    let renamed = || in_memory("s", &mock).rename("deleteFile", "tidy");
    let client = Client::of(renamed()).await;
    for (permissions, left) in [
        (Permissions::new().deny("*__delete_*"), "s__read"),
        (Permissions::new().deny("s__delete_file"), "s__read"),
        (Permissions::new().deny("s__tidy"), "s__read"),
        (Permissions::new().allow("s__delete_file"), ""),
        (Permissions::new().allow("s__tidy"), "s__tidy"),
    ] {
        assert_eq!(names(&under(&client, permissions)).join(" "), left);
    }
    assert_eq!(
        Client::of(renamed().exclude(["tidy"])).await.names(),
        ["s__read"]
    );
}

#[tokio::test]
async fn a_restriction_for_a_tool_that_is_left_out_is_no_mistake() {
    let mock = offering(&["read", "write", "move"]);
    let filtered =
        Way::Stream.connect_with(mock, |s| s.include(["read", "move"]).exclude(["move"]));
    let permissions = Permissions::new().deny("s__write").ask("s__move");
    assert_eq!(names(&under(&filtered.await.1, permissions)), ["s__read"]);
}

#[tokio::test]
async fn a_typo_fails_the_start_for_a_required_server_and_the_agent_for_an_inline_one() {
    let mock = offering(&["write"]).start();
    let agent = Agent::new("a").with(mcp::servers(["s"])).deny("s__wirte");
    let client = McpClient::new().server(in_memory("s", &mock));
    let started = Runtime::builder().plugin(client).agent(agent).start().await;
    fails(
        started,
        InvalidPermission,
        &["agents.a.permissions.deny", "`s__write`"],
    );

    let inline =
        mcp::AgentServers::default().external(External::new("s", mock.listen().await.unwrap()));
    let rack = Runtime::builder()
        .plugin(McpClient::new())
        .permissions(Permissions::new().deny("s__wirte"))
        .agent(Agent::new("a").with(inline));
    let rack = rack.start().await.unwrap();
    fails(rack.tools("a").await, InvalidPermission, &["`s__write`"]);
}

#[tokio::test]
async fn an_approval_outlasts_a_call_that_finds_its_server_down() {
    let mock = MockServer::new().start();
    let url = mock.listen().await.unwrap();
    let client = Client::of(mcp::Server::http("s", url.as_str())).await;
    let store = MemoryStore::new();
    let tools = client.asking(&store);
    let write = || tools.call("s__write", json!({}));
    let waiting = write().await.unwrap_err();
    let approvals = Approvals::new(store);
    approvals
        .approve(waiting.approval_id().unwrap())
        .await
        .unwrap();

    mock.stop().await;
    // A read meets the connection that the server has just closed, if one has to.
    client.call("echo").await.unwrap_err();
    fails(write().await, ServerUnavailable, &[]);
    mock.listen_on(port_of(&url)).await.unwrap();
    write().await.unwrap();
    assert!(write().await.unwrap_err().approval_id().is_some());
    assert_eq!(mock.record().seen().writes().len(), 1);
}
