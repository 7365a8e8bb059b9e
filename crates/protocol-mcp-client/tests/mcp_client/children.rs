//! Starting and stopping stdio servers.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use serde_json::Value;
use toolrack_core::{ErrorKind, Runtime};
use toolrack_protocol_mcp_client::{McpClient, Server};
use toolrack_testkit::mcp::{Event, Fault, MockProgram, MockServer, Step};

use crate::rig::{Client, Log, child, fails, is_running, process, skip, until};

#[tokio::test]
async fn lines_that_are_not_json_rpc_are_skipped_with_one_warning() {
    let log = Log::capture();
    let greeting = Fault::Greeting("ready v1\n\n{\"level\":\"info\"}".into());
    let (program, server) = child(MockServer::new().fault(greeting));
    Client::of(server).await.call("echo").await.unwrap();

    assert_eq!(log.warnings("not JSON-RPC"), 1);
    assert_eq!(log.warnings("ready v1"), 1);
    let seen = program.record().seen();
    let answered_noise = seen.messages().iter().any(|sent| sent.method().is_none());
    assert!(!answered_noise);
}

#[tokio::test]
async fn a_flood_on_stderr_does_not_freeze_the_server() {
    let (_program, server) = child(MockServer::new().fault(Fault::StderrFlood(1 << 20)));
    assert!(
        !Client::of(server)
            .await
            .call("echo")
            .await
            .unwrap()
            .is_error()
    );
}

#[tokio::test]
async fn a_failed_start_names_the_server_the_step_the_status_and_the_stderr() {
    let script = "echo need DEMO_KEY, not $TOKEN >&2; exit 3";
    let server = Server::stdio("demo", "sh")
        .args(["-c", script])
        .env("TOKEN", "canary-1");
    let started = Runtime::builder()
        .plugin(McpClient::new().server(server))
        .start()
        .await;
    let parts = [
        "`demo`",
        "`initialize`",
        "exit status: 3",
        "need DEMO_KEY, not ***",
    ];
    fails(started, ErrorKind::ServerUnavailable, &parts);
}

