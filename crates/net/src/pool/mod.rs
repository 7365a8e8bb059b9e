//! Connections to one server, kept so that a request costs one round trip.
//!
//! reqwest's pool will not do for calls. It queues requests behind an HTTP/2 server's limit on
//! streams, makes a handshake for each of many requests that come at once, and opens no spare.

mod connection;
mod dialer;
mod last_words;
mod sender;
mod slots;
mod spare;

use std::sync::Arc;

use http_body_util::BodyExt;
use reqwest::ResponseBuilderExt;
use tower::ServiceExt;
use tower_http::decompression::Decompression;
use url::{Origin, Url};

use self::dialer::Dialer;
use self::slots::Slots;
use self::spare::Keeper;
use crate::{Request, SendError};

/// Sends requests to one origin, over HTTP/2 where it is offered. None waits for another to end.
pub struct Pool {
    origin: Origin,
    slots: Arc<Slots>,
    keeper: Keeper,
}

impl Pool {
    /// A pool for `url`'s origin that trusts the system's certificate authorities, and any in `pem`.
    pub fn trusting(url: &Url, pem: &[u8]) -> toolrack_core::Result<Self> {
        Ok(Self {
            origin: url.origin(),
            slots: Slots::new(Dialer::new(url, pem)?),
            keeper: Keeper::default(),
        })
    }

    /// Whether requests to `url` belong here.
    pub fn serves(&self, url: &Url) -> bool {
        self.origin == url.origin()
    }

    /// Sends `request`, and again only while the server provably has not taken it. A redirect is
    /// given back like any other response.
    pub async fn send(&self, request: Request) -> Result<reqwest::Response, SendError> {
        let hop = self.slots.dialer.prepare(&request)?;
        // For a server that compresses though it is asked not to. Caps count what comes out.
        let service = Decompression::new(tower::service_fn(|hop| self.deliver(hop)));
        let (head, body) = service.oneshot(hop).await?.into_parts();
        let mut response = http::Response::builder()
            .status(head.status)
            .url(request.url)
            .body(reqwest::Body::wrap(body))
            .map_err(|error| SendError::Interrupted(error.to_string()))?;
        *response.headers_mut() = head.headers;
        Ok(response.into())
    }

    /// Has every later connection use HTTP/1.1.
    pub fn give_up_http2(&self) {
        self.slots.dialer.give_up_http2();
    }

    /// Opens no more spares until the next POST.
    pub fn rest(&self) {
        self.slots.cool();
    }

    async fn deliver(
        &self,
        request: sender::Request,
    ) -> Result<
        http::Response<impl http_body::Body<Data = bytes::Bytes, Error = hyper::Error> + use<>>,
        SendError,
    > {
        self.keeper.watch(&self.slots);
        let mut cause = String::new();
        // A server that retires a connection after a few requests could turn one away again and
        // again. It never turns away a connection's first.
        for is_shared in [true, true, false, false] {
            let lease = match is_shared {
                true => self.slots.lease().await,
                false => self.slots.lease_alone().await,
            };
            let mut lease = lease.map_err(SendError::Unreachable)?;
            match lease.send(request.clone()).await {
                // The slot stays taken for as long as the body is held.
                Ok(response) => {
                    return Ok(response.map(|it| it.map_err(move |it| lease.retire(it))));
                }
                Err(unanswered) => {
                    if unanswered.blames_http2 {
                        self.give_up_http2();
                    }
                    cause = unanswered.cause;
                    if !unanswered.is_untaken {
                        return Err(SendError::Interrupted(cause));
                    }
                }
            }
        }
        Err(SendError::Unreachable(cause))
    }
}

impl std::fmt::Debug for Pool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Pool").finish_non_exhaustive()
    }
}
