//! `[servers.NAME.oauth2]`

#![cfg_attr(not(feature = "oauth2"), allow(dead_code))]

#[cfg(feature = "oauth2")]
mod signer;

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;

use crate::file::require_feature;
use crate::text::{Setting, Text, choice};

/// How to get a server's access tokens, which are cached and renewed before they expire.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "OAuth2Client")]
pub(crate) struct OAuth2Section {
    /// The client's id. It needs `client_secret`, `private_key`, `client_assertion` or `assertion`.
    client_id: Text,
    /// The client's secret.
    client_secret: Option<Text>,
    /// Its key as unencrypted PEM, such as `"${file:key.pem}"`: RSA, P-256, P-384 or Ed25519.
    private_key: Option<Text>,
    /// A JWT from the workload's platform, shown in place of a secret, as Entra wants it.
    client_assertion: Option<Text>,
    /// A JWT from the workload's platform, traded with the JWT-bearer grant.
    assertion: Option<Text>,
    /// The token endpoint. Default: the one in the metadata of `issuer`.
    token_url: Option<Text>,
    /// Who gets the credentials. `"discover"` lets the server choose. Give this or `token_url`.
    issuer: Option<Text>,
    /// The scopes to ask for. Default: the server's if it names the issuer, or else none.
    scope: Option<Text>,
    /// The `audience` of the token request. Default: none.
    audience: Option<Text>,
    /// The `resource` to ask for. Default: the server's with an `issuer`, or else none.
    resource: Option<Text>,
    /// More fields for the token request. Default: `{}`.
    #[serde(default)]
    fields: BTreeMap<String, Text>,
    /// Where the secret goes. Default: `"basic"`, unless the issuer offers only `"post"`.
    #[schemars(default, schema_with = "auth_methods")]
    auth_method: Option<Text>,
    /// The `kid` of the JWT that `private_key` signs. Default: none.
    key_id: Option<Text>,
    /// The certificate of `private_key` as PEM, whose thumbprint Entra needs. Default: none.
    certificate: Option<Text>,
    /// That JWT's `aud`. Default: the issuer, or the token endpoint with a `certificate`.
    assertion_audience: Option<Text>,
    /// The lifetime of a token that comes without `expires_in`. Default: `"5m"`.
    default_lifetime: Option<Setting<Duration>>,
    /// The time for getting a token. Default: `"30s"`.
    timeout: Option<Setting<Duration>>,
    /// Allow plain `http` beyond loopback. Default: `false`.
    #[serde(default)]
    allow_http: bool,
    /// A PEM file of certificate authorities to trust for the issuer, beside the system's.
    ca_file: Option<Text>,
}

fn auth_methods(generator: &mut SchemaGenerator) -> Schema {
    choice(
        generator,
        ["basic", "post", "client_secret_basic", "client_secret_post"],
    )
}

const ONE_PROOF: &str =
    "`oauth2` needs one of `client_secret`, `private_key`, `client_assertion` and `assertion`";

impl OAuth2Section {
    pub(super) fn validate(&self) -> Result<(), String> {
        require_feature("oauth2", cfg!(feature = "oauth2"))?;
        match self.proofs().into_iter().flatten().count() {
            1 => Ok(()),
            _ => Err(ONE_PROOF.into()),
        }
    }

    fn proofs(&self) -> [&Option<Text>; 4] {
        [
            &self.client_secret,
            &self.private_key,
            &self.client_assertion,
            &self.assertion,
        ]
    }
}
