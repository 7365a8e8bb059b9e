//! A server's own view of the files and processes.
//!
//! ```text
//! toolrack ── waiter ──┬── keeper ── server
//!                      └ the namespace of processes
//! ```
//!
//! Only children enter a new namespace of processes, so the one that we start just waits. The keeper
//! is the first inside, and when it ends the kernel kills the rest. Both are forks that never exec:
//! nothing that they run may allocate or take a lock.

#![expect(unsafe_code)]

use std::ffi::{CStr, CString};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use libc::{MOUNT_ATTR_RDONLY, c_long, c_uint};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::fs::{CWD, Mode, OFlags, inotify, open};
use rustix::io::{Errno, Result, read, write};
use rustix::mount::{MountFlags, MoveMountFlags, OpenTreeFlags, mount, move_mount, open_tree};
use rustix::process::{
    Pid, PidfdFlags, WaitOptions, WaitStatus, chdir, getegid, geteuid, getpid, pidfd_open, wait,
};
use rustix::stdio::{dup2_stdin, dup2_stdout, stderr, stdin, stdout};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use super::Step;
use super::covers::Covers;
use super::grants::Grants;
use super::trail::c_path;

/// How long the keeper lets a save or a checkout take before it looks at the result.
const SAVE_TIME: Duration = Duration::from_millis(100);
/// How often it collects orphans, and how long a server may outlast toolrack.
const PATIENCE: Timespec = Timespec {
    tv_sec: 2,
    tv_nsec: 0,
};

pub(super) struct Namespaces {
    user_map: String,
    group_map: String,
    cwd: CString,
    writable: Vec<CString>,
    /// What stands in for `/dev/shm`, unless some of that is granted.
    shared_memory: Option<CString>,
    covers: Covers,
    /// Becomes readable when toolrack has gone.
    owner: Result<OwnedFd>,
}

impl Namespaces {
    pub(super) fn new(
        cwd: &Path,
        temporary_folder: &Path,
        grants: &Grants,
        covers: Covers,
    ) -> io::Result<Self> {
        let (user, group) = (geteuid().as_raw(), getegid().as_raw());
        Ok(Self {
            user_map: format!("{user} {user} 1"),
            group_map: format!("{group} {group} 1"),
            cwd: c_path(cwd)?,
            writable: grants
                .write
                .iter()
                .map(|it| c_path(it))
                .collect::<io::Result<_>>()?,
            shared_memory: Some(c_path(temporary_folder)?)
                .filter(|_| !grants.has_any_of("/dev/shm")),
            owner: pidfd_open(getpid(), PidfdFlags::empty()),
            covers,
        })
    }

    /// It returns in the process that is to become the server, or with an error in any of the three.
    pub(super) fn enter(&self) -> io::Result<()> {
        let (isolating, covering) = (
            |it| Step::Isolating.failed(it),
            |it| Step::Covering.failed(it),
        );
        let owner = self.owner.as_ref().map_err(|it| isolating(*it))?;
        self.unshare().map_err(isolating)?;
        // Our handlers mean nothing here, and a request to stop is for the server.
        let signals = set_blocked_signals(None);
        if fork().map_err(isolating)?.is_some() {
            let _ = close_from(0, 0);
            exit(
                wait(WaitOptions::empty())
                    .ok()
                    .flatten()
                    .map(|(_, status)| status),
            );
        }
        self.mount_all().map_err(isolating)?;
        // A user may have only so many of these, and a counter that stays at zero does as well.
        let changes = match self.covers.first() {
            Some(_) => {
                inotify::init(inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK)
            }
            None => eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK),
        };
        let changes = changes.map_err(covering)?;
        self.covers.apply(changes.as_fd(), true).map_err(covering)?;
        // The old working folder lies beneath the new mounts.
        chdir(&*self.cwd).map_err(covering)?;
        if let Some(server) = fork().map_err(covering)? {
            exit(self.keep(server, &changes, owner).ok());
        }
        set_blocked_signals(Some(signals));
        Ok(())
    }

    fn unshare(&self) -> Result<()> {
        let namespaces = UnshareFlags::NEWUSER | UnshareFlags::NEWNS | UnshareFlags::NEWPID;
        // SAFETY: the table of open files is not among them.
        unsafe { unshare_unsafe(namespaces) }?;
        let settings = [
            (c"/proc/self/setgroups", "deny"),
            (c"/proc/self/uid_map", &self.user_map),
            (c"/proc/self/gid_map", &self.group_map),
        ];
        for (path, text) in settings {
            write(open(path, OFlags::WRONLY, Mode::empty())?, text.as_bytes())?;
        }
        Ok(())
    }

    fn mount_all(&self) -> Result<()> {
        let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
        mount(c"proc", c"/proc", c"proc", flags, None)?;
        set_attributes(c"/", MOUNT_ATTR_RDONLY, 0, true)?;
        for path in &self.writable {
            bind(path, path)?;
            // What is read-only outside must stay so.
            let _ = set_attributes(path, 0, MOUNT_ATTR_RDONLY, true)
                .or_else(|_| set_attributes(path, 0, MOUNT_ATTR_RDONLY, false));
        }
        // Locks between processes are files there. Not every system has it.
        let _ = self.shared_memory.as_ref().map(|it| bind(it, c"/dev/shm"));
        Ok(())
    }

    /// Keeps the covers on until the server has ended.
    fn keep(&self, server: Pid, changes: &OwnedFd, owner: &OwnedFd) -> Result<WaitStatus> {
        // The server's pipes must close when it closes them, and toolrack's files are not ours.
        dup2_stdin(changes)?;
        dup2_stdout(owner)?;
        close_from(3, 0)?;
        let (changes, owner, ended) = (stdin(), stdout(), pidfd_open(server, PidfdFlags::empty())?);
        loop {
            let files = [ended.as_fd(), changes, owner];
            let mut news = files.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN));
            let _ = poll(&mut news, Some(&PATIENCE));
            let [_, has_changes, is_orphan] = news.each_ref().map(|it| !it.revents().is_empty());
            if is_orphan {
                poll(&mut news[..1], Some(&PATIENCE))?;
                return Err(Errno::OWNERDEAD);
            }
            let _ = read(changes, &mut [0; 4096]);
            if has_changes && self.covers.is_any_off() {
                signal_all(libc::SIGSTOP);
                std::thread::sleep(SAVE_TIME);
                self.covers.apply(changes, false).inspect_err(|_| {
                    let _ = write(
                        stderr(),
                        b"toolrack: a file that the sandbox protects has gone\n",
                    );
                })?;
                signal_all(libc::SIGCONT);
            }
            while let Some((child, status)) = wait(WaitOptions::NOHANG)? {
                if child == server {
                    return Ok(status);
                }
            }
        }
    }
}

