//! Checking access tokens, and telling callers where to get one.

use std::future::ready;

use bytes::Bytes;
use http::header::{ALLOW, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use serde_json::json;
use toolrack_auth_jwt::Jwt;
use toolrack_core::{Error, ErrorKind, Result, async_trait};
use toolrack_http::{
    AuthStrategy, Authentication, Body, Challenge, Identity, Route, StrategyProfile,
};
use url::Url;

use crate::discovery::resource_metadata_url;

/// The [`AuthStrategy`] of an OAuth2 protected resource.
///
/// To what a [`Jwt`] checks it adds required scopes. It serves the resource's metadata (RFC 9728)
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
    scopes: Vec<String>,
}

impl BearerTokens {
    /// For the resource that clients reach at the URL `resource`. `jwt` must expect both an issuer
    /// and an audience, so that a token for another resource is of no use here.
    pub fn new(resource: impl Into<String>, jwt: Jwt) -> Result<Self> {
        let invalid = |message| Error::new(ErrorKind::InvalidConfig, message);
        let resource = resource.into().trim().to_owned();
        let is_bare = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url.username().is_empty()
                && (url.password().or(url.query()).or(url.fragment())).is_none()
        };
        let url = Url::parse(&resource).ok().filter(is_bare).ok_or_else(|| {
            invalid(
                "the OAuth2 `resource` is published, so it must be the URL that clients use, with \
                 no user, query or fragment, like `https://tools.example.com/mcp`",
            )
        })?;
        if jwt.issuer().is_none() || jwt.audience().is_none() {
            return Err(invalid(
                "an OAuth2 resource must expect both an issuer and an audience",
            ));
        }
        Ok(Self {
            jwt,
            resource,
            metadata_url: resource_metadata_url(&url),
            scopes: Vec::new(),
        })
    }

    /// Answers 403 to a token whose `scope` or `scp` lacks one of the space-separated `scopes`.
    pub fn require_scope(mut self, scopes: &str) -> Self {
        self.scopes
            .extend(scopes.split_whitespace().map(str::to_owned));
        self
    }

    fn missing_scope(&self, identity: &Identity) -> Option<&String> {
        let claims = ["scope", "scp"]
            .into_iter()
            .filter_map(|name| identity.claims()?.get(name));
        let lists: Vec<_> = claims
            .flat_map(|claim| claim.as_array().unwrap_or_else(|| vec![claim]))
            .filter_map(|list| Some(list.as_string()?.into_owned()))
            .collect();
        let is_granted = |scope: &str| {
            lists
                .iter()
                .any(|list| list.split(' ').any(|it| it == scope))
        };
        self.scopes.iter().find(|scope| !is_granted(scope))
    }

    fn metadata_route(&self) -> Route {
        let mut metadata = json!({
            "resource": self.resource,
            "authorization_servers": [self.jwt.issuer()],
            "bearer_methods_supported": ["header"],
        });
        if !self.scopes.is_empty() {
            metadata["scopes_supported"] = json!(self.scopes);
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
            && let Some(scope) = self.missing_scope(identity)
        {
            let reason = format!("the token lacks the scope `{scope}`");
            return Ok(Authentication::Forbidden(reason));
        }
        Ok(outcome)
    }

    fn challenge(&self, _: &Parts) -> Challenge {
        let challenge = Challenge::bearer().param("resource_metadata", self.metadata_url.as_str());
        if self.scopes.is_empty() {
            return challenge;
        }
        challenge.param("scope", self.scopes.join(" "))
    }

    fn profile(&self) -> Result<StrategyProfile> {
        Ok(self.jwt.profile()?.route(self.metadata_route()))
    }
}
