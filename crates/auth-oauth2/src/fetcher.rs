//! Getting one token: finding the endpoint, reading the credential, and asking.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use toolrack_core::{Error, ErrorKind, Result};
use url::Url;

use crate::challenge::Challenge;
use crate::discovery::{Issuer, IssuerMetadata, Resource, covers};
use crate::exchange::{Token, TokenEndpoint, exchange};
use crate::settings::Settings;
use crate::transport::Transport;

/// How long a server that publishes no metadata, and asks for no token, is taken at its word.
const UNSIGNED_LIFETIME: Duration = Duration::from_secs(60);

/// Where the search for the token endpoint starts.
pub(crate) enum Start {
    TokenUrl(Url, Option<Issuer>),
    Issuer(Issuer),
    /// The server names the issuer. Unless it is trusted to, that name is only shown to the user.
    Server {
        is_trusted: bool,
    },
}

pub(crate) struct Fetcher {
    settings: Settings,
    start: Start,
    transport: Transport,
    /// The first URL that was signed, if tokens are for that server alone.
    server: OnceLock<Url>,
    found: Mutex<Found>,
}

#[derive(Default, Clone)]
struct Found {
    challenge: Option<Challenge>,
    endpoint: Option<Arc<TokenEndpoint>>,
}

impl Fetcher {
    pub(crate) fn new(settings: Settings, start: Start, transport: Transport) -> Self {
        Self {
            settings,
            start,
            transport,
            server: OnceLock::new(),
            found: Mutex::default(),
        }
    }

    pub(crate) fn transport(&self) -> &Transport {
        &self.transport
    }

    /// The one server that tokens are for, if there is one. The first to be offered is the one.
    pub(crate) fn bind(&self, url: &Url) -> Option<&Url> {
        let is_for_one = match self.start {
            Start::Server { .. } => true,
            Start::Issuer(_) | Start::TokenUrl(_, Some(_)) => !self.settings.names_resource(),
            Start::TokenUrl(_, None) => false,
        };
        is_for_one.then(|| self.server.get_or_init(|| url.clone()))
    }

    /// Takes note of what the server said in a 401 from `url`.
    pub(crate) fn challenged(&self, url: &Url, challenge: Challenge) {
        if self.server.get().is_some_and(|server| covers(server, url)) {
            let mut found = self.found.lock();
            if found.challenge.as_ref() != Some(&challenge) {
                found.challenge = Some(challenge);
                found.endpoint = None;
            }
        }
    }

    pub(crate) async fn fetch(&self) -> Result<Token> {
        let limit = self.settings.timeout;
        let outcome = timeout(limit, self.find_and_ask())
            .await
            .unwrap_or_else(|_| {
                let message = format!(
                    "no OAuth2 token came within {limit:?}: the issuer or the credential provider \
                     does not answer"
                );
                Err(Error::new(ErrorKind::ServerUnavailable, message))
            });
        if outcome.is_err() {
            // The endpoint may have moved.
            self.found.lock().endpoint = None;
        }
        outcome
    }

    async fn find_and_ask(&self) -> Result<Token> {
        let Some(endpoint) = self.endpoint().await? else {
            return Ok(Token {
                header: None,
                resource: None,
                requested_at: Instant::now(),
                lifetime: UNSIGNED_LIFETIME,
            });
        };
        let source = &self.settings.credential;
        let credential = source.read().await?;
        match exchange(&self.settings, &endpoint, &credential).await {
            // A key that does not parse may have been caught halfway through its replacement.
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::AuthFailed | ErrorKind::InvalidConfig
                ) =>
            {
                match source.successor(&credential).await? {
                    Some(rotated) => exchange(&self.settings, &endpoint, &rotated).await,
                    None => Err(error),
                }
            }
            outcome => outcome,
        }
    }

    async fn endpoint(&self) -> Result<Option<Arc<TokenEndpoint>>> {
        let known = self.found.lock().clone();
        if known.endpoint.is_some() {
            return Ok(known.endpoint);
        }
        let endpoint = self.discover(known.challenge.as_ref()).await?.map(Arc::new);
        let mut found = self.found.lock();
        if found.challenge == known.challenge {
            found.endpoint.clone_from(&endpoint);
        }
        Ok(endpoint)
    }

    async fn discover(&self, challenge: Option<&Challenge>) -> Result<Option<TokenEndpoint>> {
        let transport = &self.transport;
        let (target, metadata, resource) = match (&self.start, self.server.get()) {
            (Start::TokenUrl(url, issuer), _) => (
                transport.target(url.clone())?,
                IssuerMetadata::of(issuer.as_ref()),
                None,
            ),
            (Start::Issuer(issuer), _) => {
                let (target, metadata) = issuer.token_endpoint(transport).await?;
                (target, metadata, None)
            }
            (Start::Server { is_trusted }, Some(server)) => {
                let found = Resource::discover(server, challenge, transport).await?;
                let Some((issuer, resource)) = found else {
                    return Ok(None);
                };
                if !is_trusted {
                    let scope = resource.scope.filter(|_| self.settings.scope.is_none());
                    return Err(issuer.unconfirmed(scope.as_deref()));
                }
                let (target, metadata) = issuer.token_endpoint(transport).await?;
                (target, metadata, Some(resource))
            }
            (Start::Server { .. }, None) => return Ok(None),
        };
        let resource = match (resource, self.server.get()) {
            (None, Some(server)) => Some(Resource::of(server, challenge, transport).await),
            (resource, _) => resource,
        };
        Ok(Some(TokenEndpoint {
            target,
            metadata,
            resource,
        }))
    }
}
