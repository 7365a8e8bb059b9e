//! What every request passes before it reaches middleware.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_core::future::BoxFuture;
use futures_util::FutureExt;
use http::header::{CONNECTION, ORIGIN};
use http::{HeaderValue, Request, Response, StatusCode, Version};
use http_body::{Frame, SizeHint};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use toolrack_core::{Error, Handle};
use tower_service::Service;

use super::request_body::Bounded;
use super::{Limits, Origins, Router, Shared, cors, slots};
use crate::refusal::{plain, try_later};
use crate::{Body, BoxError, LongLived};

pub(super) const HEALTH: &str = "/healthz";
pub(super) const READINESS: &str = "/readyz";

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
    let serving = (shared.serving.get()).filter(|serving| !serving.runtime.is_stopping());
    // Probes come with whatever `Host` the orchestrator picks, and must get through under load.
    match (request.uri().path(), serving) {
        (HEALTH, _) | (READINESS, Some(_)) => plain(StatusCode::OK, "ok"),
        (_, Some(serving)) => serving.admit(request).await,
        (_, None) => {
            let message = "the server is starting or stopping";
            let mut response = try_later(StatusCode::SERVICE_UNAVAILABLE, message);
            if request.version() == Version::HTTP_11 {
                (response.headers_mut()).insert(CONNECTION, HeaderValue::from_static("close"));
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
    in_flight: Arc<Semaphore>,
}

impl Serving {
    pub(super) fn new(runtime: Handle, origins: Origins, router: Router, limits: Limits) -> Self {
        Self {
            runtime,
            origins,
            router,
            limits,
            in_flight: slots(limits.max_in_flight),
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
        let Ok(slot) = Arc::clone(&self.in_flight).try_acquire_owned() else {
            let message = "the server is at its `max_in_flight`; nothing ran";
            return try_later(StatusCode::TOO_MANY_REQUESTS, message);
        };
        let request = request.map(|body| Body::new(Bounded::new(body, &self.limits)));
        let answer = AssertUnwindSafe(self.router.answer(request)).catch_unwind();
        match answer.await {
            Ok(response) if response.extensions().get::<LongLived>().is_some() => response,
            Ok(response) if response.body().is_stream() => {
                response.map(|body| Body::new(Counted { body, _slot: slot }))
            }
            Ok(response) => response,
            Err(_) => {
                tracing::error!("a route or middleware panicked");
                plain(StatusCode::INTERNAL_SERVER_ERROR, "the route failed")
            }
        }
    }
}

/// A streamed response, which stays in flight until it ends.
struct Counted {
    body: Body,
    _slot: OwnedSemaphorePermit,
}

impl http_body::Body for Counted {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        Pin::new(&mut self.body).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
