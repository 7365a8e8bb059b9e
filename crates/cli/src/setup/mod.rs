//! Editors' files, for `install` and `uninstall`.

mod backups;
mod document;
mod editors;

use std::io;
use std::path::Path;

use toolrack_core::{Error, ErrorKind};

pub(crate) use backups::{Backups, Step};
pub(crate) use document::{Document, Launch};
pub(crate) use editors::{EditorFile, editor_of};

/// Makes an I/O error name its file.
pub(crate) fn cannot(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Error + use<> {
    let message = format!("cannot {verb} {}", path.display());
    |cause| Error::new(ErrorKind::InvalidConfig, message).with_source(cause)
}

fn homeless() -> Error {
    Error::new(
        ErrorKind::InvalidConfig,
        "there is no home folder; set HOME",
    )
}
