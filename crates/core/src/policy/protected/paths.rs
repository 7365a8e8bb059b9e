//! Where a string leads, if a tool takes it as a path.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use percent_encoding::percent_decode_str;

use crate::text::with_home;

/// No system opens a longer path.
pub(super) const MAX_BYTES: usize = 4096;

/// As many links as Linux follows in one path.
const MAX_LINKS: u32 = 40;

/// `text` as a path, unless it cannot be one of this machine.
pub(super) fn meant_by(text: &str) -> Option<Cow<'_, str>> {
    let text = text.trim().trim_matches(['"', '\'']);
    if text.is_empty() || text.len() > MAX_BYTES || text.contains('\n') {
        return None;
    }
    match text.split_once(':') {
        Some(("http" | "https", _)) => None,
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("file") || rest.starts_with("//") => {
            let rest = rest.trim_start_matches("//localhost");
            let path = rest
                .strip_prefix("//")
                .unwrap_or(rest)
                .split(['?', '#'])
                .next()?;
            Some(percent_decode_str(path).decode_utf8_lossy())
        }
        _ => Some(with_home(text)),
    }
}

pub(super) fn is_name_letter(letter: char) -> bool {
    letter.is_alphanumeric() || matches!(letter, '_' | '-' | '.')
}

/// False if `path` starts with a name that none of `folders` has, and never comes back out of it.
pub(super) fn may_exist(path: &str, folders: &[PathBuf]) -> bool {
    let is_roundabout = path.contains('*') || path.contains('.') && path.contains("..");
    match Path::new(path).components().next() {
        Some(Component::Normal(first)) if !is_roundabout => folders
            .iter()
            .any(|folder| joined(folder, first).symlink_metadata().is_ok()),
        _ => true,
    }
}

/// Whether a file in `folder` is plainly not `file`, though it has that name. The tool may start
/// its paths anywhere, or see our folder under another name, as from a container.
pub(super) fn is_elsewhere(folder: &str, file: &Path) -> bool {
    let (path, ours) = (Path::new(folder), file.parent().and_then(Path::file_name));
    let is_plain = |name: &str| name.chars().all(is_name_letter);
    let is_another = path.file_name().is_some_and(|name| {
        name.to_str().is_some_and(is_plain)
            && ours.is_none_or(|ours| !ours.eq_ignore_ascii_case(name))
    });
    folder.ends_with(['/', '\\']) && is_another && (path.is_relative() || path.is_dir())
}

/// Where `path` leads as the system reads it, and for a tool that takes out each `..` first.
pub(super) fn readings(path: &Path) -> [PathBuf; 2] {
    [resolved(path), resolved(&follow(path, &mut 0))]
}

/// `path` with its folder resolved, and where it leads. They differ for a link.
pub(super) fn link_and_target(path: &Path) -> [PathBuf; 2] {
    let folder = resolved(path.parent().unwrap_or(path));
    [
        folder.join(path.file_name().unwrap_or_default()),
        resolved(path),
    ]
}

/// Unlike `canonicalize`, this works for a file that is yet to be made, and for a link to one.
pub(super) fn resolved(path: &Path) -> PathBuf {
    let path = std::path::absolute(Path::new(".").join(path)).unwrap_or_else(|_| path.to_owned());
    follow(&path, &mut { MAX_LINKS })
}

fn follow(path: &Path, links_left: &mut u32) -> PathBuf {
    // Nothing is under a folder that is missing, so those parts need no lookup.
    let (mut reached, mut missing) = (PathBuf::new(), 0_usize);
    for part in path.components() {
        if part == Component::ParentDir {
            reached.pop();
            missing = missing.saturating_sub(1);
            continue;
        }
        reached.push(part);
        match (missing == 0 && *links_left > 0).then(|| reached.read_link()) {
            Some(Ok(target)) => {
                *links_left -= 1;
                reached.pop();
                reached = follow(&reached.join(target), links_left);
            }
            Some(Err(error)) if error.kind() != std::io::ErrorKind::NotFound => {}
            _ => missing += 1,
        }
    }
    reached
}

/// What all the names of one file share, such as hard links and other spellings of its case.
#[cfg(unix)]
pub(super) fn identity(path: &Path) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

#[cfg(not(unix))]
pub(super) fn identity(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok()
}

/// As `join`, with one allocation and not three.
fn joined(folder: &Path, name: &OsStr) -> PathBuf {
    let mut path = PathBuf::with_capacity(folder.as_os_str().len() + 1 + name.len());
    path.extend([folder, name.as_ref()]);
    path
}
