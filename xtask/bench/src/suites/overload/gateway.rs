//! A gateway with two keys and little room, and callers that open a connection for each request.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tempfile::TempDir;

use super::cases::Case;
use crate::peers::gateway::PREFIX;
use crate::process::{Process, announced_url};

pub(super) const BYSTANDER: &str = "the-key-of-the-bystander";
const CULPRIT: &str = "the-key-of-the-culprit";

/// 1 GB of data, in KiB, and the soft limit on open files that most systems give.
const CAPPED: &str = r#"ulimit -d 976562 && ulimit -Sn 1024 && exec "$0" serve --http 0"#;

/// A gateway that takes longer has stopped answering.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Gateway {
    pub(super) process: Process,
    address: SocketAddr,
    /// The audit pipe's reader, which never reads.
    _stalled: Option<File>,
    _folder: TempDir,
}

pub(super) struct Caller {
    address: SocketAddr,
    key: &'static str,
}

impl Gateway {
    pub(super) fn start(program: &Path, case: &Case) -> Result<Self> {
        let folder = TempDir::new()?;
        let (upstream, tools) = (json!(std::env::current_exe()?), case.tools);
        let mut config = format!(
            "[servers.up0]\ncommand = {upstream}\nargs = ['upstream', '--tools', '{tools}']\n\
             [serve]\napi_keys = [{{ key = '{BYSTANDER}' }}, {{ key = '{CULPRIT}' }}]\n{}\n",
            (case.config)()
        );
        let mut stalled = None;
        if case.stalls_audit {
            config += "[audit]\nfile = 'audit'\narguments = true\n[limits]\naudit_timeout = '1s'";
            let pipe = folder.path().join("audit");
            ensure!(Command::new("mkfifo").arg(&pipe).status()?.success());
            stalled = Some(File::options().read(true).write(true).open(pipe)?);
        }
        fs::write(folder.path().join("toolrack.toml"), config)?;

        let mut command = Command::new("sh");
        command.args(["-c", CAPPED]).arg(program.canonicalize()?);
        let mut process = Process::spawn(command.current_dir(&folder).stderr(Stdio::piped()))?;
        let url = announced_url(process.0.stderr.as_mut())?;
        let mut log = process.0.stderr.take().context("no pipe")?;
        std::thread::spawn(move || io::copy(&mut log, &mut io::sink()));
        Ok(Self {
            process,
            address: url.split('/').nth(2).context("no address")?.parse()?,
            _stalled: stalled,
            _folder: folder,
        })
    }

    pub(super) fn caller(&self, key: &'static str) -> Caller {
        let address = self.address;
        Caller { address, key }
    }

    pub(super) fn culprit(&self) -> Caller {
        self.caller(CULPRIT)
    }
}

impl Caller {
    /// Opens a connection, and sends `bytes` on it.
    pub(super) fn open(&self, bytes: &str) -> Result<TcpStream> {
        let mut stream = TcpStream::connect_timeout(&self.address, PATIENCE)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        stream.write_all(bytes.as_bytes())?;
        Ok(stream)
    }

    /// Sends a request, and leaves its answer unread. HTTP/1.0 gets one that is not chunked.
    pub(super) fn request(&self, method: &str, params: &str) -> Result<TcpStream> {
        let body = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{params}}}"#);
        self.open(&format!(
            "POST /mcp HTTP/1.0\r\nhost: localhost\r\nauthorization: Bearer {}\r\n\
             content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            self.key,
            body.len()
        ))
    }

    pub(super) fn call(&self, tool: &str, arguments: &str) -> Result<TcpStream> {
        let params = format!(r#"{{"name":"{PREFIX}{tool}","arguments":{arguments}}}"#);
        self.request("tools/call", &params)
    }

    pub(super) fn ask(&self, tool: &str, arguments: &str) -> Result<String> {
        answer(self.call(tool, arguments)?)
    }

    pub(super) fn probe(&self) -> Result<()> {
        let stream = self.open("GET /healthz HTTP/1.0\r\n\r\n");
        stream
            .and_then(|stream| expect(stream, "200 OK"))
            .context("/healthz")
    }
}

pub(super) fn answer(mut stream: TcpStream) -> Result<String> {
    let mut text = String::new();
    stream.read_to_string(&mut text).context("no answer")?;
    Ok(text)
}

/// Reads an answer, which must hold `part`.
pub(super) fn expect(stream: TcpStream, part: &str) -> Result<()> {
    let text = answer(stream)?;
    ensure!(text.contains(part), "no {part:?} in: {text:.400}");
    Ok(())
}
