//! The MCP servers behind the gateway: testkit mocks, each a process that logs to a file.

use std::fs;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use rustix::process::Signal;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpSocket;
use tokio::process::{Child, Command};
use toolrack_testkit::mcp::{Fault, HttpMode, MockServer, MockTool, Revision, Step};

use crate::folder::Folder;
use crate::procfs::{self, Process};

pub(crate) const LARGE_BYTES: usize = 256 << 10;
pub(crate) const PROGRESS_REPORTS: u32 = 3;
/// A write waits this long before and after its effect, so that a fault can land on either side.
pub(crate) const WRITE_PAUSE: Duration = Duration::from_millis(25);
/// The gateway's `timeout` for each server.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Upstream {
    pub(crate) name: &'static str,
    /// Calls that failed or were slow. It shows that a fault was felt.
    pub(crate) troubled: AtomicU64,
    /// Counts the starts and ends of faults, so it is odd during one.
    epoch: AtomicU64,
    program: PathBuf,
    spec: PathBuf,
    pub(crate) log: PathBuf,
    /// For HTTP. Bound but not listening, it keeps the port ours while the server is down.
    port: Option<TcpSocket>,
    child: Mutex<Option<Child>>,
}

/// The upstream that stands behind the issuer's guard.
pub(crate) const GUARDED: &str = "oauth2";

pub(crate) async fn start_all(folder: &Folder) -> Result<Vec<Upstream>> {
    let mock = || MockServer::new().tools(tools());
    // Closing its stdin does not end this one, so the gateway has to kill its process group.
    let stubborn = mock().fault(Fault::Wrapper).fault(Fault::Stubborn);
    let mut upstreams = Vec::new();
    for (name, is_http, server) in [
        ("stdio", false, mock()),
        ("stubborn", false, stubborn),
        ("sessions", true, mock().http(HttpMode::Sse)),
        ("stateless", true, mock().revisions([Revision::V2026_07_28])),
        ("legacy", true, mock().http(HttpMode::LegacySse)),
        (GUARDED, true, mock()),
    ] {
        let upstream = Upstream {
            name,
            troubled: AtomicU64::new(0),
            epoch: AtomicU64::new(0),
            program: folder.mock(),
            spec: folder.path().join(format!("{name}.json")),
            log: folder.path().join(format!("{name}.jsonl")),
            port: is_http.then(reserve_port).transpose()?,
            child: Mutex::default(),
        };
        fs::write(&upstream.spec, serde_json::to_vec(&server)?)?;
        upstream.start().await?;
        upstreams.push(upstream);
    }
    Ok(upstreams)
}

fn tools() -> [MockTool; 6] {
    let pause = Step::Sleep(WRITE_PAUSE);
    let progress = Step::Progress {
        count: PROGRESS_REPORTS,
        interval: Duration::from_millis(20),
    };
    [
        MockTool::new("echo", [Step::Echo]),
        MockTool::new("large", [Step::Large(LARGE_BYTES)]),
        MockTool::new("progress", [progress]),
        MockTool::new("hang", [Step::Hang]),
        MockTool::new("write", [pause.clone(), Step::Write, pause]),
        MockTool::new("forbidden", [Step::Write]),
    ]
}

fn reserve_port() -> Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    Ok(socket)
}

impl Upstream {
    fn arguments(&self) -> [String; 2] {
        [
            format!("--spec={}", self.spec.display()),
            format!("--log={}", self.log.display()),
        ]
    }

    pub(crate) fn is_stdio(&self) -> bool {
        self.port.is_none()
    }

    pub(crate) fn origin(&self) -> Result<String> {
        let port = self.port.as_ref().context("a stdio server has no URL")?;
        Ok(format!("http://{}", port.local_addr()?))
    }

    /// The keys of `[servers.NAME]` that say how to reach it directly.
    pub(crate) fn source(&self) -> Result<String> {
        if self.is_stdio() {
            let (command, args) = (json!(self.program), json!(self.arguments()));
            return Ok(format!("command = {command}\nargs = {args}"));
        }
        let origin = self.origin()?;
        Ok(match self.name {
            "legacy" => format!("url = '{origin}/sse'\ntransport = 'sse'"),
            "stateless" => format!("url = '{origin}/mcp'\nprotocol = '2026-07-28'"),
            _ => format!("url = '{origin}/mcp'"),
        })
    }

    /// Starts an HTTP server. Starting a stdio server is the gateway's job.
    pub(crate) async fn start(&self) -> Result<()> {
        let Some(port) = &self.port else {
            return Ok(());
        };
        let mut child = Command::new(&self.program)
            .args(self.arguments())
            .arg(format!("--http={}", port.local_addr()?.port()))
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let mut lines = BufReader::new(child.stdout.take().context("no stdout")?).lines();
        let url = tokio::time::timeout(Duration::from_secs(60), lines.next_line()).await;
        url??.with_context(|| format!("the mock `{}` did not start", self.name))?;
        *self.child.lock() = Some(child);
        Ok(())
    }

    /// Fails if an HTTP server has ended, which is no fault of the gateway's.
    pub(crate) fn check_alive(&self) -> Result<()> {
        if let Some(child) = self.child.lock().as_mut()
            && let Some(status) = child.try_wait()?
        {
            bail!("the mock `{}` ended unasked ({status})", self.name);
        }
        Ok(())
    }

    pub(crate) fn is(&self, process: &Process) -> bool {
        process.command.contains(&self.arguments()[0])
    }

    /// Signals the server, and not its wrapper. Returns whether any process got the signal.
    pub(crate) fn signal(&self, signal: Signal) -> bool {
        let mut own = procfs::processes();
        own.retain(|process| {
            self.is(process)
                && process
                    .command
                    .first()
                    .is_some_and(|it| self.program == *it)
        });
        let is_wrapper = |process: &Process| own.iter().any(|other| other.parent == process.id);
        let servers = own.iter().filter(|process| !is_wrapper(process));
        servers.filter(|process| process.signal(signal)).count() > 0
    }

    /// Marks the start of a fault, or the recovery from it.
    pub(crate) fn next_epoch(&self) {
        self.epoch.fetch_add(1, Relaxed);
    }

    pub(crate) fn epoch(&self) -> u64 {
        self.epoch.load(Relaxed)
    }

    pub(crate) fn was_calm_since(&self, epoch: u64) -> bool {
        epoch.is_multiple_of(2) && self.epoch() == epoch
    }
}