/// Mounts `from` on `to`. A link is taken as itself.
pub(super) fn bind(from: &CStr, to: &CStr) -> Result<()> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    let tree = open_tree(CWD, from, flags)?;
    move_mount(tree, c"", CWD, to, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)
}

pub(super) fn set_attributes(mount: &CStr, set: u64, clear: u64, is_recursive: bool) -> Result<()> {
    // The kernel's `mount_attr`, without a change of propagation or of owners.
    let change: [u64; 4] = [set, clear, 0, 0];
    let flags = libc::AT_SYMLINK_NOFOLLOW | if is_recursive { libc::AT_RECURSIVE } else { 0 };
    let (call, path, size) = (
        libc::SYS_mount_setattr,
        mount.as_ptr(),
        size_of_val(&change),
    );
    // SAFETY: both pointers outlive the call, which only reads them, and the size is that of `change`.
    checked(unsafe { libc::syscall(call, libc::AT_FDCWD, path, flags, change.as_ptr(), size) })
        .map(drop)
}

/// Whoever started toolrack may have left it files and sockets.
pub(super) fn close_inherited_files_at_exec() -> Result<()> {
    close_from(3, libc::CLOSE_RANGE_CLOEXEC)
}

fn close_from(first: c_uint, flags: c_uint) -> Result<()> {
    // SAFETY: a process that closes its files at once never returns to their owners.
    checked(unsafe { libc::syscall(libc::SYS_close_range, first, c_uint::MAX, flags) }).map(drop)
}

/// Gives the child's id in the parent.
fn fork() -> Result<Option<Pid>> {
    // SAFETY: this process has one thread.
    let child = unsafe { libc::fork() };
    checked(child.into()).map(|_| Pid::from_raw(child))
}

/// Blocks `signals`, or with `None` all of them. It gives those that were blocked.
fn set_blocked_signals(signals: Option<libc::sigset_t>) -> libc::sigset_t {
    let (mut all, mut before) = (MaybeUninit::zeroed(), MaybeUninit::zeroed());
    // SAFETY: all zeros is a valid set, and both calls get pointers to whole ones.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        let signals = signals.unwrap_or(all.assume_init());
        libc::sigprocmask(libc::SIG_SETMASK, &signals, before.as_mut_ptr());
        before.assume_init()
    }
}

/// To every other process in the namespace.
fn signal_all(signal: i32) {
    if getpid().is_init() {
        // SAFETY: it takes no pointer.
        unsafe { libc::kill(-1, signal) };
    }
}

/// Ends as `child` did, with a shell's number for a signal.
fn exit(child: Option<WaitStatus>) -> ! {
    let code = child.and_then(|it| {
        it.exit_status()
            .or(it.terminating_signal().map(|it| 128 + it))
    });
    // SAFETY: it runs none of this process's code.
    unsafe { libc::_exit(code.unwrap_or(1)) }
}

fn checked(outcome: c_long) -> Result<c_long> {
    match outcome {
        -1 => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)),
        _ => Ok(outcome),
    }
}
