//! Finding out whom to log in to, and what to ask for.

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use serde_json::Value;
use toolrack_core::{ErrorKind, Result};
use toolrack_net::Request;
use url::Url;

use super::account::Account;
use super::client::{Client, STEP_TIMEOUT, within};
use super::record::Grant;
use super::scope::Scopes;
use crate::challenge::Challenge;
use crate::discovery::{Issuer, IssuerMetadata, Resource};
use crate::refusal::quotable;
use crate::settings::invalid;

pub(super) const OFFLINE_ACCESS: &str = "offline_access";

/// The issuer of a log-in that is about to begin.
pub(super) struct Provider<'a> {
    pub(super) account: &'a Account,
    issuer: Issuer,
    pub(super) metadata: IssuerMetadata,
    resource: Resource,
    pub(super) scope: Scopes,
    wanted_scope: Scopes,
}

impl Account {
    pub(super) async fn provider(&self) -> Result<Provider<'_>> {
        self.store.check().await?;
        let last = self.load_if_whole().await?.map(|record| record.grant);
        let search = async { self.discover(&self.challenge().await?).await };
        let (issuer, metadata, resource) =
            within(STEP_TIMEOUT, "the server or its OAuth2 issuer", search).await?;

        let has_moved = |last: &Grant| Some(&last.issuer) != metadata.issuer.as_ref();
        if let Some(last) = last.as_ref().filter(|last| has_moved(last))
            && self.settings.client_id.as_ref() == Some(&last.client.id)
            && self.settings.client_secret.is_some()
            && self.settings.issuer.is_none()
        {
            let (old, new) = (quotable(&last.issuer), metadata.issuer.unwrap_or_default());
            return Err(invalid(format!(
                "`client_secret` is for the issuer {old}, and the server now names {}; if that one \
                 is to get it, set `issuer`",
                quotable(&new)
            )));
        }
        let last = last.filter(|last| !has_moved(last));
        let wanted_scope = last.map(|last| last.wanted_scope).unwrap_or_default();
        let named = self.settings.scope.as_ref().or(resource.scope.as_ref());
        let named = Scopes::parse(named.map_or("", String::as_str));
        let mut scope = named.with(wanted_scope.iter());
        // On its own, this scope would take the place of the issuer's default ones.
        if !scope.is_empty() && metadata.scopes().is_some_and(|it| it.has(OFFLINE_ACCESS)) {
            scope = scope.with([OFFLINE_ACCESS]);
        }
        Ok(Provider {
            account: self,
            issuer,
            metadata,
            resource,
            scope,
            wanted_scope,
        })
    }

    /// Fails only if that cannot be told now.
    pub(super) async fn has_issuer(&self, challenge: &Challenge) -> Result<bool> {
        let search = Box::pin(self.discover(challenge));
        match within(STEP_TIMEOUT, "the server", search).await {
            Err(error) if error.kind() == ErrorKind::ServerUnavailable => Err(error),
            found => Ok(found.is_ok()),
        }
    }

    /// What the server says to a request with no token. Some let anyone `initialize`, so this asks
    /// for the tools. A legacy SSE server takes only a GET.
    async fn challenge(&self) -> Result<Challenge> {
        let server = self.transport.target(self.server.clone())?;
        let headers = [
            (ACCEPT, "application/json, text/event-stream"),
            (CONTENT_TYPE, "application/json"),
        ];
        let headers = headers.map(|(name, value)| (name, HeaderValue::from_static(value)));
        let list = r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#;
        let mut is_there = false;
        for (method, body) in [(Method::POST, list), (Method::GET, "")] {
            let request = Request {
                method,
                url: self.server.clone(),
                headers: HeaderMap::from_iter(headers.clone()),
                body: body.into(),
            };
            match server.head_of(request).await? {
                (StatusCode::UNAUTHORIZED, headers) => return Ok(Challenge::read(&headers)),
                (status, _) => is_there |= status != StatusCode::NOT_FOUND,
            }
        }
        let absent = || invalid(format!("{} answers 404; check the URL's path", server.name));
        is_there.then(Challenge::default).ok_or_else(absent)
    }

    async fn discover(&self, challenge: &Challenge) -> Result<(Issuer, IssuerMetadata, Resource)> {
        let (server, transport) = (&self.server, &self.transport);
        let (named, resource, unnamed) =
            match Resource::discover(server, Some(challenge), transport).await {
                Ok(Some((issuer, resource))) => (Some(issuer), resource, None),
                Err(error) if error.kind() == ErrorKind::ServerUnavailable => return Err(error),
                Err(error)
                    if challenge.metadata_url.is_some() && self.settings.issuer.is_none() =>
                {
                    return Err(error);
                }
                unnamed => {
                    let (scope, resource) = (challenge.scope.clone(), Resource::at(server));
                    (None, Resource { scope, ..resource }, unnamed.err())
                }
            };
        let (issuer, unnamed) = match (&self.settings.issuer, named) {
            (Some(name), _) => (Issuer::configured(name, transport)?, None),
            (None, Some(issuer)) => (issuer, None),
            // In the revision 2025-03-26, a server is its own issuer.
            (None, None) => {
                let origin = server.origin().ascii_serialization();
                (Issuer::configured(&origin, transport)?, unnamed)
            }
        };
        let metadata = issuer.metadata(transport, |it| it.token_endpoint.is_some());
        let metadata = metadata.await.map_err(|error| unnamed.unwrap_or(error))?;
        Ok((issuer, metadata, resource))
    }
}

impl IssuerMetadata {
    pub(super) fn scopes(&self) -> Option<Scopes> {
        Scopes::listed(&self.rest["scopes_supported"])
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.rest[key].is_string()
    }

    pub(super) fn affirms(&self, key: &str) -> bool {
        self.rest[key] == true || self.rest[key] == "true"
    }

    pub(super) fn lists(&self, key: &str, item: &str) -> bool {
        let items = self.rest[key].as_array();
        items.is_some_and(|items| items.contains(&Value::from(item)))
    }
}

impl Provider<'_> {
    /// A URL in the issuer's metadata.
    pub(super) fn link(&self, key: &str) -> Result<Url> {
        let url = self.metadata.rest[key].as_str();
        self.issuer.link(key, url, &self.account.transport)
    }

    pub(super) fn grant(self, client: Client) -> Result<Grant> {
        let (metadata, transport) = (&self.metadata, &self.account.transport);
        let token_endpoint = metadata.token_endpoint.as_deref();
        let resource = self.account.settings.resource.as_ref();
        Ok(Grant {
            issuer: metadata.issuer.clone().unwrap_or_default(),
            token_endpoint: self
                .issuer
                .link("token_endpoint", token_endpoint, transport)?,
            revocation_endpoint: self.link("revocation_endpoint").ok(),
            client,
            resource: Some(resource.unwrap_or(&self.resource.name).clone())
                .filter(|name| !name.is_empty()),
            audience: self.resource.url,
            asked_scope: self.scope,
            wanted_scope: self.wanted_scope,
        })
    }
}
