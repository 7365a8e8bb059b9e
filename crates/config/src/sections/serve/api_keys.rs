//! `api_keys` under `[serve]`

#![cfg_attr(not(feature = "api-key"), allow(dead_code))]

use schemars::JsonSchema;
use serde::Deserialize;

use super::access::Access;
use crate::text::Text;

/// A key that a caller may send, and what it gives access to.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "ApiKey")]
pub(super) struct ApiKeySection {
    /// The key: 16 random characters or more.
    pub(super) key: Text,
    /// The caller's id. Default: a digest of the key.
    name: Option<Text>,
    /// The agent whose tools the caller sees. Required if the file defines agents.
    agent: Option<Text>,
    /// Offered agents that the caller may run, beside its own. Default: `[]`.
    #[serde(default)]
    may_run: Vec<Text>,
    /// What the caller may do: `"mcp"`, `"ag_ui"`, `"a2a"`, `"approve"`. Default: any.
    actions: Option<Vec<Text>>,
}

impl ApiKeySection {
    pub(super) fn access(&self) -> Access<'_> {
        Access {
            agent: self.agent.as_ref(),
            may_run: &self.may_run,
        }
    }

    #[cfg(feature = "api-key")]
    pub(super) async fn build(
        &self,
        fallback: &str,
        expand: &crate::text::Expander,
    ) -> toolrack_core::Result<toolrack_auth_api_key::ApiKey> {
        let mut key = toolrack_auth_api_key::ApiKey::new(expand.text(&self.key).await?);
        if let Some(name) = expand.optional(&self.name).await? {
            key = key.name(name);
        }
        let (agent, may_run) = self.access().expand(expand).await?;
        key = key.agent(agent.unwrap_or_else(|| fallback.to_owned()));
        if let Some(actions) = &self.actions {
            key = key.actions(expand.list(actions).await?);
        }
        Ok(key.may_run(may_run))
    }
}
