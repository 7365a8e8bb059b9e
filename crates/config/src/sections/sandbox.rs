//! `[servers.NAME.sandbox]`

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use toolrack_core::Result;
use toolrack_protocol_mcp_client::Sandbox;

use crate::text::{Expander, Text};

/// Confines the command to its own installation and these paths.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Sandbox")]
pub(super) struct SandboxSection {
    /// Files and folders that it may read. Default: `[]`.
    read: Vec<Text>,
    /// Those that it may change too. Default: `[]`.
    write: Vec<Text>,
    /// Let it use the network. Default: `false`.
    network: Option<bool>,
    /// Paths within those that it may not read or change. Default: `[]`.
    deny_read: Vec<Text>,
    /// Paths within those that it may not change. Default: `[]`.
    deny_write: Vec<Text>,
}

impl SandboxSection {
    /// It adds to `imported`, the sandbox that an editor's file gives the server.
    pub(super) async fn build(
        &self,
        imported: Option<&Sandbox>,
        expand: &Expander,
    ) -> Result<Sandbox> {
        let sandbox = imported.cloned().unwrap_or_default();
        let sandbox = self.network.into_iter().fold(sandbox, Sandbox::network);
        Ok(sandbox
            .read(paths(&self.read, expand).await?)
            .write(paths(&self.write, expand).await?)
            .deny_read(paths(&self.deny_read, expand).await?)
            .deny_write(paths(&self.deny_write, expand).await?))
    }
}

async fn paths(texts: &[Text], expand: &Expander) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for text in texts {
        let path = expand.text(text).await?;
        // An unset variable must not stand for the whole project, and no shell expands a pattern.
        if path.trim().is_empty() || path.contains('*') {
            let problem = "a sandbox takes the path of a file or folder, with no `*`";
            return Err(expand.source.error_at(text.offset, problem));
        }
        paths.push(expand.source.resolve(&path));
    }
    Ok(paths)
}
