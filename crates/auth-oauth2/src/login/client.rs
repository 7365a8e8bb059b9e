//! Who we are to an issuer.

use std::time::Duration;

use oauth2::{AuthType, ClientId, ClientSecret};
use serde::{Deserialize, Serialize};
use toolrack_core::{Error, ErrorKind, Result};
use url::Url;

use crate::answer::OAuthClient;
use crate::endpoint::Endpoint;
use crate::transport::Transport;

/// For each step that waits for a server or an issuer, and not for a person.
pub(super) const STEP_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Client {
    pub(super) id: String,
    pub(super) secret: Option<ClientSecret>,
    /// Whether the secret goes in the `Authorization` header, and not in the body.
    pub(super) basic: bool,
}

impl Client {
    pub(super) fn oauth(&self) -> OAuthClient {
        let client = OAuthClient::new(ClientId::new(self.id.clone()));
        let client = client.set_auth_type(match self.basic {
            true => AuthType::BasicAuth,
            false => AuthType::RequestBody,
        });
        let secret = self.secret.iter().cloned();
        secret.fold(client, OAuthClient::set_client_secret)
    }

    pub(super) fn endpoint(
        &self,
        role: &'static str,
        url: &Url,
        transport: &Transport,
    ) -> Result<Endpoint> {
        Ok(Endpoint {
            secret: self.secret.as_ref().map(|it| it.secret().into()),
            ..endpoint(role, url, transport)?
        })
    }
}

/// An endpoint that is asked with no secret.
pub(super) fn endpoint(role: &'static str, url: &Url, transport: &Transport) -> Result<Endpoint> {
    Ok(Endpoint {
        target: transport.target(url.clone())?.public(),
        role,
        proof: None,
        secret: None,
    })
}

/// Awaits `work`, which waits for `whom`.
pub(super) async fn within<T>(
    limit: Duration,
    whom: &str,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| {
        let message = format!("{whom} did not answer within {limit:?}");
        Err(Error::new(ErrorKind::ServerUnavailable, message))
    })
}
