//! Putting the token on requests, and only on those that it is meant for.

use std::fmt;
use std::sync::Arc;

use http::HeaderMap;
use http::header::AUTHORIZATION;
use toolrack_core::{Error, ErrorKind, Result, async_trait};
use toolrack_http::{OutgoingRequest, Signer};
use toolrack_net::shown;
use url::Url;

use crate::audience::Audience;
use crate::cache::Cache;
use crate::challenge::Challenge;
use crate::fetcher::Fetcher;

/// Signs requests with an OAuth2 access token that the client gets in its own name.
///
/// The token is cached, fetched once for any number of waiting requests, and renewed before it
/// expires for as long as it is being used. Clones share it.
///
/// Refused credentials are `AUTH_FAILED`, and an issuer that does not answer is
/// `SERVER_UNAVAILABLE`.
///
/// ```
/// use toolrack_auth_oauth2::{ClientCredentials, SecretSource};
///
/// # fn example(vault: impl toolrack_core::CredentialProvider) -> toolrack_core::Result<()> {
/// let key = SecretSource::provider(vault, "apps/search#key");
/// let signer = ClientCredentials::with_private_key("agent", key)
///     .key_id("2026-01")
///     .issuer("https://id.example.com")
///     .resource("https://mcp.example.com/mcp")
///     .build()?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct ClientCredentials {
    cache: Arc<Cache>,
    audience: Arc<Audience>,
}

impl ClientCredentials {
    pub(crate) fn new(fetcher: Fetcher) -> Self {
        Self {
            cache: Cache::new(fetcher),
            audience: Arc::default(),
        }
    }
}

#[async_trait]
impl Signer for ClientCredentials {
    async fn sign(&self, request: &mut OutgoingRequest) -> Result<()> {
        let (fetcher, url) = (self.cache.fetcher(), request.url());
        fetcher.transport().require_tls("the server", url)?;
        if let Some(server) = fetcher.bind(url)
            && server.origin() != url.origin()
        {
            return Err(second_resource(server, url));
        }
        let token = self.cache.token().await?;
        if let Some(resource) = &token.resource
            && !self.audience.includes(resource, request)
        {
            return Err(second_resource(resource, url));
        }
        if let Some(header) = token.header.clone() {
            request.headers_mut().insert(AUTHORIZATION, header);
        }
        Ok(())
    }

    async fn refused(&self, request: &OutgoingRequest, response_headers: &HeaderMap) -> Result<()> {
        let challenge = Challenge::read(response_headers);
        self.cache.fetcher().challenged(request.url(), challenge);
        self.cache.refused(request.headers().get(AUTHORIZATION));
        Ok(())
    }
}

fn second_resource(first: &Url, second: &Url) -> Error {
    let message = format!(
        "this OAuth2 signer's token is for {}, and does not go to another resource ({}); give each \
         server a signer of its own, or set `issuer` and a `resource` that they share",
        shown(first),
        shown(second)
    );
    Error::new(ErrorKind::InvalidConfig, message)
}

impl fmt::Debug for ClientCredentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientCredentials").finish_non_exhaustive()
    }
}
