//! The processes of one trial.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

/// This program, in another role.
pub(crate) fn role(name: &str) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(name);
    Ok(command)
}

/// A child with piped stdin and stdout, which is ended on drop. Every peer here exits when its
/// stdin closes, so the child's own children follow it.
pub(crate) struct Process(pub(crate) Child);

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> Result<Self> {
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let program = command.get_program().display();
        Ok(Self(
            child.with_context(|| format!("cannot start {program}"))?,
        ))
    }

    /// A line of `/proc/PID/status`, such as `VmHWM`, in megabytes.
    pub(crate) fn megabytes(&self, field: &str) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id()))
            .context("memory is read from /proc, which needs Linux")?;
        let line = status.lines().find_map(|line| line.strip_prefix(field));
        let kibibytes = line.and_then(|line| line.split_whitespace().nth(1)?.parse::<f64>().ok());
        Ok(kibibytes.with_context(|| format!("no {field}"))? * 1024.0 / 1e6)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // A child with a stdin of its own to watch gets a moment to end by itself.
        let patience = Duration::from_millis(if self.0.stdin.take().is_some() {
            0
        } else {
            500
        });
        let asked = Instant::now();
        while asked.elapsed() < patience && matches!(self.0.try_wait(), Ok(None)) {
            std::thread::sleep(Duration::from_millis(2));
        }
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The first URL that a server prints.
pub(crate) fn announced_url(output: Option<impl Read>) -> Result<String> {
    for line in BufReader::new(output.context("no pipe")?).lines() {
        if let Some(url) = line?.split(' ').find(|word| word.starts_with("http://")) {
            return Ok(url.to_owned());
        }
    }
    anyhow::bail!("the server ended without saying where it listens")
}
