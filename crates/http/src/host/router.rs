//! Picks a request's route, and runs it behind auth and inside the middleware.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use http::request::Parts;
use http::uri::PathAndQuery;
use http::{Request, Response, Uri};
use toolrack_core::Result;

use super::request_body;
use super::settings::invalid;
use crate::auth::Gate;
use crate::refusal::no_route;
use crate::{Body, MatchedRoute, Middleware, Next, Route};

pub(super) const HEALTH: &str = "/healthz";
pub(super) const READINESS: &str = "/readyz";

#[derive(Debug)]
pub(super) struct Router {
    /// In order of precedence.
    routes: Vec<Arc<Route>>,
    gate: Option<Arc<Gate>>,
    stack: Next,
}

impl Router {
    pub(super) fn new(
        mut routes: Vec<Arc<Route>>,
        gate: Option<Arc<Gate>>,
        layers: &[Arc<Middleware>],
    ) -> Result<Self> {
        let mut taken = HashSet::from([(HEALTH, false), (READINESS, false)]);
        for route in &routes {
            let path = &route.path;
            let parsed = path.parse::<PathAndQuery>();
            if !path.starts_with('/') || !parsed.is_ok_and(|parsed| parsed.path() == path) {
                return Err(invalid(format!(
                    "the route {path:?} is not a path; write it like `/mcp`"
                )));
            }
            if !taken.insert((stem(route), route.nested)) {
                return Err(invalid(format!(
                    "two routes answer at `{path}`; give one of them another path"
                )));
            }
        }
        routes.sort_by_key(|route| (route.nested, Reverse(stem(route).len())));
        let stack = layers
            .iter()
            .rfold(Next::from_fn(dispatch), |next, layer| layer.wrap(next));
        Ok(Self {
            routes,
            gate,
            stack,
        })
    }

    pub(super) fn is_guarded(&self) -> bool {
        self.gate.is_some()
    }

    /// Puts the request's route and its caller in `head`, or gives the answer that refuses it.
    pub(super) async fn route(&self, head: &mut Parts) -> Option<Response<Body>> {
        let route = self
            .routes
            .iter()
            .find(|route| remainder(route, head.uri.path()).is_some());
        match route {
            Some(route) => head.extensions.insert(MatchedRoute(Arc::clone(route))),
            // If this host is mounted in another, the request still has that host's route.
            None => head.extensions.remove(),
        };
        let gate = self.gate.as_ref()?;
        gate.refusal(head, route.map(Arc::as_ref)).await
    }

    /// Answers a request that has been [routed](Self::route).
    pub(super) async fn run(&self, request: Request<Body>) -> Response<Body> {
        self.stack.run(request).await
    }
}

/// The innermost service. The body is read only here, so a request that middleware refuses costs
/// no memory.
async fn dispatch(request: Request<Body>) -> Response<Body> {
    let (mut head, body) = request.into_parts();
    let Some(MatchedRoute(route)) = head.extensions.get().cloned() else {
        return no_route();
    };
    if route.nested
        && let Some(inner) = without_prefix(&route, &head.uri)
    {
        head.uri = inner;
    }
    match body.bytes().await {
        Ok(bytes) => {
            route
                .service
                .run(Request::from_parts(head, bytes.into()))
                .await
        }
        Err(error) => request_body::refusal(&error),
    }
}

fn stem(route: &Route) -> &str {
    route.path.trim_end_matches('/')
}

/// What is left of `path` after the route's own, if the route answers there.
fn remainder<'a>(route: &Route, path: &'a str) -> Option<&'a str> {
    match path.strip_prefix(stem(route))? {
        "" | "/" => Some("/"),
        rest => (route.nested && rest.starts_with('/')).then_some(rest),
    }
}

fn without_prefix(route: &Route, uri: &Uri) -> Option<Uri> {
    let path = remainder(route, uri.path())?;
    let target = uri
        .query()
        .map_or_else(|| path.to_owned(), |query| format!("{path}?{query}"));
    let mut parts = uri.clone().into_parts();
    parts.path_and_query = Some(target.parse().ok()?);
    Uri::from_parts(parts).ok()
}
