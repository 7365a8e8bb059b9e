//! `[[permissions.flows]]` and `[[permissions.budgets]]`, on every way in.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use toolrack_testkit::mcp::MockProgram;

use crate::client::{Client, choice, reader_and_writer};
use crate::project::{Project, eventually, mock, post_call, table};

const FLOW: &str =
    "[[permissions.flows]]\nafter = ['mail__read']\ntool = '*__write'\neffect = 'ask'\n";
const RULE: &str = "permissions.flows[0]: ask *__write, after mail__read";

fn server() -> MockProgram {
    let server = reader_and_writer("done").capabilities(json!({"tools": {}, "resources": {}}));
    mock(
        server
            .resource("mail://inbox/1", "Hello")
            .resource("mail://sent/1", "Bye"),
    )
}

fn config(server: &MockProgram, rest: &str) -> String {
    table("mail", server) + rest
}

fn is_asked(outcome: &str) -> bool {
    outcome.contains("APPROVAL_REQUIRED") && outcome.contains("flows[0]")
}

#[tokio::test]
async fn the_question_and_the_audit_line_name_the_earlier_call_and_no_standing_yes_covers_it() {
    let (server, rest) = (
        server(),
        "ask = ['write']\n[serve]\nask = 'caller'\n[audit]\nfile = 'audit.jsonl'\n",
    );
    let project = Project::new(config(&server, rest) + FLOW);
    let mut client = Client::start(&project, &["serve"]).await;
    client
        .call_answering("mail__write", json!({}), choice("connection"))
        .await;
    assert_eq!(client.call("mail__write").await, "done");

    client.call("mail__read").await;
    let (question, outcome) = client
        .call_answering("mail__write", json!({}), choice("once"))
        .await;
    assert!(
        question["message"].as_str().unwrap().contains(RULE),
        "{question}"
    );
    assert_eq!(
        question["requestedSchema"]["properties"]["choice"]["enum"],
        json!(["no", "once"])
    );
    assert_eq!(outcome, "done");
    client.close().await;
    let line: Value =
        serde_json::from_str(project.read("audit.jsonl").lines().last().unwrap()).unwrap();
    assert_eq!(
        (&line["rule"], &line["outcome"]),
        (&json!(RULE), &json!("OK"))
    );
}

#[tokio::test]
async fn a_connection_is_a_conversation_through_call_tool_and_a_reload() {
    let server = server();
    let text = config(&server, "[serve]\ntools = 'search'\n");
    let project = Project::new(text.clone() + FLOW);
    let mut client = Client::start(&project, &["serve"]).await;
    let mut through_call_tool = async |name: &str| {
        let id = client
            .begin_call("call_tool", json!({"name": name, "arguments": {}}))
            .await;
        client.outcome(id).await
    };
    through_call_tool("mail__read").await;
    assert!(is_asked(&through_call_tool("mail__write").await));
    project.write(
        "toolrack.toml",
        text + &FLOW.replace("mail__read", "*__re*"),
    );
    project.run(&["reload"]).await.exits(0);
    assert!(is_asked(&through_call_tool("mail__write").await));

    let mut other = Client::start(&project, &["serve"]).await;
    assert_eq!(other.call("mail__write").await, "done");
}

#[tokio::test]
async fn a_call_counts_for_the_one_that_is_sent_along_with_it() {
    let server = server();
    let project = Project::new(config(&server, FLOW));
    let mut client = Client::start(&project, &["serve"]).await;
    client.tools().await;
    let call = |(id, name)| json!({"id": id, "method": "tools/call", "params": {"name": name}});
    let calls = [(10, "mail__read"), (11, "mail__write")];
    client.send_together(calls.map(call)).await;
    assert!(is_asked(&client.outcome(11).await));
}

#[tokio::test]
async fn a_read_of_a_resource_counts_for_its_pattern_and_for_its_servers_tools() {
    let server = server();
    for (after, uri, counts) in [
        ("resource:mail/mail://INBOX/*", "mail://inbox/1", true),
        ("resource:mail/mail://inbox/*", "mail://sent/1", false),
        ("mail__read", "mail://sent/1", true),
        ("web__read", "mail://sent/1", false),
    ] {
        let text = config(&server, &table("web", &server)) + &FLOW.replace("mail__read", after);
        let project = Project::new(text);
        let mut client = Client::start(&project, &["serve"]).await;
        let read = client
            .request(
                "resources/read",
                json!({"uri": format!("toolrack://mail/{uri}")}),
            )
            .await;
        assert!(read["result"].is_object(), "{read}");
        let outcome = client.call("mail__write").await;
        assert_eq!(
            is_asked(&outcome) && outcome.contains(uri),
            counts,
            "{after}: {outcome}"
        );

        // Commands share the conversation of a caller with no name.
        project
            .run(&["resources", "read", &format!("toolrack://mail/{uri}")])
            .await
            .exits(0);
        let explained = project
            .run(&["--json", "explain", "mail__write"])
            .await
            .json();
        assert_eq!(
            explained["verdict"] == "ask",
            counts,
            "{after}: {explained}"
        );
    }
}

