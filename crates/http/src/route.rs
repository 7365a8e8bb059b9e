//! A path, and what answers there.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use toolrack_core::{Error, ErrorKind, Handle, Result};
use tower_service::Service;

use crate::{Body, BoxError, Next};

/// A path and the tower service that answers there, for a plugin to
/// [contribute](toolrack_core::Setup::contribute).
///
/// A route gets every method, and a request whose body has been read in full. It answers with and
/// without a trailing slash. An error from its service is logged, and answered with 500.
///
/// ```
/// use axum::Router;
/// use axum::routing::get;
/// use toolrack_http::Route;
///
/// let admin = Router::new().route("/status", get(|| async { "fine" }));
/// // Answers `GET /admin/status`.
/// let route = Route::nest("/admin", admin).action("admin");
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Route {
    pub(crate) path: String,
    pub(crate) nested: bool,
    pub(crate) action: Option<String>,
    pub(crate) public: bool,
    pub(crate) service: Next,
}

impl Route {
    /// Serves exactly `path`, which starts with `/`.
    pub fn new<S, B>(path: impl Into<String>, service: S) -> Self
    where
        S: Service<Request<Body>, Response = Response<B>, Error: Into<BoxError>, Future: Send>,
        S: Clone + Send + Sync + 'static,
        B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        Self::exact(path.into(), Next::from_service(service))
    }

    /// Serves exactly `path` with a closure.
    pub fn from_fn<F, Fut>(path: impl Into<String>, answer: F) -> Self
    where
        F: Fn(Request<Body>) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Response<Body>> + Send + 'static,
    {
        Self::exact(path.into(), Next::from_fn(answer))
    }

    /// Serves `prefix` and everything under it. The service sees paths without the prefix. An
    /// exact route wins over a nested one, and a longer prefix over a shorter.
    pub fn nest<S, B>(prefix: impl Into<String>, service: S) -> Self
    where
        S: Service<Request<Body>, Response = Response<B>, Error: Into<BoxError>, Future: Send>,
        S: Clone + Send + Sync + 'static,
        B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        Self {
            nested: true,
            ..Self::new(prefix, service)
        }
    }

    /// Names what a caller does through this route, such as `mcp`, so that [`Auth`](crate::Auth)
    /// can decide who may. With auth on, a route that names none answers 403.
    pub fn action(mut self, action: impl Into<String>) -> Self {
        self.action = Some(action.into());
        self
    }

    /// Lets anyone use this route, even with auth on. Its requests then carry no identity.
    pub fn public(mut self) -> Self {
        self.public = true;
        self
    }

    /// The path or prefix, as it was given.
    pub fn path(&self) -> &str {
        &self.path
    }

    fn exact(path: String, service: Next) -> Self {
        Self {
            path,
            nested: false,
            action: None,
            public: false,
            service,
        }
    }
}

/// What a host contributes, so that other plugins can tell that there is one.
pub(crate) struct Hosted;

/// Fails unless `runtime` has a host. A plugin that is useless without its routes calls this from
/// [`Plugin::ready`](toolrack_core::Plugin::ready).
pub fn require_host(runtime: &Handle) -> Result<()> {
    if runtime.contributions::<Hosted>().is_empty() {
        let message = "nothing would serve its routes; add toolrack-http's `Host` as a plugin";
        return Err(Error::new(ErrorKind::InvalidConfig, message));
    }
    Ok(())
}

/// In a response's extensions, marks a stream that mostly waits, such as a subscription.
///
/// It does not count against the host's `max_in_flight`, where it would starve requests that do
/// work. The route must cap the number of such streams itself, as with a [`Quota`](crate::Quota).
#[derive(Debug, Clone, Copy)]
pub struct LongLived;

/// The route that will answer a request, in the request's extensions.
///
/// It is chosen before any middleware runs, so the route that middleware allowed is the one that
/// answers, even if a later one rewrites the path.
#[derive(Debug, Clone)]
pub struct MatchedRoute(pub(crate) Arc<Route>);

impl MatchedRoute {
    /// The route's path or prefix, as it was given.
    pub fn path(&self) -> &str {
        &self.0.path
    }

    /// The route's [action](Route::action).
    pub fn action(&self) -> Option<&str> {
        self.0.action.as_deref()
    }
}
