//! `jwt` under `[serve]`

#![cfg_attr(not(feature = "jwt"), allow(dead_code))]

use std::num::NonZeroUsize;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
#[cfg(feature = "resource-server")]
use toolrack_auth_oauth2::JwtIssuer;
#[cfg(feature = "jwt")]
use {
    crate::text::Expander,
    toolrack_auth_jwt::{Algorithm, Expected, Jwks, Jwt},
    toolrack_core::{Error, Result},
};

use super::access::Access;
use crate::file::require_feature;
use crate::text::{MayBeZero, Setting, Text, choice};

const NO_KEYS: &str = "give a `jwks_url` or a shared `secret`, or both `issuer` and `audience` (or \
                       `client_ids`) to find the keys from the issuer";
const FROM_OR_FOR: &str =
    "give the `issuer` or the `audience` that tokens must name, and best both";

/// How callers' tokens are checked. Give `issuer` or `audience`, and best both.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Jwt")]
pub(super) struct JwtSection {
    /// Where the issuer's keys are. Default: found from `issuer`, with `audience` or `client_ids`.
    jwks_url: Option<Text>,
    /// A shared secret of at least 32 bytes, in place of `jwks_url`.
    secret: Option<Text>,
    /// What a token's `iss` must be.
    issuer: Option<Text>,
    /// What a token's `aud` must be. Without it, a token that has an `aud` is refused.
    audience: Option<Text>,
    /// The clients whose tokens are accepted. They need no `aud` then. Default: any.
    client_ids: Option<Vec<Text>>,
    /// The algorithms to accept. Default: RSA, ECDSA and EdDSA, or `["HS256"]` for a `secret`.
    #[schemars(default, schema_with = "algorithms")]
    algorithms: Option<Vec<Text>>,
    /// How far off the issuer's clock may be. It may be `"0s"`. Default: `"5s"`.
    leeway: Option<Setting<MayBeZero>>,
    /// Another header to read the token from. Default: `Authorization: Bearer`.
    header: Option<Text>,
    /// Accept OpenID Connect ID tokens too, as some front proxies send. Default: `false`.
    #[serde(default)]
    allow_id_tokens: bool,
    /// The agent whose tools these callers see. Required if the file defines agents.
    agent: Option<Text>,
    /// Offered agents that these callers may run, beside their own. Default: `[]`.
    #[serde(default)]
    may_run: Vec<Text>,

    /// Allow fetching keys over plain `http` beyond loopback. Default: `false`.
    allow_http: Option<bool>,
    /// A PEM file of certificate authorities to trust for fetching keys, beside the system's.
    ca_file: Option<Text>,
    /// The time for fetching keys. Default: `"5s"`, or `"30s"` to find them from `issuer`.
    timeout: Option<Setting<Duration>>,
    /// The largest key set from `jwks_url`. Default: `1048576`.
    max_bytes: Option<NonZeroUsize>,
    /// How long keys from `jwks_url` are used before they are fetched again. Default: `"5m"`.
    refresh_interval: Option<Setting<Duration>>,
    /// The least time between fetches for an unknown key, or after a failure. Default: `"5s"`.
    cooldown: Option<Setting<Duration>>,
    /// How much longer the last keys are used while fetches fail. Default: `"1h"`.
    outage_grace: Option<Setting<MayBeZero>>,
}

fn algorithms(generator: &mut SchemaGenerator) -> Schema {
    let names = [
        "HS256", "HS384", "HS512", "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256",
        "ES384", "EdDSA",
    ];
    json_schema!({ "type": "array", "items": choice(generator, names) })
}

impl JwtSection {
    pub(super) fn validate(&self) -> Result<(), String> {
        require_feature("jwt", cfg!(feature = "jwt"))?;
        let for_fetching = [
            ("allow_http", self.allow_http.is_some()),
            ("ca_file", self.ca_file.is_some()),
            ("timeout", self.timeout.is_some()),
        ];
        let for_jwks = [
            ("max_bytes", self.max_bytes.is_some()),
            ("refresh_interval", self.refresh_interval.is_some()),
            ("cooldown", self.cooldown.is_some()),
            ("outage_grace", self.outage_grace.is_some()),
        ];
        let is_narrowed = self.audience.is_some() || self.client_ids.is_some();
        let misfits = match (&self.jwks_url, &self.secret) {
            (Some(_), Some(_)) => return Err("give `jwks_url` or `secret`, not both".into()),
            (Some(_), None) => Vec::new(),
            (None, Some(_)) => [for_fetching.as_slice(), &for_jwks].concat(),
            (None, None) if self.issuer.is_some() && is_narrowed => {
                require_feature("resource-server", cfg!(feature = "resource-server"))?;
                for_jwks.to_vec()
            }
            (None, None) => return Err(NO_KEYS.into()),
        };
        if self.issuer.is_none() && self.audience.is_none() {
            return Err(FROM_OR_FOR.into());
        }
        match misfits.iter().find(|(_, is_set)| *is_set) {
            Some((key, _)) => Err(format!("`{key}` is only for a `jwks_url`")),
            None => Ok(()),
        }
    }