#[tokio::test]
async fn a_flow_on_all_of_a_servers_tools_holds_for_its_resources() {
    let server = server();
    for (tool, status) in [("mail__*", 7), ("*__*", 7), ("mail__write", 0)] {
        let project = Project::new(config(&server, &FLOW.replace("*__write", tool)));
        project.run(&["call", "mail__read"]).await.exits(0);
        project
            .run(&["resources", "read", "mail://sent/1"])
            .await
            .exits(status);
    }
}

#[tokio::test]
async fn over_http_another_replica_knows_what_the_caller_has_read() {
    let server = server();
    let project = Project::new(config(&server, FLOW));
    let (one, other) = (project.serve_http(&[]).await, project.serve_http(&[]).await);
    let write = async || post_call(&other.1, "localhost", "mail__write").await.1;
    assert!(write().await.contains("done"));
    post_call(&one.1, "localhost", "mail__read").await;
    assert!(is_asked(&write().await));
}

#[tokio::test]
async fn a_shared_gateway_keeps_clients_apart_and_its_successor_remembers_each() {
    let server = server();
    let project = Project::new(config(&server, FLOW));
    let mut reader = Client::start(&project, &["serve", "--shared"]).await;
    let mut other = Client::start(&project, &["serve", "--shared"]).await;
    reader.call("mail__read").await;
    let pid = async || project.run(&["--json", "status"]).await.json()["pid"].as_i64();
    kill(Pid::from_raw(pid().await.unwrap() as i32), Signal::SIGKILL).unwrap();
    for client in [&mut reader, &mut other] {
        client.heard("notifications/tools/list_changed").await;
    }
    assert!(is_asked(&reader.call("mail__write").await));
    assert_eq!(other.call("mail__write").await, "done");
    tokio::join!(reader.close(), other.close());
    eventually(async || pid().await.is_none()).await;
}

#[tokio::test]
async fn commands_count_against_one_budget_and_explain_shows_what_is_left() {
    let (server, budget) = (
        server(),
        "[[permissions.budgets]]\ntool = 'mail__write'\ncalls = 2\nper = '1h'\n",
    );
    let project = Project::new(config(&server, budget) + FLOW);
    // As a sandbox leaves it.
    std::fs::create_dir(project.folder().join(".toolrack")).unwrap();
    project.run(&["call", "mail__write"]).await.exits(0);
    assert_eq!(project.read(".toolrack/.gitignore"), "*\n");
    assert_eq!(
        project.run(&["explain", "mail__write"]).await.stdout,
        format!(
            "allow  no rule restricts this call now\nlater: {RULE}\n1 of 2 left: permissions.budgets[0]: 2 per 1h of mail__write\n"
        )
    );
    project.run(&["call", "mail__write"]).await.exits(0);
    let refused = project
        .run(&["--json", "call", "mail__write"])
        .await
        .says("try again in");
    assert_eq!(
        (&*refused.code(), server.record().seen().writes().len()),
        ("LIMIT_EXCEEDED", 2)
    );
}

#[tokio::test]
async fn a_mistake_in_a_flow_or_a_budget_fails_the_check_with_its_place() {
    let server = server();
    for (table, words) in [
        (
            FLOW.replace("mail__read", "mail__raed"),
            "the nearest is `mail__read`",
        ),
        (
            FLOW.replace("mail__read", "male__read"),
            "there is no server `male`",
        ),
        (
            FLOW.replace("['mail__read']", "[]"),
            "toolrack.toml:4:1: permissions.flows[0]",
        ),
        (FLOW.replace("'ask'", "'allow'"), "can only tighten"),
        (
            "[[permissions.budgets]]\ntool = 'mail__rite'\ncalls = 1\nper = '1h'".into(),
            "the nearest is `mail__write`",
        ),
        (
            "[[permissions.budgets]]\ntool = 'mail__*'\ncalls = 1\nper = '1'".into(),
            "a duration with a unit",
        ),
    ] {
        let run = Project::new(config(&server, &table))
            .run(&["check"])
            .await
            .exits(2);
        assert!(
            (run.stdout.clone() + &run.stderr).contains(words),
            "{run:#?}"
        );
    }
}
