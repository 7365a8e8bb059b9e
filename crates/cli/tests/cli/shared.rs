//! `toolrack serve --shared`

use std::os::unix::fs::PermissionsExt;

use futures_util::future::join_all;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use toolrack_testkit::mcp::{MockServer, MockTool, Step};

use crate::client::{Client, choice, reader_and_writer};
use crate::project::{Project, TOOLRACK, eventually, is_running, mock, request, table};

const SHARED: &[&str] = &["serve", "--shared"];

async fn status(project: &Project) -> Value {
    project.run(&["--json", "status"]).await.exits(0).json()
}

async fn gateway(project: &Project) -> u32 {
    status(project).await["pid"]
        .as_u64()
        .unwrap()
        .try_into()
        .unwrap()
}

/// Closes the last clients, and waits for their gateway to end.
async fn leave(project: &Project, clients: impl IntoIterator<Item = Client>) {
    for client in clients {
        client.close().await.exits(0);
    }
    eventually(async || status(project).await["pid"].is_null()).await;
}

#[tokio::test]
async fn ten_clients_that_start_together_run_one_copy_of_each_server_which_ends_after_the_last() {
    let (eager, lazy) = (
        mock(reader_and_writer("eager")),
        mock(reader_and_writer("lazy")),
    );
    let project = Project::new(table("a", &eager) + &table("b", &lazy) + "start = 'lazy'");
    let mut clients = join_all((0..10).map(|_| Client::start(&project, SHARED))).await;
    for client in &mut clients {
        assert_eq!(
            (client.call("a__read").await, client.call("b__read").await),
            ("eager".into(), "lazy".into())
        );
    }
    let ([a], [b]) = (
        &eager.record().seen().starts()[..],
        &lazy.record().seen().starts()[..],
    ) else {
        panic!("a server was started twice");
    };
    let report = status(&project).await;
    let servers = json!([{"name": "a", "state": "ready", "pid": a}, {"name": "b", "state": "ready", "pid": b}]);
    assert_eq!(
        (&report["clients"], &report["servers"]),
        (&json!(10), &servers)
    );
    assert_eq!(report["others"], Value::Null);
    let text = project.run(&["status"]).await.stdout;
    assert!(
        text.contains("shared  10 clients\n") && text.contains(&format!("ready   a  pid {a}\n")),
        "{text}"
    );

    let folder = project.sockets();
    for path in folder
        .read_dir()
        .unwrap()
        .map(|it| it.unwrap().path())
        .chain([folder])
    {
        assert_eq!(
            path.metadata().unwrap().permissions().mode() & 0o077,
            0,
            "{path:?}"
        );
    }

    // The one that started it may be the first to go.
    let (mut last, pid) = (clients.pop().unwrap(), gateway(&project).await);
    drop(clients);
    eventually(async || status(&project).await["clients"] == 1).await;
    assert_eq!(last.call("a__read").await, "eager");
    leave(&project, [last]).await;
    eventually(async || ![pid, *a, *b].into_iter().any(is_running)).await;
}

#[tokio::test]
async fn a_gateway_that_dies_is_started_again_and_no_call_is_sent_twice() {
    let server =
        mock(reader_and_writer("done").tool(MockTool::new("stuck", [Step::Write, Step::Hang])));
    let project = Project::new(table("a", &server) + "ask = ['write']\n[serve]\nask = 'caller'");
    let mut client = Client::start(&project, SHARED).await;
    let stuck = client.begin_call("a__stuck", json!({})).await;
    let asked = client.begin_call("a__write", json!({})).await;
    let old_question = client.heard("elicitation/create").await;
    server
        .record()
        .wait_until(|seen| seen.writes().len() == 1)
        .await;

    let first = gateway(&project).await;
    kill(Pid::from_raw(first.cast_signed()), Signal::SIGKILL).unwrap();
    for call in [stuck, asked] {
        assert!(client.outcome(call).await.starts_with("OUTCOME_UNKNOWN"));
    }
    let withdrawn = client.heard("notifications/cancelled").await;
    assert_eq!(withdrawn["params"]["requestId"], old_question["id"]);
    client.heard("notifications/tools/list_changed").await;

    // The new one knows that this client has forms, and a late yes fits none of its questions.
    let call = client.begin_call("a__write", json!({})).await;
    let question = client.heard("elicitation/create").await;
    client
        .send(json!({"id": old_question["id"], "result": choice("once")}))
        .await;
    client
        .send(json!({"id": question["id"], "result": choice("no")}))
        .await;
    assert!(client.outcome(call).await.starts_with("PERMISSION_DENIED"));
    assert_ne!(gateway(&project).await, first);
    assert_eq!(server.record().seen().writes().len(), 1);
    assert!(
        client.unclaimed.iter().all(|it| it.get("method").is_some()),
        "{:?}",
        client.unclaimed
    );
    leave(&project, [client]).await;
}

