//! The sandbox on Linux, in three parts.
//!
//! - Landlock says which files can be opened, and seccomp which sockets.
//! - Landlock cannot take a file out of a granted folder, and does not see a change of mode. So
//!   namespaces cover the denied paths, make the rest read-only, and hide other processes.
//! - Some systems allow no user namespaces. There a sandbox that needs no cover starts without
//!   them, and seccomp refuses every change of mode.

mod covers;
mod filter;
mod grants;
mod installation;
mod launchers;
mod namespaces;
mod trail;

use std::ffi::OsString;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use landlock::RulesetCreated;
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};
use tokio::process::Command;

use self::covers::Covers;
use self::grants::Grants;
use self::launchers::Launcher;
pub(crate) use self::launchers::is_launcher;
use self::namespaces::Namespaces;
use super::Sandbox;

const HOW_TO_FIND: &str = "; it is sandboxed, and may lack a path or the network: `strace -f -Z -e \
    trace=file,network toolrack check` shows each refusal as EACCES or EROFS";
const HOW_TO_DOWNLOAD: &str =
    "; it runs offline, so fetch its package with `toolrack check --download`";
const NO_MODES: &str = "; without user namespaces, it can change no file's mode, owner or times";
const HOW_TO_ALLOW: &str = "or allow user namespaces, which Ubuntu's AppArmor and Docker's seccomp \
    profile withhold";

/// What lasts as long as a sandboxed process.
pub(crate) struct Confined {
    /// Follows the news of its failure.
    pub(crate) advice: String,
    _temporary_folder: tempfile::TempDir,
}

/// What is about to be run.
struct Launch<'a> {
    command: &'a std::process::Command,
    program: PathBuf,
    cwd: PathBuf,
    home: PathBuf,
}

/// What the new process does before it becomes the server.
struct Entry {
    namespaces: Option<Namespaces>,
    ruleset: Option<RulesetCreated>,
    filter: seccompiler::BpfProgram,
}

/// Which step of an [`Entry`] failed. Only a number gets back to us, so the step is added to the
/// system's.
#[derive(Clone, Copy)]
enum Step {
    Isolating = 1 << 16,
    Covering = 2 << 16,
    Restricting = 3 << 16,
}

/// Starts `command` by `start`, in `sandbox`. It may take two attempts.
pub(crate) fn spawn<T>(
    sandbox: &Sandbox,
    server: &str,
    command: impl Fn() -> Command,
    start: impl Fn(Command) -> io::Result<T>,
) -> io::Result<(T, Confined)> {
    let pattern = command();
    let launch = Launch::of(pattern.as_std())?;
    let launcher = Launcher::of(&launch, server, sandbox.is_download)?;
    let is_download = sandbox.is_download && launcher.is_some();
    let has_network = sandbox.network || is_download;
    let folder = tempfile::Builder::new()
        .prefix("toolrack-sandbox-")
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir()?;
    let mut grants = Grants::new(sandbox, &launch, launcher.as_ref())?;
    if is_download {
        grants.withhold_users_files(sandbox);
    }
    grants.add_own(launcher.iter().map(|it| &*it.cache).chain([folder.path()]));
    tracing::debug!(server, "its sandbox grants {grants:?}");
    let covers = Covers::plan(&sandbox.denied, &grants)?;

    let attempt = |namespaces: Option<Namespaces>| {
        let (mut command, is_isolated) = (command(), namespaces.is_some());
        // Installing a package sets modes.
        let sets_modes = is_isolated || is_download;
        let mut advice = HOW_TO_FIND.to_owned() + if sets_modes { "" } else { NO_MODES };
        command.env("TMPDIR", folder.path());
        if let Some(launcher) = &launcher {
            let is_offline = !(has_network && sets_modes);
            launcher.set_up(&mut command, is_offline);
            advice.insert_str(0, if is_offline { HOW_TO_DOWNLOAD } else { "" });
        }
        // Git gives up at settings that it cannot read.
        if !grants.reaches(&trail::follow(&launch.home.join(".gitconfig")).end)
            && launch.variable("GIT_CONFIG_GLOBAL").is_none()
        {
            command.env("GIT_CONFIG_GLOBAL", "/dev/null");
        }
        let entry = Entry {
            ruleset: Some(grants.ruleset(is_isolated)?),
            filter: filter::program(has_network, sets_modes).map_err(io::Error::other)?,
            namespaces,
        };
        entry.before_exec(&mut command);
        start(command).map(|child| (child, advice))
    };
    let covered = covers.first().map(Path::to_owned);
    let mut started = attempt(Some(Namespaces::new(
        &launch.cwd,
        folder.path(),
        &grants,
        covers,
    )?));
    if let Some(cause) = Step::Isolating.cause(&started) {
        if let Some(path) = covered {
            return Err(io::Error::other(format!(
                "its sandbox needs user namespaces to keep it from {path:?}, and this system \
                 refuses them ({cause}); grant only paths that do not hold that, {HOW_TO_ALLOW}"
            )));
        }
        started = attempt(None);
    }
    let failures = [
        (Step::Covering, "cover the paths that it denies"),
        (Step::Restricting, "use Landlock and seccomp"),
    ];
    for (step, deed) in failures {
        if let Some(cause) = step.cause(&started) {
            return Err(io::Error::other(format!(
                "its sandbox cannot {deed}: {cause}"
            )));
        }
    }
    let (child, advice) = started?;
    let confined = Confined {
        advice,
        _temporary_folder: folder,
    };
    Ok((child, confined))
}

