//! The contract for one way of telling who is calling.

use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::request::Parts;
use http::{HeaderMap, HeaderName};
use toolrack_core::{Result, async_trait};

use crate::{Challenge, Identity, Route};

/// One way of telling who sent a request, for the [`Auth`](crate::Auth) plugin.
///
/// # The contract
///
/// - [`authenticate`](Self::authenticate) runs for every request to a route that is not public,
///   before any middleware and before the body is read. Its future may be dropped, and it sets its
///   own deadline on whatever it waits for.
/// - Strategies are asked in order, and the first identity wins. A refusal does not stop the later
///   ones, since several may read the same header.
/// - An error means that the strategy cannot tell, as when its key source is down. It is logged.
///   If no other strategy knows the caller, the answer is 503, so that the client keeps its
///   credential and tries again.
/// - No error or reason holds any part of a credential.
///
/// ```
/// use http::request::Parts;
/// use toolrack_core::{Result, async_trait};
/// use toolrack_http::{AuthStrategy, Authentication, Identity};
///
/// /// What the embedding server learned from the client's certificate.
/// #[derive(Clone)]
/// struct PeerName(String);
///
/// struct ClientCertificate;
///
/// #[async_trait]
/// impl AuthStrategy for ClientCertificate {
///     async fn authenticate(&self, head: &Parts) -> Result<Authentication> {
///         Ok(match head.extensions.get() {
///             Some(PeerName(name)) => Identity::qualified(["mtls"], name).into(),
///             None => Authentication::NotMine,
///         })
///     }
/// }
/// ```
#[async_trait]
pub trait AuthStrategy: Send + Sync + 'static {
    /// Says who sent the request.
    async fn authenticate(&self, head: &Parts) -> Result<Authentication>;

    /// Tells the sender of a refused request how to authenticate. The plugin adds `error` and
    /// `error_description`. The default asks for a bearer token.
    fn challenge(&self, head: &Parts) -> Challenge {
        let _ = head;
        Challenge::bearer()
    }

    /// What the plugin needs to know at the start, which an error fails. A strategy that wraps
    /// another starts from the inner one's.
    fn profile(&self) -> Result<StrategyProfile> {
        Ok(StrategyProfile::new())
    }
}

#[async_trait]
impl<S: AuthStrategy + ?Sized> AuthStrategy for Arc<S> {
    async fn authenticate(&self, head: &Parts) -> Result<Authentication> {
        (**self).authenticate(head).await
    }

    fn challenge(&self, head: &Parts) -> Challenge {
        (**self).challenge(head)
    }

    fn profile(&self) -> Result<StrategyProfile> {
        (**self).profile()
    }
}

/// What an [`AuthStrategy`] made of a request. Reasons are sent to the client.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Authentication {
    /// The credential is good.
    Identified(Identity),
    /// The request has no credential that this strategy knows.
    NotMine,
    /// The credential is of this strategy's kind, and is bad for this reason: 401.
    Refused(String),
    /// The credential is good, but gives no access for this reason: 403.
    Forbidden(String),
}

impl From<Identity> for Authentication {
    fn from(identity: Identity) -> Self {
        Self::Identified(identity)
    }
}

/// What an [`AuthStrategy`] declares at the start.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct StrategyProfile {
    pub(super) headers: Vec<HeaderName>,
    pub(super) agents: Vec<String>,
    pub(super) namespaces: Vec<String>,
    pub(super) routes: Vec<Route>,
}

impl StrategyProfile {
    /// A profile that declares nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names a header that carries credentials, so that no route or middleware sees it.
    /// `Authorization` and `Proxy-Authorization` are always removed.
    pub fn credential_header(mut self, name: HeaderName) -> Self {
        self.headers.push(name);
        self
    }

    /// Names agents that the strategy's identities refer to, so that a misspelt one fails the start.
    pub fn agents(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.agents.extend(names.into_iter().map(Into::into));
        self
    }

    /// Claims a range of caller ids, described for people. If two strategies claim the same, one
    /// could speak for the other's callers, and the start fails.
    pub fn namespace(mut self, description: impl Into<String>) -> Self {
        self.namespaces.push(description.into());
        self
    }

    /// Adds a route to the host, such as a [public](Route::public) one for metadata.
    pub fn route(mut self, route: Route) -> Self {
        self.routes.push(route);
        self
    }
}

/// The token in the header `name`. In `Authorization` it must follow the scheme `Bearer`; in any
/// other header it may. A header that is sent twice has no token.
///
/// ```
/// use http::header::{AUTHORIZATION, HeaderMap};
///
/// let headers = HeaderMap::from_iter([(AUTHORIZATION, "bearer abc".parse().unwrap())]);
/// assert_eq!(toolrack_http::bearer_token(&headers, &AUTHORIZATION), Some("abc"));
/// ```
pub fn bearer_token<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    let mut values = headers.get_all(name).iter();
    let (Some(value), None) = (values.next(), values.next()) else {
        return None;
    };
    let value = str::from_utf8(value.as_bytes()).ok()?.trim();
    match value.split_once(' ') {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Some(token.trim_start()),
        _ => (name != AUTHORIZATION && !value.is_empty()).then_some(value),
    }
}
