//! A file's text, and places in it.

use std::io;
use std::path::{Path, PathBuf};

use toolrack_core::{Error, ErrorKind, Result, Secret};

pub(super) use super::encoding::MAX_BYTES;
use super::encoding::{read_text, too_large};

const MAX_WARNINGS: usize = 100;

/// Where clients keep their settings, directly inside the project.
const SETTINGS_FOLDERS: &[&str] = &[
    ".codex",
    ".cursor",
    ".gemini",
    ".kilocode",
    ".opencode",
    ".roo",
    ".vscode",
    ".zed",
];

#[derive(Debug)]
pub(super) struct File {
    name: String,
    pub(super) folder: PathBuf,
    text: Secret,
}

impl File {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let text = read_file(path).map_err(|cause| unreadable(path, &cause))?;
        Self::new(path, &text)
    }

    pub(super) fn new(path: &Path, text: &str) -> Result<Self> {
        if text.len() > MAX_BYTES {
            return Err(unreadable(path, &too_large()));
        }
        let mut folder = std::path::absolute(path).map_err(|cause| unreadable(path, &cause))?;
        folder.pop();
        Ok(Self {
            name: path.display().to_string(),
            folder,
            text: with_line_feeds(text.trim_start_matches('\u{feff}')).into(),
        })
    }

    pub(super) fn text(&self) -> &str {
        self.text.expose()
    }

    /// The folder that the other client would have open, where relative paths start.
    pub(super) fn project(&self) -> &Path {
        let is_settings = SETTINGS_FOLDERS
            .iter()
            .any(|name| self.folder.ends_with(name));
        let parent = self.folder.parent().filter(|_| is_settings);
        parent.unwrap_or(&self.folder)
    }

    /// The `file:line:column` of a byte.
    pub(super) fn place(&self, offset: usize) -> String {
        let before = &self.text()[..self.text().floor_char_boundary(offset)];
        let line = memchr::memchr_iter(b'\n', before.as_bytes()).count() + 1;
        let start = memchr::memrchr(b'\n', before.as_bytes()).map_or(0, |end| end + 1);
        let column = before[start..].chars().count() + 1;
        format!("{}:{line}:{column}", self.name)
    }

    fn describe(&self, problem: &Problem) -> String {
        format!("{}: {}", self.place(problem.offset), problem.cause)
    }

    pub(super) fn error(&self, problem: &Problem) -> Error {
        Error::new(ErrorKind::InvalidConfig, self.describe(problem))
    }
}

/// What is wrong, and at which byte. It may name a key, and never quotes a value.
#[derive(Debug, Clone)]
pub(super) struct Problem {
    offset: usize,
    cause: String,
}

impl Problem {
    pub(super) fn at(offset: usize, cause: impl Into<String>) -> Self {
        let cause = cause.into();
        Self { offset, cause }
    }

    pub(super) fn of_server(self, name: &str) -> Self {
        Self::at(self.offset, format!("server `{name}`: {}", self.cause))
    }
}

#[derive(Default)]
pub(super) struct Warnings {
    kept: Vec<Problem>,
    more: usize,
}

impl Warnings {
    pub(super) fn add(&mut self, warning: Problem) {
        if self.kept.len() < MAX_WARNINGS {
            self.kept.push(warning);
        } else {
            self.more += 1;
        }
    }

    pub(super) fn into_lines(mut self, file: &File) -> Vec<String> {
        self.kept.sort_by_key(|warning| warning.offset);
        let more = (self.more > 0).then(|| format!("{}: {} more warnings", file.name, self.more));
        let lines = self.kept.iter().map(|warning| file.describe(warning));
        lines.chain(more).collect()
    }
}

fn read_file(path: &Path) -> io::Result<String> {
    read_text(std::fs::File::open(path)?)
}

/// Reads a file that an entry names. Unlike the list, it may not be a pipe, which can wait for ever.
pub(super) fn read_named(path: &Path) -> Result<String, String> {
    let text = match std::fs::metadata(path) {
        Ok(found) if !found.is_file() => Err(io::Error::other("it is not a regular file")),
        _ => read_file(path),
    };
    text.map_err(|cause| format!("cannot read {path:?}: {cause}"))
}

pub(super) fn with_line_feeds(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

fn unreadable(path: &Path, cause: &io::Error) -> Error {
    let message = format!("cannot read {}: {cause}", path.display());
    Error::new(ErrorKind::InvalidConfig, message)
}