impl<'a> Launch<'a> {
    fn of(command: &'a std::process::Command) -> io::Result<Self> {
        let cwd = command.get_current_dir().unwrap_or(".".as_ref());
        let mut launch = Self {
            program: std::path::absolute(command.get_program())?,
            cwd: cwd.canonicalize()?,
            home: PathBuf::new(),
            command,
        };
        let home = launch.variable("HOME").map(PathBuf::from);
        let home = home.or_else(std::env::home_dir).unwrap_or_default();
        launch.home = trail::follow(&launch.cwd.join(home)).end;
        Ok(launch)
    }

    fn variable(&self, name: &str) -> Option<OsString> {
        let own = self.command.get_envs().find(|(key, _)| *key == name);
        own.map_or_else(|| std::env::var_os(name), |(_, it)| it.map(Into::into))
    }

    fn find_program(&self, name: &str) -> Option<PathBuf> {
        which::which_in(name, self.variable("PATH"), &self.cwd).ok()
    }
}

impl Entry {
    #[expect(unsafe_code)]
    fn before_exec(mut self, command: &mut Command) {
        // SAFETY: this runs in a fork of a process with threads. All that it needs is prepared, so
        // it only makes system calls, and neither allocates nor takes a lock.
        unsafe { command.pre_exec(move || self.enter()) };
    }

    fn enter(&mut self) -> io::Result<()> {
        self.namespaces.iter().try_for_each(Namespaces::enter)?;
        self.restrict()
            .ok_or_else(|| Step::Restricting.failed(io::Error::last_os_error()))
    }

    fn restrict(&mut self) -> Option<()> {
        namespaces::close_inherited_files_at_exec().ok()?;
        let none = CapabilitySet::empty();
        let capabilities = CapabilitySets {
            effective: none,
            permitted: none,
            inheritable: none,
        };
        // Not even root gets these back, since the next step forbids new privileges.
        set_capabilities(None, capabilities).ok()?;
        grants::enforce(self.ruleset.take()?)?;
        seccompiler::apply_filter(&self.filter).ok()
    }
}

impl Step {
    fn failed(self, cause: impl Into<io::Error>) -> io::Error {
        io::Error::from_raw_os_error(self as i32 + cause.into().raw_os_error().unwrap_or(0))
    }

    /// What the system said, if `outcome` is a failure of this step.
    fn cause<T>(self, outcome: &io::Result<T>) -> Option<io::Error> {
        let code = outcome.as_ref().err()?.raw_os_error()? - self as i32;
        (0..1 << 16)
            .contains(&code)
            .then(|| io::Error::from_raw_os_error(code))
    }
}
