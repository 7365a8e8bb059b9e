#![cfg(unix)]

use std::{
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::Stdio,
};

use serde_json::json;
use tokio::{
    io::AsyncReadExt,
    process::{Child, Command},
};
use toolrack_testkit::mcp::{Event, Fault, Launcher, MockProgram, MockServer, MockTool, Step};

use crate::wire::{Http, LIST_CHANGED, Pipe, call, initialize, list, names, scripted, soon};

toolrack_testkit::mock_launcher!(LAUNCHER);

const BINARY: &str = env!("CARGO_BIN_EXE_toolrack-mock-server");

fn launchers() -> [Launcher; 2] {
    [LAUNCHER, Launcher::binary(BINARY)]
}

fn spawn(command: &mut Command) -> (Child, Pipe) {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.kill_on_drop(true).spawn().unwrap();
    let pipe = Pipe::new(child.stdout.take().unwrap(), child.stdin.take().unwrap());
    (child, pipe)
}

async fn initialized(mock: &MockProgram) -> (Child, Pipe) {
    let (child, mut pipe) = spawn(&mut mock.command().into());
    assert_eq!(pipe.ask(initialize("2025-11-25")).await["id"], 0);
    (child, pipe)
}

#[tokio::test]
async fn the_child_is_one_process_that_writes_only_protocol() {
    for launcher in launchers() {
        let mock = MockServer::new().program(&launcher).unwrap();
        let mut command = Command::new(mock.program());
        let (child, mut pipe) = spawn(
            command
                .args(mock.args())
                .env_clear()
                .env("A", "b")
                .current_dir("/"),
        );
        assert_eq!(pipe.ask(initialize("2025-11-25")).await["id"], 0);
        let found = pipe.ask(call(1, "env")).await["result"]["structuredContent"].take();
        assert_eq!(
            (&found["env"]["A"], &found["cwd"]),
            (&json!("b"), &json!("/"))
        );
        assert_eq!(found["pid"], child.id().unwrap());
        assert_eq!(mock.record().seen().starts(), [child.id().unwrap()]);

        pipe.writer = Box::new(tokio::io::sink());
        assert_eq!(pipe.line().await, None);
        let output = soon(child.wait_with_output()).await.unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
    }
}

#[tokio::test]
async fn stdio_can_be_a_socket() {
    let mock = MockServer::new().program(&LAUNCHER).unwrap();
    let (ours, theirs) = UnixStream::pair().unwrap();
    let _child = Command::from(mock.command())
        .stdin(OwnedFd::from(theirs.try_clone().unwrap()))
        .stdout(OwnedFd::from(theirs))
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    ours.set_nonblocking(true).unwrap();
    let (reader, writer) = tokio::net::UnixStream::from_std(ours).unwrap().into_split();
    assert_eq!(
        Pipe::new(reader, writer)
            .ask(initialize("2025-11-25"))
            .await["id"],
        0
    );
}

#[tokio::test]
async fn a_failed_start_has_its_status_and_stderr() {
    let server = MockServer::new()
        .fault(Fault::Stderr("need DEMO_KEY\n".into()))
        .fault(Fault::ExitAtStart(3));
    let mock = server.program(&LAUNCHER).unwrap();
    let output = soon(Command::from(mock.command()).output()).await.unwrap();
    assert_eq!(output.status.code(), Some(3));
    assert_eq!(
        (&output.stdout[..], &output.stderr[..]),
        (&b""[..], &b"need DEMO_KEY\n"[..])
    );
}

#[tokio::test]
async fn a_stderr_flood_blocks_the_server_until_it_is_read() {
    let mock = MockServer::new()
        .fault(Fault::StderrFlood(1 << 20))
        .program(&LAUNCHER)
        .unwrap();
    let (mut child, mut pipe) = spawn(&mut mock.command().into());
    pipe.send(initialize("2025-11-25")).await;
    let (mut stderr, mut flood) = (child.stderr.take().unwrap(), vec![0; 1 << 20]);
    soon(stderr.read_exact(&mut flood[..1])).await.unwrap();
    assert!(mock.record().seen().messages().is_empty());
    soon(stderr.read_exact(&mut flood[1..])).await.unwrap();
    assert!(!flood.contains(&b'\n'));
    assert_eq!(pipe.next().await["id"], 0);
}

