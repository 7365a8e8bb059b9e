//! What Linux says about processes.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

#[derive(Debug)]
pub(crate) struct Process {
    pub(crate) id: u32,
    pub(crate) parent: u32,
    /// Empty for a zombie.
    pub(crate) command: Vec<String>,
}

impl Process {
    pub(crate) fn runs_from(&self, folder: &Path) -> bool {
        let program = self.command.first();
        program.is_some_and(|program| Path::new(program).starts_with(folder))
    }

    /// Whether the signal was delivered.
    pub(crate) fn signal(&self, signal: Signal) -> bool {
        send(self.id, signal)
    }
}

pub(crate) fn send(id: u32, signal: Signal) -> bool {
    let pid = i32::try_from(id).ok().and_then(Pid::from_raw);
    pid.is_some_and(|pid| kill_process(pid, signal).is_ok())
}

pub(crate) fn processes() -> Vec<Process> {
    let read = |entry: fs::DirEntry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
        // The name in brackets may hold anything. After it come the state and the parent.
        let parent = stat.rsplit_once(')')?.1.split_whitespace().nth(1)?;
        let command = fs::read_to_string(entry.path().join("cmdline")).ok()?;
        Some(Process {
            id,
            parent: parent.parse().ok()?,
            command: command.split_terminator('\0').map(Into::into).collect(),
        })
    };
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(read).collect()
}

/// The number on a line of `/proc/ID/status`, such as `VmRSS:`.
pub(crate) fn status(id: u32, field: &str) -> Result<u64> {
    let status = fs::read_to_string(format!("/proc/{id}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix(field));
    let number = line.and_then(|line| line.split_whitespace().next()?.parse().ok());
    number.with_context(|| format!("process {id} has no {field}"))
}

pub(crate) fn descriptors(id: u32) -> Result<u64> {
    Ok(fs::read_dir(format!("/proc/{id}/fd"))?.count() as u64)
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    #[cfg(target_os = "linux")]
    fn a_child_is_listed_until_it_is_reaped() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let id = child.id();
        let find = || processes().into_iter().find(|process| process.id == id);

        assert_eq!(find().unwrap().parent, std::process::id());
        assert_eq!(status(id, "Threads:").unwrap(), 1);
        assert!(find().unwrap().signal(Signal::KILL));
        assert!(find().is_some(), "a zombie counts");
        child.wait().unwrap();
        assert!(find().is_none());
    }
}
