//! Several providers as one.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;

use crate::text::excerpt;
use crate::{CredentialProvider, Error, ErrorKind, Result, Secret};

/// Asks providers in order, and answers with the first that has the secret.
///
/// It moves on only at [`CredentialNotFound`](ErrorKind::CredentialNotFound). Any other failure
/// ends the search, so an outage never falls through to a stale value further down.
///
/// ```
/// use toolrack_core::{CredentialChain, CredentialProvider, EnvCredentials, MemoryCredentials};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> toolrack_core::Result<()> {
/// let chain = CredentialChain::new()
///     .or(EnvCredentials::new().prefix("SHOP_"))
///     .or(MemoryCredentials::new().with("API_KEY", "sandbox"));
/// assert_eq!(chain.get("API_KEY").await?.expose(), "sandbox");
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
pub struct CredentialChain {
    providers: Vec<Arc<dyn CredentialProvider>>,
}

impl CredentialChain {
    /// A chain with no providers yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a provider, to be asked after those already added.
    #[must_use]
    pub fn or(mut self, provider: impl CredentialProvider) -> Self {
        self.providers.push(Arc::new(provider));
        self
    }
}

#[async_trait]
impl CredentialProvider for CredentialChain {
    async fn get(&self, name: &str) -> Result<Secret> {
        let mut misses = Vec::new();
        for provider in &self.providers {
            match provider.get(name).await {
                Err(miss) if miss.kind() == ErrorKind::CredentialNotFound => {
                    misses.push(miss.to_string());
                }
                answer => return answer,
            }
        }
        if misses.is_empty() {
            misses.push("the chain is empty".to_owned());
        }
        let (name, misses) = (excerpt(name), misses.join("; "));
        let message = format!("no provider has the credential {name:?}: {misses}");
        Err(Error::new(ErrorKind::CredentialNotFound, message))
    }

    async fn invalidate(&self, name: &str) {
        for provider in &self.providers {
            provider.invalidate(name).await;
        }
    }
}

impl fmt::Debug for CredentialChain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CredentialChain")
            .field("providers", &self.providers.len())
            .finish()
    }
}
