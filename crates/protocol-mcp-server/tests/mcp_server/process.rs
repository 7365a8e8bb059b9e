//! Real stdin and stdout, with this test binary as the server's process.

use std::io::{Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use rustix::fs::{OFlags, fcntl_getfl};
use serde_json::json;
use tokio::process::Command;
use toolrack_core::{Cancellation, FnTool, ToolSet};
use toolrack_protocol_mcp_server::McpServer;

use crate::peer::{call, parse, soon, text};

#[tokio::test]
#[ignore = "the server that the other tests here start as a child process"]
async fn child() {
    let signal = Cancellation::new();
    let fired = signal.clone();
    let quit = FnTool::new("quit", "Ends the server.", move |(), _call| {
        fired.cancel();
        async { Ok("bye") }
    });
    let hello = FnTool::new("hello", "Greets.", |(), _call| async { Ok("hello") });
    let tools = ToolSet::builder().tool(quit).tool(hello).build().unwrap();
    McpServer::tools(tools)
        .until(signal)
        .serve_stdio()
        .await
        .unwrap();
}

async fn run(stdin: impl Into<Stdio>, stdout: impl Into<Stdio>, stderr: impl Into<Stdio>) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "process::child", "--ignored", "--quiet"]);
    command
        .stdin(stdin)
        .stdout(stdout)
        .stderr(stderr)
        .kill_on_drop(true);
    assert!(soon(command.status()).await.unwrap().success());
}

/// The texts of the replies, without the test harness's own lines.
fn replies(mut output: impl Read) -> serde_json::Value {
    let mut all = String::new();
    output.read_to_string(&mut all).unwrap();
    let replies = all.lines().filter(|line| line.starts_with('{'));
    replies.map(|line| text(&parse(line)).to_owned()).collect()
}

#[tokio::test]
async fn pipes_are_served_and_left_blocking_as_they_were() {
    let (stdin, mut input) = std::io::pipe().unwrap();
    let (output, stdout) = std::io::pipe().unwrap();
    writeln!(input, "{}", call(1, "quit")).unwrap();
    run(stdin.try_clone().unwrap(), stdout, Stdio::inherit()).await;
    assert_eq!(replies(output), json!(["bye"]));
    assert!(!fcntl_getfl(stdin).unwrap().contains(OFlags::NONBLOCK));
}

/// A socket that is stderr too is read by a thread, as a terminal is.
#[tokio::test]
async fn a_socket_that_stays_open_does_not_hold_up_the_exit() {
    for is_stderr_too in [false, true] {
        let (mut ours, theirs) = UnixStream::pair().unwrap();
        writeln!(ours, "{}", call(1, "quit")).unwrap();
        let end = || Stdio::from(OwnedFd::from(theirs.try_clone().unwrap()));
        run(
            end(),
            end(),
            if is_stderr_too {
                end()
            } else {
                Stdio::inherit()
            },
        )
        .await;
        assert!(!fcntl_getfl(theirs).unwrap().contains(OFlags::NONBLOCK));
        assert_eq!(replies(ours), json!(["bye"]));
    }
}

#[tokio::test]
async fn a_file_of_requests_gives_a_file_of_replies() {
    let [mut input, mut output] = [(); 2].map(|()| tempfile::tempfile().unwrap());
    let requests = Vec::from_iter((0..3000).map(|id| call(id, "hello").to_string()));
    input.write_all(requests.join("\r\n").as_bytes()).unwrap();
    input.rewind().unwrap();
    run(input, output.try_clone().unwrap(), Stdio::inherit()).await;
    output.rewind().unwrap();
    assert_eq!(replies(output), json!(vec!["hello"; 3000]));
}
