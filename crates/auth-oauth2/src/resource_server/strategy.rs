//! Checking access tokens, and telling callers where to get one.

use std::future::ready;

use bytes::Bytes;
use http::header::{ALLOW, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use serde_json::json;
use toolrack_auth_jwt::Jwt;
use toolrack_core::{Error, ErrorKind, Result, async_trait};
use toolrack_http::{AuthStrategy, Authentication, Body, Challenge, Route, StrategyProfile};
use url::Url;

use super::access::Access;
use crate::discovery::resource_metadata_url;

/// The [`AuthStrategy`] of an OAuth2 protected resource.
///
/// To what a [`Jwt`] checks it adds required scopes or roles. It serves the resource's metadata (RFC 9728)
/// and points to it in every challenge, so that a client needs only the URL and its credentials.
///
/// ```no_run
/// use toolrack_auth_oauth2::{BearerTokens, JwtIssuer};
/// use toolrack_http::Auth;
///
/// # async fn example() -> toolrack_core::Result<()> {
/// let url = "https://tools.example.com/mcp";
/// let jwt = JwtIssuer::new("https://id.example.com").tokens_for(url).await?;
/// let tokens = BearerTokens::new(url, jwt.agent("researcher"))?.require_scope("tools");
/// let auth = Auth::new().strategy(tokens);
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct BearerTokens {
    jwt: Jwt,
    resource: String,
    metadata_url: Url,
    access: Access,
    advertised: Option<Vec<String>>,
}

impl BearerTokens {
    /// For the resource that clients reach at the URL `resource`. `jwt` must expect an issuer, and
    /// an audience or [certain clients](Jwt::client_ids), so that another resource's token is of no
    /// use here.
    pub fn new(resource: impl Into<String>, jwt: Jwt) -> Result<Self> {
        let invalid = |message| Error::new(ErrorKind::InvalidConfig, message);
        let resource = resource.into().trim().to_owned();
        let is_bare = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url.username().is_empty()
                && url.password().or(url.query()).or(url.fragment()).is_none()
        };
        let url = Url::parse(&resource).ok().filter(is_bare).ok_or_else(|| {
            invalid(
                "the OAuth2 `resource` is published, so it must be the URL that clients use, with \
                 no user, query or fragment, like `https://tools.example.com/mcp`",
            )
        })?;
        if jwt.issuer().is_none() || (jwt.audience().is_none() && !jwt.checks_client()) {
            return Err(invalid(
                "an OAuth2 resource must expect an issuer, and an audience or `client_ids`",
            ));
        }
        Ok(Self {
            jwt,
            resource,
            metadata_url: resource_metadata_url(&url),
            access: Access::default(),
            advertised: None,
        })
    }

    /// Answers 403 to a token whose `scope` or `scp` lacks one of the space-separated `scopes`.
    pub fn require_scope(mut self, scopes: &str) -> Self {
        self.access
            .scopes
            .extend(scopes.split_whitespace().map(str::to_owned));
        self
    }

    /// Sets the space-separated scopes that clients are told to ask for, where those differ from
    /// the required ones. Entra wants `api://APP/tools`, and writes `tools` in the token.
    pub fn advertised_scope(mut self, scopes: &str) -> Self {
        self.advertised = Some(scopes.split_whitespace().map(str::to_owned).collect());
        self
    }

    /// Admits a token that has any one of `roles`, whatever its scopes, as an application's token
    /// from Entra needs. Where no scope is required, a token must have one of them.
    pub fn roles(mut self, roles: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.access.roles.extend(roles.into_iter().map(Into::into));
        self
    }

    /// Sets the claim that lists a token's roles, with dots for a nested one, such as Keycloak's
    /// `realm_access.roles`. The default is `roles`.
    pub fn roles_claim(mut self, name: impl Into<String>) -> Self {
        self.access.roles_claim = name.into();
        self
    }

    fn scopes_to_ask_for(&self) -> &[String] {
        self.advertised.as_ref().unwrap_or(&self.access.scopes)
    }

    fn metadata_route(&self) -> Route {
        let mut metadata = json!({
            "resource": self.resource,
            "authorization_servers": [self.jwt.issuer()],
            "bearer_methods_supported": ["header"],
        });
        if let scopes @ [_, ..] = self.scopes_to_ask_for() {
            metadata["scopes_supported"] = json!(scopes);
        }
        let metadata = Bytes::from(metadata.to_string());
        let answer = move |request: Request<Body>| ready(document(request.method(), &metadata));
        Route::from_fn(self.metadata_url.path(), answer).public()
    }
}

fn document(method: &Method, json: &Bytes) -> Response<Body> {
    let mut response = Response::new(Body::empty());
    let (name, value) = if matches!(*method, Method::GET | Method::HEAD) {
        *response.body_mut() = json.clone().into();
        (CONTENT_TYPE, "application/json")
    } else {
        *response.status_mut() = StatusCode::METHOD_NOT_ALLOWED;
        (ALLOW, "GET, HEAD")
    };
    response
        .headers_mut()
        .insert(name, HeaderValue::from_static(value));
    response
}

#[async_trait]
impl AuthStrategy for BearerTokens {
    async fn authenticate(&self, head: &Parts) -> Result<Authentication> {
        let outcome = self.jwt.authenticate(head).await?;
        if let Authentication::Identified(identity) = &outcome
            && let Some(reason) = self
                .access
                .refusal(&identity.claims().cloned().unwrap_or_default())
        {
            return Ok(Authentication::Forbidden(reason));
        }
        Ok(outcome)
    }

    fn challenge(&self, _: &Parts) -> Challenge {
        let challenge = Challenge::bearer().param("resource_metadata", self.metadata_url.as_str());
        match self.scopes_to_ask_for() {
            [] => challenge,
            scopes => challenge.param("scope", scopes.join(" ")),
        }
    }

    fn profile(&self) -> Result<StrategyProfile> {
        Ok(self.jwt.profile()?.route(self.metadata_route()))
    }
}
