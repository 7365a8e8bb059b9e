//! Sends our own key.

use std::fmt;
use std::sync::Arc;

use http::HeaderMap;
use toolrack_core::{CredentialProvider, Error, ErrorKind, Result, Secret, async_trait};
use toolrack_http::{OutgoingRequest, Signer};

use crate::trimmed;

const AUTHORIZATION: &str = "authorization";

/// The [`Signer`] that sends a key as `Authorization: Bearer KEY`, or in another header.
///
/// ```
/// use toolrack_auth_api_key::ApiKeySigner;
/// use toolrack_core::CredentialProvider;
///
/// # fn example(vault: impl CredentialProvider) {
/// let signer = ApiKeySigner::from_provider(vault, "apps/search#key").header("x-api-key");
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct ApiKeySigner {
    source: Source,
    header: String,
}

#[derive(Clone)]
enum Source {
    Fixed(Secret),
    Provided(Arc<dyn CredentialProvider>, String),
}

impl ApiKeySigner {
    /// Always sends `key`.
    pub fn new(key: impl Into<Secret>) -> Self {
        Self::with_source(Source::Fixed(key.into()))
    }

    /// Sends the credential `name`. The provider is asked for each request, and told to read the
    /// key again when a server refuses it.
    pub fn from_provider(provider: impl CredentialProvider, name: impl Into<String>) -> Self {
        Self::with_source(Source::Provided(Arc::new(provider), name.into()))
    }

    /// Sends the bare key in the header `name`, such as `x-api-key`, instead.
    pub fn header(mut self, name: &str) -> Self {
        self.header = name.trim().to_ascii_lowercase();
        self
    }

    fn with_source(source: Source) -> Self {
        let header = AUTHORIZATION.to_owned();
        Self { source, header }
    }

    async fn value(&self) -> Result<Secret> {
        let key = match &self.source {
            Source::Fixed(key) => key.clone(),
            Source::Provided(provider, name) => provider.get(name).await?,
        };
        match trimmed(&key) {
            "" => {
                let message = format!("the API key for the header `{}` is empty", self.header);
                Err(Error::new(ErrorKind::CredentialNotFound, message))
            }
            key if self.header == AUTHORIZATION => Ok(format!("Bearer {key}").into()),
            key => Ok(key.into()),
        }
    }
}

#[async_trait]
impl Signer for ApiKeySigner {
    async fn sign(&self, request: &mut OutgoingRequest) -> Result<()> {
        request.set_header(&self.header, &self.value().await?)
    }

    async fn refused(&self, request: &OutgoingRequest, _: &HeaderMap) -> Result<()> {
        let Source::Provided(provider, name) = &self.source else {
            return Ok(());
        };
        // A late refusal of the old key must not throw away the new one.
        let sent = request.headers().get(&self.header);
        let replaced = |now: Secret| sent.is_some_and(|sent| sent != now.expose());
        if !self.value().await.is_ok_and(replaced) {
            provider.invalidate(name).await;
        }
        Ok(())
    }
}

impl fmt::Debug for ApiKeySigner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ApiKeySigner")
            .field("header", &self.header)
            .finish_non_exhaustive()
    }
}
