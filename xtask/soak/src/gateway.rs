//! The process under test: `toolrack serve --http`.

use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::Signal;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, ChildStderr};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::folder::Folder;
use crate::procfs;

/// How long a start, a stop or a command may take.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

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

impl Gateway {
    pub(crate) async fn start(folder: &Folder) -> Result<Self> {
        let arguments = ["-vv", "serve", "--http", "127.0.0.1:0"];
        let mut child = folder.command(&arguments).spawn()?;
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
        // These come with each call, or each client that leaves, and would fill the disk.
        if !line.starts_with("info: call to") && !line.starts_with("debug: a connection ended") {
            let _ = file.write_all(format!("{line}\n").as_bytes());
        }
        if let Some((_, tasks)) = line.split_once("tasks alive: ") {
            log.send_modify(|log| log.tasks = tasks.parse().ok());
        } else if let Some(url) = line.strip_prefix("listening on http://") {
            log.send_modify(|log| log.address = url.strip_suffix("/mcp").map(Into::into));
        } else if line.contains("panicked") {
            log.send_modify(|log| log.panics.push(line));
        }
    }
}
