//! `PATH#KEY`, and the rule that keeps a path inside its mount.

use toolrack_core::{Error, ErrorKind, Result};

const MAX_BYTES: usize = 1024;

#[derive(Clone, Copy)]
pub(crate) struct Name<'a> {
    pub(crate) path: &'a str,
    pub(crate) key: &'a str,
}

impl<'a> Name<'a> {
    pub(crate) fn parse(name: &'a str) -> Result<Self> {
        let invalid = |message| Err(Error::new(ErrorKind::InvalidName, message));
        if name.len() > MAX_BYTES {
            return invalid(format!(
                "the name of a Vault secret is over the limit of {MAX_BYTES} bytes"
            ));
        }
        let (path, key) = name.split_once('#').unwrap_or((name, "value"));
        let key_fault = key.is_empty().then_some("has no key after `#`");
        match path_fault(path).or(key_fault) {
            None => Ok(Self { path, key }),
            Some(fault) => invalid(format!(
                "the Vault name {name:?} {fault}; write PATH#KEY with a path inside the mount, \
                 such as `apps/db#password`"
            )),
        }
    }
}

/// Why `path` cannot be part of a request, if it cannot.
///
/// Each segment is percent-encoded on its way out. What a proxy that decodes once too often could
/// still read as a step upwards is refused here, as are the tabs that URL parsers drop.
pub(crate) fn path_fault(path: &str) -> Option<&'static str> {
    let lowercase = path.to_ascii_lowercase();
    let encoded = ["%2e", "%2f", "%5c"];
    Some(if path.is_empty() {
        "has no path"
    } else if path.len() > MAX_BYTES {
        "is too long"
    } else if path.split('/').any(str::is_empty) {
        "has a leading, trailing or doubled slash"
    } else if path.split('/').any(|part| matches!(part, "." | "..")) {
        "has a `.` or `..` segment"
    } else if encoded.iter().any(|code| lowercase.contains(code)) {
        "has a percent-encoded dot or slash"
    } else if path.contains('?') {
        "has a query"
    } else if path.contains(|letter: char| letter == '\\' || letter.is_control()) {
        "has a backslash or a control character"
    } else {
        return None;
    })
}
