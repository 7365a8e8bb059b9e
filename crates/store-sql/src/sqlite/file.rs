//! Finding and making the file, which SQLite itself would make readable by all.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind};
use std::path::Path;

use parking_lot::Mutex;

/// Closing any descriptor of a file drops all of this process's POSIX locks on it. So nobody here
/// may see a new file, and have SQLite lock it, before its maker has closed it.
static MAKING: Mutex<()> = Mutex::new(());

pub(super) enum Found {
    Nothing,
    File,
    /// With a write-ahead log beside it, which we never make.
    FileWithLog,
}

pub(super) fn find(path: &Path, or_make: bool) -> io::Result<Found> {
    if path.to_str().is_none() {
        return Err(io::Error::other("its path is not UTF-8"));
    }
    let _making = MAKING.lock();
    match fs::metadata(path) {
        Ok(found) if !found.is_file() => Err(io::Error::other("it is not a regular file")),
        // SQLite takes a file of one byte for an empty one, and would write over it.
        Ok(found) if found.len() == 1 => Err(io::Error::other(super::FOREIGN)),
        Ok(_) => {
            let mut log = fs::canonicalize(path)?.into_os_string();
            log.push("-wal");
            Ok(if fs::exists(log)? {
                Found::FileWithLog
            } else {
                Found::File
            })
        }
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        Err(_) if or_make => make(path).map(|()| Found::File),
        Err(_) => Ok(Found::Nothing),
    }
}

/// SQLite gives a journal the permissions of its database.
fn make(path: &Path) -> io::Result<()> {
    let mut file = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
    if let Some(parent) = path.parent() {
        let is_new = !fs::exists(parent)?;
        toolrack_core::file::make_private_folder(parent)?;
        toolrack_core::file::make_folder(parent)?;
        // A new hidden folder is ours alone too, and `git add .` would publish it.
        let name = parent.file_name().unwrap_or_default();
        if is_new && name.as_encoded_bytes().starts_with(b".") {
            fs::write(parent.join(".gitignore"), "*\n")?;
        }
    }
    // Another process may have made it meanwhile.
    file.write(true).create(true).truncate(false);
    file.open(path).map(drop)
}
