//! No child outlives the command, however it is stopped.

use std::time::Duration;

use futures_util::future::join_all;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use toolrack_testkit::mcp::{Event, Fault, MockProgram, MockServer, MockTool, Seen, Step};

use crate::project::{Project, finish, in_time, mock, request, send, table};

const SIGNALS: [(Signal, i32); 2] = [(Signal::SIGINT, 130), (Signal::SIGTERM, 143)];

/// A wrapper whose child ignores both the end of its input and SIGTERM.
fn clinging() -> MockServer {
    MockServer::new()
        .fault(Fault::Wrapper)
        .fault(Fault::Stubborn)
}

/// An orphan stays a zombie where nothing reaps it, as in many containers.
fn is_running(pid: u32) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"));
    kill(Pid::from_raw(pid.cast_signed()), None).is_ok() && !stat.is_ok_and(|s| s.contains(") Z "))
}

/// Waits for `moment`, and gives the wrapper's process id and its child's.
async fn family_at(server: &MockProgram, moment: impl FnMut(&Seen) -> bool) -> Vec<u32> {
    let seen = server.record().wait_until(moment).await;
    let pids = seen.events().iter().filter_map(|event| match event {
        Event::Started(pid) | Event::WrapperStarted(pid) => Some(*pid),
        _ => None,
    });
    let family: Vec<_> = pids.filter(|pid| is_running(*pid)).collect();
    assert_eq!(family.len(), 2, "{seen:?}");
    family
}

async fn all_gone(family: &[u32]) {
    in_time(async {
        while family.iter().any(|pid| is_running(*pid)) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}

#[tokio::test]
async fn a_signal_during_start_up_stops_every_child() {
    let commands: [(&[&str], &str); 7] = [
        (&["list"], ""),
        (&["list"], "required = false"),
        (&["call", "a__echo"], ""),
        (&["check"], ""),
        (&["lock"], ""),
        (&["serve"], ""),
        (&["serve", "--http", "0"], ""),
    ];
    for (signal, status) in SIGNALS {
        join_all(commands.map(|(args, keys)| async move {
            let server = mock(clinging().fault(Fault::on("initialize", [Step::Hang])));
            let project = Project::new(table("a", &server) + keys);
            let child = project.spawn(&[args, &["--json"]].concat());
            let family = family_at(&server, |seen| !seen.requests("initialize").is_empty()).await;

            send(&child, signal);
            assert_eq!(finish(child).await.exits(status).code(), "CANCELLED");
            assert_eq!(project.files(), ["toolrack.toml"]);
            all_gone(&family).await;
        }))
        .await;
    }
}

#[tokio::test]
async fn a_signal_during_a_call_cancels_it_and_stops_every_child() {
    join_all(SIGNALS.map(|(signal, status)| async move {
        let server = mock(clinging());
        let project = Project::new(table("a", &server));
        let child = project.spawn(&["call", "a__hang"]);
        let family = family_at(&server, |seen| seen.calls().len() == 1).await;

        send(&child, signal);
        finish(child)
            .await
            .exits(status)
            .says("`a__hang` did not finish");
        all_gone(&family).await;
        assert_eq!(server.record().seen().cancellations().len(), 1);
    }))
    .await;
}

#[tokio::test]
async fn a_signal_to_a_gateway_stops_every_child() {
    join_all(SIGNALS.map(|(signal, _)| async move {
        let server = mock(clinging());
        let project = Project::new(table("a", &server));
        let (gateway, _) = project.serve_http(&[]).await;
        let family = family_at(&server, |_| true).await;

        send(&gateway, signal);
        finish(gateway).await.exits(0);
        all_gone(&family).await;
    }))
    .await;
}

#[tokio::test]
async fn a_second_signal_cuts_the_drain_short_and_still_stops_every_child() {
    let server = mock(clinging());
    let project =
        Project::new(table("a", &server) + "timeout = '1h'\n[limits]\ndrain_timeout = '1h'");
    let mut gateway = project.spawn(&["serve"]);
    let call = request("tools/call", serde_json::json!({"name": "a__hang"}));
    gateway
        .stdin
        .as_mut()
        .unwrap()
        .write_all(call.as_bytes())
        .await
        .unwrap();
    let family = family_at(&server, |seen| seen.calls().len() == 1).await;

    // Two of one kind could be delivered as one.
    send(&gateway, Signal::SIGTERM);
    send(&gateway, Signal::SIGINT);
    let run = finish(gateway).await.says("second signal");
    assert!([130, 143].contains(&run.status), "{run:#?}");
    all_gone(&family).await;
}

#[tokio::test]
async fn a_signal_ends_a_write_that_nobody_reads() {
    let server = mock(MockServer::new().tool(MockTool::new("big", [Step::Large(4 << 20)])));
    let project = Project::new(table("a", &server));
    let mut child = project.spawn(&["call", "a__big"]);
    let mut unread = child.stdout.take().unwrap();
    in_time(unread.read_u8()).await.unwrap();

    send(&child, Signal::SIGTERM);
    finish(child).await.exits(143);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_hangup_stops_every_child_unless_it_was_ignored_at_the_start() {
    for (disposition, status) in [("--default-signal=HUP", 129), ("--ignore-signal=HUP", 143)] {
        let server = mock(clinging());
        let project = Project::new(table("a", &server));
        let args = [disposition, crate::project::TOOLRACK, "call", "a__hang"];
        let child = project
            .other_command("/usr/bin/env", &args)
            .spawn()
            .unwrap();
        let family = family_at(&server, |seen| seen.calls().len() == 1).await;

        send(&child, Signal::SIGHUP);
        if status == 143 {
            send(&child, Signal::SIGTERM);
        }
        finish(child).await.exits(status).says("did not finish");
        all_gone(&family).await;
    }
}

#[tokio::test]
async fn deadlines_and_signals_hold_under_a_flood() {
    for flood in ["yes", "yes ''", "yes >&2", "cat /dev/zero >&2"] {
        let server = |startup_timeout: &str| {
            let script = format!("export PATH=/usr/bin:/bin; : >started; {flood}");
            Project::new(format!(
                "[servers.a]\ncommand = '/bin/sh'\nargs = ['-c', {script:?}]\n\
                 startup_timeout = '{startup_timeout}'"
            ))
        };
        let listing = server("200ms").run(&["list"]).await;
        listing.exits(4).says("`startup_timeout`");

        let project = server("1h");
        let listing = project.spawn(&["list"]);
        in_time(async {
            while !project.folder().join("started").exists() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        })
        .await;
        send(&listing, Signal::SIGTERM);
        finish(listing).await.exits(143);
    }
}
