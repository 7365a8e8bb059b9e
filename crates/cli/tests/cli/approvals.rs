use std::fs;

use serde_json::{Value, json};
use tokio::process::Child;
use toolrack_testkit::mcp::{MockProgram, MockServer};

use crate::project::{Project, finish, mock, table};
use crate::replicas::{self, Installation};

const ASK: &str = "[permissions]\nask = ['plugin:mcp_client/a__write']\n";

fn asking(more: &str) -> (MockProgram, Project) {
    let server = mock(MockServer::new());
    let project = Project::new(table("a", &server) + ASK + more);
    (server, project)
}

/// Makes a call that has to wait, and gives its approval's id.
async fn ask(project: &Project, argument: &str) -> String {
    let run = project.run(&["--json", "call", "a__write", argument]).await;
    let line: Value = serde_json::from_str(run.exits(7).stderr.lines().last().unwrap()).unwrap();
    line["error"]["approval_id"].as_str().unwrap().to_owned()
}

impl Installation for Project {
    type Gateway = Child;

    fn with_config(config: &Value) -> Self {
        Self::new(toml::to_string(config).unwrap())
    }

    async fn gateway(&self) -> (Child, String) {
        self.serve_http(&[]).await
    }

    async fn output(&self, arguments: &[&str]) -> Value {
        self.run(arguments).await.exits(0).json()
    }
}

#[tokio::test]
async fn an_approval_in_sqlite_outlives_a_kill_and_runs_once_across_replicas() {
    replicas::an_approval_runs_once::<Project>("sqlite://.toolrack/state.db").await;
}

#[tokio::test]
async fn fifty_racing_calls_on_two_replicas_run_as_many_as_a_budget_in_sqlite_allows() {
    replicas::a_budget_holds_for_all_replicas::<Project>("sqlite://.toolrack/state.db").await;
}

