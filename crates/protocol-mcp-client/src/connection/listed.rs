//! What a server last listed, and the file in which that is kept for a lazy one.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use toolrack_core::{JsonObject, file};

use crate::session::Tools;

/// As the server gave it, before any filter.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Listed {
    pub(super) tools: Tools,
    pub(super) prompts: Vec<JsonObject>,
    pub(super) instructions: Option<String>,
    pub(super) has_resources: bool,
    pub(super) has_skills: bool,
    /// With the templates, and only for a lazy server.
    pub(super) resources: Vec<JsonObject>,
}

/// It is a cache: one that cannot be used costs a start of the server, and no more.
#[derive(Clone)]
pub(crate) struct ListFile {
    pub(crate) path: PathBuf,
    /// A digest of all that the lists depend on.
    pub(crate) key: String,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    key: String,
    listed: Listed,
}

impl ListFile {
    pub(super) async fn read(&self) -> Option<Listed> {
        let path = self.path.clone();
        let read = move || {
            let bytes = path.is_file().then(|| std::fs::read(path).ok())??;
            serde_json::from_slice::<Stored>(&bytes).ok()
        };
        let stored = tokio::task::spawn_blocking(read).await.ok()??;
        (stored.key == self.key).then_some(stored.listed)
    }

    pub(super) async fn write(&self, listed: Listed) {
        let Self { path, key } = self.clone();
        let write = move || {
            let bytes = serde_json::to_vec(&Stored { key, listed })?;
            file::replace_private(&path, &bytes)
        };
        if let Ok(Err(error)) = tokio::task::spawn_blocking(write).await {
            let path = self.path.display();
            tracing::warn!("cannot write {path}, so its server starts to be listed: {error}");
        }
    }
}