#[tokio::test]
async fn agents_share_the_process_but_clients_with_other_variables_do_not() {
    let server = mock(
        MockServer::new().tools(["env", "other"].map(|it| MockTool::new(it, [Step::Environment]))),
    );
    let agent =
        "[agents.narrow]\nplugins.mcp_client.servers = ['a']\npermissions.allow = ['a__env']";
    let project = Project::new(table("a", &server) + "env.TOKEN = '${TOKEN}'\n" + agent);
    let mut clients = Vec::new();
    for (token, agent, tools) in [
        ("one", "default", 2),
        ("one", "narrow", 1),
        ("two", "default", 2),
    ] {
        let mut command = project.command(&["serve", "--shared", "--agent", agent]);
        let child = command
            .env("TOKEN", token)
            .env("UNUSED", agent)
            .spawn()
            .unwrap();
        let mut client = Client::greet(child, json!({})).await;
        let seen: Value = serde_json::from_str(&client.call("a__env").await).unwrap();
        assert_eq!(
            (&seen["env"]["TOKEN"], client.tools().await.len()),
            (&json!(token), tools)
        );
        clients.push(client);
    }
    assert_eq!(server.record().seen().starts().len(), 2);
    leave(&project, clients).await;
}

#[tokio::test]
async fn a_failed_start_reaches_each_client_with_its_cause() {
    let project = Project::new("[servers.a]\ncommand = '/no/such/program'");
    for run in join_all((0..3).map(|_| project.run(SHARED))).await {
        run.exits(4).says("server `a`");
    }
    let project = Project::new("");
    project
        .run(&["serve", "--shared", "--agent", "nobody"])
        .await
        .exits(2)
        .says("no agent `nobody`");
    project
        .run(&["serve", "--shared", "--url", "http://127.0.0.1:1"])
        .await
        .exits(2);
    leave(&project, []).await;

    let folder = project.sockets();
    std::fs::set_permissions(folder, std::fs::Permissions::from_mode(0o755)).unwrap();
    project
        .run(SHARED)
        .await
        .exits(2)
        .says("not this user's alone");
    project
        .run(&["serve"])
        .await
        .exits(0)
        .says("`reload` cannot reach");
}

#[tokio::test]
async fn a_config_that_starts_itself_is_a_loop_here_too() {
    let project = Project::new(format!(
        "[servers.a]\ncommand = {TOOLRACK:?}\nargs = {SHARED:?}"
    ));
    project.run(SHARED).await.exits(4).says("this is a loop");
}

#[tokio::test]
async fn piped_input_gets_the_same_answers_as_from_a_gateway_of_its_own() {
    let server = mock(MockServer::new());
    let project =
        Project::new(table("a", &server) + "[serve.mcp_limits]\nmax_message_bytes = 1000");
    let call = |text: &str| {
        request(
            "tools/call",
            json!({"name": "a__echo", "arguments": {"text": text}}),
        )
    };
    let input = [
        "not json\n".to_owned(),
        call(&"x".repeat(2000)),
        call("é\u{2028}"),
    ]
    .concat();
    let mut answers = Vec::new();
    for args in [&["serve"], SHARED] {
        let output = project.run_with_input(args, &input).await.exits(0).stdout;
        answers.push(std::collections::BTreeSet::from_iter(
            output.lines().map(String::from),
        ));
    }
    assert_eq!((answers[0].len(), &answers[0]), (3, &answers[1]));
    leave(&project, []).await;
}

async fn client_with(project: &Project, token: &str) -> Client {
    let child = project.command(SHARED).env("TOKEN", token).spawn().unwrap();
    Client::greet(child, json!({})).await
}

