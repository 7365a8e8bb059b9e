//! `toolrack.lock`, beside the config.

use std::io;
use std::path::{Path, PathBuf};

use toolrack_core::text::MAX_BYTES;
use toolrack_core::{Error, ErrorKind, Lock, Result, file};

use crate::file::{Source, in_time, read_text, too_large};

/// What a sandbox puts in the place of a lock file that is not there.
pub(crate) const STAND_IN: &str = "Nothing is locked. This file keeps sandboxed servers from making \
                                   one, and `toolrack lock` replaces it.\n";

#[derive(Debug, Clone)]
pub(crate) struct LockFile {
    /// As the user would write it.
    pub(crate) name: PathBuf,
    pub(crate) path: PathBuf,
}

impl LockFile {
    pub(crate) fn beside(source: &Source) -> Self {
        const NAME: &str = "toolrack.lock";
        Self {
            name: Path::new(source.name()).with_file_name(NAME),
            path: source.folder().join(NAME),
        }
    }

    /// Only a file that is not there, or its stand-in, means "no lock". Anything else would fail
    /// open.
    pub(crate) async fn read(&self) -> Result<Option<Lock>> {
        let path = self.path.clone();
        let text = in_time(move || match path.symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            _ => read_text(&path).map(Some),
        });
        let name = self.name.display();
        let invalid = |message| Error::new(ErrorKind::InvalidConfig, message);
        let text = text.await;
        let text = text.map_err(|cause| invalid(format!("cannot read {name}: {cause}")))?;
        let text = text.filter(|text| text.trim_end() != STAND_IN.trim_end());
        text.as_deref().map(str::parse).transpose().map_err(|cause| {
            invalid(format!(
                "cannot use {name}: {cause:#}\nTo start over, delete it and run `toolrack lock`."
            ))
        })
    }

    pub(crate) async fn write(&self, lock: &Lock) -> Result<()> {
        let (path, text) = (self.path.clone(), lock.to_string());
        let written = in_time(move || match text.len() {
            ..=MAX_BYTES => file::replace(&path, text.as_bytes()),
            _ => Err(too_large()),
        });
        let written = written.await;
        written.map_err(|cause| {
            let message = format!("cannot write {}", self.name.display());
            Error::new(ErrorKind::Other, message).with_source(cause)
        })
    }
}
