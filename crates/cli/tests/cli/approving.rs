//! Approval while the call is open: by the caller, or by an operator.

use std::io::Write;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use toolrack_testkit::mcp::{MockProgram, MockServer, MockTool, Step};

use crate::client::{Client, choice, reader_and_writer};
use crate::project::{Project, in_time, mock, table};
use crate::pty::Terminal;

fn asking(serve: &str) -> (MockProgram, Project) {
    let server = mock(reader_and_writer("done"));
    let policy =
        format!("[permissions]\nask = ['a__write']\n[audit]\nfile = 'audit'\n[serve]\n{serve}");
    let project = Project::new(table("a", &server) + &policy);
    (server, project)
}

fn writes(server: &MockProgram) -> usize {
    server.record().seen().writes().len()
}

async fn approvals(project: &Project) -> Value {
    project.run(&["--json", "approvals", "list"]).await.json()["approvals"].take()
}

async fn deny_the_first(project: &Project) {
    let id = approvals(project).await[0]["id"].take();
    project
        .run(&["approvals", "deny", id.as_str().unwrap()])
        .await
        .exits(0);
}

#[tokio::test]
async fn the_caller_sees_the_tool_the_rule_and_readable_arguments_and_its_yes_counts_once() {
    let (server, project) = asking("ask = 'caller'");
    let mut client = Client::start(&project, &["serve"]).await;
    let arguments = json!({"content": "one\n<!-- two\u{202e} -->", "path": "a.txt"});
    for round in 1..=2 {
        let (question, outcome) = client
            .call_answering("a__write", arguments.clone(), choice("once"))
            .await;
        assert_eq!((outcome.as_str(), writes(&server)), ("done", round));
        let shown = "    a__write\n    (permissions.ask: a__write)\n    \n    content:\n      | one\n      \
                     | <!-- two\\u{202e} -->\n    path: \"a.txt\"\n";
        assert!(
            question["message"].as_str().unwrap().ends_with(shown),
            "{question}"
        );
        let field = &question["requestedSchema"]["properties"]["choice"];
        assert_eq!(field["enum"], json!(["no", "once", "connection"]));
        assert_eq!(field["default"], Value::Null);
    }
    client.close().await.exits(0);
    let last: Value = serde_json::from_str(project.read("audit").lines().last().unwrap()).unwrap();
    assert_eq!(
        (&last["client"], &last["approval"]["by"]),
        (&json!("test-editor"), &json!("caller"))
    );
}

#[tokio::test]
async fn only_an_explicit_choice_is_a_yes() {
    let (server, project) = asking("ask = 'caller'");
    let mut client = Client::start(&project, &["serve"]).await;
    for (answer, code) in [
        (json!({"action": "accept"}), "APPROVAL_REQUIRED"),
        (
            json!({"action": "accept", "content": {}}),
            "APPROVAL_REQUIRED",
        ),
        (choice("yes"), "APPROVAL_REQUIRED"),
        (
            json!({"action": "cancel", "content": {"choice": "once"}}),
            "APPROVAL_REQUIRED",
        ),
        (
            json!({"action": "decline", "content": {"choice": "once"}}),
            "PERMISSION_DENIED",
        ),
        (choice("no"), "PERMISSION_DENIED"),
    ] {
        let (_, outcome) = client
            .call_answering("a__write", json!({}), answer.clone())
            .await;
        assert!(outcome.starts_with(code), "{answer}: {outcome}");
    }
    assert_eq!(writes(&server), 0);
}

