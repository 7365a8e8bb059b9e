//! Running programs with a deadline, and ending them when a test ends.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde::Serialize;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::mpsc;
use tokio::time::timeout;

/// For anything that ought to take seconds, on a machine that may be busy.
pub(crate) const DEADLINE: Duration = Duration::from_secs(180);

/// It serialises as a stdio server does in `toolrack.toml` and for the TypeScript client.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct CommandLine {
    pub(crate) command: String,
    pub(crate) args: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    env: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cwd: Option<PathBuf>,
}

impl CommandLine {
    pub(crate) fn new(program: impl AsRef<OsStr>) -> Self {
        Self {
            command: program.as_ref().to_str().unwrap().into(),
            args: Vec::new(),
            env: BTreeMap::new(),
            cwd: None,
        }
    }

    pub(crate) fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.args.push(argument.as_ref().to_str().unwrap().into());
        self
    }

    pub(crate) fn args(self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        arguments.into_iter().fold(self, Self::arg)
    }

    pub(crate) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        let value = value.as_ref().to_str().unwrap();
        self.env.insert(name.into(), value.into());
        self
    }

    pub(crate) fn cwd(mut self, folder: &Path) -> Self {
        self.cwd = Some(folder.into());
        self
    }

    pub(crate) async fn run(&self) -> Finished {
        let output = timeout(DEADLINE, self.spawn().wait_with_output()).await;
        let output = output
            .unwrap_or_else(|_| panic!("{self:?} did not end"))
            .unwrap();
        Finished {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }

    pub(crate) fn spawn(&self) -> Child {
        Command::new(&self.command)
            .args(&self.args)
            .envs(&self.env)
            .current_dir(self.cwd.as_deref().unwrap_or(Path::new(".")))
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {self:?}: {error}"))
    }
}

#[derive(Debug)]
pub(crate) struct Finished {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Finished {
    /// What the program printed, given that it succeeded.
    #[track_caller]
    pub(crate) fn text(&self) -> &str {
        assert_eq!(self.code, Some(0), "{}\n{}", self.stdout, self.stderr);
        &self.stdout
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(self.text()).expect("stdout is JSON")
    }
}

/// A server that runs until this is dropped. What it prints joins the test's own output.
pub(crate) struct Listening {
    pub(crate) url: String,
    child: Child,
}

impl Listening {
    /// Waits for the line, on stdout or stderr, in which `find_url` finds where it listens.
    pub(crate) async fn start(
        server: &CommandLine,
        find_url: impl Fn(&str) -> Option<String>,
    ) -> Self {
        let mut child = server.spawn();
        let (sender, mut lines) = mpsc::channel(1);
        tokio::spawn(relay(child.stdout.take().unwrap(), sender.clone()));
        tokio::spawn(relay(child.stderr.take().unwrap(), sender));

        let announced = async {
            loop {
                if let Some(url) = find_url(&lines.recv().await?) {
                    return Some(url);
                }
            }
        };
        let url = timeout(DEADLINE, announced).await.ok().flatten();
        Self {
            url: url.unwrap_or_else(|| panic!("{server:?} did not say where it listens")),
            child,
        }
    }

    /// Asks it to end, and waits until it has.
    pub(crate) async fn stop(mut self) {
        let id = self.child.id().unwrap().cast_signed();
        kill_process(Pid::from_raw(id).unwrap(), Signal::TERM).unwrap();
        timeout(DEADLINE, self.child.wait()).await.unwrap().unwrap();
    }

    /// Unlike dropping it, this waits until it has gone.
    pub(crate) async fn kill(mut self) {
        self.child.kill().await.unwrap();
    }
}

async fn relay(pipe: impl AsyncRead + Unpin, sender: mpsc::Sender<String>) {
    let mut lines = BufReader::new(pipe).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        eprintln!("server: {line}");
        // Once the URL is known nobody receives, and this only keeps the pipe empty.
        let _ = sender.send(line).await;
    }
}