#[tokio::test]
async fn no_edit_leads_a_client_past_the_gateway_and_no_reload_lends_it_anothers_token() {
    let server = mock(reader_and_writer("done"));
    let project = Project::new(table("a", &server) + "exclude = ['write']");
    let first = client_with(&project, "one").await;
    project.write("toolrack.toml", table("a", &server) + "env.X = '${TOKEN}'");
    let mut second = client_with(&project, "two").await;
    assert_eq!(second.tools().await, ["a__read"]);
    project
        .run(&["reload"])
        .await
        .exits(2)
        .says("differ in the variable `TOKEN`");

    second.close().await.exits(0);
    eventually(async || project.run(&["reload"]).await.status == 0).await;
    let third = client_with(&project, "one").await;
    assert_eq!(status(&project).await["clients"], 2);
    let fourth = client_with(&project, "two").await;
    assert_eq!(status(&project).await["others"][0]["mode"], "shared");
    leave(&project, [first, third, fourth]).await;
}

#[tokio::test]
async fn a_server_that_inherits_all_variables_is_shared_only_by_clients_that_agree_on_all() {
    let server = mock(MockServer::new());
    let project = Project::new(table("a", &server) + "inherit_env = true");
    let mut clients = Vec::new();
    for token in ["one", "two", "one", "two"] {
        clients.push(client_with(&project, token).await);
    }
    assert_eq!(server.record().seen().starts().len(), 2);
    leave(&project, clients).await;
}

#[tokio::test]
async fn an_agent_fails_only_for_its_own_servers_and_its_clients_end_with_it() {
    let broken = "[servers.b]\ncommand = '/no/such/program'\n[servers.c]\ncommand = '${UNSET}'\n";
    let server = mock(MockServer::new());
    let servers = table("a", &server) + broken;
    let agent = |name| format!("[agents.{name}]\nplugins.mcp_client.servers = ['{name}']\n");
    let project = Project::new(servers.clone() + &["a", "b", "c"].map(agent).concat());
    let mut client = Client::start(&project, &["serve", "--shared", "--agent", "a"]).await;
    for (agent, status, cause) in [("b", 4, "/no/such/program"), ("c", 2, "`UNSET`")] {
        project
            .run(&["serve", "--shared", "--agent", agent])
            .await
            .exits(status)
            .says(cause);
    }
    project.write("toolrack.toml", servers);
    project.run(&["reload"]).await.exits(0);
    let _input = client.child.stdin.take();
    client.close().await.exits(2).says("no agent `a`");
    leave(&project, []).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_call_that_is_made_while_the_gateway_stops_goes_to_the_next_one() {
    let server =
        mock(reader_and_writer("done").tool(MockTool::new("stuck", [Step::Write, Step::Hang])));
    let project = Project::new(
        table("a", &server) + "[permissions]\nask = ['a__read']\n[serve]\nask = 'caller'",
    );
    let mut client = Client::start(&project, SHARED).await;
    let stuck = client.begin_call("a__stuck", json!({})).await;
    let asked = client.begin_call("a__read", json!({})).await;
    client.heard("elicitation/create").await;
    server
        .record()
        .wait_until(|seen| seen.writes().len() == 1)
        .await;
    let pid = Pid::from_raw(gateway(&project).await.cast_signed());
    kill(pid, Signal::SIGTERM).unwrap();
    // Its question ends once the gateway has stopped reading.
    client.reply(asked).await;

    let late = client.begin_call("a__write", json!({})).await;
    kill(pid, Signal::SIGKILL).unwrap();
    assert!(client.outcome(stuck).await.starts_with("OUTCOME_UNKNOWN"));
    assert_eq!(client.outcome(late).await, "done");
    assert_eq!(server.record().seen().writes().len(), 2);
    leave(&project, [client]).await;
}

#[tokio::test]
async fn neither_an_empty_variable_nor_one_that_is_no_longer_used_keeps_clients_apart() {
    let server = mock(MockServer::new());
    let project = Project::new(table("a", &server) + "env.X = '${TOKEN:-none}'");
    let mut clients = vec![
        client_with(&project, "").await,
        Client::start(&project, SHARED).await,
    ];
    project.write("toolrack.toml", table("a", &server));
    project.run(&["reload"]).await.exits(0);
    clients.push(client_with(&project, "one").await);
    assert_eq!(status(&project).await["clients"], 3);
    leave(&project, clients).await;
}
