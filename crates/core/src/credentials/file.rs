//! Secrets in files.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use secrecy::zeroize::Zeroizing;

use crate::text::{self, excerpt};
use crate::{CredentialProvider, Error, ErrorKind, Result, Secret};

/// Reads each secret from the file of that name in a folder, as Kubernetes and Docker mount them.
///
/// The file is read on every [`get`](CredentialProvider::get), off the async threads, so a rotated
/// secret is seen at once. A byte order mark and one line break at the end are not part of the secret.
///
/// A name may reach into subfolders, and through symbolic links that end inside the folder. One
/// that leads outside fails with [`InvalidName`](ErrorKind::InvalidName).
///
/// ```no_run
/// use toolrack_core::{CredentialProvider, FileCredentials};
///
/// # async fn read() -> toolrack_core::Result<()> {
/// let password = FileCredentials::new("/run/secrets").get("db_password").await?;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct FileCredentials {
    folder: PathBuf,
    confined: bool,
    max_bytes: usize,
    timeout: Duration,
}

impl FileCredentials {
    /// A provider for the files in `folder`, which need not exist before the first read.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self {
            folder: folder.into(),
            confined: true,
            max_bytes: 1 << 20,
            timeout: Duration::from_secs(10),
        }
    }

    /// Lets a name be any path: an absolute one, or one that starts at the folder and may leave
    /// it. This is for paths that the operator wrote, as in a config file.
    #[must_use]
    pub fn allow_any_path(mut self) -> Self {
        self.confined = false;
        self
    }

    /// Sets the size of the largest file that is read. The default is 1 MiB.
    #[must_use]
    pub fn max_bytes(mut self, max_bytes: usize) -> Self {
        self.max_bytes = max_bytes;
        self
    }

    /// Sets how long to wait for a file, as on a network mount that hangs. The default is 10 s.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    fn read(&self, name: &str) -> Result<Secret> {
        let path = self.folder.join(name);
        // Kubernetes swaps a link and deletes its old target, which a look-up can be halfway into.
        let mut attempts_left = 3;
        let file = loop {
            attempts_left -= 1;
            match self.open(&path) {
                Err(error) if error.kind() == ErrorKind::CredentialNotFound => {
                    if attempts_left == 0 {
                        return Err(error);
                    }
                }
                opened => break opened?,
            }
        };

        let mut bytes = Zeroizing::new(Vec::new());
        let mut file = file.take((self.max_bytes as u64).saturating_add(1));
        file.read_to_end(&mut bytes)
            .map_err(|error| unreadable(&path, error))?;
        if bytes.len() > self.max_bytes {
            let fault = format!("is over the limit of {} bytes", self.max_bytes);
            return Err(file_error(ErrorKind::LimitExceeded, &path, &fault));
        }
        let invalid = |fault| file_error(ErrorKind::InvalidConfig, &path, fault);
        let text = text::decode(&bytes)
            .map_err(|_| invalid("is not text; save it as UTF-8, or as Base64 if it is binary"))?;
        let text = Zeroizing::new(text.into_owned());
        let line = text.strip_suffix('\n').unwrap_or(&text);
        match line.strip_suffix('\r').unwrap_or(line) {
            "" => Err(invalid("is empty")),
            secret => Ok(secret.into()),
        }
    }

    fn open(&self, path: &Path) -> Result<File> {
        let failed = |error| unreadable(path, error);
        let target = if self.confined {
            let folder = self.real_folder()?;
            let target = path.canonicalize().map_err(failed)?;
            if !target.starts_with(folder) {
                let fault = "is a link to somewhere outside its folder; put the secret inside";
                return Err(file_error(ErrorKind::InvalidName, path, fault));
            }
            target
        } else {
            path.to_owned()
        };
        // Opening a pipe would wait for a writer.
        if !fs::metadata(&target).map_err(failed)?.is_file() {
            let fault = "is a folder, pipe or device, not a regular file";
            return Err(file_error(ErrorKind::InvalidConfig, path, fault));
        }
        File::open(target).map_err(failed)
    }

    /// A folder that is gone is a volume that is not mounted, not a secret that does not exist.
    fn real_folder(&self) -> Result<PathBuf> {
        let folder = Path::new(".").join(&self.folder).join(".");
        folder.canonicalize().map_err(|error| {
            let message = format!("the folder of secrets {:?} cannot be read", self.folder);
            Error::new(ErrorKind::InvalidConfig, message).with_source(error)
        })
    }
}

#[async_trait]
impl CredentialProvider for FileCredentials {
    async fn get(&self, name: &str) -> Result<Secret> {
        let stays_inside = Path::new(name)
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        if name.is_empty() || name.contains('\0') || (self.confined && !stays_inside) {
            let (name, folder) = (excerpt(name), &self.folder);
            let message = format!(
                "{name:?} does not name a file inside {folder:?}; use a relative path without `..`"
            );
            return Err(Error::new(ErrorKind::InvalidName, message));
        }
        let (files, owned_name) = (self.clone(), name.to_owned());
        let reading = tokio::task::spawn_blocking(move || files.read(&owned_name));
        let cause = match tokio::time::timeout(self.timeout, reading).await {
            Ok(Ok(outcome)) => return outcome,
            Ok(Err(stopped)) => io::Error::other(stopped),
            Err(_) => io::ErrorKind::TimedOut.into(),
        };
        Err(unreadable(&self.folder.join(name), cause))
    }
}

fn unreadable(path: &Path, error: io::Error) -> Error {
    use io::ErrorKind::{InvalidFilename, NotADirectory, NotFound};
    match error.kind() {
        NotFound | NotADirectory | InvalidFilename => {
            file_error(ErrorKind::CredentialNotFound, path, "does not exist")
        }
        _ => file_error(ErrorKind::Other, path, "cannot be read").with_source(error),
    }
}

fn file_error(kind: ErrorKind, path: &Path, fault: &str) -> Error {
    let folder = path.parent().unwrap_or(path).to_string_lossy();
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    // Shortened apart, so that a long folder does not push the name out.
    let path = Path::new(&excerpt(&folder)).join(excerpt(&name));
    Error::new(kind, format!("the secret file {path:?} {fault}"))
}
