//! `[audit]`

use std::path::PathBuf;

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
    pub(crate) async fn path(&self, expand: &Expander) -> Result<PathBuf> {
        Ok(expand.source.resolve(&expand.text(&self.file).await?))
    }

    /// The file for a job that may never write to it, and so must not fail for it before then.
    #[cfg(feature = "store")]
    pub(crate) async fn on_demand(
        &self,
        expand: &Expander,
    ) -> impl toolrack_core::AuditSink + use<> {
        use toolrack_core::{AuditRecord, AuditSink};

        struct OnDemand(Result<AuditFile>);

        impl AuditSink for OnDemand {
            fn record(&self, record: &AuditRecord<'_>) -> Result<()> {
                self.0.as_ref().map_err(Clone::clone)?.record(record)
            }
        }

        let file = self.path(expand).await.and_then(AuditFile::on_demand);
        OnDemand(file.map(|file| file.record_arguments(self.arguments)))
    }

    /// Opens the file, and makes it if need be.
    pub(crate) async fn open(&self, expand: &Expander) -> Result<AuditFile> {
        let path = self.path(expand).await?;
        let opened = crate::file::in_time(move || Ok(AuditFile::open(path))).await;
        let file = opened.unwrap_or_else(|cause| Err(cause.into()));
        file.map(|file| file.record_arguments(self.arguments))
            .map_err(|error| error.context(expand.source.place(self.file.offset)))
    }
}
