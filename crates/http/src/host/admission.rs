//! What every request passes before it reaches middleware.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_core::future::BoxFuture;
use futures_util::FutureExt;
use http::header::{CONNECTION, ORIGIN};
use http::{HeaderValue, Request, Response, StatusCode, Version};
use toolrack_core::Handle;
use tower_service::Service;

use super::origins::Origins;
use super::request_body::{self, Bounded};
use super::router::{HEALTH, READINESS, Router};
use super::settings::Limits;
use super::ticket::Quotas;
use super::{cors, response_body};
use crate::quota::Holder;
use crate::refusal::{plain, try_later};
use crate::{Body, BoxError, Identity};

/// Set when the host starts, for the handles and services that were taken before then.
#[derive(Debug, Default)]
pub(super) struct Shared {
    pub(super) address: OnceLock<SocketAddr>,
    pub(super) serving: OnceLock<Serving>,
}

/// A [`Host`](crate::Host) as a tower service, with its checks, middleware and routes.
#[derive(Debug, Clone)]
pub struct HostService(pub(super) Arc<Shared>);

impl<B> Service<Request<B>> for HostService
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let shared = Arc::clone(&self.0);
        let request = request.map(Body::new);
        Box::pin(async move { Ok(answer(&shared, request).await) })
    }
}

async fn answer(shared: &Shared, request: Request<Body>) -> Response<Body> {
    let serving = shared
        .serving
        .get()
        .filter(|serving| !serving.runtime.is_stopping());
    // Probes come with whatever `Host` the orchestrator picks, and must get through under load.
    match (request.uri().path(), serving) {
        (HEALTH, _) | (READINESS, Some(_)) => plain(StatusCode::OK, "ok"),
        (_, Some(serving)) => serving.admit(request).await,
        (_, None) => {
            let message = "the server is starting or stopping";
            let mut response = try_later(StatusCode::SERVICE_UNAVAILABLE, message);
            if request.version() == Version::HTTP_11 {
                response
                    .headers_mut()
                    .insert(CONNECTION, HeaderValue::from_static("close"));
            }
            response
        }
    }
}

#[derive(Debug)]
pub(super) struct Serving {
    runtime: Handle,
    origins: Origins,
    router: Router,
    limits: Limits,
    quotas: Arc<Quotas>,
}

impl Serving {
    pub(super) fn new(runtime: Handle, origins: Origins, router: Router, limits: Limits) -> Self {
        Self {
            runtime,
            origins,
            router,
            limits,
            quotas: Quotas::new(&limits),
        }
    }

    async fn admit(&self, request: Request<Body>) -> Response<Body> {
        if let Err(reason) = self.origins.check(&request) {
            return plain(StatusCode::FORBIDDEN, reason);
        }
        let origin = request.headers().get(ORIGIN).cloned();
        let response = match origin.as_ref().and_then(|_| cors::preflight(&request)) {
            Some(response) => response,
            None => self.serve(request).await,
        };
        match origin {
            Some(origin) => cors::share(response, origin),
            None => response,
        }
    }

    async fn serve(&self, request: Request<Body>) -> Response<Body> {
        let answer = AssertUnwindSafe(self.serve_within_limits(request)).catch_unwind();
        answer.await.unwrap_or_else(|_| {
            tracing::error!("a route or middleware panicked");
            plain(StatusCode::INTERNAL_SERVER_ERROR, "the route failed")
        })
    }

    /// Auth comes first, so that a request without a credential takes no share of the limits.
    async fn serve_within_limits(&self, request: Request<Body>) -> Response<Body> {
        let (mut head, body) = request.into_parts();
        if let Some(refusal) = self.router.route(&mut head).await {
            return refusal;
        }
        let holder = match head.extensions.get::<Identity>() {
            None if self.router.is_guarded() => Holder::Strangers,
            identity => identity.into(),
        };
        let ticket = match self.quotas.admit(holder, head.extensions.remove()) {
            Ok(ticket) => ticket,
            Err(busy) => return request_body::refusal(&busy),
        };
        let body = Body::new(Bounded::new(body, &self.limits, Arc::clone(&ticket)));
        let response = self.router.run(Request::from_parts(head, body)).await;
        response_body::counted(response, ticket)
    }
}
