//! The process under test: `toolrack serve --http`.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::Write as _;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::Signal;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, ChildStderr, Command};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::folder::Folder;
use crate::issuer::Issuer;
use crate::procfs;
use crate::upstream::{GUARDED, TIMEOUT, Upstream};

/// The caller that has every server.
pub(crate) const TOOLS_KEY: &str = "soak-key-for-tools-0123456789abcdef";
/// The caller that runs the agent `clerk`.
pub(crate) const CLERK_KEY: &str = "soak-key-for-clerk-0123456789abcdef";

const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Gateway {
    child: Child,
    pub(crate) id: u32,
    /// Such as `127.0.0.1:8080`.
    pub(crate) address: String,
    pub(crate) log: watch::Receiver<Log>,
}

/// What the gateway's stderr has said so far.
#[derive(Default)]
pub(crate) struct Log {
    address: Option<String>,
    pub(crate) tasks: Option<u64>,
    pub(crate) panics: Vec<String>,
}

/// How the gateway took SIGTERM.
#[derive(Debug, Default)]
pub(crate) struct Exit {
    /// `None` if it did not exit by itself.
    pub(crate) code: Option<i32>,
    pub(crate) took: Duration,
}

pub(crate) fn config(
    folder: &Folder,
    upstreams: &[Upstream],
    issuer: &Issuer,
    vendor_url: &str,
) -> Result<String> {
    let names = json!(Vec::from_iter(upstreams.iter().map(|it| it.name)));
    let audit = json!(folder.audit());
    let mut config = format!(
        r#"[serve]
ag_ui = ["clerk"]
a2a = "clerk"
api_keys = [
    {{ key = "{TOOLS_KEY}", name = "tools", agent = "default" }},
    {{ key = "{CLERK_KEY}", name = "clerk", agent = "clerk" }},
]

[audit]
file = {audit}
arguments = true

[permissions]
deny = ["*__forbidden"]

[[permissions.rules]]
tool = "*__write"
effect = "deny"
when = {{ required = ["against_the_rule"] }}

[models.main]
provider = "openai"
model = "stand-in"
base_url = "{vendor_url}"

[agents.clerk]
model = "main"
permissions.allow = ["*__write"]
plugins.mcp_client.servers = {names}
"#
    );
    for upstream in upstreams {
        let source = match upstream.name {
            GUARDED => issuer.source(),
            _ => upstream.source()?,
        };
        let (name, seconds) = (upstream.name, TIMEOUT.as_secs());
        writeln!(config, "\n[servers.{name}]\n{source}")?;
        writeln!(config, "timeout = '{seconds}s'\nstartup_timeout = '10s'")?;
    }
    Ok(config)
}

impl Gateway {
    pub(crate) async fn start(folder: &Folder, config: &str) -> Result<Self> {
        fs::write(folder.path().join("toolrack.toml"), config)?;
        let mut child = Command::new(folder.toolrack())
            .args(["-vv", "serve", "--http", "127.0.0.1:0"])
            .current_dir(folder.path())
            // No proxy or trace exporter of this machine's may take part.
            .env_clear()
            // Memory grows with the number of threads, and the slack is the same on every machine.
            .env("TOKIO_WORKER_THREADS", "2")
            .stdin(Stdio::null())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let (sender, mut log) = watch::channel(Log::default());
        let file = File::create(folder.path().join("gateway.log"))?;
        let stderr = child.stderr.take().context("no stderr")?;
        tokio::spawn(follow(stderr, file, sender));
        let ready = timeout(PATIENCE, log.wait_for(|log| log.tasks.is_some())).await;
        let address = ready.ok().and_then(|log| log.ok()?.address.clone());
        Ok(Self {
            address: address.context("the gateway did not start; see gateway.log")?,
            id: child.id().context("the gateway has exited")?,
            child,
            log,
        })
    }

    pub(crate) async fn terminate(&mut self) -> Exit {
        let asked = Instant::now();
        procfs::send(self.id, Signal::TERM);
        let status = timeout(PATIENCE, self.child.wait()).await;
        Exit {
            code: status.ok().and_then(|status| status.ok()?.code()),
            took: asked.elapsed(),
        }
    }
}

async fn follow(stderr: ChildStderr, mut file: File, log: watch::Sender<Log>) {
    let mut lines = BufReader::new(stderr).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        let _ = file.write_all(format!("{line}\n").as_bytes());
        if let Some((_, tasks)) = line.split_once("tasks alive: ") {
            log.send_modify(|log| log.tasks = tasks.parse().ok());
        } else if let Some(url) = line.strip_prefix("listening on http://") {
            log.send_modify(|log| log.address = url.strip_suffix("/mcp").map(Into::into));
        } else if line.contains("panicked") {
            log.send_modify(|log| log.panics.push(line));
        }
    }
}
