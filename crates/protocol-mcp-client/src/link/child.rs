//! A server's process, with everything that it starts in turn.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use process_wrap::tokio::{ChildWrapper, CommandWrap, KillOnDrop};
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use toolrack_core::{Error, ErrorKind, Result};

use super::stderr::StderrTail;
use crate::command_line;
use crate::sandbox::{self, Confined};
use crate::server::ProcessOptions;
use crate::settings::Settings;

/// What a program needs to find its interpreter, its files, its language and its certificates.
#[cfg(not(windows))]
const PASSED_ENV: &[&str] = &[
    "HOME",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "LOGNAME",
    "NODE_EXTRA_CA_CERTS",
    "PATH",
    "SHELL",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "TERM",
    "TMPDIR",
    "TZ",
    "USER",
];
#[cfg(windows)]
const PASSED_ENV: &[&str] = &[
    "APPDATA",
    "COMSPEC",
    "HOMEDRIVE",
    "HOMEPATH",
    "LOCALAPPDATA",
    "NODE_EXTRA_CA_CERTS",
    "PATH",
    "PATHEXT",
    "PROCESSOR_ARCHITECTURE",
    "PROGRAMFILES",
    "SYSTEMDRIVE",
    "SYSTEMROOT",
    "TEMP",
    "TMP",
    "USERNAME",
    "USERPROFILE",
];

/// How long a child gets at each step of being stopped.
#[derive(Clone, Copy)]
pub(super) enum Patience {
    /// For one that was working, and may have things to save.
    Full,
    /// For one that never got going, or whose owner is gone.
    Little,
}

/// A process group, or on Windows a job. Dropping it kills all of it.
pub(super) struct Child {
    group: Box<dyn ChildWrapper>,
    #[cfg(unix)]
    group_id: Option<rustix::process::Pid>,
    status: Option<ExitStatus>,
    pub(super) stderr: StderrTail,
    draining_stderr: Option<AbortOnDropHandle<()>>,
    killed: bool,
    _confined: Option<Confined>,
}

impl Child {
    pub(super) fn id(&self) -> Option<u32> {
        self.group.id()
    }

    pub(super) fn spawn(
        settings: &Arc<Settings>,
        program: &OsStr,
        options: &ProcessOptions,
    ) -> Result<(Self, ChildStdin, ChildStdout)> {
        let (program, args) = interpret(program, options, settings)?;
        let command = || command(&program, &args, options);
        let failed = |cause: &dyn std::fmt::Display| {
            unavailable(
                settings,
                format!("{program:?} could not be started: {cause}"),
            )
        };
        let started = match &options.sandbox {
            Some(sandbox) => sandbox::spawn(sandbox, &settings.name, command, start)
                .map(|(group, confined)| (group, Some(confined))),
            None => start(command()).map(|group| (group, None)),
        };
        let (mut group, confined) = started.map_err(|error| failed(&error))?;
        let pipes = (
            group.stdin().take(),
            group.stdout().take(),
            group.stderr().take(),
        );
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
            return Err(failed(&"it has no pipes"));
        };
        let advice = confined.as_ref().map_or("", |it| &it.advice);
        let (stderr, draining) = StderrTail::drain(settings, stderr, advice);
        let child = Self {
            #[cfg(unix)]
            group_id: group
                .id()
                .and_then(|id| rustix::process::Pid::from_raw(id.try_into().ok()?)),
            group,
            status: None,
            stderr,
            draining_stderr: Some(draining),
            killed: false,
            _confined: confined,
        };
        Ok((child, stdin, stdout))
    }

    /// Waits until the process that we started has ended, and reaps it.
    pub(super) async fn exited(&mut self) {
        if self.status.is_none() {
            self.status = self.group.inner_mut().wait().await.ok();
        }
    }

    /// Stops the group, whose stdin is closed: waits, sends TERM, waits, sends KILL.
    pub(super) async fn stop(&mut self, patience: Patience) {
        let (after_eof, after_term) = match patience {
            Patience::Full => (Duration::from_secs(2), Duration::from_secs(2)),
            Patience::Little => (Duration::from_millis(100), Duration::from_millis(500)),
        };
        let _ = timeout(after_eof, self.exited()).await;
        let _ = timeout(after_term, self.terminate()).await;
        self.kill().await;
    }

    #[cfg(unix)]
    async fn terminate(&mut self) {
        use rustix::process::{Signal, kill_process_group, test_kill_process_group};
        let Some(group) = self.group_id else { return };
        if kill_process_group(group, Signal::TERM).is_ok() {
            self.exited().await;
            while test_kill_process_group(group).is_ok() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        }
    }

    /// Windows has no request to stop that a console-less child would hear.
    #[cfg(not(unix))]
    async fn terminate(&mut self) {}

    /// Kills what is left of the group, and says what became of the server.
    pub(super) async fn kill(&mut self) -> String {
        let fate = match self.status {
            Some(status) => format!("the process ended with {status}"),
            None => "the process closed its pipes".to_owned(),
        };
        self.killed = true;
        let _ = self.group.start_kill();
        let _ = timeout(Duration::from_secs(5), self.exited()).await;
        if let Some(draining) = self.draining_stderr.take() {
            let _ = timeout(Duration::from_millis(200), draining).await;
        }
        fate + &self.stderr.clause()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if !self.killed {
            let _ = self.group.start_kill();
        }
    }
}

