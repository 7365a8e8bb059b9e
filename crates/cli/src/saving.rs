//! Binary content as files. A server chooses neither their names nor their folder.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use toolrack_core::{Error, ErrorKind, Result};

pub(crate) struct Folder(PathBuf);

impl Folder {
    /// Makes the folder and tries it, so that a call is not spent on a result with nowhere to go.
    pub(crate) fn prepare(path: &Path) -> Result<Self> {
        let tried = fs::create_dir_all(path).and_then(|()| tempfile::tempfile_in(path));
        tried.map(|_| Self(path.to_owned())).map_err(|cause| {
            let message = format!("`--save` cannot write in the folder {}", path.display());
            Error::new(ErrorKind::InvalidArguments, message).with_source(cause)
        })
    }

    /// Writes `TOOL-N.EXTENSION`, with the first `N` from `next` on that replaces no file.
    pub(crate) fn save(
        &self,
        tool: &str,
        next: &mut u64,
        mime_type: Option<&str>,
        bytes: &[u8],
    ) -> Result<PathBuf> {
        let extension = extension(mime_type.unwrap_or_default());
        loop {
            let path = self.0.join(format!("{tool}-{next}.{extension}"));
            *next += 1;
            match File::create_new(&path).and_then(|mut file| file.write_all(bytes)) {
                Ok(()) => return Ok(path),
                Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
                Err(cause) => {
                    let message = format!("cannot write {}", path.display());
                    return Err(Error::new(ErrorKind::Other, message).with_source(cause));
                }
            }
        }
    }
}

/// Only for types that a double click does not run.
fn extension(mime_type: &str) -> &'static str {
    let essence = mime_type.split(';').next().unwrap_or_default();
    match essence.trim().to_ascii_lowercase().as_str() {
        "image/png" => "png",
        "image/jpeg" | "image/jpg" => "jpg",
        "image/gif" => "gif",
        "image/webp" => "webp",
        "image/svg+xml" => "svg",
        "audio/wav" | "audio/x-wav" | "audio/wave" => "wav",
        "audio/mpeg" | "audio/mp3" => "mp3",
        "audio/ogg" => "ogg",
        "audio/flac" => "flac",
        "video/mp4" => "mp4",
        "application/pdf" => "pdf",
        "application/zip" => "zip",
        "application/gzip" => "gz",
        "application/json" => "json",
        "text/csv" => "csv",
        "text/plain" => "txt",
        _ => "bin",
    }
}
