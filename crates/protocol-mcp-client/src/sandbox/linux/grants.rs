//! The paths that a server may open, and Landlock's rules for them.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};

use super::launchers::{Launcher, is_registry_setting};
use super::trail::follow;
use super::{HOW_TO_ALLOW, Launch, installation};
use crate::Sandbox;

/// The newest that we use. It is the first to confine signals.
const LANDLOCK: ABI = ABI::V6;
/// In namespaces this is enough. It is the first that lets a file move between folders.
const LANDLOCK_WITH_NAMESPACES: ABI = ABI::V2;

const DEVICES: [&str; 5] = [
    "/dev/full",
    "/dev/null",
    "/dev/random",
    "/dev/urandom",
    "/dev/zero",
];

/// None has a link in it.
#[derive(Debug)]
pub(super) struct Grants {
    read: Vec<PathBuf>,
    pub(super) write: Vec<PathBuf>,
}

impl Grants {
    pub(super) fn new(
        sandbox: &Sandbox,
        launch: &Launch<'_>,
        launcher: Option<&Launcher>,
    ) -> io::Result<Self> {
        let write = Vec::from_iter(sandbox.write.iter().map(|path| follow(path).end));
        let denied = Vec::from_iter(
            sandbox
                .denied
                .iter()
                .map(|it| (follow(&it.path).end, it.is_hidden)),
        );
        let denial_of = |path: &Path, is_write: bool| {
            let mut denials = denied
                .iter()
                .filter(|(_, is_hidden)| *is_hidden || is_write);
            denials.find(|(denied, _)| path.starts_with(denied))
        };

        // A server could have made these links, to get more at its next start.
        let project = Some(&launch.cwd).filter(|cwd| !launch.home.starts_with(cwd));
        let mut read = Vec::new();
        for (key, paths) in [("read", &sandbox.read), ("write", &sandbox.write)] {
            for path in paths {
                let trail = follow(path);
                let problem = if let Some(link) = trail.link_out_of(write.iter().chain(project)) {
                    format!("a server could have made the link {link:?}; name its target instead")
                } else if let Some((denied, _)) = denial_of(&trail.end, key == "write") {
                    format!("{denied:?} is kept from it")
                } else if !trail.end.exists() {
                    if key == "read" {
                        tracing::warn!("a sandbox may `read` {path:?}, which does not exist");
                        continue;
                    }
                    "it does not exist".to_owned()
                } else {
                    read.push(trail.end);
                    continue;
                };
                let message = format!("its sandbox cannot `{key}` {path:?}: {problem}");
                return Err(io::Error::other(message));
            }
        }
        let needed = installation::paths(launch, launcher, &write)
            .into_iter()
            .map(|path| follow(&path));
        let needed = needed.filter(|trail| {
            trail.end.exists()
                && trail.link_out_of(write.iter()).is_none()
                && denial_of(&trail.end, false).is_none()
        });
        read.extend(needed.map(|trail| trail.end));
        Ok(Self { read, write })
    }

    /// Leaves what a download needs. The server may have put anything where it can write, even in
    /// its own installation.
    pub(super) fn withhold_users_files(&mut self, sandbox: &Sandbox) {
        let private = sandbox.read.iter().filter(|it| !is_registry_setting(it));
        let private = Vec::from_iter(private.map(|it| follow(it).end));
        self.read.retain(|it| !private.contains(it));
        let write = std::mem::take(&mut self.write);
        self.read
            .retain(|it| !write.iter().any(|folder| it.starts_with(folder)));
    }

    /// Completes it with the folders that are the server's alone.
    pub(super) fn add_own<'a>(&mut self, folders: impl Iterator<Item = &'a Path>) {
        self.write.extend(folders.map(|it| follow(it).end));
        for paths in [&mut self.read, &mut self.write] {
            paths.sort();
            paths.dedup_by(|inner, outer| inner.starts_with(outer));
        }
    }

    pub(super) fn reaches(&self, path: &Path) -> bool {
        self.may_write(path) || self.read.iter().any(|it| path.starts_with(it))
    }

    pub(super) fn has_any_of(&self, folder: &str) -> bool {
        let mut all = self.read.iter().chain(&self.write);
        self.reaches(folder.as_ref()) || all.any(|it| it.starts_with(folder))
    }

    pub(super) fn may_write(&self, path: &Path) -> bool {
        self.write.iter().any(|it| path.starts_with(it))
    }

    pub(super) fn ruleset(&self, has_namespaces: bool) -> io::Result<RulesetCreated> {
        let (least, lack) = match has_namespaces {
            true => (
                LANDLOCK_WITH_NAMESPACES,
                "Linux 5.19 or later, with Landlock switched on".to_owned(),
            ),
            false => (
                LANDLOCK,
                format!("Linux 6.12 on this system; upgrade, {HOW_TO_ALLOW}"),
            ),
        };
        let empty = || -> Result<_, RulesetError> {
            let mut ruleset = Ruleset::default()
                .set_compatibility(CompatLevel::HardRequirement)
                .handle_access(AccessFs::from_all(least))?;
            if has_namespaces {
                ruleset = ruleset.set_compatibility(CompatLevel::BestEffort);
            }
            let ruleset = ruleset.handle_access(AccessFs::from_all(LANDLOCK))?;
            ruleset.scope(Scope::from_all(LANDLOCK))?.create()
        };
        let empty = empty().map_err(|_| io::Error::other(format!("its sandbox needs {lack}")))?;
        // This is for files, which take fewer rights than folders.
        let mut ruleset = empty.set_compatibility(CompatLevel::BestEffort);
        let read = self
            .read
            .iter()
            .map(|it| (it.as_path(), AccessFs::from_read(LANDLOCK)));
        let write = self
            .write
            .iter()
            .map(PathBuf::as_path)
            .chain(DEVICES.map(Path::new));
        for (path, rights) in read.chain(write.map(|it| (it, AccessFs::from_all(LANDLOCK)))) {
            if let Some(file) = open(path) {
                let rule = PathBeneath::new(file, rights);
                ruleset = ruleset.add_rule(rule).map_err(io::Error::other)?;
            }
        }
        Ok(ruleset)
    }
}

/// A link that has come since the path was checked is not followed.
fn open(path: impl rustix::path::Arg) -> Option<OwnedFd> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).ok()
}

/// Runs in the new process, which may have a `/proc` of its own. Whichever it has, Landlock keeps it
/// from the memory, environment and open files of processes outside.
pub(super) fn enforce(mut ruleset: RulesetCreated) -> Option<()> {
    if let Some(processes) = open(c"/proc") {
        let rule = PathBeneath::new(processes, AccessFs::from_read(LANDLOCK));
        ruleset = ruleset.add_rule(rule).ok()?;
    }
    ruleset.restrict_self().ok().map(drop)
}
