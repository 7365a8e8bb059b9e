//! `oauth2` under `[serve]`, which makes the gateway a protected resource.

#![cfg_attr(not(feature = "resource-server"), allow(dead_code))]

use schemars::JsonSchema;
use serde::Deserialize;

use crate::text::Text;

/// The gateway as an OAuth2 protected resource.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "ProtectedResource")]
pub(super) struct ResourceSection {
    /// The URL by which clients know the gateway.
    resource: Text,
    /// The scopes that a token must have, with spaces between them. Default: none.
    scope: Option<Text>,
}

#[cfg(feature = "resource-server")]
impl ResourceSection {
    pub(super) async fn build(
        &self,
        jwt: toolrack_auth_jwt::Jwt,
        expand: &crate::text::Expander,
    ) -> toolrack_core::Result<toolrack_auth_oauth2::BearerTokens> {
        let resource = expand.text(&self.resource).await?;
        let tokens = toolrack_auth_oauth2::BearerTokens::new(resource, jwt)
            .map_err(|error| error.context(expand.source.place(self.resource.offset)))?;
        let scope = expand.optional(&self.scope).await?;
        Ok(tokens.require_scope(&scope.unwrap_or_default()))
    }
}