    pub(super) fn access(&self) -> Access<'_> {
        Access {
            agent: self.agent.as_ref(),
            may_run: &self.may_run,
        }
    }
}

#[cfg(feature = "jwt")]
impl JwtSection {
    /// `offset` is where the table starts.
    pub(super) async fn build(&self, offset: usize, expand: &Expander) -> Result<Jwt> {
        let placed = |error: Error| error.context(expand.source.place(offset));
        let client_ids = expand
            .list(self.client_ids.as_deref().unwrap_or_default())
            .await?;
        let jwt = match (&self.jwks_url, &self.secret, &self.issuer) {
            (Some(url), ..) => {
                let expected = self.expected(offset, expand).await?;
                Jwt::jwks(self.jwks(url, expand).await?, expected)
            }
            (_, Some(secret), ..) => {
                let expected = self.expected(offset, expand).await?;
                Jwt::shared_secret(expand.text(secret).await?, expected)
            }
            #[cfg(feature = "resource-server")]
            (.., Some(url)) => {
                let issuer = self.discoverable(url, expand).await?;
                match expand.optional(&self.audience).await? {
                    Some(audience) => issuer.tokens_for(audience).await,
                    None => issuer.tokens_of_clients(client_ids.clone()).await,
                }
            }
            _ => return Err(expand.source.error_at(offset, NO_KEYS)),
        };
        let mut jwt = jwt.map_err(placed)?.allow_id_tokens(self.allow_id_tokens);
        if self.client_ids.is_some() {
            jwt = jwt.client_ids(client_ids).map_err(placed)?;
        }
        if let Some(names) = &self.algorithms {
            let names = expand.list(names).await?;
            let algorithms: Result<Vec<Algorithm>> = names.iter().map(|n| n.parse()).collect();
            jwt = algorithms
                .and_then(|all| jwt.algorithms(all))
                .map_err(placed)?;
        }
        if let Some(MayBeZero(leeway)) = expand.setting(&self.leeway).await? {
            jwt = jwt.leeway(leeway);
        }
        if let Some(name) = expand.optional(&self.header).await? {
            jwt = jwt.header(&name).map_err(placed)?;
        }
        let (agent, may_run) = self.access().expand(expand).await?;
        if let Some(agent) = agent {
            jwt = jwt.agent(agent);
        }
        Ok(jwt.may_run(may_run))
    }

    async fn expected(&self, offset: usize, expand: &Expander) -> Result<Expected> {
        let issuer = expand.optional(&self.issuer).await?;
        match (issuer, expand.optional(&self.audience).await?) {
            (Some(issuer), Some(audience)) => Ok(Expected::issuer(issuer).and_audience(audience)),
            (Some(issuer), None) => Ok(Expected::issuer(issuer)),
            (None, Some(audience)) => Ok(Expected::audience(audience)),
            (None, None) => Err(expand.source.error_at(offset, FROM_OR_FOR)),
        }
    }

    #[cfg(feature = "resource-server")]
    async fn discoverable(&self, url: &Text, expand: &Expander) -> Result<JwtIssuer> {
        let mut issuer = JwtIssuer::new(expand.text(url).await?);
        if let Some(allow) = self.allow_http {
            issuer = issuer.allow_http(allow);
        }
        if let Some(pem) = expand.file_at(&self.ca_file).await? {
            issuer = issuer.ca_certificate(pem);
        }
        if let Some(limit) = expand.setting(&self.timeout).await? {
            issuer = issuer.timeout(limit);
        }
        Ok(issuer)
    }

    async fn jwks(&self, url: &Text, expand: &Expander) -> Result<Jwks> {
        let mut jwks = Jwks::new(expand.text(url).await?);
        if let Some(allow) = self.allow_http {
            jwks = jwks.allow_http(allow);
        }
        if let Some(pem) = expand.file_at(&self.ca_file).await? {
            jwks = jwks.ca_certificate(pem);
        }
        jwks = apply!(self => jwks, expand, durations: [timeout, refresh_interval, cooldown]);
        jwks = apply!(self => jwks, counts: [max_bytes]);
        if let Some(MayBeZero(grace)) = expand.setting(&self.outage_grace).await? {
            jwks = jwks.outage_grace(grace);
        }
        Ok(jwks)
    }
}
