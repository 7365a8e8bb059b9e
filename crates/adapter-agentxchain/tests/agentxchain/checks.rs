//! The connector check.

use serde_json::json;
use toolrack_testkit::mcp::{Fault, MockServer};

use crate::LAUNCHER;
use crate::rig::{Folder, assert_mentions, http, mock};

#[tokio::test]
async fn each_runtime_is_reported_with_the_step_that_failed() {
    let program = mock([]).program(&LAUNCHER).unwrap();
    let dying = mock([]).fault(Fault::ExitAtStart(3));
    let dying = dying.program(&LAUNCHER).unwrap();
    let (remote, toolless) = (mock([]).start(), MockServer::new().start());
    let url = remote.listen().await.unwrap();
    // Bound and not listening, so that the port is ours and refuses.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let folder = Folder::new();
    let project = folder.project(json!({
        "worker": {"type": "mcp", "command": program.program(), "args": program.args(), "env": {}},
        "remote": http(&url),
        "by-hand": {"type": "manual"},
        "odd": {"type": "mcp", "transport": "pigeon"},
        "absent": {"type": "mcp", "command": "no-such-turn-server --key hunter2"},
        "closed": http(&format!("http://{}/mcp", closed.local_addr().unwrap())),
        "dying": {"type": "mcp", "command": dying.program(), "args": dying.args()},
        "misplaced": http(&format!("{url}/wrong")),
        "toolless": http(&toolless.listen().await.unwrap()),
    }));

    let report = json!(
        tokio::spawn(async move { project.check().await })
            .await
            .unwrap()
    );

    assert_eq!(report["ok"], false);
    let expected = [
        ("worker", "pass", None, "`env` has no effect"),
        ("remote", "pass", None, "2025-11-25"),
        ("by-hand", "skipped", None, "manual"),
        ("odd", "fail", Some("config"), "pigeon"),
        ("absent", "fail", Some("command"), "no-such-turn-server"),
        ("closed", "fail", Some("url"), "SERVER_UNAVAILABLE"),
        ("dying", "fail", Some("handshake"), "status: 3"),
        ("misplaced", "fail", Some("handshake"), "404"),
        ("toolless", "fail", Some("tool"), "tool_name"),
    ];
    for (name, status, step, detail) in expected {
        let mut checks = report["runtimes"].as_array().unwrap().iter();
        let check = checks.find(|check| check["runtime"] == name).unwrap();
        assert_eq!(check["status"], status, "{check}");
        assert_eq!(check["failed_step"], json!(step), "{check}");
        assert_mentions(check, &[detail]);
    }
    assert!(!report.to_string().contains("hunter2"));
    assert!(remote.record().seen().calls().is_empty());
}

#[tokio::test]
async fn one_runtime_is_checked_by_its_role() {
    let (folder, server) = (Folder::new(), mock([]).start());
    let worker = http(&server.listen().await.unwrap());
    let project = folder.project(json!({"worker": worker, "broken": {}}));

    let report = project.check_runtime("dev").await.unwrap();

    assert!(report.is_ok());
    let names: Vec<_> = report.runtimes().iter().map(|one| one.runtime()).collect();
    assert_eq!(names, ["worker"]);
    assert!(project.check_runtime("nobody").await.is_err());
}
