//! The MCP servers behind the gateway: testkit mocks, each a process that logs to a file.

use std::fs;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use rustix::process::Signal;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpSocket;
use tokio::process::{Child, Command};
use tokio::sync::Semaphore;
use toolrack_testkit::mcp::{Fault, HttpMode, MockServer, MockTool, Revision, Step};

use crate::folder::Folder;
use crate::issuer::{CLIENT_SECRET, Issuer};
use crate::procfs::{self, Process};

pub(crate) const LARGE_BYTES: usize = 256 << 10;
pub(crate) const PROGRESS_REPORTS: u32 = 3;
/// A write waits this long before and after its effect, so that a fault can land on either side.
pub(crate) const WRITE_PAUSE: Duration = Duration::from_millis(25);
/// The gateway's `timeout` for each server.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(2);
/// The `max_duration` of some servers, which ends a call whose question is left open.
pub(crate) const DEADLINE: Duration = Duration::from_secs(3);
/// How many of each server's tools the policy allows.
pub(crate) const TOOLS_ALLOWED: usize = 8;
/// How many requests of the mix a server may hold up. Further ones are not sent.
const MAX_IN_FLIGHT: usize = 128;

pub(crate) struct Upstream {
    pub(crate) name: &'static str,
    /// Calls that failed or were slow. It shows that a fault was felt.
    pub(crate) troubled: AtomicU64,
    pub(crate) faults: Spells,
    /// The times when it is out of the config, or its tokens have been ended.
    pub(crate) absences: Spells,
    pub(crate) room: Arc<Semaphore>,
    /// It guards the server, if that wants a token.
    pub(crate) issuer: Option<Arc<Issuer>>,
    program: PathBuf,
    spec: PathBuf,
    pub(crate) log: PathBuf,
    /// For HTTP. Bound but not listening, it keeps the port ours while the server is down.
    port: Option<TcpSocket>,
    child: Mutex<Option<Child>>,
}

/// Counts the starts and ends of spells, so it is odd during one.
#[derive(Default)]
pub(crate) struct Spells(AtomicU64);

impl Spells {
    pub(crate) async fn during<T>(&self, spell: impl Future<Output = T>) -> T {
        self.0.fetch_add(1, Relaxed);
        let outcome = spell.await;
        self.0.fetch_add(1, Relaxed);
        outcome
    }

    /// Gives a way to ask later whether a spell has overlapped the time since now.
    pub(crate) fn watch(&self) -> impl Fn() -> bool {
        let then = self.0.load(Relaxed);
        move || !then.is_multiple_of(2) || self.0.load(Relaxed) != then
    }
}

/// The upstream behind client credentials.
pub(crate) const OAUTH2: &str = "oauth2";
/// The upstream behind a browser log-in.
pub(crate) const LOGIN: &str = "login";

pub(crate) async fn start_all(folder: &Folder) -> Result<Vec<Upstream>> {
    let mock = || MockServer::new().tools(tools());
    // Closing its stdin does not end this one, so the gateway has to kill its process group.
    let stubborn = mock().fault(Fault::Wrapper).fault(Fault::Stubborn);
    let modern = || mock().revisions([Revision::V2026_07_28]);
    let mut upstreams = Vec::new();
    for (name, is_http, server) in [
        ("stdio", false, mock()),
        ("stubborn", false, stubborn),
        ("sessions", true, mock().http(HttpMode::Sse)),
        ("stateless", true, modern()),
        ("legacy", true, mock().http(HttpMode::LegacySse)),
        (OAUTH2, true, mock()),
        (LOGIN, true, modern()),
    ] {
        let mut upstream = Upstream {
            name,
            troubled: AtomicU64::new(0),
            faults: Spells::default(),
            absences: Spells::default(),
            room: Arc::new(Semaphore::new(MAX_IN_FLIGHT)),
            issuer: None,
            program: folder.mock(),
            spec: folder.path().join(format!("{name}.json")),
            log: folder.path().join(format!("{name}.jsonl")),
            port: is_http.then(reserve_port).transpose()?,
            child: Mutex::default(),
        };
        fs::write(&upstream.spec, serde_json::to_vec(&server)?)?;
        upstream.start().await?;
        if matches!(name, OAUTH2 | LOGIN) {
            upstream.issuer = Some(Issuer::guard(&upstream.origin()?).await?);
        }
        upstreams.push(upstream);
    }
    Ok(upstreams)
}

fn tools() -> [MockTool; TOOLS_ALLOWED + 1] {
    // It outlasts the half second that a mock gives its calls once its stdin is closed.
    let slow_write = [
        Step::Sleep(TIMEOUT / 20),
        Step::Write,
        Step::Sleep(TIMEOUT / 3),
    ];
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
        MockTool::new("edition", [Step::Echo]),
        MockTool::new("write", [pause.clone(), Step::Write, pause.clone()]),
        MockTool::new("slow_write", slow_write),
        MockTool::new("ask", [Step::Confirm, Step::Write, pause]),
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
    fn arguments(&self) -> [String; 3] {
        [
            format!("--spec={}", self.spec.display()),
            format!("--log={}", self.log.display()),
            "--only-writes".into(),
        ]
    }

    pub(crate) fn is_stdio(&self) -> bool {
        self.port.is_none()
    }

    /// Whether its questions say which call raised them. The gateway declines most others.
    pub(crate) fn names_its_calls(&self) -> bool {
        !self.is_stdio() && self.name != "legacy"
    }

    /// A deadline could hide a call that hangs, so each transport also has a server without one.
    pub(crate) fn has_deadline(&self) -> bool {
        matches!(self.name, "sessions" | "stateless")
    }

    pub(crate) fn issuer(&self) -> Result<&Issuer> {
        self.issuer.as_deref().context("the server has no issuer")
    }

    fn origin(&self) -> Result<String> {
        let port = self.port.as_ref().context("a stdio server has no URL")?;
        Ok(format!("http://{}", port.local_addr()?))
    }

    /// The keys of `[servers.NAME]`.
    pub(crate) fn settings(&self) -> Result<String> {
        let (source, seconds) = (self.source()?, TIMEOUT.as_secs());
        let mut keys = format!("{source}\ntimeout = '{seconds}s'\nstartup_timeout = '10s'");
        if self.has_deadline() {
            keys += &format!("\nmax_duration = '{}s'", DEADLINE.as_secs());
        }
        Ok(keys)
    }

    fn source(&self) -> Result<String> {
        if self.is_stdio() {
            let (command, args) = (json!(self.program), json!(self.arguments()));
            return Ok(format!("command = {command}\nargs = {args}"));
        }
        let origin = match &self.issuer {
            Some(issuer) => issuer.origin.clone(),
            None => self.origin()?,
        };
        Ok(match self.name {
            "legacy" => format!("url = '{origin}/sse'\ntransport = 'sse'"),
            "stateless" | LOGIN => format!("url = '{origin}/mcp'\nprotocol = '2026-07-28'"),
            OAUTH2 => format!(
                "url = '{origin}/mcp'\n\
                 oauth2 = {{ token_url = '{origin}/token', client_id = 'soak', \
                 client_secret = '{CLIENT_SECRET}', auth_method = 'post', timeout = '5s' }}"
            ),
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
}