#[tokio::test]
async fn a_large_answer_is_complete_before_an_exit() {
    let steps = [
        Step::Write,
        Step::Stderr("bye".into()),
        Step::Large(5 << 20),
        Step::Exit(9),
    ];
    let mock = scripted(steps).program(&LAUNCHER).unwrap();
    let (child, mut pipe) = initialized(&mock).await;
    let reply = pipe.ask(call(1, "it")).await;
    assert_eq!(
        reply["result"]["content"][0]["text"]
            .as_str()
            .unwrap()
            .len(),
        5 << 20
    );
    let output = soon(child.wait_with_output()).await.unwrap();
    assert_eq!(
        (output.status.code(), &output.stderr[..]),
        (Some(9), &b"bye"[..])
    );
    assert_eq!(mock.record().seen().writes().len(), 1);
}

#[tokio::test]
async fn a_stubborn_server_outlives_its_wrapper_but_not_its_test() {
    for launcher in launchers() {
        let mock = MockServer::new()
            .fault(Fault::Wrapper)
            .fault(Fault::Stubborn)
            .program(&launcher)
            .unwrap();
        let record = mock.record();
        let (mut wrapper, mut pipe) = initialized(&mock).await;
        assert_eq!(
            record.seen().events()[0],
            Event::WrapperStarted(wrapper.id().unwrap())
        );
        wrapper.kill().await.unwrap();
        pipe.writer = Box::new(tokio::io::sink());
        record
            .wait_until(|seen| seen.count(&Event::InputClosed) == 1)
            .await;

        let term = format!("kill -TERM {}", record.seen().starts()[0]);
        for signals in 1..=2 {
            assert!(
                Command::new("/bin/sh")
                    .args(["-c", &term])
                    .status()
                    .await
                    .unwrap()
                    .success()
            );
            record
                .wait_until(|seen| seen.count(&Event::SigtermIgnored) == signals)
                .await;
        }
        drop(mock);
        assert_eq!(pipe.line().await, None);
    }
}

#[tokio::test]
async fn a_running_child_and_later_ones_take_a_new_tool_list() {
    let mock = MockServer::new().program(&LAUNCHER).unwrap();
    let (_child, mut pipe) = initialized(&mock).await;
    for name in ["one", "two"] {
        mock.set_tools([MockTool::new(name, [])]).unwrap();
        assert_eq!(pipe.next().await["method"], LIST_CHANGED);
        assert_eq!(names(&pipe.ask(list(1)).await), [name]);
    }
    let (_child, mut pipe) = initialized(&mock).await;
    assert_eq!(names(&pipe.ask(list(1)).await), ["two"]);
}

#[tokio::test]
async fn the_log_has_every_answered_write_across_kills() {
    for launcher in launchers() {
        let mock = MockServer::new().program(&launcher).unwrap();
        let mut process = mock.spawn_http().await.unwrap();
        let stranger = Http::new(process.url());
        for id in 1..=3 {
            let client = stranger.in_session().await;
            assert_eq!(client.post(call(id, "write")).await.json().await["id"], id);
            process.restart().await.unwrap();
            assert_eq!(client.post(list(9)).await.status(), 404);
        }
        process.kill().await.unwrap();
        let seen = mock.record().seen();
        let ids: Vec<_> = seen.writes().iter().map(|write| write.id()).collect();
        assert_eq!((ids, seen.starts().len()), (vec!["1", "2", "3"], 4));
    }
}

#[tokio::test]
async fn the_documented_spec_runs_and_a_misspelt_one_is_named() {
    let page = std::fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../docs/testing.md"
    ))
    .unwrap();
    let spec = page
        .split("```json")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("spec.json");

    std::fs::write(&path, format!("\u{feff}{spec}")).unwrap();
    let (_child, mut pipe) = spawn(Command::new(BINARY).arg("--spec").arg(&path));
    assert_eq!(pipe.line().await.unwrap(), "ready v1");
    pipe.ask(initialize("2025-11-25")).await;
    assert_eq!(
        pipe.ask(call(1, "slow")).await["result"]["content"][0]["text"],
        "done"
    );

    std::fs::write(&path, r#"{"tols":[]}"#).unwrap();
    let output = soon(Command::new(BINARY).arg("--spec").arg(&path).output())
        .await
        .unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(
        stderr.contains("spec.json: unknown field `tols`"),
        "{stderr}"
    );
}

#[tokio::test]
async fn a_log_can_be_kept_to_writes() {
    let mock = MockServer::new()
        .program(&Launcher::binary(BINARY))
        .unwrap();
    let (_child, mut pipe) = spawn(Command::from(mock.command()).arg("--only-writes"));
    for request in [initialize("2025-11-25"), call(1, "echo"), call(2, "write")] {
        pipe.ask(request).await;
    }
    assert!(matches!(mock.record().seen().events(), [Event::Write(_)]));
}
