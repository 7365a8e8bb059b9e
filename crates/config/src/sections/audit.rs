//! `[audit]`

use schemars::JsonSchema;
use serde::Deserialize;
use toolrack_core::{AuditFile, Result};

use crate::text::{Expander, Text};

/// The audit trail, which gets a line for each call.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Audit")]
pub(crate) struct AuditSection {
    /// The file to append to.
    file: Text,
    /// Record each call's arguments too. Default: `false`.
    #[serde(default)]
    arguments: bool,
}

impl AuditSection {
    /// Opens the file, and makes it if need be.
    pub(crate) async fn open(&self, expand: &Expander) -> Result<AuditFile> {
        let path = expand.source.resolve(&expand.text(&self.file).await?);
        let opened = crate::file::in_time(move || Ok(AuditFile::open(path))).await;
        let file = opened.unwrap_or_else(|cause| Err(cause.into()));
        file.map(|file| file.record_arguments(self.arguments))
            .map_err(|error| error.context(expand.source.place(self.file.offset)))
    }
}
