//! Code that runs around every route.

use std::convert::Infallible;
use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_core::future::BoxFuture;
use futures_util::FutureExt;
use http::{Request, Response, StatusCode};
use tower_layer::Layer;
use tower_service::Service;

use crate::{Body, BoxError};

/// A tower layer around every route, for a plugin to
/// [contribute](toolrack_core::Setup::contribute).
///
/// The first one contributed is the outermost. It runs after the host's own checks, and finds the
/// [`MatchedRoute`](crate::MatchedRoute), if there is one, in the request's extensions.
///
/// ```
/// use http::HeaderValue;
/// use toolrack_http::Middleware;
///
/// let no_store = Middleware::from_fn(|request, next| async move {
///     let mut response = next.run(request).await;
///     response.headers_mut().insert("cache-control", HeaderValue::from_static("no-store"));
///     response
/// });
/// ```
#[derive(Clone)]
pub struct Middleware(Arc<dyn Fn(Next) -> Next + Send + Sync>);

impl Middleware {
    /// Middleware from a tower layer. An error from its service is logged, and answered with 500.
    pub fn new<L, B>(layer: L) -> Self
    where
        L: Layer<Next> + Send + Sync + 'static,
        L::Service:
            Service<Request<Body>, Response = Response<B>, Error: Into<BoxError>, Future: Send>,
        L::Service: Clone + Send + Sync + 'static,
        B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        Self(Arc::new(move |next| Next::from_service(layer.layer(next))))
    }

    /// Middleware from a closure, which answers by itself or passes the request on.
    pub fn from_fn<F, Fut>(around: F) -> Self
    where
        F: Fn(Request<Body>, Next) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Response<Body>> + Send + 'static,
    {
        let around = Arc::new(around);
        Self(Arc::new(move |next| {
            let around = Arc::clone(&around);
            Next::from_fn(move |request| around(request, next.clone()))
        }))
    }

    pub(crate) fn wrap(&self, next: Next) -> Next {
        (self.0)(next)
    }
}

impl fmt::Debug for Middleware {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Middleware").finish_non_exhaustive()
    }
}

/// What a [`Middleware`] wraps: the later middleware, then the route.
#[derive(Clone)]
pub struct Next(Arc<dyn Fn(Request<Body>) -> BoxFuture<'static, Response<Body>> + Send + Sync>);

impl Next {
    /// Passes the request on.
    pub async fn run(&self, request: Request<Body>) -> Response<Body> {
        (self.0)(request).await
    }

    pub(crate) fn from_fn<F, Fut>(answer: F) -> Self
    where
        F: Fn(Request<Body>) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Response<Body>> + Send + 'static,
    {
        Self(Arc::new(move |request| Box::pin(answer(request))))
    }

    pub(crate) fn from_service<S, B>(service: S) -> Self
    where
        S: Service<Request<Body>, Response = Response<B>, Error: Into<BoxError>, Future: Send>,
        S: Clone + Send + Sync + 'static,
        B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        Self::from_fn(move |request| {
            let mut service = service.clone();
            let answer = async move {
                poll_fn(|cx| service.poll_ready(cx).map_err(Into::<BoxError>::into)).await?;
                let response = service.call(request).await.map_err(Into::into)?;
                Ok::<_, BoxError>(response.map(Body::new))
            };
            answer.map(|answer| {
                answer.unwrap_or_else(|error| {
                    tracing::error!(%error, "a route or middleware failed");
                    let mut response = Response::new(Body::empty());
                    *response.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
                    response
                })
            })
        })
    }
}

impl Service<Request<Body>> for Next {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        Box::pin((self.0)(request).map(Ok))
    }
}

impl fmt::Debug for Next {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Next").finish_non_exhaustive()
    }
}
