//! The test's side of a server in another process.

use std::{
    io::{self, Write},
    process::{Command, Stdio},
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use tempfile::{NamedTempFile, TempDir};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Child,
};

use super::{Launcher, launcher::utf8};
use crate::mcp::{MockServer, MockTool, Record};

const SPEC: &str = "server.json";
const LOG: &str = "log.jsonl";
const START_PATIENCE: Duration = Duration::from_secs(60);

/// A command that runs a mock server over stdio, as often as it is spawned.
///
/// All its runs append to one [`Record`], which survives SIGKILL. Keep it for as long as the test
/// runs: when the last clone is dropped its files go, and any server that is left ends itself.
///
/// ```no_run
/// use toolrack_testkit::mcp::MockServer;
///
/// toolrack_testkit::mock_launcher!(LAUNCHER);
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> std::io::Result<()> {
/// let mock = MockServer::new().program(&LAUNCHER)?;
/// let mut process = mock.spawn_http().await?;
/// process.restart().await?; // SIGKILL, then the same URL again
/// assert_eq!(mock.record().seen().starts().len(), 2);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use = "its files are removed when it is dropped"]
pub struct MockProgram {
    program: String,
    args: Vec<String>,
    record: Record,
    files: Arc<Files>,
}

#[derive(Debug)]
struct Files {
    directory: TempDir,
    server: Mutex<MockServer>,
}

impl MockProgram {
    pub(in crate::mcp) fn new(server: MockServer, launcher: &Launcher) -> io::Result<Self> {
        let (program, mut args) = launcher.command()?;
        let directory = TempDir::with_prefix("toolrack-mock-")?;
        let (spec, log) = (directory.path().join(SPEC), directory.path().join(LOG));
        args.extend([
            format!("--spec={}", utf8(&spec)?),
            format!("--log={}", utf8(&log)?),
        ]);
        let files = Arc::new(Files {
            directory,
            server: Mutex::new(server),
        });
        files.update(|_| {})?;
        Ok(Self {
            program,
            args,
            record: Record::from_log(log),
            files,
        })
    }

    /// The program to spawn. It needs no environment and no particular directory.
    pub fn program(&self) -> &str {
        &self.program
    }

    /// The arguments to spawn it with.
    pub fn args(&self) -> &[String] {
        &self.args
    }

    /// The program with its arguments.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.args);
        command
    }

    /// What all its runs have seen. Read it before the program is dropped.
    pub fn record(&self) -> Record {
        self.record.clone()
    }

    /// Replaces the tool list, as [`reconfigure`](Self::reconfigure) does.
    ///
    /// # Errors
    ///
    /// If the description cannot be written.
    pub fn set_tools(&self, tools: impl IntoIterator<Item = MockTool>) -> io::Result<()> {
        self.files
            .update(|server| server.tools = tools.into_iter().collect())
    }

    /// Replaces the whole description. Later runs start with it. A running server takes it a
    /// moment later, records [`Event::Reconfigured`](crate::mcp::Event::Reconfigured), and tells
    /// listening clients if the tools differ.
    ///
    /// # Errors
    ///
    /// If the description cannot be written.
    pub fn reconfigure(&self, server: MockServer) -> io::Result<()> {
        self.files.update(|old| *old = server)
    }

    /// Runs the server over HTTP on a free loopback port, and waits until it listens.
    ///
    /// # Errors
    ///
    /// If it cannot be spawned, or does not come to listen.
    pub async fn spawn_http(&self) -> io::Result<MockProcess> {
        let (child, url) = self.spawn_on(0).await?;
        let port = url.parse::<http::Uri>().ok().and_then(|uri| uri.port_u16());
        let port = port.ok_or_else(|| io::Error::other(format!("expected a URL, got {url:?}")))?;
        Ok(MockProcess {
            program: self.clone(),
            child,
            url,
            port,
        })
    }

    async fn spawn_on(&self, port: u16) -> io::Result<(Child, String)> {
        let mut child = tokio::process::Command::from(self.command())
            .arg(format!("--http={port}"))
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| {
                io::Error::new(
                    error.kind(),
                    format!("cannot spawn {}: {error}", self.program),
                )
            })?;
        let stdout = child
            .stdout
            .take()
            .ok_or_else(|| io::Error::other("no stdout"))?;
        match tokio::time::timeout(START_PATIENCE, BufReader::new(stdout).lines().next_line()).await
        {
            Ok(Ok(Some(url))) => Ok((child, url)),
            _ => Err(io::Error::other(
                "the mock server printed no URL; see its stderr",
            )),
        }
    }
}

impl Files {
    fn update(&self, change: impl FnOnce(&mut MockServer)) -> io::Result<()> {
        let mut server = self.server.lock();
        change(&mut server);
        let mut file = NamedTempFile::new_in(self.directory.path())?;
        file.write_all(&serde_json::to_vec(&*server)?)?;
        // The file system's own clock is too coarse to tell two quick changes apart.
        file.as_file().set_modified(SystemTime::now())?;
        file.persist(self.directory.path().join(SPEC))?;
        Ok(())
    }
}

/// A mock server that serves HTTP from a child process. Dropping it kills the process.
#[derive(Debug)]
#[must_use = "the process is killed when this is dropped"]
pub struct MockProcess {
    program: MockProgram,
    child: Child,
    url: String,
    port: u16,
}

impl MockProcess {
    /// The server's URL, which a restart keeps.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Ends the process with SIGKILL, if it still runs, and waits until it is gone.
    ///
    /// # Errors
    ///
    /// If the system refuses.
    pub async fn kill(&mut self) -> io::Result<()> {
        match self.child.try_wait()? {
            Some(_) => Ok(()),
            None => self.child.kill().await,
        }
    }

    /// Kills the process if it still runs, and starts another on the same port.
    ///
    /// # Errors
    ///
    /// If it cannot be spawned, or something else has taken the port.
    pub async fn restart(&mut self) -> io::Result<()> {
        self.kill().await?;
        (self.child, self.url) = self.program.spawn_on(self.port).await?;
        Ok(())
    }
}
