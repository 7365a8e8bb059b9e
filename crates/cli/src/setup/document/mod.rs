//! An editor's file, whose entries can be taken out and put in without touching the rest.

mod jsonc;
mod toml;

use std::collections::BTreeSet;

use toolrack_core::{Error, ErrorKind, Result, text};

use super::{EditorFile, cannot};
use crate::options::Editor;

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// How the editor is to start toolrack.
pub(crate) struct Launch {
    pub(crate) command: String,
    pub(crate) args: Vec<String>,
    /// What it is to hand on.
    pub(crate) variables: BTreeSet<String>,
}

/// The edits of one syntax, each from text to text. An `Err` says what is wrong with the text.
trait Syntax {
    fn keys(&self, text: &str) -> Result<Vec<String>, String>;

    /// The rest, and the entry as [`put`](Self::put) takes it. Comments around it stay.
    fn take(&self, text: &str, key: &str) -> Result<(String, String), String>;

    fn put(&self, text: &str, key: &str, entry: &str) -> Result<String, String>;

    /// The lines of an entry that was taken.
    fn shown(&self, key: &str, entry: &str) -> String;

    /// Adds the entry `key`. One that is there only gets the variables that it lacks.
    fn launch(&self, text: &str, key: &str, launch: &Launch) -> Result<String, String>;
}

pub(crate) struct Document<'a> {
    file: &'a EditorFile,
    syntax: Box<dyn Syntax>,
    text: String,
    /// The file has it, or was UTF-16 and is saved as UTF-8.
    mark: &'static str,
}

impl<'a> Document<'a> {
    pub(crate) fn new(file: &'a EditorFile, bytes: Option<&[u8]>) -> Result<Self> {
        let bytes = bytes.unwrap_or_default();
        let text = text::decode(bytes).map_err(cannot("read", &file.path))?;
        let has_mark = bytes.starts_with(BYTE_ORDER_MARK.as_bytes());
        Ok(Self {
            syntax: match file.editor {
                Editor::Codex => Box::new(toml::Toml(file.editor)),
                editor => Box::new(jsonc::Jsonc(editor)),
            },
            text: text.into_owned(),
            mark: if has_mark { BYTE_ORDER_MARK } else { "" },
            file,
        })
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        [self.mark, &self.text].concat().into_bytes()
    }

    /// Those of its servers.
    pub(crate) fn keys(&self) -> Result<Vec<String>> {
        self.checked(self.syntax.keys(&self.text))
    }

    /// The text of the entries that `other` lacks, and of the one called `also`.
    pub(crate) fn entries_beside(&self, other: &Self, also: Option<&str>) -> Result<String> {
        let (theirs, mut text) = (other.keys()?, String::new());
        for key in self.keys()? {
            if !theirs.contains(&key) || also == Some(&key) {
                let (_, entry) = self.checked(self.syntax.take(&self.text, &key))?;
                text += &self.syntax.shown(&key, &entry);
            }
        }
        Ok(text.replace('\r', ""))
    }

    pub(crate) fn take(&mut self, key: &str) -> Result<String> {
        let entry;
        (self.text, entry) = self.checked(self.syntax.take(&self.text, key))?;
        Ok(entry)
    }

    pub(crate) fn put(&mut self, key: &str, entry: &str) -> Result<()> {
        self.text = self.checked(self.syntax.put(&self.text, key, entry))?;
        Ok(())
    }

    pub(crate) fn launch(&mut self, key: &str, launch: &Launch) -> Result<()> {
        self.text = self.checked(self.syntax.launch(&self.text, key, launch))?;
        Ok(())
    }

    fn checked<T>(&self, outcome: Result<T, String>) -> Result<T> {
        outcome.map_err(|problem| {
            let message = format!("{} is left as it is: {problem}", self.file.path.display());
            Error::new(ErrorKind::InvalidConfig, message)
        })
    }
}
