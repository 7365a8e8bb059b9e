//! The background process of `serve --shared`: how a client finds or starts it, and how it takes
//! its place.
//!
//! A client that finds no socket starts a process, with its own connection as that one's stdin. Of
//! several that start together, one gets the lock. The others exit, and their clients try again.

use std::fs::{File, OpenOptions};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::BufReader;
use tokio::net::UnixStream;
use tokio::time::{Instant, sleep};
use toolrack_core::{Error, ErrorKind, Result};

use super::company::Environment;
use super::sockets::{Bound, real_place};
use super::{Channel, Sockets};

const MAX_JOINS: u32 = 50;
const MAX_PROCESSES: u8 = 64;
const PAUSE: Duration = Duration::from_millis(20);
/// How long the last process may take to stop its servers.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(90);

pub(crate) type Stream = BufReader<UnixStream>;

#[derive(Serialize, Deserialize)]
pub(crate) struct Hello {
    pub(crate) agent: String,
    pub(crate) environment: Environment,
    /// The same for each process that this client joins, so that none forgets its earlier calls.
    pub(crate) conversation: String,
}

/// What a client is told once it has joined.
#[derive(Serialize, Deserialize)]
pub(crate) struct Welcome {
    pub(crate) pid: u32,
    pub(crate) log: String,
    pub(crate) awaits_reload: bool,
}

/// How a client reaches the process.
pub(crate) struct Door {
    sockets: Sockets,
    hello: Hello,
    program: PathBuf,
    config: PathBuf,
    verbosity: u8,
}

impl Door {
    pub(crate) fn to(config: &Path, agent: &str, verbosity: u8) -> Result<Self> {
        let (agent, environment) = (agent.to_owned(), Environment::of_this_process());
        let conversation = uuid::Uuid::new_v4().to_string();
        Ok(Self {
            sockets: Sockets::of(config)?,
            hello: Hello {
                agent,
                environment,
                conversation,
            },
            program: std::env::current_exe()?,
            config: real_place(config)?,
            verbosity,
        })
    }

    /// A running process decides whether we [fit in](super::Company), by the config that it has
    /// loaded. So editing the file cannot lead a client past it.
    pub(crate) async fn join(&self) -> Result<(Stream, Welcome)> {
        let mut problem =
            format!("{MAX_PROCESSES} gateways of this config run for other variables");
        for _ in 0..MAX_JOINS {
            let mut free = None;
            for socket in (0..MAX_PROCESSES).map(|slot| self.sockets.shared(slot)) {
                let Ok(stream) = UnixStream::connect(&socket).await else {
                    free.get_or_insert(socket);
                    continue;
                };
                match self.knock(stream).await {
                    Some(Ok(None)) => {}
                    Some(Ok(Some(joined))) => return Ok(joined),
                    Some(Err(error)) => return Err(error),
                    None => _ = free.get_or_insert(socket),
                }
            }
            let Some(socket) = free else { break };
            let started = self.start(&socket).await;
            let stream = started.map_err(|it| it.context("starting the gateway"))?;
            if let Some(joined) = self.knock(stream).await.transpose()?.flatten() {
                return Ok(joined);
            }
            let log = log_beside(&socket);
            problem = format!("the gateway does not stay up; see {}", log.display());
            sleep(PAUSE).await;
        }
        Err(Error::new(ErrorKind::ServerUnavailable, problem))
    }

    /// `None` if the process has gone, and `Ok(None)` if it is for other variables.
    async fn knock(&self, stream: UnixStream) -> Option<Result<Option<(Stream, Welcome)>>> {
        let mut channel = Channel::new(stream)?;
        let answer = channel.ask::<Option<Welcome>>(&self.hello).await?;
        Some(answer.map(|welcome| Some((channel.0, welcome?))))
    }

    async fn start(&self, socket: &Path) -> Result<UnixStream> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        let mut command = tokio::process::Command::new(&self.program);
        command
            .arg("-c")
            .arg(&self.config)
            .args(std::iter::repeat_n("-v", self.verbosity.into()))
            .arg(format!("--agent={}", self.hello.agent))
            .args(["serve", "--background"])
            .arg(socket)
            .arg(DETACH)
            .current_dir(self.config.parent().unwrap_or(&self.config))
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(open_private(&log_beside(socket))?);
        command.status().await?;
        ours.set_nonblocking(true)?;
        Ok(UnixStream::from_std(ours)?)
    }
}

const DETACH: &str = "--detach";

/// Runs this command again as an orphan. Editors end a server with all its descendants.
pub(crate) fn detach() -> Result<()> {
    let args = std::env::args_os().skip(1).filter(|word| word != DETACH);
    let mut command = std::process::Command::new(std::env::current_exe()?);
    command.args(args).spawn()?;
    Ok(())
}

/// The right to be the process behind one socket.
pub(crate) struct Seat {
    socket: Option<Bound>,
    first: Option<Channel>,
    pub(crate) log: PathBuf,
    _lock: File,
}

impl Seat {
    /// `None` if another process serves `socket`.
    pub(crate) async fn take(socket: &Path) -> Result<Option<Self>> {
        let _ = rustix::process::setsid();
        let first = std::io::stdin().as_fd().try_clone_to_owned()?;
        rustix::stdio::dup2_stdin(File::open("/dev/null")?).map_err(std::io::Error::from)?;
        let first = std::os::unix::net::UnixStream::from(first);
        first.set_nonblocking(true)?;

        let (lock, began) = (
            open_private(&socket.with_extension("lock"))?,
            Instant::now(),
        );
        while lock.try_lock().is_err() {
            if UnixStream::connect(socket).await.is_ok() || began.elapsed() > HANDOVER_TIMEOUT {
                return Ok(None);
            }
            sleep(PAUSE).await;
        }
        let log = log_beside(socket);
        open_private(&log)?.set_len(0)?;
        Ok(Some(Self {
            socket: Some(Bound::at(socket)?),
            first: Channel::new(UnixStream::from_std(first)?),
            log,
            _lock: lock,
        }))
    }

    pub(crate) async fn next_client(&mut self) -> Newcomer {
        match (self.first.take(), &self.socket) {
            (Some(first), _) => Newcomer(first),
            (None, Some(socket)) => Newcomer(socket.accept().await),
            (None, None) => std::future::pending().await,
        }
    }

    /// Later clients start another process, which waits for this one to end.
    pub(crate) fn close(&mut self) {
        self.socket = None;
    }

    /// Tells the client that started this process why that has failed.
    pub(crate) async fn report(&mut self, error: &Error) {
        if let Some(first) = self.first.take() {
            Newcomer(first)
                .greet(|_| async { Err::<Option<((), _)>, _>(error.clone()) })
                .await;
        }
    }
}

/// A connection that has yet to say which agent it is.
pub(crate) struct Newcomer(Channel);

impl Newcomer {
    /// `admit` gives what the client gets and its welcome, unless it needs another process.
    pub(crate) async fn greet<T, F: Future<Output = Result<Option<(T, Welcome)>>>>(
        mut self,
        admit: impl FnOnce(Hello) -> F,
    ) -> Option<(T, Stream)> {
        let hello = self.0.request().await?.ok()?;
        let (admitted, welcome) = match admit(hello).await.map(Option::unzip) {
            Ok((admitted, welcome)) => (admitted, Ok(welcome)),
            Err(error) => (None, Err(error)),
        };
        self.0.answer(welcome).await?;
        Some((admitted?, self.0.0))
    }
}

fn log_beside(socket: &Path) -> PathBuf {
    socket.with_extension("log")
}

fn open_private(path: &Path) -> std::io::Result<File> {
    OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)
}
