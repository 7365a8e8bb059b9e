//! A folder with a `toolrack.toml`, and the command run in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use toolrack_testkit::mcp::{MockProgram, MockServer};

pub(crate) const TOOLRACK: &str = env!("CARGO_BIN_EXE_toolrack");

/// Fails a test that would otherwise hang.
pub(crate) async fn in_time<T>(work: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(Duration::from_secs(50), work).await;
    outcome.expect("the wait did not end")
}

/// Waits until `is_so`, for what no event tells of.
pub(crate) async fn eventually(mut is_so: impl AsyncFnMut() -> bool) {
    in_time(async {
        while !is_so().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
}

/// One that has ended and waits to be reaped does not count.
pub(crate) fn is_running(pid: u32) -> bool {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    kill(Pid::from_raw(pid.cast_signed()), None).is_ok() && !stat.contains(") Z ")
}

pub(crate) fn mock(server: MockServer) -> MockProgram {
    server.program(&crate::LAUNCHER).unwrap()
}

/// A `[servers.NAME]` table that starts `program`, ready for more keys.
pub(crate) fn table(name: &str, program: &MockProgram) -> String {
    let (command, args) = (json!(program.program()), json!(program.args()));
    format!("[servers.{name}]\ncommand = {command}\nargs = {args}\n")
}

/// The second folder is for its gateways' sockets.
pub(crate) struct Project(TempDir, TempDir);

impl Project {
    pub(crate) fn empty() -> Self {
        Self(tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap())
    }

    pub(crate) fn new(config: impl AsRef<[u8]>) -> Self {
        let project = Self::empty();
        fs::write(project.folder().join("toolrack.toml"), config).unwrap();
        project
    }

    pub(crate) fn folder(&self) -> &Path {
        self.0.path()
    }

    /// The folder that a gateway has made for its sockets.
    pub(crate) fn sockets(&self) -> PathBuf {
        let mut folders = self.1.path().read_dir().unwrap();
        folders.next().unwrap().unwrap().path()
    }

    pub(crate) fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.folder().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub(crate) fn read(&self, path: &str) -> String {
        fs::read_to_string(self.folder().join(path)).unwrap()
    }

    /// The names in the folder, sorted.
    pub(crate) fn files(&self) -> Vec<String> {
        let entries = fs::read_dir(self.folder()).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<_> = names.collect();
        names.sort();
        names
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        self.other_command(TOOLRACK, args)
    }

    pub(crate) fn other_command(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .args(args)
            .current_dir(self.folder())
            .env_clear()
            .env("HOME", self.folder().join("home"))
            .env("TOOLRACK_RUNTIME_DIR", self.1.path())
            .kill_on_drop(true);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub(crate) fn spawn(&self, args: &[&str]) -> Child {
        self.command(args).spawn().unwrap()
    }

    pub(crate) async fn run(&self, args: &[&str]) -> Finished {
        finish(self.spawn(args)).await
    }

    pub(crate) async fn run_with_input(&self, args: &[&str], input: impl AsRef<[u8]>) -> Finished {
        let mut child = self.spawn(args);
        child
            .stdin
            .take()
            .unwrap()
            .write_all(input.as_ref())
            .await
            .unwrap();
        finish(child).await
    }

    /// Starts `serve --http` on a free port, and reads the URL that it prints.
    pub(crate) async fn serve_http(&self, args: &[&str]) -> (Child, String) {
        listening(self.spawn(&[&["serve", "--http", "0"], args].concat())).await
    }
}

/// Reads the URL that a gateway prints.
pub(crate) async fn listening(mut child: Child) -> (Child, String) {
    let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    let mut seen = String::new();
    while let Some(line) = in_time(lines.next_line()).await.unwrap() {
        if let Some(url) = line.strip_prefix("listening on ") {
            return (child, url.to_owned());
        }
        seen += &line;
    }
    panic!("no address was printed: {seen}");
}

pub(crate) fn send(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id().unwrap().cast_signed()), signal).unwrap();
}

pub(crate) async fn finish(mut child: Child) -> Finished {
    drop(child.stdin.take());
    let output = in_time(child.wait_with_output()).await.unwrap();
    Finished {
        status: output.status.code().expect("a signal ended the command"),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

#[derive(Debug)]
pub(crate) struct Finished {
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Finished {
    #[track_caller]
    pub(crate) fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn says(self, part: &str) -> Self {
        assert!(self.stderr.contains(part), "no {part:?} in {self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// The code in the last line of stderr, under `--json`.
    #[track_caller]
    pub(crate) fn code(&self) -> String {
        let line: Value = serde_json::from_str(self.stderr.lines().last().unwrap()).unwrap();
        assert!(line["error"]["message"].is_string(), "{line}");
        line["error"]["code"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub(crate) fn tool_names(&self) -> Vec<String> {
        let listing = self.json();
        let tools = listing["tools"].as_array().unwrap().iter();
        tools
            .map(|tool| tool["name"].as_str().unwrap().to_owned())
            .collect()
    }
}

/// A request of the revision that needs no handshake.
pub(crate) fn request(method: &str, mut params: Value) -> String {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string() + "\n"
}

/// POSTs one call, and gives the status and the body.
pub(crate) async fn post_call(url: &str, host: &str, tool: &str) -> (u16, String) {
    let (status, _, body) = post_call_with(url, &format!("host: {host}"), tool).await;
    (status, body)
}

/// POSTs one call with these header lines, and gives the status, the headers and the body.
pub(crate) async fn post_call_with(url: &str, headers: &str, tool: &str) -> (u16, String, String) {
    post(url, headers, tool, json!({"name": tool})).await
}

/// POSTs one call with these arguments, and gives the reply.
pub(crate) async fn post_call_with_arguments(url: &str, tool: &str, arguments: Value) -> Value {
    let params = json!({"name": tool, "arguments": arguments});
    serde_json::from_str(&post(url, "host: localhost", tool, params).await.2).unwrap()
}

async fn post(url: &str, headers: &str, tool: &str, params: Value) -> (u16, String, String) {
    let body = request("tools/call", params);
    // HTTP/1.0 gets an answer that is not chunked.
    let request = format!(
        "POST /mcp HTTP/1.0\r\n{headers}\r\ncontent-type: application/json\r\n\
         accept: application/json, text/event-stream\r\nmcp-protocol-version: 2026-07-28\r\n\
         mcp-method: tools/call\r\nmcp-name: {tool}\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    exchange(url, &request).await
}

/// Sends `request` as it is to the server of `url`.
pub(crate) async fn exchange(url: &str, request: &str) -> (u16, String, String) {
    use tokio::io::AsyncReadExt;
    let address = url.trim_start_matches("http://").trim_end_matches("/mcp");
    let mut stream = tokio::net::TcpStream::connect(address).await.unwrap();
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut response = String::new();
    in_time(stream.read_to_string(&mut response)).await.unwrap();
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    (
        head.split(' ').nth(1).unwrap().parse().unwrap(),
        head.to_owned(),
        body.to_owned(),
    )
}
