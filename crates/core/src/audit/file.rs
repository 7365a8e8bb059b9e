//! The audit trail as a file of JSON lines.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::auditor::Receipt;
use crate::{AuditRecord, AuditSink, Error, ErrorKind, Result};

/// Past this, a line fails at once: the file has stalled, and would only fill the memory.
const MAX_WAITING_BYTES: usize = 64 << 20;

/// How long dropping waits for the lines of calls that were dropped just before.
const LAST_LINES_TIMEOUT: Duration = Duration::from_secs(1);

/// Appends JSON lines to a file, from a thread of its own.
///
/// Each line is handed to the operating system in one write before the call goes on, so it
/// survives a kill, and several processes can share the file. It is not synced to disk. A file that
/// is rotated away or deleted is made again.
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
    lines: mpsc::Sender<Line>,
    backlog: Arc<Backlog>,
}

struct Line {
    text: String,
    /// For the log, if `text` has the arguments.
    without_arguments: Option<String>,
    receipt: Receipt,
}

#[derive(Debug, Default)]
struct Backlog {
    bytes: Mutex<usize>,
    shrunk: Condvar,
}

impl AuditFile {
    /// Opens `path`, making it and its folder if need be. A new file is readable by its owner alone.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::start(path.as_ref(), |path| open(path).map(Some))
    }

    /// As [`open`](Self::open), but the file is opened for its first line.
    pub fn on_demand(path: impl AsRef<Path>) -> Result<Self> {
        Self::start(path.as_ref(), |_| Ok(None))
    }

    fn start(given: &Path, first: fn(&Path) -> io::Result<Option<File>>) -> Result<Self> {
        let unusable = |error| failed(ErrorKind::InvalidConfig, given, error);
        let path = std::path::absolute(given).map_err(unusable)?;
        let (lines, queue) = mpsc::channel();
        let writer = Writer {
            file: first(&path).map_err(unusable)?,
            path: path.clone(),
            backlog: Arc::default(),
        };
        let backlog = Arc::clone(&writer.backlog);
        let thread = std::thread::Builder::new().name("toolrack-audit".to_owned());
        thread.spawn(move || writer.run(queue)).map_err(unusable)?;
        Ok(Self {
            path,
            with_arguments: false,
            lines,
            backlog,
        })
    }

    /// Also records each call's arguments. It is off by default, since they may hold secrets and
    /// personal data.
    #[must_use]
    pub fn record_arguments(mut self, record: bool) -> Self {
        self.with_arguments = record;
        self
    }
}

impl AuditSink for AuditFile {
    fn record(&self, record: &AuditRecord<'_>) -> Result<()> {
        let refused = |why| failed(ErrorKind::AuditFailed, &self.path, io::Error::other(why));
        let text = record.to_line(self.with_arguments) + "\n";
        let without_arguments = self.with_arguments.then(|| record.to_line(false));
        let mut waiting = self.backlog.bytes.lock();
        if *waiting > MAX_WAITING_BYTES {
            return Err(refused("64 MiB of lines wait for it"));
        }
        *waiting += text.len();
        let line = Line {
            text,
            without_arguments,
            receipt: record.defer(),
        };
        self.lines
            .send(line)
            .map_err(|_| refused("its thread has ended"))
    }

    fn file(&self) -> Option<&Path> {
        Some(&self.path)
    }
}

impl Drop for AuditFile {
    fn drop(&mut self) {
        let Backlog { bytes, shrunk } = &*self.backlog;
        shrunk.wait_while_for(&mut bytes.lock(), |bytes| *bytes > 0, LAST_LINES_TIMEOUT);
    }
}

struct Writer {
    path: PathBuf,
    /// `None` after a failed write, which may have left half a line.
    file: Option<File>,
    backlog: Arc<Backlog>,
}

impl Writer {
    fn run(mut self, queue: mpsc::Receiver<Line>) {
        for line in queue {
            let written = self.append(&line.text);
            let written =
                written.map_err(|error| failed(ErrorKind::AuditFailed, &self.path, error));
            let logged = line
                .without_arguments
                .as_deref()
                .unwrap_or(line.text.trim_end());
            line.receipt.settle(written, logged);
            *self.backlog.bytes.lock() -= line.text.len();
            self.backlog.shrunk.notify_all();
        }
    }

    fn append(&mut self, line: &str) -> io::Result<()> {
        let mut file = match self.file.take() {
            Some(file) if is_at(&file, &self.path) => file,
            _ => open(&self.path)?,
        };
        file.write_all(line.as_bytes())?;
        self.file = Some(file);
        Ok(())
    }
}

fn failed(kind: ErrorKind, path: &Path, error: io::Error) -> Error {
    let message = format!("the audit file {} cannot be written", path.display());
    Error::new(kind, message).with_source(error)
}

fn open(path: &Path) -> io::Result<File> {
    // Where a file is in the folder's place, opening gives the better error.
    if let Some(folder) = path.parent().filter(|folder| !folder.exists()) {
        crate::file::make_folder(folder)?;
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
