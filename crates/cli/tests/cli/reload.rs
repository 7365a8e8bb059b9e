//! `toolrack reload`, and saving the config of a running gateway.

use std::time::Duration;

use serde_json::json;
use toolrack_testkit::mcp::{MockProgram, MockServer, MockTool, Step};

use crate::client::{Client, choice, reader_and_writer};
use crate::project::{Project, eventually, finish, is_running, mock, post_call_with, table};

const LIST_CHANGED: &str = "notifications/tools/list_changed";

fn running(server: &MockProgram) -> Vec<u32> {
    let starts = server.record().seen().starts().into_iter();
    starts.filter(|&pid| is_running(pid)).collect()
}

#[tokio::test]
async fn servers_come_and_go_while_an_untouched_one_keeps_its_process() {
    let [kept, old, new, gone] =
        ["kept", "old", "new", "gone"].map(|it| mock(reader_and_writer(it)));
    let project = Project::new(table("kept", &kept) + &table("b", &old) + &table("gone", &gone));
    let mut client = Client::start(&project, &["serve"]).await;
    let deny = "[permissions]\ndeny = ['added__write']";
    project.write(
        "toolrack.toml",
        table("kept", &kept) + &table("b", &new) + &table("added", &new) + deny,
    );

    let report = project.run(&["--json", "reload"]).await.exits(0).json()["gateways"][0].take();
    let changes = json!([report["added"], report["changed"], report["removed"]]);
    assert_eq!(changes, json!([["added"], ["b"], ["gone"]]));
    client.heard(LIST_CHANGED).await;
    assert_eq!(
        client.tools().await,
        [
            "added__read",
            "b__read",
            "b__write",
            "kept__read",
            "kept__write"
        ]
    );
    assert_eq!(client.call("b__read").await, "new");
    assert_eq!(kept.record().seen().starts().len(), 1);
    eventually(async || running(&old).is_empty() && running(&gone).is_empty()).await;
}

#[tokio::test]
async fn a_call_in_flight_finishes_on_the_server_that_is_replaced() {
    let steps = [
        Step::Sleep(Duration::from_secs(2)),
        Step::Text("old".into()),
    ];
    let (old, new) = (
        mock(MockServer::new().tools([MockTool::new("read", steps)])),
        mock(reader_and_writer("new")),
    );
    let project = Project::new(table("a", &old));
    let mut client = Client::start(&project, &["serve"]).await;
    let slow = client.begin_call("a__read", json!({})).await;
    old.record()
        .wait_until(|seen| seen.calls().len() == 1)
        .await;
    project.write("toolrack.toml", table("a", &new));
    project.run(&["reload"]).await.exits(0);
    assert_eq!(
        (client.call("a__read").await, client.outcome(slow).await),
        ("new".into(), "old".into())
    );
}

#[tokio::test]
async fn a_bad_file_changes_nothing_and_the_command_says_why() {
    let (server, other) = (
        mock(reader_and_writer("same")),
        mock(reader_and_writer("other")),
    );
    let project = Project::new(table("a", &server));
    let mut client = Client::start(&project, &["serve"]).await;
    let changed = table("a", &other);
    for (config, status, cause) in [
        (changed.clone() + "tiemout = '1s'", 2, "toolrack.toml:4:1"),
        (
            changed.clone() + "[permissions]\ndeny = ['a__wirte']",
            2,
            "the nearest is `a__write`",
        ),
        (
            changed.clone() + "required = false\nexclude = ['wirte']",
            2,
            "it matches no tool",
        ),
        (
            table("b", &other) + "[permissions]\ndeny = ['a__nothing']",
            2,
            "there is no server `a`",
        ),
        (
            changed.clone() + "required = false\nenv.A = '${UNSET}'",
            2,
            "`UNSET` is not set",
        ),
        (
            changed.clone() + "[servers.b]\ncommand = '/no/such/program'",
            4,
            "server `b`",
        ),
        (
            changed.clone() + "[store]\nscope = 'x'",
            2,
            "a change to `store` needs a restart",
        ),
        (changed.clone() + "[audit]\nfile = '.'", 2, "audit"),
    ] {
        project.write("toolrack.toml", &config);
        project.run(&["reload"]).await.exits(status).says(cause);
        assert_eq!(client.call("a__write").await, "same", "{config}");
        assert!(running(&other).is_empty(), "{config}");
    }
    project.write("toolrack.toml", changed);
    project.write("toolrack.lock", "<<<<<<<");
    project
        .run(&["reload"])
        .await
        .exits(2)
        .says("toolrack.lock");
    assert_eq!(server.record().seen().starts().len(), 1);
}