#[tokio::test]
async fn a_yes_for_the_connection_covers_neither_a_rule_nor_the_config_nor_another_connection() {
    let rule =
        "[[permissions.rules]]\ntool = 'a__write'\neffect = 'ask'\nwhen = { required = ['force'] }";
    let (server, project) = asking(&format!("ask = 'caller'\n{rule}"));
    let mut client = Client::start(&project, &["serve"]).await;
    client
        .call_answering("a__write", json!({"n": 1}), choice("connection"))
        .await;
    assert_eq!(client.call("a__write").await, "done");

    for (arguments, rule) in [
        (json!({"force": true}), "permissions.rules[0]"),
        (
            json!({"path": "toolrack.toml"}),
            "it could change toolrack.toml",
        ),
    ] {
        let (question, outcome) = client
            .call_answering("a__write", arguments, choice("connection"))
            .await;
        assert!(
            question["message"].as_str().unwrap().contains(rule),
            "{question}"
        );
        assert_eq!(
            question["requestedSchema"]["properties"]["choice"]["enum"],
            json!(["no", "once"])
        );
        assert!(outcome.starts_with("APPROVAL_REQUIRED"), "{outcome}");
    }
    let mut other = Client::start(&project, &["serve"]).await;
    other
        .call_answering("a__write", json!({}), choice("no"))
        .await;
    assert_eq!(writes(&server), 2);
}

#[tokio::test]
async fn no_answer_overrules_a_denial_even_one_that_comes_while_the_question_is_open() {
    let (server, project) = asking("ask = 'caller'");
    let mut client = Client::start(&project, &["serve"]).await;
    client
        .call_answering("a__write", json!({}), json!({"action": "cancel"}))
        .await;
    client
        .call_answering("a__write", json!({"n": 1}), choice("connection"))
        .await;
    deny_the_first(&project).await;
    assert!(
        client
            .call("a__write")
            .await
            .starts_with("PERMISSION_DENIED")
    );

    let mut client = Client::start(&project, &["serve"]).await;
    let call = client.begin_call("a__write", json!({"n": 2})).await;
    let question = client.heard("elicitation/create").await;
    project.write(
        "toolrack.toml",
        project.read("toolrack.toml").replace("ask = [", "deny = ["),
    );
    client.heard("notifications/tools/list_changed").await;
    client
        .send(json!({"id": question["id"], "result": choice("once")}))
        .await;
    assert!(client.outcome(call).await.starts_with("TOOL_NOT_FOUND"));
    assert_eq!(writes(&server), 1);
}

#[tokio::test]
async fn by_default_or_without_forms_the_refusal_names_a_command_that_works_from_anywhere() {
    for (serve, capabilities) in [
        ("", json!({"elicitation": {}})),
        ("ask = 'caller'", json!({})),
    ] {
        let (_server, project) = asking(serve);
        let mut client = Client::greet(project.spawn(&["serve"]), capabilities).await;
        let refusal = client.call("a__write").await;
        let command = refusal
            .split('`')
            .find_map(|it| it.strip_prefix("toolrack "))
            .unwrap();
        let words = Vec::from_iter(command.split(' '));
        Project::empty().run(&words).await.exits(0);
        assert_eq!(client.call("a__write").await, "done");
    }
}

#[tokio::test]
async fn approval_wait_holds_the_call_with_growing_progress_until_an_operator_decides() {
    let progress = r#"{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":$ID,"progress":0}}"#;
    let write = MockTool::new(
        "write",
        [
            Step::Send(progress.into()),
            Step::Write,
            Step::Text("done".into()),
        ],
    );
    let server = mock(MockServer::new().tools([write]));
    let project =
        Project::new(table("a", &server) + "ask = ['write']\n[serve]\napproval_wait = '10m'");
    let mut client = Client::start(&project, &["serve"]).await;
    for (verb, outcome, reports) in [("approve", "done", 2), ("deny", "PERMISSION_DENIED", 1)] {
        let call = client.begin_call("a__write", json!({})).await;
        let first = client.heard("notifications/progress").await;
        let id = approvals(&project).await[0]["id"]
            .as_str()
            .unwrap()
            .to_owned();
        assert!(first["params"]["message"].as_str().unwrap().contains(&id));
        project.run(&["approvals", verb, &id[..3]]).await.exits(0);
        assert!(client.outcome(call).await.starts_with(outcome));
        let all = [first].into_iter().chain(client.unclaimed.drain(..));
        let all = Vec::from_iter(all.filter_map(|it| it["params"]["progress"].as_f64()));
        assert!(
            all.len() >= reports && all.is_sorted_by(|a, b| a < b),
            "{all:?}"
        );
    }
    assert_eq!(writes(&server), 1);

    // A client that leaves ends the wait.
    client.begin_call("a__write", json!({"n": 1})).await;
    client.heard("notifications/progress").await;
    client.close().await.exits(0);
}

