//! Reads text as editors and shells save it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::de::DeserializeOwned;
use toolrack_core::text::{self, MAX_BYTES};
use toolrack_core::{Error, ErrorKind, Result};

/// Reads no further than one byte past the limit, which [`decode`] then refuses.
pub(crate) fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(MAX_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A file that AgentXchain wrote for a turn, if it is there.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let (name, kind) = (path.display().to_string(), ErrorKind::InvalidArguments);
    match read(path) {
        Ok(bytes) => serde_json::from_str(&decode(&name, &bytes, kind)?)
            .map(Some)
            .map_err(|cause| Error::new(kind, format!("{name} is malformed: {cause}"))),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(unreadable(path, &cause, kind)),
    }
}

pub(crate) fn unreadable(path: &Path, cause: &io::Error, kind: ErrorKind) -> Error {
    Error::new(kind, format!("cannot read {}: {cause}", path.display()))
}

/// `name` and `kind` are for the error.
pub(crate) fn decode(name: &str, bytes: &[u8], kind: ErrorKind) -> Result<String> {
    if bytes.len() > MAX_BYTES {
        let message = format!("{name} is larger than 16 MiB");
        return Err(Error::new(ErrorKind::LimitExceeded, message));
    }
    text::decode(bytes)
        .map(String::from)
        .map_err(|cause| Error::new(kind, format!("{name}: {cause}")))
}

/// The start of someone else's text, quoted and escaped for a message.
pub(crate) fn quote(text: &str) -> String {
    match text.char_indices().nth(200) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The first hundred of `names`, quoted.
pub(crate) fn quote_all(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut names = names.into_iter();
    let shown = names.by_ref().take(100).map(|name| quote(name.as_ref()));
    match (shown.collect::<Vec<_>>().join(", "), names.count()) {
        (shown, _) if shown.is_empty() => "none".to_owned(),
        (shown, 0) => shown,
        (shown, more) => format!("{shown} and {more} more"),
    }
}
