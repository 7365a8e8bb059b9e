//! `list --format`

use std::time::Duration;

use serde_json::json;
use toolrack_testkit::mcp::{Fault, MockServer, MockTool};

use crate::project::{Project, mock, table};

#[tokio::test]
async fn each_vendor_gets_a_bare_array_and_portable_changes_go_to_stderr() {
    let schema = json!({"type": "object", "anyOf": [{"required": ["a"]}, {"required": ["b"]}]});
    let server = mock(MockServer::new().tools([MockTool::new("t", []).input_schema(&schema)]));
    let project = Project::new(table("a", &server));
    for (vendor, place) in [
        ("openai", "/0/function/parameters"),
        ("openai-responses", "/0/parameters"),
        ("anthropic", "/0/input_schema"),
        ("bedrock", "/0/toolSpec/inputSchema/json"),
        ("gemini", "/0/parametersJsonSchema"),
    ] {
        let listed = project.run(&["list", "--format", vendor]).await.exits(0);
        assert_eq!(listed.json().pointer(place), Some(&schema), "{listed:?}");
        assert_eq!(listed.stderr, "");
    }
    let portable = project
        .run(&["list", "--json", "--format", "anthropic", "--portable"])
        .await;
    let tools = portable.exits(0).says("`a__t` at #").json();
    assert!(tools[0]["input_schema"].get("anyOf").is_none(), "{tools}");
    project
        .run(&["list", "--portable"])
        .await
        .exits(2)
        .says("--format");
    project
        .run(&["list", "--format", "opnai"])
        .await
        .exits(2)
        .says("openai-responses");
}

#[tokio::test]
async fn two_processes_export_the_same_bytes_whichever_server_is_ready_first() {
    let export = async |names: [&str; 3], tools: [&str; 3]| {
        let tools = tools.map(|name| MockTool::new(name.repeat(70), []));
        let servers = [0, 100, 200].map(|delay| {
            let slow = Fault::SlowStart(Duration::from_millis(delay));
            mock(MockServer::new().tools(tools.clone()).fault(slow))
        });
        let tables = names
            .iter()
            .zip(&servers)
            .map(|(name, server)| table(name, server));
        let project = Project::new(tables.collect::<String>());
        project
            .run(&["list", "--format", "anthropic"])
            .await
            .exits(0)
    };
    let forward = export(["a", "b", "c"], ["x", "y", "z"]).await;
    let backward = export(["c", "b", "a"], ["z", "y", "x"]).await;
    assert_eq!(forward.json().as_array().unwrap().len(), 9);
    assert_eq!(forward.stdout, backward.stdout);
}

#[tokio::test]
async fn a_long_dotted_name_on_a_server_that_starts_with_a_digit_is_made_portable() {
    let letters = "a".repeat(70);
    let original = format!("mesh.{letters}");
    let server = mock(MockServer::new().tools([MockTool::new(&original, [])]));
    let project = Project::new(table("'3d lab'", &server));

    let listed = project.run(&["list", "--format", "anthropic"]).await;
    let ours = format!("t_3d_lab__mesh_{letters}");
    assert_eq!(
        listed.exits(0).json()[0]["name"],
        format!("{}_60bbed18", &ours[..55])
    );
    project.run(&["call", &ours]).await.exits(0);
    assert_eq!(server.record().seen().calls()[0].tool(), original);
}
