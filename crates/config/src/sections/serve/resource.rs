//! `oauth2` under `[serve]`, which makes the gateway a protected resource.

#![cfg_attr(not(feature = "resource-server"), allow(dead_code))]

use schemars::JsonSchema;
use serde::Deserialize;

use crate::file::require_feature;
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
    /// The scopes that clients are told to ask for, such as `"api://APP/tools"`. Default: `scope`.
    advertised_scope: Option<Text>,
    /// Roles, any one of which admits a token in place of `scope`. Default: none.
    roles: Option<Vec<Text>>,
    /// The claim that lists a token's roles, with dots for a nested one. Default: `"roles"`.
    roles_claim: Option<Text>,
}

impl ResourceSection {
    pub(super) fn validate(&self) -> Result<(), String> {
        require_feature("resource-server", cfg!(feature = "resource-server"))?;
        // Either would look like a restriction, and be none.
        match &self.roles {
            Some(roles) if roles.is_empty() => {
                Err("`roles` is empty; name one, or leave it out".into())
            }
            None if self.roles_claim.is_some() => Err("`roles_claim` needs `roles`".into()),
            _ => Ok(()),
        }
    }
}

#[cfg(feature = "resource-server")]
impl ResourceSection {
    pub(super) async fn build(
        &self,
        jwt: toolrack_auth_jwt::Jwt,
        expand: &crate::text::Expander,
    ) -> toolrack_core::Result<toolrack_auth_oauth2::BearerTokens> {
        let resource = expand.text(&self.resource).await?;
        let mut tokens = toolrack_auth_oauth2::BearerTokens::new(resource, jwt)
            .map_err(|error| error.context(expand.source.place(self.resource.offset)))?;
        if let Some(scope) = expand.optional(&self.advertised_scope).await? {
            tokens = tokens.advertised_scope(&scope);
        }
        if let Some(roles) = &self.roles {
            tokens = tokens.roles(expand.list(roles).await?);
        }
        if let Some(name) = expand.optional(&self.roles_claim).await? {
            tokens = tokens.roles_claim(name);
        }
        let scope = expand.optional(&self.scope).await?;
        Ok(tokens.require_scope(&scope.unwrap_or_default()))
    }
}
