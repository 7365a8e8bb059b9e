//! From a file's bytes to typed sections, with errors that give a place and never a value.

mod problem;
mod reader;
mod syntax;

use std::fmt::Display;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::thread;
use std::time::Duration;

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue};
use toolrack_core::text::{self, MAX_BYTES, with_home, without_bom};
use toolrack_core::{Error, ErrorKind, Result, Secret};
use toolrack_protocol_mcp_client::import::split_command;

pub(crate) use problem::{require_feature, suggestion};
pub(crate) use reader::Located;
use reader::Reader;

const PARSER_STACK_BYTES: usize = 32 * 1024 * 1024;
/// A named pipe that nobody writes to never opens.
const FILE_TIMEOUT: Duration = Duration::from_secs(60);

/// A config file: its text, and where its relative paths start.
pub(crate) struct Source {
    name: String,
    folder: PathBuf,
    text: Secret,
    tree: OnceLock<Option<toml::Value>>,
}

impl Source {
    pub(crate) fn new(path: &Path, text: &str) -> Result<Self> {
        let name = path.display().to_string();
        if text.len() > MAX_BYTES {
            return Err(invalid(format!("cannot read {name}")).with_source(too_large()));
        }
        let mut folder = std::path::absolute(path)?;
        folder.pop();
        // TOML keeps line ends inside multi-line strings, where they would reach a server.
        let text = match without_bom(text) {
            text if text.contains('\r') => text.replace("\r\n", "\n").replace('\r', "\n").into(),
            text => text.into(),
        };
        let tree = OnceLock::new();
        Ok(Self {
            name,
            folder,
            text,
            tree,
        })
    }

    /// Brackets and dotted keys together can nest some 6,400 levels before the parser objects, and
    /// its tree is dropped by recursion. That needs more stack than the caller's thread may have.
    pub(crate) fn parse<T: DeserializeOwned + Send>(&self) -> Result<T> {
        thread::scope(|scope| {
            let parser = thread::Builder::new().stack_size(PARSER_STACK_BYTES);
            let parsed = parser.spawn_scoped(scope, || self.parse_here())?.join();
            parsed.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn parse_here<T: DeserializeOwned>(&self) -> Result<T> {
        let text = self.text.expose();
        if let Some(offset) = syntax::too_deep(text) {
            return Err(self.error_at(offset, reader::TOO_DEEP));
        }
        let table = DeTable::parse(text).map_err(|error| self.syntax_error(&error))?;
        let root = Spanned::new(0..0, DeValue::Table(table.into_inner()));
        T::deserialize(Reader::new(&root, text))
            .map_err(|problem| self.error_at(problem.offset(), &problem))
    }

    /// The value under the keys `path`, with its references unexpanded, for comparing versions of a
    /// file. That must have been [parsed](Self::parse), which bounds its depth.
    pub(crate) fn written(&self, path: &[&str]) -> Option<&toml::Value> {
        let root = self.tree.get_or_init(|| self.parse().ok());
        path.iter()
            .try_fold(root.as_ref()?, |value, key| value.get(key))
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn file_name(&self) -> &str {
        let name = Path::new(&self.name).file_name();
        name.and_then(|name| name.to_str()).unwrap_or_default()
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.folder.join(self.file_name())
    }

    /// What each `${file:…}` names, wherever it stands.
    pub(crate) fn referenced_files(&self) -> Vec<PathBuf> {
        let (mut values, mut files) = (Vec::from_iter(self.written(&[])), Vec::new());
        while let Some(value) = values.pop() {
            values.extend(value.as_array().into_iter().flatten());
            values.extend(value.as_table().into_iter().flat_map(|it| it.values()));
            let text = value.as_str().unwrap_or_default().replace("$${", "");
            let paths = text
                .split("${file:")
                .skip(1)
                .filter_map(|it| it.split_once('}'));
            let paths = paths.filter(|(path, _)| !path.is_empty());
            files.extend(paths.map(|(path, _)| self.resolve(path)));
        }
        files
    }

    /// Where a path in the file points.
    pub(crate) fn resolve(&self, path: &str) -> PathBuf {
        let path = self.folder.join(&*with_home(path));
        path.components().collect()
    }

    /// The program that `command` names, and its arguments if it is a whole command line. A bare
    /// name is left to be found on the `PATH`. A path starts at the file, whatever `cwd` is.
    pub(crate) fn command(&self, command: &str, has_args: bool) -> (PathBuf, Vec<String>) {
        let is_path = |word: &str| Path::new(word).components().nth(1).is_some();
        let locate = |word: &str| match is_path(word) {
            true => self.resolve(word),
            false => word.into(),
        };
        // The client splits a line without a path itself, once the `PATH` has no such program.
        let may_be_line = !has_args && is_path(command) && !self.resolve(command).exists();
        let words = split_command(command).filter(|_| may_be_line);
        match words.as_deref().and_then(<[_]>::split_first) {
            Some((program, args)) => (
                locate(program),
                args.iter().map(|arg| with_home(arg).into()).collect(),
            ),
            None => (locate(command), Vec::new()),
        }
    }

    pub(crate) fn error_at(&self, offset: usize, message: impl Display) -> Error {
        invalid(format!("{}: {message}", self.place(offset)))
    }

    /// The `file:line:column` of a byte.
    pub(crate) fn place(&self, offset: usize) -> String {
        let text = self.text.expose();
        let before = &text[..text.floor_char_boundary(offset)];
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        format!("{}:{line}:{column}", self.name)
    }

    /// Takes only the parser's message. Its `Display` quotes the line, which may hold a secret.
    fn syntax_error(&self, error: &toml::de::Error) -> Error {
        let offset = error.span().map(|span| span.start);
        let message = syntax::explain(error.message(), self.text.expose(), offset);
        match offset {
            Some(offset) => self.error_at(offset, message),
            None => invalid(format!("{}: {message}", self.name)),
        }
    }
}

pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    text::read(File::open(path)?)
}

/// Does `work` on files off the async threads, with a deadline.
pub(crate) async fn in_time<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    match tokio::time::timeout(FILE_TIMEOUT, tokio::task::spawn_blocking(work)).await {
        Ok(joined) => joined.unwrap_or_else(|error| Err(error.into())),
        Err(_) => Err(io::ErrorKind::TimedOut.into()),
    }
}

pub(crate) fn too_large() -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, "it is larger than 16 MiB")
}

pub(crate) fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidConfig, message)
}
