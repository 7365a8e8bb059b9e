//! Secrets in environment variables.

use std::env::{self, VarError};

use async_trait::async_trait;

use crate::text::excerpt;
use crate::{CredentialProvider, Error, ErrorKind, Result, Secret};

/// Reads each secret from the environment variable of exactly that name.
///
/// An empty variable counts as unset, since that is what CI systems and Compose files make of a
/// secret that nobody supplied.
///
/// ```
/// use toolrack_core::{CredentialProvider, EnvCredentials};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// let provider = EnvCredentials::new().prefix("SHOP_");
/// let error = provider.get("API_KEY").await.unwrap_err();
/// assert_eq!(error.to_string(), r#"the environment variable "SHOP_API_KEY" is not set"#);
/// # }
/// ```
#[derive(Debug, Clone, Default)]
pub struct EnvCredentials {
    prefix: String,
}

impl EnvCredentials {
    /// A provider that can read any variable.
    pub fn new() -> Self {
        Self::default()
    }

    /// Puts `prefix` in front of every name, which also keeps other variables out of reach.
    #[must_use]
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = prefix.into();
        self
    }
}

#[async_trait]
impl CredentialProvider for EnvCredentials {
    async fn get(&self, name: &str) -> Result<Secret> {
        let variable = format!("{}{name}", self.prefix);
        // Asked for `A=B`, some C libraries answer with the end of `A`'s value.
        let value = if name.is_empty() || variable.contains(['=', '\0']) {
            Err(VarError::NotPresent)
        } else {
            env::var(&variable)
        };
        let (kind, fault) = match value {
            Ok(value) if !value.is_empty() => return Ok(value.into()),
            Ok(_) => (ErrorKind::CredentialNotFound, "is empty"),
            Err(VarError::NotPresent) => (ErrorKind::CredentialNotFound, "is not set"),
            Err(VarError::NotUnicode(_)) => (ErrorKind::InvalidConfig, "is not UTF-8"),
        };
        let message = format!("the environment variable {:?} {fault}", excerpt(&variable));
        Err(Error::new(kind, message))
    }
}
