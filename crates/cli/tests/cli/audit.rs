use std::fs;

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use toolrack_testkit::mcp::{MockServer, MockTool, Step};

use crate::client::Client;
use crate::project::{
    Project, TOOLRACK, exchange, finish, mock, post_call_with_arguments, send, table,
};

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
            ["allow", "STARTED", arguments],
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
async fn a_lost_line_fails_the_command_and_stops_a_write() {
    let read = MockTool::new("read", []).field("annotations", r#"{"readOnlyHint":true}"#);
    let server = mock(MockServer::new().tool(read));
    let project = Project::new(table("a", &server) + "[audit]\nfile = '/dev/full'");
    let write = project
        .run(&["call", "a__write"])
        .await
        .exits(1)
        .says("was not run");
    assert!(!write.stderr.contains("the call ran") && server.record().seen().writes().is_empty());
    let run = project.run(&["--json", "call", "a__read"]).await;
    let run = run.exits(1).says("the call ran");
    assert_eq!(run.code(), "AUDIT_FAILED");
    assert_eq!(run.json()["content"][0]["text"], "{}");

    let call = crate::project::request("tools/call", json!({"name": "a__echo"}));
    let run = project.run_with_input(&["--json", "serve"], call).await;
    assert_eq!(run.exits(1).code(), "AUDIT_FAILED");
}

#[tokio::test]
async fn the_trail_shows_who_approved_a_write_that_was_killed_halfway() {
    let server = mock(MockServer::new().tools([MockTool::new("write", [Step::Write, Step::Hang])]));
    let policy = "[permissions]\nask = ['plugin:*']\n[audit]\nfile = 'audit.jsonl'";
    let project = Project::new(table("a", &server) + policy);
    project.run(&["call", "a__write"]).await.exits(7);
    let listing = project.run(&["--json", "approvals", "list"]).await.json();
    let id = listing["approvals"][0]["id"].as_str().unwrap();
    project.run(&["approvals", "deny", id]).await.exits(0);
    project.run(&["approvals", "approve", id]).await.exits(0);
    let mut call = project.spawn(&["call", "a__write"]);
    server
        .record()
        .wait_until(|seen| seen.writes().len() == 1)
        .await;
    call.kill().await.unwrap();

    let trail = project.read("audit.jsonl");
    let lines = trail.lines().map(|line| {
        let line: Value = line.parse().unwrap();
        assert_eq!(
            (&line["tool"], &line["approval"]["id"]),
            (&json!("a__write"), &json!(id))
        );
        json!([line["outcome"], line["approval"]["by"]])
    });
    let me = whoami::username().unwrap();
    let expected = json!([
        ["APPROVAL_REQUIRED", null],
        ["DENIED", me],
        ["APPROVED", me],
        ["STARTED", me]
    ]);
    assert_eq!(lines.collect::<Value>(), expected);
}

/// The gateway's stdout and stderr are pipes that the test never reads.
#[tokio::test]
async fn an_audit_file_or_a_log_that_nobody_reads_stalls_no_probe() {
    let server = mock(MockServer::new());
    let audit = "[audit]\nfile = '/dev/stdout'\narguments = true";
    let project = Project::new(table("a", &server) + audit);
    let (mut gateway, url) = project.serve_http(&[]).await;
    let arguments = json!({"a": "x".repeat(2 << 20)});
    let reply = post_call_with_arguments(&url, "a__write", arguments).await;
    assert!(reply.to_string().contains("AUDIT_FAILED"), "{reply}");
    assert!(server.record().seen().writes().is_empty());
    assert_eq!(exchange(&url, "GET /healthz HTTP/1.0\r\n\r\n").await.0, 200);
    gateway.kill().await.unwrap();

    let project = Project::new(table("a", &server));
    let (gateway, url) = project.serve_http(&["-v"]).await;
    for _ in 0..600 {
        post_call_with_arguments(&url, &"x".repeat(120), json!({})).await;
    }
    assert_eq!(exchange(&url, "GET /healthz HTTP/1.0\r\n\r\n").await.0, 200);
    send(&gateway, Signal::SIGTERM);
    assert_eq!(
        finish(gateway)
            .await
            .exits(0)
            .stderr
            .matches("TOOL_NOT_FOUND")
            .count(),
        600
    );
}

#[tokio::test]
async fn when_the_disk_fills_amid_many_calls_just_those_with_a_whole_line_run() {
    let server = MockServer::new().start();
    let url = server.listen().await.unwrap();
    let project = Project::new(format!(
        "servers.a.url = '{url}'\naudit.file = 'audit.jsonl'"
    ));
    let script = format!("trap '' XFSZ; ulimit -f 8; exec {TOOLRACK} serve");
    let gateway = project.other_command("/bin/sh", &["-c", &script]).spawn();
    let mut client = Client::greet(gateway.unwrap(), json!({})).await;
    client.tools().await;
    let mut calls = Vec::new();
    for _ in 0..64 {
        calls.push(client.begin_call("a__write", json!({})).await);
    }
    let mut refused = 0;
    for id in calls {
        refused += usize::from(client.outcome(id).await.starts_with("AUDIT_FAILED"));
    }

    let trail = project.read("audit.jsonl");
    let is_start = |line: &&str| line.contains("STARTED") && line.ends_with('\n');
    let started = trail.split_inclusive('\n').filter(is_start).count();
    assert!((1..64).contains(&started), "{started}");
    let ran = server.record().seen().writes().len();
    assert_eq!((ran, refused), (started, 64 - started));
}