#[tokio::test]
async fn a_wait_that_runs_out_leaves_the_approval_pending() {
    let (_server, project) = asking("approval_wait = '50ms'");
    let refusal = Client::start(&project, &["serve"])
        .await
        .call("a__write")
        .await;
    let pending = approvals(&project).await;
    assert!(
        refusal.contains(pending[0]["id"].as_str().unwrap()),
        "{refusal}"
    );
}

#[tokio::test]
async fn a_prefix_that_several_ids_have_decides_none() {
    let (_server, project) = asking("");
    let mut client = Client::start(&project, &["serve"]).await;
    for number in 0..17 {
        let call = client.begin_call("a__write", json!({"n": number})).await;
        client.outcome(call).await;
    }
    let all = approvals(&project).await;
    let mut starts = Vec::from_iter(
        all.as_array()
            .unwrap()
            .iter()
            .map(|it| &it["id"].as_str().unwrap()[..1]),
    );
    starts.sort_unstable();
    let shared = starts.windows(2).find(|pair| pair[0] == pair[1]).unwrap()[0];
    project
        .run(&["approvals", "approve", shared])
        .await
        .exits(2)
        .says("give more digits");
    project.run(&["approvals", "approve", ""]).await.exits(2);
    assert_eq!(approvals(&project).await, all);
}

#[tokio::test]
async fn watch_shows_each_request_and_takes_one_key_that_was_pressed_after_it() {
    let (server, project) = asking("approval_wait = '10m'");
    let mut client = Client::start(&project, &["serve"]).await;
    let mut terminal = Terminal::open(&project, &["approvals", "watch"], 100, "1");
    terminal.wait_for("need approval\r\n").await;
    for (keys, outcome) in [("xyy", "done"), ("n", "PERMISSION_DENIED")] {
        let call = client
            .begin_call("a__write", json!({"text": format!("first\n{keys}")}))
            .await;
        terminal.wait_for("[q]uit ").await;
        terminal.keyboard.write_all(keys.as_bytes()).unwrap();
        assert!(client.outcome(call).await.starts_with(outcome));
        terminal.wait_for("ed\r\n").await;
    }
    terminal.keyboard.write_all(b"q").unwrap();
    let (status, screen) = terminal.finish().await;
    assert!(
        status == 0 && screen.contains("| first\n               | xyy\n"),
        "{screen}"
    );
    assert_eq!(writes(&server), 1);
}

#[tokio::test]
async fn watch_without_a_terminal_prints_requests_as_they_come() {
    let (_server, project) = asking("");
    let mut watch = project.spawn(&["--json", "approvals", "watch"]);
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    for number in ["1", "2"] {
        project
            .run(&["call", "a__write", &format!("n={number}")])
            .await
            .exits(7);
        let line = in_time(lines.next_line()).await.unwrap().unwrap();
        assert_eq!(
            serde_json::from_str::<Value>(&line).unwrap()["arguments"]["n"],
            number
        );
    }
}

#[tokio::test]
async fn a_denial_that_is_stored_while_the_question_is_open_holds() {
    let (server, project) = asking("ask = 'caller'");
    let mut client = Client::start(&project, &["serve"]).await;
    let call = client.begin_call("a__write", json!({})).await;
    let question = client.heard("elicitation/create").await;
    client
        .call_answering("a__write", json!({}), json!({"action": "cancel"}))
        .await;
    deny_the_first(&project).await;
    client
        .send(json!({"id": question["id"], "result": choice("once")}))
        .await;
    assert!(client.outcome(call).await.starts_with("PERMISSION_DENIED"));
    assert_eq!(writes(&server), 0);
}
