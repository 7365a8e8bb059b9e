//! Where secrets come from.

mod chain;
mod environment;
mod file;
mod memory;

use std::sync::Arc;

use async_trait::async_trait;

pub use self::chain::CredentialChain;
pub use self::environment::EnvCredentials;
pub use self::file::FileCredentials;
pub use self::memory::MemoryCredentials;
use crate::{Result, Secret};

/// A source of secrets, by name.
///
/// Callers ask each time that they need a secret, so a provider that is slow to ask keeps its own
/// cache, and a rotated secret is picked up without a restart.
#[async_trait]
pub trait CredentialProvider: Send + Sync + 'static {
    /// The secret called `name`.
    ///
    /// Fail with [`CredentialNotFound`](crate::ErrorKind::CredentialNotFound) only when there is
    /// no such secret, not when the source cannot be read. Never put a secret in an error.
    async fn get(&self, name: &str) -> Result<Secret>;

    /// Says that the secret last given for `name` was refused, so the next [`get`](Self::get)
    /// must not answer from a cache.
    async fn invalidate(&self, name: &str) {
        let _ = name;
    }
}

#[async_trait]
impl<P: CredentialProvider + ?Sized> CredentialProvider for Arc<P> {
    async fn get(&self, name: &str) -> Result<Secret> {
        (**self).get(name).await
    }

    async fn invalidate(&self, name: &str) {
        (**self).invalidate(name).await;
    }
}
