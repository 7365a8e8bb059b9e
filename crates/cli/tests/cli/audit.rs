use std::fs;

use serde_json::{Value, json};
use toolrack_testkit::mcp::MockServer;

use crate::project::{Project, mock, table};

#[tokio::test]
async fn each_call_is_a_line_with_its_arguments_only_on_request() {
    let server = mock(MockServer::new());
    for (setting, arguments) in [("", Value::Null), ("arguments = true", json!({"k": "v"}))] {
        let policy = "[permissions]\nask = ['plugin:*/a__write']\ndeny = ['plugin:*/a__env']\n";
        let audit = "[audit]\nfile = 'logs/audit.jsonl'\n";
        let project = Project::new(table("a", &server) + policy + audit + setting);
        for (tool, status) in [("a__echo", 0), ("a__write", 7), ("a__env", 6)] {
            project.run(&["call", tool, "k=v"]).await.exits(status);
        }

        let trail = fs::read_to_string(project.folder().join("logs/audit.jsonl")).unwrap();
        let lines = trail.lines().map(|line| {
            let line: Value = serde_json::from_str(line).unwrap();
            json!([line["verdict"], line["outcome"], line["arguments"]])
        });
        let expected = json!([
            ["allow", "OK", arguments],
            ["ask", "APPROVAL_REQUIRED", arguments],
            ["deny", "PERMISSION_DENIED", arguments],
        ]);
        assert_eq!(lines.collect::<Value>(), expected);
    }
}

#[tokio::test]
async fn a_file_that_cannot_be_opened_fails_the_start() {
    let server = mock(MockServer::new());
    let project = Project::new(table("a", &server) + "[audit]\nfile = '.'");
    let run = project.run(&["call", "a__write"]).await;
    run.exits(2).says("toolrack.toml:5:8");
    assert!(server.record().seen().starts().is_empty());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_lost_line_fails_the_command() {
    let server = mock(MockServer::new());
    let project = Project::new(table("a", &server) + "[audit]\nfile = '/dev/full'");
    let run = project.run(&["--json", "call", "a__echo"]).await;
    let run = run.exits(1).says("the call ran");
    assert_eq!(run.code(), "AUDIT_FAILED");
    assert_eq!(run.json()["content"][0]["text"], "{}");

    let call = crate::project::request("tools/call", json!({"name": "a__echo"}));
    let run = project.run_with_input(&["--json", "serve"], call).await;
    assert_eq!(run.exits(1).code(), "AUDIT_FAILED");
}
