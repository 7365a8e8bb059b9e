//! Secrets that the program holds itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::RwLock;

use crate::text::excerpt;
use crate::{CredentialProvider, Error, ErrorKind, Result, Secret};

/// Secrets held in memory. Clones share them, so keep a clone to change them later.
///
/// ```
/// use toolrack_core::{CredentialProvider, MemoryCredentials};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> toolrack_core::Result<()> {
/// let secrets = MemoryCredentials::new().with("shop_key", "first");
/// let provider = secrets.clone();
///
/// secrets.set("shop_key", "second");
/// assert_eq!(provider.get("shop_key").await?.expose(), "second");
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Default)]
pub struct MemoryCredentials {
    secrets: Arc<RwLock<BTreeMap<String, Secret>>>,
}

impl MemoryCredentials {
    /// A provider with no secrets yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// [`set`](Self::set), for building a provider in one expression.
    #[must_use]
    pub fn with(self, name: impl Into<String>, secret: impl Into<Secret>) -> Self {
        self.set(name, secret);
        self
    }

    /// Adds or replaces a secret.
    pub fn set(&self, name: impl Into<String>, secret: impl Into<Secret>) {
        self.secrets.write().insert(name.into(), secret.into());
    }

    /// Takes a secret out, if it is there.
    pub fn remove(&self, name: &str) -> Option<Secret> {
        self.secrets.write().remove(name)
    }
}

#[async_trait]
impl CredentialProvider for MemoryCredentials {
    async fn get(&self, name: &str) -> Result<Secret> {
        self.secrets.read().get(name).cloned().ok_or_else(|| {
            let message = format!("no secret called {:?} is held in memory", excerpt(name));
            Error::new(ErrorKind::CredentialNotFound, message)
        })
    }
}