#[tokio::test]
async fn a_call_says_how_to_approve_it_and_then_runs_once() {
    let (server, project) = asking("");
    let id = ask(&project, "to=all").await;
    let call = ["call", "a__write", "to=all"];
    let advice = format!("`toolrack approvals approve {id}`");
    project.run(&call).await.exits(7).says(&advice);

    let starts = server.record().seen().starts().len();
    let mut listing = project.output(&["approvals", "list", "--json"]).await;
    let listed = listing["approvals"][0].take();
    assert_eq!(
        json!(["id", "agent", "tool", "arguments", "state"].map(|key| &listed[key])),
        json!([id, "default", "a__write", {"to": "all"}, "pending"])
    );
    let others = ["approvals", "list", "--json", "--agent", "other"];
    assert_eq!(project.output(&others).await, json!({"approvals": []}));
    let approved = project.run(&["approvals", "approve", &id]).await.exits(0);
    assert!(approved.stdout.contains(r#"{"to":"all"}"#), "{approved:#?}");
    assert_eq!(server.record().seen().starts().len(), starts);

    project.run(&call).await.exits(0);
    assert_ne!(ask(&project, "to=all").await, id);
    project.run(&["approvals", "approve", &id]).await.exits(2);
    assert_eq!(server.record().seen().writes().len(), 1);
}

#[tokio::test]
async fn a_denial_holds_even_against_yes() {
    let (server, project) = asking("");
    let id = ask(&project, "to=all").await;
    project.run(&["approvals", "deny", &id]).await.exits(0);
    let run = project.run(&["call", "a__write", "to=all", "--yes"]).await;
    run.exits(6).says(&id);
    assert!(server.record().seen().writes().is_empty());
}

#[tokio::test]
async fn no_store_is_made_until_a_call_has_to_wait() {
    let (_server, project) = asking("");
    let listing = project.output(&["approvals", "list", "--json"]).await;
    assert_eq!(listing, json!({"approvals": []}));
    for id in ["0123456789abcdef01234567", "nonsense", ""] {
        let run = project.run(&["--json", "approvals", "approve", id]).await;
        assert_eq!(run.exits(2).code(), "APPROVAL_NOT_FOUND");
    }
    project.run(&["check"]).await.exits(0);
    project.run(&["call", "a__echo"]).await.exits(0);
    project.run(&["call", "a__write", "--yes"]).await.exits(0);
    assert_eq!(project.files(), ["toolrack.toml"]);
}

#[tokio::test]
async fn the_store_is_found_from_the_files_folder() {
    for (store, made) in [
        ("", ".toolrack/state.db"),
        ("[store]\nurl = 'sqlite://my data/s.db'", "my data/s.db"),
    ] {
        let ((_server, project), elsewhere) = (asking(store), Project::empty());
        let file = project.folder().join("toolrack.toml");
        let file = file.to_str().unwrap();
        let run = elsewhere.run(&["-c", file, "call", "a__write"]).await;
        run.exits(7).says(&format!("-c {file} approvals approve"));
        assert!(project.folder().join(made).is_file() && elsewhere.files().is_empty());
    }
}

#[tokio::test]
async fn a_callers_text_cannot_steer_or_hide_from_the_approver() {
    let (_server, project) = asking("");
    let hostile = "to=a\u{1b}[2J\u{9b}\u{202e}\u{200b}\u{e0041}\n  agent  admin";
    let id = ask(&project, hostile).await;
    for args in [&["approvals", "list"][..], &["approvals", "deny", &id]] {
        let shown = project.run(args).await.exits(0).stdout;
        let lines = Vec::from_iter(shown.lines().map(str::trim_start));
        let escaped = r"| a\u{1b}[2J\u{9b}\u{202e}\u{200b}\u{e0041}";
        assert_eq!(lines[2..4], [escaped, "|   agent  admin"], "{shown}");
    }
}

#[tokio::test]
async fn a_store_that_cannot_be_had_fails_only_the_calls_that_ask() {
    for (url, cause, status) in [
        ("${STORE_URL}", "`STORE_URL` is not set", 2),
        ("${file:url.txt}", "url.txt", 3),
        ("sqlite://damaged.db", "damaged.db", 1),
    ] {
        let (server, project) = asking(&format!("[store]\nurl = '{url}'"));
        fs::write(project.folder().join("damaged.db"), [b'x'; 4096]).unwrap();
        project.run(&["call", "a__echo"]).await.exits(0);
        let run = project.run(&["--json", "call", "a__write", "--yes"]).await;
        assert_eq!(run.exits(1).says(cause).code(), "STORE_UNAVAILABLE");
        assert!(server.record().seen().writes().is_empty());

        let run = project.run(&["approvals", "list"]).await;
        run.exits(status).says(cause);
        let report = project.run(&["check", "--json"]).await.exits(status).json();
        assert_eq!(report["servers"][0]["ok"], true);
        assert_eq!(report["store"]["ok"], false);
    }
    let (_server, project) = asking("[store]\nurl = 'sqlite://state.db'");
    let report = project.output(&["check", "--json"]).await;
    assert_eq!(report["store"], json!({"ok": true, "error": null}));
}

#[tokio::test]
async fn the_limits_on_approvals_come_from_the_file() {
    let (_server, project) = asking("[limits]\nmax_pending_approvals = 1");
    ask(&project, "n=1").await;
    let run = project.run(&["--json", "call", "a__write", "n=2"]).await;
    assert_eq!(run.exits(1).code(), "LIMIT_EXCEEDED");

    let (_server, project) = asking("[limits]\napproval_lifetime = '1ms'");
    let id = ask(&project, "n=1").await;
    project.run(&["approvals", "approve", &id]).await.exits(2);
}

#[tokio::test]
async fn a_lone_server_uses_no_store_and_no_lock_of_the_folder() {
    let (server, project) = asking("");
    fs::write(project.folder().join("toolrack.lock"), "damaged").unwrap();
    let mut lone = project.command(&["call", "write", "--"]);
    lone.arg(server.program()).args(server.args());
    finish(lone.spawn().unwrap()).await.exits(0);

    let upstream = MockServer::new().start();
    let url = upstream.listen().await.unwrap();
    for command in [&["approvals", "list"][..], &["lock"]] {
        let run = project.run(&[command, &["--url", &url]].concat()).await;
        run.exits(2).says("only a config file");
    }
    assert_eq!(project.files(), ["toolrack.lock", "toolrack.toml"]);
}

#[tokio::test]
async fn an_approval_holds_for_one_address_whatever_its_secrets() {
    let (server, other) = (mock(MockServer::new()), mock(MockServer::new()));
    let (http, other_http) = (MockServer::new().start(), MockServer::new().start());
    let (url, other_url) = (
        http.listen().await.unwrap(),
        other_http.listen().await.unwrap(),
    );
    let child = |more: &str| table("a", &server) + more + "\n";
    let remote = |url: &str, more: &str| format!("[servers.a]\nurl = '{url}'\n{more}\n");
    let query = |query: &str| remote(&format!("{url}?{query}"), "");
    let database = |place: &str| child(&format!("env.DB = 'postgres://app:{place}/shop'"));
    for (staging, production, holds) in [
        (child(""), table("a", &other), false),
        (child(""), child("cwd = '..'"), false),
        (
            child("env.STAGE = 'staging'"),
            child("env.STAGE = 'production'"),
            false,
        ),
        (database("old@staging"), database("old@production"), false),
        (remote(&url, ""), remote(&other_url, ""), false),
        (query("project=staging"), query("project=production"), false),
        (
            remote(&url, "headers.x-stage = 'a'"),
            remote(&url, "headers.x-stage = 'b'"),
            false,
        ),
        (child(""), child("[store]\nscope = 'production'"), false),
        (
            child("env.API_TOKEN = 'old'"),
            child("env.API_TOKEN = 'new'"),
            true,
        ),
        (database("old@staging"), database("new@staging"), true),
        (
            child("env.PGPASSWORD = 'old'"),
            child("env.PGPASSWORD = 'new'"),
            true,
        ),
        (
            child("env.PROJECT_KEY = 'staging'"),
            child("env.PROJECT_KEY = 'production'"),
            false,
        ),
        (query("api_key=old"), query("api_key=new"), true),
        (
            remote(&url, "headers.authorization = 'a'"),
            remote(&url, "headers.authorization = 'b'"),
            true,
        ),
    ] {
        let project = Project::new(staging.clone() + ASK);
        project.write("prod.toml", production.clone() + ASK);
        let id = ask(&project, "to=all").await;
        let approved = project.run(&["approvals", "approve", &id]).await.exits(0);
        assert!(
            approved.stdout.contains("config     toolrack.toml"),
            "{approved:#?}"
        );
        let run = project
            .run(&["-c", "prod.toml", "call", "a__write", "to=all"])
            .await;
        assert_eq!(
            run.status,
            if holds { 0 } else { 7 },
            "{staging}{production}"
        );
        project
            .run(&["call", "a__write", "to=all"])
            .await
            .exits(if holds { 7 } else { 0 });
    }
}

#[tokio::test]
async fn without_its_audit_file_an_operator_can_list_and_deny_but_not_approve() {
    let (_server, project) = asking("");
    let id = ask(&project, "to=all").await;
    project.write(
        "toolrack.toml",
        project.read("toolrack.toml") + "[audit]\nfile = '${UNSET}'",
    );
    project
        .run(&["approvals", "approve", &id])
        .await
        .exits(1)
        .says("was not approved");
    project
        .run(&["approvals", "deny", &id])
        .await
        .exits(1)
        .says("the denial holds");
    let listing = project.output(&["approvals", "list", "--json"]).await;
    assert_eq!(listing["approvals"][0]["state"], "denied");
}
