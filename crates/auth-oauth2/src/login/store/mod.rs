//! Where log-ins are kept.

mod encrypted;
mod folder;
mod lease;

use std::sync::Arc;
use std::time::Duration;

pub use encrypted::EncryptedTokens;
pub use folder::TokenFolder;
use futures_util::future::BoxFuture;
use toolrack_core::{Error, ErrorKind, Result, Secret, async_trait};

/// Longer than a holder can wait for the issuer.
const LOCK_TIMEOUT: Duration = Duration::from_secs(70);

/// Keeps log-ins, for all the processes that share them.
///
/// A key is 64 hex digits. A value is JSON with tokens in it. A store that cannot answer fails with
/// `STORE_UNAVAILABLE`, and never says "absent" instead.
#[async_trait]
pub trait TokenStore: Send + Sync + 'static {
    /// The value under `key`. It is asked for each second while the server is in use.
    async fn load(&self, key: &str) -> Result<Option<Secret>>;

    /// Replaces the value, wholly or not at all, and returns once that would outlast a crash.
    async fn save(&self, key: &str, value: &Secret) -> Result<()>;

    /// Removes the value, if there is one.
    async fn delete(&self, key: &str) -> Result<()>;

    /// Awaits `work` while nobody else, in any process, does so for `key`. Each change is made in
    /// here, which is what keeps a refresh token from being used twice.
    async fn exclusively(&self, key: &str, work: BoxFuture<'_, ()>) -> Result<()>;

    /// Fails if no log-in could be saved, for a wrong setting. It runs before a person is asked.
    async fn check(&self) -> Result<()> {
        Ok(())
    }

    /// Makes sure that the next save can succeed. It runs before a refresh token is spent, which an
    /// error prevents.
    async fn reserve(&self, key: &str) -> Result<()> {
        let _ = key;
        Ok(())
    }
}

#[async_trait]
impl<S: TokenStore + ?Sized> TokenStore for Arc<S> {
    async fn load(&self, key: &str) -> Result<Option<Secret>> {
        (**self).load(key).await
    }

    async fn save(&self, key: &str, value: &Secret) -> Result<()> {
        (**self).save(key, value).await
    }

    async fn delete(&self, key: &str) -> Result<()> {
        (**self).delete(key).await
    }

    async fn exclusively(&self, key: &str, work: BoxFuture<'_, ()>) -> Result<()> {
        (**self).exclusively(key, work).await
    }

    async fn check(&self) -> Result<()> {
        (**self).check().await
    }

    async fn reserve(&self, key: &str) -> Result<()> {
        (**self).reserve(key).await
    }
}

fn still_locked() -> Error {
    let message = format!("another process has held the log-in for more than {LOCK_TIMEOUT:?}");
    Error::new(ErrorKind::StoreUnavailable, message)
}
