//! The audit trail as a file of JSON lines.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use crate::{AuditRecord, AuditSink, Error, ErrorKind, Result};

/// Appends one JSON line to a file for each call.
///
/// Each line is handed to the operating system in one write before the caller hears the outcome,
/// so it survives a kill, and several processes can share the file. It is not synced to disk. A
/// file that is rotated away or deleted is made again.
///
/// ```no_run
/// use toolrack_core::{AuditFile, Runtime};
///
/// let builder = Runtime::builder().audit(AuditFile::open("audit.jsonl")?);
/// # Ok::<(), toolrack_core::Error>(())
/// ```
#[derive(Debug)]
pub struct AuditFile {
    path: PathBuf,
    with_arguments: bool,
    /// `None` after a failed write, which may have left half a line.
    file: Mutex<Option<File>>,
}

impl AuditFile {
    /// Opens `path`, making it and its folder if need be. A new file is readable by its owner alone.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let unusable = |error| failed(ErrorKind::InvalidConfig, path.as_ref(), error);
        let path = std::path::absolute(&path).map_err(unusable)?;
        let file = open(&path).map_err(unusable)?;
        Ok(Self {
            path,
            with_arguments: false,
            file: Mutex::new(Some(file)),
        })
    }

    /// Also records each call's arguments. It is off by default, since they may hold secrets and
    /// personal data.
    #[must_use]
    pub fn record_arguments(mut self, record: bool) -> Self {
        self.with_arguments = record;
        self
    }

    fn append(&self, line: &str) -> io::Result<()> {
        let mut slot = self.file.lock();
        let mut file = match slot.take() {
            Some(file) if is_at(&file, &self.path) => file,
            _ => open(&self.path)?,
        };
        file.write_all(line.as_bytes())?;
        *slot = Some(file);
        Ok(())
    }
}

impl AuditSink for AuditFile {
    fn record(&self, record: &AuditRecord<'_>) -> Result<()> {
        let line = record.to_line(self.with_arguments) + "\n";
        (self.append(&line)).map_err(|error| failed(ErrorKind::AuditFailed, &self.path, error))
    }
}

fn failed(kind: ErrorKind, path: &Path, error: io::Error) -> Error {
    let message = format!("the audit file {} cannot be written", path.display());
    Error::new(kind, message).with_source(error)
}

fn open(path: &Path) -> io::Result<File> {
    // Where a file is in the folder's place, opening gives the better error.
    if let Some(folder) = path.parent().filter(|folder| !folder.exists()) {
        std::fs::create_dir_all(folder)?;
    }
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.append(true).create(true).open(path)?;
    if file.metadata()?.is_file() && ends_mid_line(path).unwrap_or(false) {
        file.write_all(b"\n")?;
    }
    Ok(file)
}

/// A full disk can leave half a line, which must not spoil the next.
fn ends_mid_line(path: &Path) -> io::Result<bool> {
    let (mut file, mut last) = (File::open(path)?, [0]);
    file.seek(SeekFrom::End(-1))?;
    file.read_exact(&mut last)?;
    Ok(last != *b"\n")
}

/// Whether `path` still names `file`. Lines written to a deleted file would be lost in silence.
#[cfg(unix)]
fn is_at(file: &File, path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let identity = |found: io::Result<std::fs::Metadata>| found.ok().map(|it| (it.dev(), it.ino()));
    identity(file.metadata()) == identity(path.metadata())
}

#[cfg(not(unix))]
fn is_at(_: &File, path: &Path) -> bool {
    path.exists()
}