#[tokio::test]
async fn only_the_end_of_a_flood_is_kept_and_lines_are_logged_under_the_servers_name() {
    let log = Log::capture();
    let mock = MockServer::new()
        .fault(Fault::Stderr("first words\n".into()))
        .fault(Fault::StderrFlood(1 << 20))
        .fault(Fault::Stderr("last words".into()))
        .fault(Fault::ExitAtStart(3));
    let (_program, server) = child(mock);
    let error = fails(
        server.connect().await,
        ErrorKind::ServerUnavailable,
        &["last words"],
    )
    .to_string();
    assert!(
        error.len() < 4096 && !error.contains("first words"),
        "{} bytes",
        error.len()
    );
    let tagged = |line: &str| line.contains("first words") && line.contains(r#"server="s""#);
    assert!(log.text().lines().any(tagged));
}

#[tokio::test]
async fn a_server_that_never_answers_is_quoted_and_stopped() {
    let log = Log::capture();
    let mock = MockServer::new()
        .fault(Fault::Stderr("waiting for a log-in\n".into()))
        .fault(Fault::on("*", [Step::Hang]));
    let (program, server) = child(mock);
    let limit = Duration::from_secs(120);
    let run_out = async {
        until(|| log.text().contains("waiting for a log-in")).await;
        until(|| !program.record().seen().requests("initialize").is_empty()).await;
        skip(limit).await;
    };
    let (connected, ()) = tokio::join!(server.startup_timeout(limit).connect(), run_out);
    let parts = ["`startup_timeout` of 2m", "waiting for a log-in"];
    fails(connected, ErrorKind::ServerUnavailable, &parts);
    assert!(!is_running(program.record().seen().starts()[0]));
}

#[tokio::test]
async fn a_child_that_had_to_be_killed_is_reaped_before_closing_returns() {
    let (program, server) = child(MockServer::new().fault(Fault::Stubborn));
    Client::of(server).await.connection.close().await;
    // A zombie would still be found.
    let found = rustix::process::test_kill_process(process(program.record().seen().starts()[0]));
    assert_eq!(found, Err(rustix::io::Errno::SRCH));
}

fn stubborn_behind_a_wrapper() -> MockServer {
    MockServer::new()
        .fault(Fault::Wrapper)
        .fault(Fault::Stubborn)
}

async fn all_gone(program: &MockProgram) {
    let seen = program.record().seen();
    let pids = seen.events().iter().filter_map(|event| match event {
        Event::Started(pid) | Event::WrapperStarted(pid) => Some(*pid),
        _ => None,
    });
    let pids: Vec<_> = pids.collect();
    assert_eq!(pids.len(), 2);
    until(|| !pids.iter().copied().any(is_running)).await;
}

#[tokio::test]
async fn closing_ends_the_whole_group_step_by_step() {
    let (program, server) = child(stubborn_behind_a_wrapper());
    Client::of(server).await.connection.close().await;
    all_gone(&program).await;
    let seen = program.record().seen();
    assert_eq!(seen.count(&Event::InputClosed), 1);
    assert_eq!(seen.count(&Event::SigtermIgnored), 1);
}

#[tokio::test]
async fn dropping_ends_the_whole_group() {
    let (program, server) = child(stubborn_behind_a_wrapper());
    drop(Client::of(server).await);
    all_gone(&program).await;
}

#[tokio::test]
async fn dropping_the_runtime_ends_the_group_even_while_its_connections_are_held() {
    let (program, server) = child(stubborn_behind_a_wrapper());
    let client = McpClient::new().server(server);
    let _held = client.connections();
    drop(Runtime::builder().plugin(client).start().await.unwrap());
    all_gone(&program).await;
}

#[test]
fn the_end_of_the_async_runtime_ends_the_group() {
    let (program, server) = child(stubborn_behind_a_wrapper());
    let runtime = || tokio::runtime::Runtime::new().unwrap();
    let client = runtime().block_on(Client::of(server));
    runtime().block_on(async {
        all_gone(&program).await;
        fails(
            client.call("echo").await,
            ErrorKind::ServerUnavailable,
            &["closed"],
        );
    });
}

#[tokio::test]
async fn a_failed_handshake_ends_the_whole_group() {
    let refusal = Step::Error {
        code: -32603,
        message: "no".into(),
    };
    let (program, server) =
        child(stubborn_behind_a_wrapper().fault(Fault::on("initialize", [refusal])));
    fails(
        server.connect().await,
        ErrorKind::ServerUnavailable,
        &["-32603"],
    );
    all_gone(&program).await;
}

#[tokio::test]
async fn a_failed_start_ends_the_servers_that_had_started() {
    let (program, healthy) = child(stubborn_behind_a_wrapper());
    let record = program.record();
    let late = Server::streams("late", move || {
        let record = record.clone();
        async move {
            record
                .wait_until(|seen| !seen.handshakes().is_empty())
                .await;
            Err::<tokio::io::DuplexStream, _>(std::io::Error::other("no route"))
        }
    });
    let started = Runtime::builder()
        .plugin(McpClient::new().servers([healthy, late]))
        .start();
    fails(
        started.await,
        ErrorKind::ServerUnavailable,
        &["`late`", "no route"],
    );
    all_gone(&program).await;
}

async fn environment(configure: impl FnOnce(Server) -> Server) -> Value {
    let (_program, server) = child(MockServer::new());
    let client = Client::of(configure(server)).await;
    client.call("env").await.unwrap().parse().unwrap()
}

#[tokio::test]
async fn a_child_gets_a_small_environment_unless_told_otherwise() {
    // Cargo sets this for every test, which makes it a canary that needs no `set_var`.
    const CANARY: &str = "CARGO_PKG_NAME";
    let ours = std::env::var(CANARY).unwrap();

    let plain = environment(|server| server.env("A", "b")).await;
    assert_eq!(plain["env"]["A"], "b");
    assert!(plain["env"]["PATH"].is_string());
    assert!(plain["env"][CANARY].is_null());

    let named = environment(|server| server.pass_env(CANARY)).await;
    assert_eq!(named["env"][CANARY], ours);
    assert!(named["env"]["CARGO_PKG_VERSION"].is_null());

    let whole = environment(|server| server.inherit_env(true)).await;
    assert_eq!(whole["env"][CANARY], ours);
}

#[tokio::test]
async fn a_command_is_found_on_the_childs_path_or_from_its_folder() {
    let (program, _) = child(MockServer::new());
    let folder = tempfile::Builder::new()
        .prefix("My Tööls")
        .tempdir()
        .unwrap();
    std::os::unix::fs::symlink(program.program(), folder.path().join("demo")).unwrap();

    let on_path = Server::stdio("s", "demo").env("PATH", folder.path().to_str().unwrap());
    Client::of(on_path.args(program.args())).await;

    let relative = Server::stdio("s", "./demo")
        .cwd(folder.path())
        .args(program.args());
    let seen: Value = Client::of(relative)
        .await
        .call("env")
        .await
        .unwrap()
        .parse()
        .unwrap();
    assert_eq!(
        seen["cwd"],
        folder.path().canonicalize().unwrap().to_str().unwrap()
    );
}

#[tokio::test]
async fn a_command_that_cannot_run_says_why() {
    let unavailable = ErrorKind::ServerUnavailable;
    let missing = Server::stdio("s", "no-such-demo").env("PATH", "/nowhere/bin");
    fails(
        missing.connect().await,
        unavailable,
        &["no-such-demo", "/nowhere/bin"],
    );

    let no_folder = Server::stdio("s", "sh").cwd("/nowhere");
    fails(
        no_folder.connect().await,
        unavailable,
        &["`cwd`", "/nowhere"],
    );

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o644)).unwrap();
    fails(
        Server::stdio("s", file.path()).connect().await,
        unavailable,
        &["not executable"],
    );
}

#[tokio::test]
async fn what_a_child_logged_goes_into_its_status_and_not_to_whoever_was_calling() {
    let crash = [Step::Stderr("another caller's data".into()), Step::Exit(1)];
    let (_program, server) = child(MockServer::new().fault(Fault::on("tools/call", crash)));
    let client = Client::of(server.reconnect(false)).await;
    for kind in [ErrorKind::OutcomeUnknown, ErrorKind::ServerUnavailable] {
        let error = fails(client.call("echo").await, kind, &["exit status: 1"]);
        assert!(!format!("{error:#}").contains("another caller"));
    }
    let status = client.connection.status();
    assert!(
        status
            .last_error()
            .unwrap()
            .to_string()
            .contains("another caller's data")
    );
}
