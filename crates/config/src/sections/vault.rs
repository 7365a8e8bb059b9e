//! `[vault]`

#![cfg_attr(not(feature = "vault"), allow(dead_code))]

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde_json::json;
use toolrack_core::Result;

use crate::file::require_feature;
use crate::text::{Expander, MayBeZero, Setting, SettingValue, Text, VaultProvider, choice};

/// How to reach Vault. Give one of `token`, `token_file` and `approle`, or none for a Vault Agent.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Vault")]
pub(crate) struct VaultSection {
    /// Vault's URL, or a Vault Agent's. Default: the variable `VAULT_AGENT_ADDR` or `VAULT_ADDR`.
    address: Option<Text>,
    /// A token, renewed for as long as Vault allows. Default: the variable `VAULT_TOKEN`.
    token: Option<Text>,
    /// A file with a token, read again when that is refused or runs out.
    pub(crate) token_file: Option<Text>,
    /// Log in with AppRole, in place of a token.
    approle: Option<AppRole>,
    /// Where AppRole is mounted under `auth/`. Default: `"approle"`.
    auth_mount: Option<Text>,
    /// The namespace of the secrets. Default: the variable `VAULT_NAMESPACE`.
    namespace: Option<Text>,
    /// The namespace to log in to; `""` is the root. Default: `namespace`.
    auth_namespace: Option<Text>,
    /// The KV engine. A secret's path lies within it, and has no `data/`. Default: `"secret"`.
    mount: Option<Text>,
    /// The version of the KV engine. Default: `2`.
    kv_version: Option<Setting<Version>>,
    /// A PEM file of certificate authorities to trust for Vault, beside the system's.
    ca_file: Option<Text>,
    /// Allow plain `http` beyond loopback. Default: `false`.
    #[serde(default)]
    allow_http: bool,
    /// How long a secret is used before it is read again. It may be `"0s"`. Default: `"60s"`.
    cache: Option<Setting<MayBeZero>>,
    /// The most paths in the cache. Default: `1024`.
    cache_capacity: Option<NonZeroUsize>,
    /// The time for one request. Default: `"10s"`.
    timeout: Option<Setting<Duration>>,
    /// How often a request is sent again after a 412, 429, 5xx or failed connection. Default: `2`.
    max_retries: Option<u32>,
    /// The largest reply. Default: `2097152`.
    max_response_bytes: Option<NonZeroUsize>,
}

/// The credentials of an AppRole log-in.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AppRole {
    /// The role's id.
    role_id: Text,
    /// The role's secret. A `${file:…}` in it is read at each log-in.
    secret_id: Text,
}

impl VaultSection {
    pub(super) fn validate(&self) -> Result<(), String> {
        require_feature("vault", cfg!(feature = "vault"))?;
        let ways = [
            self.token.is_some(),
            self.token_file.is_some(),
            self.approle.is_some(),
        ];
        if ways.into_iter().filter(|&is_set| is_set).count() > 1 {
            return Err("give only one of `token`, `token_file` and `approle`".into());
        }
        if self.auth_mount.is_some() && self.approle.is_none() {
            return Err("`auth_mount` is only for `approle`".into());
        }
        Ok(())
    }

    #[cfg(not(feature = "vault"))]
    pub(crate) async fn build(&self, _: &Expander) -> Result<Arc<dyn VaultProvider>> {
        let kind = toolrack_core::ErrorKind::InvalidConfig;
        Err(toolrack_core::Error::new(kind, "this build lacks Vault"))
    }

    #[cfg(feature = "vault")]
    pub(crate) async fn build(&self, expand: &Expander) -> Result<Arc<dyn VaultProvider>> {
        use toolrack_provider_vault::{KvVersion, Vault};

        let mut vault = Vault::builder().variables(|name| expand.lookup(name));
        if let Some(address) = expand.optional(&self.address).await? {
            vault = vault.address(address);
        }
        if let Some(token) = expand.optional(&self.token).await? {
            vault = vault.token(token);
        }
        if let Some(path) = expand.optional(&self.token_file).await? {
            vault = vault.token_file(expand.source.resolve(&path));
        }
        if let Some(AppRole { role_id, secret_id }) = &self.approle {
            let secret_id = crate::text::Rotating::new(secret_id, expand).await?;
            vault = vault.approle_from(expand.text(role_id).await?, secret_id, "secret_id");
        }
        if let Some(mount) = expand.optional(&self.auth_mount).await? {
            vault = vault.auth_mount(mount);
        }
        if let Some(namespace) = expand.optional(&self.namespace).await? {
            vault = vault.namespace(namespace);
        }
        if let Some(namespace) = expand.optional(&self.auth_namespace).await? {
            vault = vault.auth_namespace(namespace);
        }
        if let Some(mount) = expand.optional(&self.mount).await? {
            vault = vault.mount(mount);
        }
        if let Some(version) = expand.setting(&self.kv_version).await? {
            vault = vault.kv_version(match version {
                Version::One => KvVersion::V1,
                Version::Two => KvVersion::V2,
            });
        }
        if let Some(pem) = expand.file_at(&self.ca_file).await? {
            vault = vault.ca_certificate(pem);
        }
        if let Some(MayBeZero(lifetime)) = expand.setting(&self.cache).await? {
            vault = vault.cache(lifetime);
        }
        vault = apply!(self => vault, expand, durations: [timeout]);
        vault = apply!(self => vault, counts: [cache_capacity, max_retries, max_response_bytes]);
        let vault = vault.allow_http(self.allow_http);
        // It reads the files that `VAULT_` variables name.
        let built = crate::file::in_time(move || Ok(vault.build())).await;
        let built = built.map_err(|cause| {
            crate::file::invalid(format!("cannot read Vault's certificates: {cause}"))
        })?;
        Ok(Arc::new(built?))
    }
}

#[derive(Debug, Clone, Copy)]
enum Version {
    One,
    Two,
}

impl SettingValue for Version {
    fn parse(text: &str) -> Result<Self, &'static str> {
        match text.trim() {
            "1" => Ok(Self::One),
            "2" => Ok(Self::Two),
            _ => Err("expected 1 or 2"),
        }
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        choice(generator, [json!(1), json!(2), json!("1"), json!("2")])
    }
}
