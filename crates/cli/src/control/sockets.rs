//! Where the sockets of a config's gateways are.

use std::fs;
use std::io::{
    self,
    ErrorKind::{ConnectionRefused, ConnectionReset, NotFound},
};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use tokio::net::{UnixListener, UnixStream};
use toolrack_core::{Error, ErrorKind, Result, file};

use super::Channel;

/// An editor may hand on no variable, so only this one moves the folder.
pub(crate) const FOLDER_VARIABLE: &str = "TOOLRACK_RUNTIME_DIR";

pub(crate) struct Sockets {
    folder: PathBuf,
    /// Starts the name of each.
    key: String,
}

/// A listening socket, whose file goes with it.
pub(super) struct Bound {
    listener: UnixListener,
    path: PathBuf,
}

pub(super) fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

impl Sockets {
    /// Makes the folder, and fails unless it is this user's alone.
    pub(crate) fn of(config: &Path) -> Result<Self> {
        let named = std::env::var_os(FOLDER_VARIABLE).map(PathBuf::from);
        let base = named.filter(|it| it.is_absolute()).unwrap_or("/tmp".into());
        let folder = base.join(format!("toolrack-{}", user_id()));
        let made = file::make_private_folder(&folder).and_then(|()| folder.symlink_metadata());
        let problem = match made {
            Ok(it) if it.is_dir() && it.uid() == user_id() && it.mode() & 0o077 == 0 => {
                let key = digest(real_place(config)?.as_os_str().as_encoded_bytes());
                return Ok(Self { folder, key });
            }
            Ok(_) => "it is not this user's alone".to_owned(),
            Err(error) => error.to_string(),
        };
        Err(unusable(&folder, problem))
    }

    pub(super) fn bind_own(&self) -> Result<Bound> {
        let name = format!("{}.{}.sock", self.key, std::process::id());
        Bound::at(&self.folder.join(name))
    }

    /// That of one of this version's shared gateways.
    pub(super) fn shared(&self, slot: u8) -> PathBuf {
        let name = format!("{}-{}-{slot}.sock", self.key, env!("CARGO_PKG_VERSION"));
        self.folder.join(name)
    }

    /// Connects to each gateway, by its process id. It removes what killed ones have left.
    pub(crate) async fn gateways(&self) -> Result<Vec<(u32, Channel)>> {
        let (start, mut gateways) = (format!("{}.", self.key), Vec::new());
        for entry in self.folder.read_dir()?.flatten() {
            let name = entry.file_name().into_string().unwrap_or_default();
            let pid = name
                .strip_prefix(&start)
                .and_then(|it| it.strip_suffix(".sock"));
            let Some(pid) = pid.and_then(|it| it.parse().ok()) else {
                continue;
            };
            match UnixStream::connect(entry.path()).await {
                Ok(stream) => gateways.extend(Channel::new(stream).map(|it| (pid, it))),
                Err(error) if error.kind() == ConnectionRefused => {
                    let _ = fs::remove_file(entry.path());
                }
                // It is exiting just now.
                Err(error) if matches!(error.kind(), NotFound | ConnectionReset) => {}
                Err(error) => return Err(unusable(&entry.path(), error)),
            }
        }
        gateways.sort_by_key(|(pid, _)| *pid);
        Ok(gateways)
    }
}

impl Bound {
    /// It takes its name only once it listens, or it could be taken for one that was left behind.
    pub(super) fn at(path: &Path) -> Result<Self> {
        let draft = path.with_extension("new");
        let bind = || {
            let _ = fs::remove_file(&draft);
            let listener = UnixListener::bind(&draft)?;
            fs::set_permissions(&draft, fs::Permissions::from_mode(0o600))?;
            fs::rename(&draft, path).map(|()| listener)
        };
        let listener = bind().map_err(|error| unusable(path, error))?;
        let path = path.to_owned();
        Ok(Self { listener, path })
    }

    pub(super) async fn accept(&self) -> Channel {
        loop {
            match self.listener.accept().await.map(|it| Channel::new(it.0)) {
                Ok(Some(channel)) => return channel,
                Ok(None) => {}
                // Such as a lack of descriptors, which passes.
                Err(_) => tokio::time::sleep(std::time::Duration::from_millis(100)).await,
            }
        }
    }
}

impl Drop for Bound {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// The file itself may be a link that is swapped, and its relative paths start at the link.
pub(super) fn real_place(config: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(config)?;
    let folder = path.parent().unwrap_or(&path).canonicalize()?;
    Ok(folder.join(path.file_name().unwrap_or_default()))
}

pub(super) fn digest(bytes: &[u8]) -> String {
    let digest = Sha256::digest(bytes);
    digest[..8].iter().map(|it| format!("{it:02x}")).collect()
}

fn unusable(path: &Path, problem: impl std::fmt::Display) -> Error {
    let message = format!(
        "cannot use {}: {problem}; set {FOLDER_VARIABLE} to another folder",
        path.display()
    );
    Error::new(ErrorKind::InvalidConfig, message)
}