fn command(program: &Path, args: &[OsString], options: &ProcessOptions) -> Command {
    let mut command = Command::new(program);
    if !options.inherit_env {
        let passed = options.pass_env.iter().map(String::as_str);
        let names = PASSED_ENV.iter().copied().chain(passed);
        command.env_clear();
        command.envs(names.filter_map(|name| Some((name, std::env::var_os(name)?))));
    }
    command
        .args(args)
        .envs(options.env.iter().map(|(name, it)| (name, it.expose())))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    if let Some(cwd) = &options.cwd {
        command.current_dir(cwd);
    }
    command
}

fn start(command: Command) -> io::Result<Box<dyn ChildWrapper>> {
    let mut command = CommandWrap::from(command);
    command.wrap(KillOnDrop);
    #[cfg(unix)]
    command.wrap(process_wrap::tokio::ProcessGroup::leader());
    #[cfg(windows)]
    command.wrap(process_wrap::tokio::JobObject);
    command.spawn()
}

/// The program and arguments that `command` stands for. It is tried as a program first, since a
/// path may have spaces, and only then as a whole command line.
fn interpret(
    command: &OsStr,
    options: &ProcessOptions,
    settings: &Settings,
) -> Result<(PathBuf, Vec<OsString>)> {
    let not_found = match locate(command, options, settings) {
        Ok(program) => return Ok((program, options.args.clone())),
        Err(error) => error,
    };
    let is_file = options
        .cwd
        .clone()
        .unwrap_or_default()
        .join(command)
        .is_file();
    let Some(line) = command
        .to_str()
        .filter(|_| options.args.is_empty() && !is_file)
    else {
        return Err(not_found);
    };
    let Some(words) = command_line::split_command(line) else {
        let problem = "`command` names no program, and as a command line it has an open quote";
        return Err(unavailable(settings, problem.to_owned()));
    };
    match words.split_first() {
        // The error names only the first word, since the others may hold a secret.
        Some((program, args)) if program != line => {
            match locate(program.as_ref(), options, settings) {
                Ok(program) => Ok((program, args.iter().map(Into::into).collect())),
                Err(error) => {
                    Err(error.context("`command` names no program, so it was split into words"))
                }
            }
        }
        _ => Err(not_found),
    }
}

/// Finds `program` as the child's own shell would: on its `PATH`, or from its folder.
fn locate(program: &OsStr, options: &ProcessOptions, settings: &Settings) -> Result<PathBuf> {
    let is_path = |name: &str| name == "PATH" || cfg!(windows) && name.eq_ignore_ascii_case("path");
    let own_path = options.env.iter().rfind(|(name, _)| is_path(name));
    let path = own_path.map(|(_, path)| OsString::from(path.expose()));
    let path = path
        .or_else(|| std::env::var_os("PATH"))
        .unwrap_or_default();

    let cwd = std::path::absolute(options.cwd.as_deref().unwrap_or(".".as_ref()))?;
    if !cwd.is_dir() {
        return Err(unavailable(
            settings,
            format!("its `cwd`, {cwd:?}, is not a folder"),
        ));
    }
    which::which_in(program, Some(&path), &cwd).map_err(|_| {
        let as_path = cwd.join(program);
        let named = settings
            .redactor
            .redact(&format!("the command {program:?}"));
        let problem = if PathBuf::from(program).components().count() == 1 {
            format!("{named} was not found on the PATH, which is {path:?}")
        } else if as_path.is_file() {
            format!("{named} is not executable")
        } else {
            format!("{named} was not found from {cwd:?}")
        };
        Error::new(ErrorKind::ServerUnavailable, problem)
    })
}

fn unavailable(settings: &Settings, problem: String) -> Error {
    Error::new(
        ErrorKind::ServerUnavailable,
        settings.redactor.redact(&problem),
    )
}

/// How much of what we wrote to a dead child is still in the pipe, where nobody can read it now.
///
/// This is what lets a call that was written just as the server died be sent again.
#[cfg(target_os = "linux")]
pub(super) async fn unread_bytes(stdin: &ChildStdin) -> u64 {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    // Killed processes take a moment to let go of the pipe.
    for _ in 0..50 {
        let mut pipe = [PollFd::new(stdin, PollFlags::empty())];
        let polled = poll(&mut pipe, Some(&Timespec::default()));
        if polled.is_ok() && pipe[0].revents().contains(PollFlags::ERR) {
            return rustix::io::ioctl_fionread(stdin).unwrap_or(0);
        }
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    0
}

/// Elsewhere the writing end cannot ask, so all that was written counts as read.
#[cfg(not(target_os = "linux"))]
pub(super) async fn unread_bytes(_: &ChildStdin) -> u64 {
    0
}
