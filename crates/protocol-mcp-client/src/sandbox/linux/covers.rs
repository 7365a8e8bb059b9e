//! Mounts that take denied paths out of granted folders.
//!
//! A name with a mount on it cannot be removed or replaced from inside. From outside it can, as when
//! an editor saves, and that takes the mount off. So the folders are watched.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr};
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{WatchFlags, add_watch};
use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, Statx, StatxAttributes, StatxFlags, mkdir, open, statx,
};
use rustix::io::{Errno, Result, write};
use rustix::mount::{MountFlags, mount};

use super::grants::Grants;
use super::namespaces::{bind, set_attributes};
use super::trail::{c_path, follow};
use crate::sandbox::{Denied, IfMissing};

/// Outer ones first.
pub(super) struct Covers(Vec<Cover>);

struct Cover {
    folder: CString,
    path: CString,
    kind: Kind,
    if_missing: IfMissing,
}

/// The greater holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    /// A folder or link on the way to a denied path, which must keep its name.
    Pinned,
    ReadOnly,
    Hidden,
}

impl Covers {
    pub(super) fn plan(denied: &[Denied], grants: &Grants) -> io::Result<Self> {
        let trails = Vec::from_iter(denied.iter().map(|it| (it, follow(&it.path))));
        let is_inside = |path: &Path, must_hide: bool| {
            let mut outer = trails.iter().filter(|(it, _)| it.is_hidden || !must_hide);
            outer.any(|(_, trail)| path != trail.end && path.starts_with(&trail.end))
        };
        let mut planned = BTreeMap::<&PathBuf, (Kind, IfMissing)>::new();
        for (denied, trail) in &trails {
            // A device or a pipe, such as `/dev/stderr`, keeps nothing.
            if trail
                .end
                .metadata()
                .is_ok_and(|it| !it.is_file() && !it.is_dir())
            {
                continue;
            }
            let is_exposed = denied.is_hidden && grants.reaches(&trail.end);
            for step in trail.steps.iter().filter(|it| !is_inside(it, true)) {
                let folder = step.parent().unwrap_or(step);
                let is_replaceable = grants.may_write(folder) && !is_inside(step, false);
                if !(is_replaceable || is_exposed && grants.reaches(folder)) {
                    continue;
                }
                let (kind, if_missing) = match (*step == trail.end, denied.if_missing) {
                    (false, IfMissing::MakeFile(_)) => (Kind::Pinned, IfMissing::MakeFolder),
                    (false, if_missing) => (Kind::Pinned, if_missing),
                    (true, if_missing) if denied.is_hidden => (Kind::Hidden, if_missing),
                    (true, if_missing) => (Kind::ReadOnly, if_missing),
                };
                let if_missing = if is_replaceable {
                    if_missing
                } else {
                    IfMissing::Wait
                };
                let known = planned.entry(step).or_insert((kind, if_missing));
                *known = (known.0.max(kind), known.1.max(if_missing));
            }
        }
        let covers = planned.into_iter().map(|(path, (kind, if_missing))| {
            if if_missing == IfMissing::Refuse && path.symlink_metadata().is_err() {
                return Err(io::Error::other(format!(
                    "its sandbox cannot keep it from making {path:?}; make that file, or keep it out of `write`"
                )));
            }
            Ok(Cover {
                folder: c_path(path.parent().unwrap_or(path))?,
                path: c_path(path)?,
                kind,
                if_missing,
            })
        });
        covers.collect::<io::Result<_>>().map(Self)
    }

    /// A path to name when there can be no covers.
    pub(super) fn first(&self) -> Option<&Path> {
        let cover = self
            .0
            .iter()
            .find(|it| it.kind != Kind::Pinned)
            .or(self.0.first())?;
        Some(OsStr::from_bytes(cover.path.as_bytes()).as_ref())
    }

    /// Mounts them, and has `changes` watch their folders. After the first time, it mounts only
    /// those that have come off.
    pub(super) fn apply(&self, changes: BorrowedFd<'_>, is_first: bool) -> Result<()> {
        let events = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        for cover in &self.0 {
            match add_watch(changes, &*cover.folder, events) {
                Ok(_) if is_first || cover.is_off() => cover.mount()?,
                Ok(_) | Err(Errno::NOENT | Errno::NOTDIR) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub(super) fn is_any_off(&self) -> bool {
        self.0.iter().any(Cover::is_off)
    }
}

impl Cover {
    fn status(&self) -> Result<Statx> {
        statx(
            CWD,
            &*self.path,
            AtFlags::SYMLINK_NOFOLLOW,
            StatxFlags::TYPE,
        )
    }

    fn is_off(&self) -> bool {
        match self.status() {
            Ok(status) => !status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT),
            Err(_) => self.if_missing != IfMissing::Wait,
        }
    }

    fn mount(&self) -> Result<()> {
        let path = &*self.path;
        let made = match (self.status(), self.if_missing) {
            (Ok(_), _) => Ok(()),
            (Err(_), IfMissing::Wait) => return Ok(()),
            (Err(error), IfMissing::Refuse) => Err(error),
            (Err(_), IfMissing::MakeFolder) => mkdir(path, Mode::RWXU),
            (Err(_), IfMissing::MakeFile(text)) => make_file(path, text, self.kind),
        };
        // Another sandbox may have been quicker.
        let status = self.status().map_err(|error| made.err().unwrap_or(error))?;
        let is_folder = FileType::from_raw_mode(status.stx_mode.into()).is_dir();
        match self.kind {
            Kind::Pinned => return bind(path, path),
            Kind::ReadOnly => bind(path, path)?,
            Kind::Hidden if is_folder => {
                mount(c"none", path, c"tmpfs", MountFlags::empty(), c"mode=555")?
            }
            // Where devices are off, opening it fails. An empty file could be taken for the real one.
            Kind::Hidden => bind(c"/dev/null", path)?,
        }
        set_attributes(
            path,
            libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NODEV,
            0,
            true,
        )
    }
}

fn make_file(path: &CStr, text: &str, kind: Kind) -> Result<()> {
    let mode = Mode::from_raw_mode(if kind == Kind::Hidden { 0o600 } else { 0o666 });
    let file = open(
        path,
        OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC,
        mode,
    )?;
    write(file, text.as_bytes()).map(drop)
}
