//! What the names of a tool and of its arguments suggest that it does with a string.

use smallvec::SmallVec;

/// Keys, without case or separators, whose values are written or said rather than acted on.
const PROSE: [&str; 11] = [
    "body",
    "comment",
    "content",
    "contents",
    "description",
    "message",
    "newtext",
    "oldtext",
    "text",
    "thought",
    "title",
];

/// Words in the names of tools that act on all that is in a folder.
const SWEEPING: [&str; 14] = [
    "chmod", "copy", "cp", "delete", "extract", "move", "mv", "remove", "rename", "rm", "rmdir",
    "sync", "trash", "unzip",
];

/// Parts of the keys whose values are paths.
const PLACES: [&str; 9] = [
    "dest", "dir", "file", "folder", "glob", "path", "source", "src", "target",
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    Prose,
    Path,
    Other,
}

impl Role {
    pub(super) fn of(key: &str) -> Self {
        let letters = key.bytes().filter(u8::is_ascii_alphabetic).take(64);
        let key = SmallVec::<[u8; 64]>::from_iter(letters.map(|it| it.to_ascii_lowercase()));
        let has = |part: &str| key.windows(part.len()).any(|it| it == part.as_bytes());
        if PROSE.iter().any(|word| *word.as_bytes() == *key) {
            Self::Prose
        } else if PLACES.into_iter().any(has) {
            Self::Path
        } else {
            Self::Other
        }
    }
}

/// How much a call may act on, starting from a path.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    File,
    Folder,
    Tree,
}

pub(super) fn sweeps(tool: &str) -> bool {
    tool.split('_').any(|word| SWEEPING.contains(&word))
}