#[tokio::test]
async fn the_lock_the_audit_file_and_who_is_asked_follow_a_reload() {
    let server = mock(reader_and_writer("done"));
    let project = Project::new(table("a", &server) + "[permissions]\nask = ['a__write']");
    let mut client = Client::start(&project, &["serve"]).await;
    let more = "\n[serve]\nask = 'caller'\n[audit]\nfile = 'trail.jsonl'";
    project.write("toolrack.toml", project.read("toolrack.toml") + more);
    project
        .run(&["status"])
        .await
        .exits(0)
        .says("until `toolrack reload`");
    assert!(
        client
            .call("a__write")
            .await
            .starts_with("APPROVAL_REQUIRED")
    );
    project.run(&["reload"]).await.exits(0);
    assert_eq!(
        project.run(&["--json", "status"]).await.json()["awaits_reload"],
        false
    );
    let arguments = json!({"path": "trail.jsonl"});
    let (question, outcome) = client
        .call_answering("a__write", arguments, choice("once"))
        .await;
    assert!(
        question["message"]
            .as_str()
            .unwrap()
            .contains("it could change trail.jsonl")
    );
    assert_eq!(
        (
            outcome.as_str(),
            project.read("trail.jsonl").lines().count()
        ),
        ("done", 2)
    );

    project.write("toolrack.lock", r#"{"version": 1, "tools": {}}"#);
    project.run(&["reload"]).await.exits(0);
    assert!(client.tools().await.is_empty());
    project.run(&["lock"]).await.exits(0);
    project.run(&["reload"]).await.exits(0);
    assert_eq!(client.tools().await.len(), 2);
}

#[tokio::test]
async fn every_gateway_of_the_config_is_reloaded_and_a_callers_key_can_be_revoked() {
    let server = mock(reader_and_writer("done"));
    let keyed = |key: &str| format!("[[serve.api_keys]]\nkey = '{}'\n", key.repeat(16));
    let project = Project::new(table("a", &server) + &keyed("1"));
    let (_gateway, url) = project.serve_http(&[]).await;
    let mut client = Client::start(&project, &["serve"]).await;
    let bystander = Project::new(table("a", &server));
    let _other = Client::start(&bystander, &["serve"]).await;

    project.write("toolrack.toml", table("b", &server) + &keyed("2"));
    let report = project.run(&["--json", "reload"]).await.exits(0).json();
    assert_eq!(report["gateways"].as_array().unwrap().len(), 2);
    assert_eq!(client.call("b__read").await, "done");
    for (key, status) in [("1", 401), ("2", 200)] {
        let headers = format!(
            "host: localhost\r\nauthorization: Bearer {}",
            key.repeat(16)
        );
        assert_eq!(post_call_with(&url, &headers, "b__read").await.0, status);
    }
    project.write("toolrack.toml", table("b", &server));
    project
        .run(&["reload"])
        .await
        .exits(2)
        .says("`serve.api_keys` needs a restart");
}

#[tokio::test]
async fn a_save_applies_what_it_restricts_and_nothing_else() {
    let names = ["open", "asked", "denied", "target", "witness"];
    let tools = names.map(|name| MockTool::new(name, [Step::Text("done".into())]));
    let (server, intruder) = (
        mock(MockServer::new().tools(tools)),
        mock(MockServer::new()),
    );
    let agent = "[agents.default]\nplugins.mcp_client.servers = ['a']\n";
    let before =
        table("a", &server) + "[permissions]\nask = ['a__asked']\ndeny = ['a__denied']\n" + agent;
    let rule =
        "[[permissions.rules]]\ntool = 'a__target'\neffect = 'deny'\nunless = { required = ['x'] }";
    for (own, more, outcome) in [
        (
            "",
            "[permissions]\ndeny = ['a__target', 'a__witness', 'a__typo']".into(),
            "TOOL_NOT_FOUND",
        ),
        (
            "",
            "[permissions]\nallow = ['a__open', 'a__asked', 'a__denied']".into(),
            "TOOL_NOT_FOUND",
        ),
        (
            "",
            format!("[permissions]\ndeny = ['a__witness']\n{rule}"),
            "PERMISSION_DENIED",
        ),
        (
            "",
            format!("{agent}permissions = {{ ask = ['a__target'], deny = ['a__witness'] }}"),
            "APPROVAL_REQUIRED",
        ),
        (
            "exclude = ['target', 'witness']\n",
            String::new(),
            "TOOL_NOT_FOUND",
        ),
        (
            "include = ['open', 'asked', 'denied']\n",
            String::new(),
            "TOOL_NOT_FOUND",
        ),
        (
            "ask_except = ['open', 'asked']\nexclude = ['witness']\n",
            String::new(),
            "APPROVAL_REQUIRED",
        ),
    ] {
        let project = Project::new(&before);
        let mut client = Client::start(&project, &["serve"]).await;
        // Each also drops the old restrictions, and adds a server.
        let saved = table("b", &intruder) + &table("a", &server) + own + &more;
        project.write("toolrack.toml", &saved);
        client.heard(LIST_CHANGED).await;
        for (tool, outcome) in [
            ("a__target", outcome),
            ("a__open", "done"),
            ("a__asked", "APPROVAL_REQUIRED"),
            ("a__denied", "TOOL_NOT_FOUND"),
        ] {
            let said = client.call(tool).await;
            assert!(said.starts_with(outcome), "{saved}\n{tool}: {said}");
        }

        // A later save takes nothing back, and a reload does.
        project.write(
            "toolrack.toml",
            before.replace("deny = [", "deny = ['a__open', "),
        );
        eventually(async || client.call("a__open").await != "done").await;
        assert!(
            client.call("a__target").await.starts_with(outcome),
            "{saved}"
        );
        project.run(&["reload"]).await.exits(0);
        assert_eq!(client.call("a__target").await, "done", "{saved}");
    }
    assert_eq!(server.record().seen().starts().len(), 7);
    assert!(intruder.record().seen().starts().is_empty());
}

#[tokio::test]
async fn a_save_can_stop_the_asking_of_callers_and_reads_no_reference() {
    let server = mock(reader_and_writer("done"));
    let config = table("a", &server) + "ask = ['write']\n";
    let project = Project::new(config.clone() + "[serve]\nask = 'caller'");
    project.write("secret", "a__write");
    let mut client = Client::start(&project, &["serve"]).await;
    project.write(
        "toolrack.toml",
        config + "[permissions]\ndeny = ['a__read', '${file:secret}']",
    );
    client.heard(LIST_CHANGED).await;
    assert!(
        client
            .call("a__write")
            .await
            .starts_with("APPROVAL_REQUIRED")
    );
}

#[tokio::test]
async fn a_hundred_reloads_under_load_fail_no_call_and_leak_no_process() {
    let [steady, swapped] = ["done"; 2].map(|it| mock(reader_and_writer(it)));
    let config = |round: u32| {
        let start = ["eager", "lazy"][round as usize / 2 % 2];
        let settings = format!("env.ROUND = '{round}'\nstart = '{start}'\n");
        table("steady", &steady) + &table("swapped", &swapped) + &settings
    };
    let project = Project::new(config(0));
    let mut client = Client::start(&project, &["serve"]).await;
    let (is_over, mut writes) = (std::cell::Cell::new(false), 0);
    let load = async {
        while !is_over.get() {
            let mut calls = Vec::new();
            for tool in ["steady__write", "swapped__write"].repeat(4) {
                calls.push(client.begin_call(tool, json!({})).await);
            }
            for call in calls {
                assert_eq!(client.outcome(call).await, "done");
            }
            writes += 4;
        }
    };
    let reloads = async {
        for round in 1..=100 {
            project.write("toolrack.toml", config(round));
            project.run(&["reload"]).await.exits(0);
        }
        is_over.set(true);
    };
    tokio::join!(load, reloads);
    for (server, starts) in [(&steady, 1), (&swapped, 101)] {
        let seen = server.record().seen();
        assert_eq!((seen.starts().len(), seen.writes().len()), (starts, writes));
        eventually(async || running(server).len() == 1).await;
    }
    client.close().await.exits(0);
    assert!(running(&steady).is_empty() && running(&swapped).is_empty());
}

#[tokio::test]
async fn with_no_gateway_both_commands_say_so_and_a_killed_one_is_forgotten() {
    let project = Project::new("");
    let mut client = Client::start(&project, &["serve"]).await;
    client.child.kill().await.unwrap();
    project.run(&["reload"]).await.exits(0).says("no gateway");
    let status = project.run(&["--json", "status"]).await.exits(0).json();
    assert_eq!(
        json!([status["pid"], status["clients"], status["servers"]]),
        json!([null, 0, []])
    );
    Project::empty()
        .run(&["status"])
        .await
        .exits(2)
        .says("-c FILE");
}

#[tokio::test]
async fn a_save_that_takes_a_server_or_a_renamed_tool_away_holds_and_shows_until_a_reload() {
    let server = mock(reader_and_writer("done").resource("note://1", "hello"));
    let before = table("a", &server) + "rename.write = 'put'\n";
    for (saved, outcome, has_resources) in [
        (before.clone() + "ask = ['put']", "APPROVAL_REQUIRED", false),
        (
            format!("ask_by_default = true\n{before}"),
            "APPROVAL_REQUIRED",
            false,
        ),
        (
            before.clone() + "offer = ['resources']",
            "TOOL_NOT_FOUND",
            true,
        ),
        (
            before.clone() + "[agents.default]\nplugins.mcp_client.servers = []",
            "TOOL_NOT_FOUND",
            false,
        ),
    ] {
        let project = Project::new(
            before.clone()
                + if has_resources {
                    "offer = ['tools', 'resources']"
                } else {
                    ""
                },
        );
        let mut client = Client::start(&project, &["serve"]).await;
        let original = project.read("toolrack.toml");
        project.write("toolrack.toml", &saved);
        eventually(async || client.call("a__put").await.starts_with(outcome)).await;
        let read = client
            .request("resources/read", json!({"uri": "note://1"}))
            .await;
        assert_eq!(read["result"].is_object(), has_resources, "{saved}\n{read}");

        project.write("toolrack.toml", original);
        project
            .run(&["explain", "a__put"])
            .await
            .exits(0)
            .says("is behind the config");
        project.run(&["reload"]).await.exits(0);
        assert_eq!(client.call("a__put").await, "done");
        assert_eq!(
            project.run(&["explain", "a__put"]).await.exits(0).stderr,
            ""
        );
    }
}

#[tokio::test]
async fn a_save_does_not_wait_for_a_reload_that_is_under_way() {
    let server = mock(reader_and_writer("done"));
    let project = Project::new(table("a", &server));
    let mut client = Client::start(&project, &["serve"]).await;
    let slow = mock(MockServer::new());
    let script = r#": > begun; until [ -e go ]; do /bin/sleep 0.02; done; exec "$@""#;
    let args = [
        &[
            "-c".into(),
            script.into(),
            "sh".into(),
            slow.program().into(),
        ],
        slow.args(),
    ]
    .concat();
    let config = table("a", &server)
        + &format!("[servers.b]\ncommand = '/bin/sh'\nargs = {}\n", json!(args));
    project.write("toolrack.toml", &config);
    let reload = project.spawn(&["reload"]);
    eventually(async || project.folder().join("begun").exists()).await;

    project.write(
        "toolrack.toml",
        config + "[permissions]\ndeny = ['a__write']",
    );
    eventually(async || client.call("a__write").await != "done").await;
    project.run(&["status"]).await.exits(0);
    project.write("go", "");
    finish(reload).await.exits(0);
    eventually(async || {
        let tools = client.tools().await;
        tools.contains(&"b__echo".into()) && !tools.contains(&"a__write".into())
    })
    .await;
}

#[tokio::test]
async fn status_tells_of_a_change_to_an_imported_server_and_of_no_other_setting() {
    let (server, project) = (
        mock(MockServer::new()),
        Project::new("import = ['mcp.json']"),
    );
    let list = |theme: &str, env: &str| {
        let server = crate::init::entry(&server, json!({"env": {"A": env}}));
        project.write(
            "mcp.json",
            json!({"mcpServers": {"a": server}, "theme": theme}).to_string(),
        );
    };
    list("dark", "1");
    let _client = Client::start(&project, &["serve"]).await;
    for (env, is_due) in [("1", false), ("2", true)] {
        list("light", env);
        assert_eq!(
            project.run(&["--json", "status"]).await.json()["awaits_reload"],
            is_due
        );
    }
}
