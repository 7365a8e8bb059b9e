//! What `install` has done to one file, kept for `uninstall`. It holds secrets, as the file did.

use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use toolrack_core::Result;
use toolrack_core::file::{self, OWN_FOLDER};

use super::{EditorFile, cannot, homeless};

pub(crate) struct Backups {
    /// Its extension is replaced for each of the files.
    stem: PathBuf,
    /// Oldest first.
    pub(crate) steps: Vec<Step>,
}

/// One change. A later release must read it, so fields may be added with defaults and none may change.
#[derive(Serialize, Deserialize)]
pub(crate) struct Step {
    /// The name of the copy of the file as it was, if there was one.
    backup: Option<String>,
    /// The text that was written.
    pub(crate) written: String,
    /// The key of the entry that was added.
    pub(crate) added: Option<String>,
    /// The key and text of each that was taken out.
    pub(crate) taken: Vec<(String, String)>,
}

impl Backups {
    pub(crate) fn of(file: &EditorFile) -> Result<Self> {
        let folder = match file.is_users {
            true => file::state_folder().ok_or_else(homeless)?,
            false => OWN_FOLDER.into(),
        };
        let stem = folder.join("backups").join(file.editor.name());
        let record = stem.with_extension("steps");
        let steps = match std::fs::read(&record) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            read => read.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)),
        };
        let steps = steps.map_err(cannot("read", &record))?;
        Ok(Self { stem, steps })
    }

    /// Records a change from `before` to `written`, and gives the path of the copy.
    pub(crate) fn add(
        &mut self,
        before: Option<&[u8]>,
        written: String,
        added: Option<String>,
        taken: Vec<(String, String)>,
    ) -> Result<Option<PathBuf>> {
        let mut copies = (1_u64..).map(|number| self.stem.with_extension(format!("{number}.bak")));
        let copy = copies.find(|it| !it.exists()).filter(|_| before.is_some());
        if let Some((copy, bytes)) = copy.as_ref().zip(before) {
            file::replace_private(copy, bytes).map_err(cannot("write", copy))?;
        }
        let name = copy.as_ref().and_then(|it| it.file_name());
        self.steps.push(Step {
            backup: name.map(|it| it.to_string_lossy().into_owned()),
            written,
            added,
            taken,
        });
        self.save().map(|()| copy)
    }

    /// The file as it was before `step`. `Ok(None)` if there was none.
    pub(crate) fn before(&self, step: &Step) -> io::Result<Option<Vec<u8>>> {
        let copy = step
            .backup
            .as_ref()
            .map(|name| self.stem.with_file_name(name));
        copy.map(std::fs::read).transpose()
    }

    /// The copies stay, whatever becomes of the steps.
    pub(crate) fn save(&self) -> Result<()> {
        let (record, text) = (
            self.stem.with_extension("steps"),
            serde_json::to_vec(&self.steps)?,
        );
        file::replace_private(&record, &text).map_err(cannot("write", &record))
    }
}
