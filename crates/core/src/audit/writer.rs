//! Appends lines to the audit file, and follows it when it is rotated.

use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::auditor::Receipt;
use crate::{Error, ErrorKind};

pub(super) struct Line {
    pub(super) text: String,
    /// For the log, if `text` has the arguments.
    pub(super) without_arguments: Option<String>,
    pub(super) receipt: Receipt,
}

pub(super) struct Writer {
    path: PathBuf,
    /// `None` after a failed write, which may have left half a line.
    file: Option<Opened>,
}

struct Opened {
    file: File,
    metadata: Metadata,
}

impl Writer {
    /// Unless it `opens_now`, the first line does that.
    pub(super) fn new(path: PathBuf, opens_now: bool) -> io::Result<Self> {
        let file = opens_now.then(|| open(&path)).transpose()?;
        Ok(Self { path, file })
    }

    /// Whether a plain file is open, and no pipe or device.
    pub(super) fn has_plain_file(&self) -> bool {
        self.file.as_ref().is_some_and(|it| it.metadata.is_file())
    }

    /// Writes `lines` at once, and settles their receipts.
    pub(super) fn write(&mut self, lines: Vec<Line>) {
        let text = Vec::from_iter(lines.iter().map(|line| &*line.text)).concat();
        let mut unwritten = text.as_bytes();
        let error = self.append(&mut unwritten).err();
        let error = error.map(|error| failed(ErrorKind::AuditFailed, &self.path, error));
        let (written, mut end) = (text.len() - unwritten.len(), 0);
        for line in lines {
            end += line.text.len();
            let outcome = error.clone().filter(|_| end > written).map_or(Ok(()), Err);
            let logged = line.without_arguments.as_deref().unwrap_or(&line.text);
            line.receipt.settle(outcome, logged.trim_end());
        }
    }

    /// Leaves in `bytes` what a failure has kept from the file.
    fn append(&mut self, bytes: &mut &[u8]) -> io::Result<()> {
        let mut opened = match self.file.take() {
            Some(opened) if is_at(&opened.metadata, &self.path) => opened,
            _ => open(&self.path)?,
        };
        while !bytes.is_empty() {
            match opened.file.write(bytes) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(count) => *bytes = &bytes[count..],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        self.file = Some(opened);
        Ok(())
    }
}

pub(super) fn failed(kind: ErrorKind, path: &Path, error: io::Error) -> Error {
    let message = format!("the audit file {} cannot be written", path.display());
    Error::new(kind, message).with_source(error)
}

fn open(path: &Path) -> io::Result<Opened> {
    // Where a file is in the folder's place, opening gives the better error.
    if let Some(folder) = path.parent().filter(|folder| !folder.exists()) {
        crate::file::make_folder(folder)?;
    }
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.append(true).create(true).open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() && ends_mid_line(path).unwrap_or(false) {
        file.write_all(b"\n")?;
    }
    Ok(Opened { file, metadata })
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
fn is_at(file: &Metadata, path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    path.metadata()
        .is_ok_and(|it| (it.dev(), it.ino()) == (file.dev(), file.ino()))
}

#[cfg(not(unix))]
fn is_at(_: &Metadata, path: &Path) -> bool {
    path.exists()
}
