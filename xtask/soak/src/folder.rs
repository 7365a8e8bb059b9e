//! The files of one run, and the processes that were started from them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result};
use rustix::process::Signal;
use tokio::process::Command;

use crate::procfs::{self, Process};

/// Dropping it kills what is left of the run and keeps the logs.
pub(crate) struct Folder(PathBuf);

impl Folder {
    /// The programs are copied, so that a rebuild cannot change them under the run, and so that
    /// their path marks the run's processes, even orphans.
    pub(crate) fn create(parent: &Path, toolrack: &Path, mock: &Path) -> Result<Self> {
        fs::create_dir_all(parent)?;
        let path = tempfile::TempDir::with_prefix_in("run-", parent.canonicalize()?)?;
        let folder = Self(path.keep());
        for (from, to) in [(toolrack, folder.toolrack()), (mock, folder.mock())] {
            fs::copy(from, to).with_context(|| format!("cannot copy {}", from.display()))?;
        }
        Ok(folder)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    /// A `toolrack` command that keeps all its state in this folder.
    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(self.toolrack());
        command
            .args(arguments)
            .current_dir(&self.0)
            // No proxy or trace exporter of this machine's may take part.
            .env_clear()
            .env("HOME", &self.0)
            // The folder's own path may be too long for a socket.
            .env("TOOLRACK_RUNTIME_DIR", "/proc/self/cwd")
            // Memory grows with the number of threads, and the slack is the same on every machine.
            .env("TOKIO_WORKER_THREADS", "2")
            .stdin(Stdio::null())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        command
    }

    fn toolrack(&self) -> PathBuf {
        self.0.join("toolrack")
    }

    pub(crate) fn mock(&self) -> PathBuf {
        self.0.join("mock-server")
    }

    pub(crate) fn audit(&self) -> PathBuf {
        self.0.join("audit.jsonl")
    }

    /// The living processes that run one of this folder's programs.
    pub(crate) fn processes(&self) -> Vec<Process> {
        let mut all = procfs::processes();
        all.retain(|process| process.runs_from(&self.0));
        all
    }

    pub(crate) fn remove(&self) -> Result<()> {
        Ok(fs::remove_dir_all(&self.0)?)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        for process in self.processes() {
            process.signal(Signal::KILL);
        }
        let _ = fs::remove_file(self.toolrack());
        let _ = fs::remove_file(self.mock());
    }
}
