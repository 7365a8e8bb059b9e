//! Log-ins as files that only their owner can read.
//!
//! A log-in is `KEY.json`. It is written as `KEY.next` and then renamed, under a lock on `KEY.lock`.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::de::IgnoredAny;
use tokio::time::{Instant, sleep};
use toolrack_core::{Error, ErrorKind, Result, Secret, async_trait, file};

use super::{LOCK_TIMEOUT, TokenStore, still_locked};
use crate::settings::invalid;

const LOCK_INTERVAL: Duration = Duration::from_millis(10);

/// Several times the size of a log-in with long tokens.
const RESERVED_BYTES: usize = 64 << 10;
const MAX_BYTES: u64 = 1 << 20;

/// Keeps log-ins in a folder, which it makes at the first log-in.
#[derive(Debug, Clone)]
pub struct TokenFolder {
    path: PathBuf,
}

impl TokenFolder {
    /// `toolrack/logins` in `XDG_STATE_HOME`, which by default is `~/.local/state`.
    pub fn of_user() -> Result<Self> {
        let homeless = || invalid("there is no home folder for log-ins; set XDG_STATE_HOME");
        Ok(Self::new(
            file::state_folder().ok_or_else(homeless)?.join("logins"),
        ))
    }

    /// The folder at `path`, which must be for log-ins alone.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Gives `work` the path of the log-in `key`, on a thread that may block.
    async fn on_file<T: Send + 'static>(
        &self,
        key: &str,
        verb: &str,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = self.path.join(format!("{key}.json"));
        let outcome = tokio::task::spawn_blocking(move || work(&path)).await;
        let outcome = outcome.map_err(io::Error::other).flatten();
        outcome.map_err(|cause| {
            let message = format!("cannot {verb} a log-in in {}: {cause}", self.path.display());
            Error::new(ErrorKind::StoreUnavailable, message)
        })
    }
}

#[async_trait]
impl TokenStore for TokenFolder {
    async fn load(&self, key: &str) -> Result<Option<Secret>> {
        self.on_file(key, "read", read).await
    }

    async fn save(&self, key: &str, value: &Secret) -> Result<()> {
        let value = value.clone();
        let save = move |path: &Path| {
            // Written over what `reserve` has left, so that it needs no new space.
            let mut next = open(&path.with_extension("next"))?;
            next.write_all(value.expose().as_bytes())?;
            next.set_len(value.expose().len() as u64)?;
            promote(path)
        };
        self.on_file(key, "write", save).await
    }

    async fn delete(&self, key: &str) -> Result<()> {
        let delete = |path: &Path| {
            for file in [&path.with_extension("next"), path] {
                match fs::remove_file(file) {
                    Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                    _ => {}
                }
            }
            sync_folder(path)
        };
        self.on_file(key, "delete", delete).await
    }

    async fn exclusively(&self, key: &str, work: BoxFuture<'_, ()>) -> Result<()> {
        let deadline = Instant::now() + LOCK_TIMEOUT;
        let _lock = loop {
            match self.on_file(key, "write", try_lock).await? {
                Some(lock) => break lock,
                None if Instant::now() < deadline => sleep(LOCK_INTERVAL).await,
                None => return Err(still_locked()),
            }
        };
        work.await;
        Ok(())
    }

    async fn reserve(&self, key: &str) -> Result<()> {
        let reserve = |path: &Path| {
            open(&path.with_extension("next"))?.write_all(&vec![b' '; RESERVED_BYTES])
        };
        self.on_file(key, "write", reserve).await
    }
}

fn read(path: &Path) -> io::Result<Option<Secret>> {
    let is_absent = |error: &io::Error| match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => true,
        // A home folder that is someone else's, as in many containers, has no log-ins of ours.
        io::ErrorKind::PermissionDenied => !path.parent().is_some_and(Path::is_dir),
        _ => false,
    };
    let mut bytes = Vec::new();
    match File::open(path) {
        Err(error) if is_absent(&error) => return Ok(None),
        file => file?.take(MAX_BYTES).read_to_end(&mut bytes)?,
    };
    Ok(Some(String::from_utf8_lossy(&bytes).into_owned().into()))
}

/// The system frees the lock when its holder ends, however that happens.
fn try_lock(path: &Path) -> io::Result<Option<File>> {
    file::make_private_folder(path.parent().unwrap_or(path))?;
    let lock = open(&path.with_extension("lock"))?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => return Ok(None),
        locked => locked?,
    }
    // A holder that crashed just after its write has left the only refresh token that still works.
    let next = read(&path.with_extension("next"))?;
    if next.is_some_and(|it| serde_json::from_str::<IgnoredAny>(it.expose()).is_ok()) {
        promote(path)?;
    }
    Ok(Some(lock))
}

fn promote(path: &Path) -> io::Result<()> {
    let next = path.with_extension("next");
    open(&next)?.sync_all()?;
    fs::rename(next, path)?;
    sync_folder(path)
}

fn sync_folder(path: &Path) -> io::Result<()> {
    match path.parent() {
        Some(folder) if cfg!(unix) => File::open(folder)?.sync_all(),
        _ => Ok(()),
    }
}

fn open(path: &Path) -> io::Result<File> {
    let mut file = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
    file.write(true).create(true).truncate(false).open(path)
}
