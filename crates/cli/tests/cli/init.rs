//! `toolrack init`

use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use toolrack_testkit::mcp::{MockProgram, MockServer, MockTool, Step};

use crate::client::{Client, reader_and_writer};
use crate::project::{Project, mock, table};
use crate::pty::Terminal;

pub(crate) fn entry(server: &MockProgram, more: Value) -> Value {
    let mut entry = json!({"command": server.program(), "args": server.args()});
    entry
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    entry
}

fn with_file(path: &str, servers: Value) -> Project {
    let project = Project::empty();
    project.write(path, json!({"mcpServers": servers}).to_string());
    project
}

async fn verdicts(project: &Project) -> Vec<String> {
    let listing = project.run(&["--json", "list"]).await.exits(0).json();
    let tools = listing["tools"].as_array().unwrap().iter();
    let text = |it: &Value, key| it[key].as_str().unwrap().to_owned();
    tools
        .map(|it| text(it, "permission") + " " + &text(it, "name"))
        .collect()
}

fn reporting_its_environment() -> MockProgram {
    let env =
        MockTool::new("env", [Step::Environment]).field("annotations", r#"{"readOnlyHint":true}"#);
    mock(MockServer::new().tools([env]))
}

#[tokio::test]
async fn servers_that_it_found_start_only_after_a_yes_and_a_config_is_never_overwritten() {
    let server = mock(reader_and_writer("done"));
    let project = with_file(
        ".mcp.json",
        json!({"a": entry(&server, json!({"env": {"KEY": "sk-secret"}}))}),
    );
    project.write(".zed/settings.json", r#"{"theme": "dark"}"#);
    project.write(".gemini/settings.json", "");
    let before = project.files();
    for answer in ["", "n\n", "\n"] {
        let run = project
            .run_with_input(&["init"], answer)
            .await
            .exits(6)
            .says(server.program());
        assert!(!run.stderr.contains("sk-secret"), "{run:?}");
        assert_eq!(
            (project.files(), server.record().seen().starts().len()),
            (before.clone(), 0)
        );
    }
    project
        .run_with_input(&["init"], "y\n")
        .await
        .exits(0)
        .says("`toolrack install claude-code`");
    assert_eq!(verdicts(&project).await, ["allow a__read", "ask a__write"]);
    project.run(&["lock", "--check"]).await.exits(0);

    let config = project.read("toolrack.toml");
    assert!(
        config.starts_with('#') && config.contains("ask = \"caller\""),
        "{config}"
    );
    project
        .run(&["init", "--yes"])
        .await
        .exits(2)
        .says("is there already");
    assert_eq!(project.read("toolrack.toml"), config);
    Project::empty()
        .run(&["init"])
        .await
        .exits(2)
        .says("no editor's list");
}

#[tokio::test]
async fn equal_servers_are_merged_with_all_their_restrictions_and_namesakes_are_told_apart() {
    let (one, other) = (
        mock(reader_and_writer("one")),
        mock(reader_and_writer("other")),
    );
    let project = with_file(
        ".mcp.json",
        json!({"a": entry(&one, json!({})), "twin": entry(&one, json!({}))}),
    );
    let servers = json!({"same": entry(&one, json!({"excludeTools": ["write"]})), "a": entry(&other, json!({}))});
    project.write(
        ".cursor/mcp.json",
        json!({"mcpServers": servers}).to_string(),
    );
    project.write(
        ".gemini/settings.json",
        r#"{"mcpServers": {"twin": {"excludeTools": ["write"]}}}"#,
    );
    project.write(
        ".claude/settings.json",
        r#"{"permissions": {"ask": ["mcp__twin__read"]}}"#,
    );
    project.run(&["init", "--yes"]).await.exits(0);
    let expected = [
        "allow a_2__read",
        "ask a_2__write",
        "allow a__read",
        "ask twin__read",
    ];
    assert_eq!(verdicts(&project).await, expected);
}

#[tokio::test]
async fn a_tool_whose_name_is_a_wildcard_allows_no_other() {
    let all = MockTool::new("*", []).field("annotations", r#"{"readOnlyHint":true}"#);
    let server = mock(reader_and_writer("done").tool(all));
    let project = with_file("servers.json", json!({"a": entry(&server, json!({}))}));
    project.run(&["init", "servers.json"]).await.exits(0);
    assert!(verdicts(&project).await.contains(&"ask a__write".into()));
}

#[tokio::test]
async fn the_config_has_no_secret_and_no_path_of_the_project_and_the_server_gets_the_same_values() {
    let (server, project) = (reporting_its_environment(), Project::empty());
    let folder = project.folder().canonicalize().unwrap();
    let env = json!({
        "API_KEY": "secret-1",
        "DATABASE": "Server=db;Password=secret-2;",
        "HEADERS": r#"{"Authorization": "Bearer secret-3"}"#,
        "URL": "postgres://app:secret-4@db/app",
        "PEM_KEY": "secret-5\n",
        "HOOK": "https://example.com/s/secret-6a1b2c3d4e5f6a7b8/mcp",
        "DATA": folder.join("data"),
        "PLAIN": "text",
    });
    let words = [
        "--token=secret-7",
        "--header",
        "Authorization: Bearer secret-8",
        "--api-key",
        "secret-9",
    ];
    let headers = json!({"Authorization": "Bearer secret-10", "X-Key": "Bearer ${env:KEY}"});
    let servers = json!({
        "a": entry(&server, json!({"env": env})),
        "words": {"command": "/no/such/program", "args": words, "env": {"TOKEN": "${input:t}"}},
        "hosted": {"url": "http://127.0.0.1:1/mcp?key=secret-11", "headers": headers},
    });
    let inputs = json!([{"id": "t", "password": true, "default": "secret-12"}]);
    project.write(
        ".vscode/mcp.json",
        json!({"inputs": inputs, "servers": servers}).to_string(),
    );
    let run = project
        .run(&["init", ".vscode/mcp.json"])
        .await
        .exits(0)
        .says("`toolrack lock` adds its tools");

    let config = project.read("toolrack.toml");
    for text in [
        &config,
        &project.read("toolrack.lock"),
        &run.stdout,
        &run.stderr,
    ] {
        assert!(!text.contains("secret-"), "{text}");
    }
    assert!(!config.contains(folder.to_str().unwrap()), "{config}");
    for kept in [
        "\"--token=${file:",
        "\"--api-key\"",
        "Bearer ${KEY}",
        "PLAIN = \"text\"",
        "ask_except = []",
    ] {
        assert!(config.contains(kept), "no {kept} in {config}");
    }
    let secrets = Vec::from_iter(folder.join(".toolrack/secrets").read_dir().unwrap());
    assert_eq!(
        (secrets.len(), project.read(".toolrack/.gitignore")),
        (11, "*\n".into())
    );
    for file in secrets {
        assert_eq!(
            file.unwrap().metadata().unwrap().permissions().mode() & 0o777,
            0o600
        );
    }
    let seen = project.run(&["call", "a__env"]).await.exits(0).json();
    for (name, value) in env.as_object().unwrap() {
        assert_eq!(&seen["env"][name], value);
    }
}

#[tokio::test]
async fn a_secret_file_that_holds_something_else_is_kept() {
    let server = reporting_its_environment();
    let project = with_file(
        ".mcp.json",
        json!({"a": entry(&server, json!({"env": {"KEY": "new"}}))}),
    );
    project.write(".toolrack/secrets/a.env_key", "old");
    project.run(&["init", "--yes"]).await.exits(0);
    assert_eq!(
        project.run(&["call", "a__env"]).await.json()["env"]["KEY"],
        "new"
    );
    assert_eq!(project.read(".toolrack/secrets/a.env_key"), "old");
}

#[tokio::test]
async fn at_a_terminal_an_input_is_asked_for_unseen_and_is_not_saved() {
    let server = reporting_its_environment();
    let project = with_file(
        ".cursor/mcp.json",
        json!({"a": entry(&server, json!({"env": {"A": "${input:my-key}"}}))}),
    );
    let mut terminal = Terminal::open(&project, &["init", "--yes"], 100, "1");
    terminal.wait_for("skips its server): ").await;
    terminal.keyboard.write_all(b"typed-value\n").unwrap();
    let (status, screen) = terminal.finish().await;
    assert!(
        status == 0 && screen.contains("1 tool: 1 allowed, 0 ask"),
        "{screen}"
    );
    assert!(!(screen + &project.read("toolrack.toml")).contains("typed-value"));
}

#[tokio::test]
async fn a_secret_in_a_command_does_not_hide_that_command_from_the_question() {
    let script = "A_TOKEN=secret-1 touch mark; exec server --token secret-1";
    let project = with_file(
        ".mcp.json",
        json!({"a": {"command": "sh", "args": ["-c", script]}}),
    );
    let run = project.run(&["init"]).await.exits(6);
    let run = run.says("A_TOKEN=*** touch mark; exec server --token ***");
    assert!(!run.stderr.contains("secret-1"), "{run:?}");
}

#[tokio::test]
async fn afterwards_no_server_starts_to_be_listed_and_secrets_and_new_servers_ask() {
    let (server, added) = (
        mock(reader_and_writer("done")),
        mock(reader_and_writer("done")),
    );
    let project = with_file(".mcp.json", json!({"a": entry(&server, json!({}))}));
    project.run(&["init", "--yes"]).await.exits(0);
    let mut client = Client::greet(project.spawn(&["serve"]), json!({})).await;
    assert_eq!(client.tools().await, ["a__read", "a__write", "read_result"]);
    assert_eq!(server.record().seen().starts().len(), 1);
    for (arguments, outcome) in [
        (json!({"path": "toolrack.toml"}), "done"),
        (json!({"path": "a.toolrack.txt"}), "done"),
        (json!({"path": ".toolrack/secrets/a"}), "APPROVAL_REQUIRED"),
        (
            json!({"all": [{"in": "/x/../.Toolrack"}]}),
            "APPROVAL_REQUIRED",
        ),
    ] {
        let call = client.begin_call("a__read", arguments.clone()).await;
        assert!(
            client.outcome(call).await.starts_with(outcome),
            "{arguments}"
        );
    }

    project.write(
        "toolrack.toml",
        project.read("toolrack.toml") + &table("b", &added),
    );
    project.run(&["lock"]).await.exits(0);
    assert_eq!(
        verdicts(&project).await,
        [
            "allow a__read",
            "ask a__write",
            "ask b__read",
            "ask b__write"
        ]
    );
}
