//! Carries JSON-RPC messages to one server and back, with their payloads left raw.
//!
//! A link lasts for one connection. It knows whether a request can have reached the server, and
//! nothing of what requests mean.

mod body;
mod callers;
mod child;
mod cookies;
mod event_stream;
mod failure;
mod freshness;
mod http;
mod inbox;
#[cfg(feature = "sse")]
mod legacy_sse;
mod liveness;
mod notices;
mod questions;
mod refusal;
mod roots;
mod signing;
mod state;
mod stderr;
mod strays;
mod stream;
mod streamable;

use std::time::Duration;

use ::http::HeaderMap;
use async_trait::async_trait;
use futures_util::future::BoxFuture;
use toolrack_core::{JsonObject, Run};
use toolrack_mcp_wire::{Message, encode};

pub(crate) use cookies::cookie_pairs;
pub(crate) use failure::Failure;
#[cfg(feature = "sse")]
pub(crate) use legacy_sse::LegacySse;
pub(crate) use liveness::Liveness;
pub(crate) use signing::SIGNING_TIMEOUT;
pub(crate) use state::LinkState;
pub(crate) use stderr::without_stderr;
pub(crate) use stream::StreamLink;
pub(crate) use streamable::Streamable;

/// The `result` of a request, or why there is none.
pub(crate) type Outcome = Result<JsonObject, Failure>;

pub(crate) type Pending<'a> = toolrack_mcp_wire::Pending<'a, Failure>;

/// A request on its way out.
pub(crate) struct Outgoing<'a> {
    pub(crate) pending: &'a Pending<'a>,
    pub(crate) method: &'a str,
    /// Appends the `params` object, straight into the buffer that is sent.
    pub(crate) params: &'a (dyn Fn(&mut Vec<u8>) + Sync),
    /// Gives the headers that repeat parts of `params` on 2026-07-28 HTTP.
    pub(crate) mirrored: &'a (dyn Fn() -> Option<HeaderMap> + Sync),
}

impl Outgoing<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        encode::request(out, self.pending.id, self.method, self.params);
    }

    fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(512);
        self.write(&mut out);
        out
    }
}

/// What came of opening the channel on which a server announces changes.
pub(crate) enum Notices<'a> {
    /// There is nothing to open: they come with everything else, or not at all.
    NotNeeded,
    /// It is open. The future ends with it, and says whether anything came.
    Open(BoxFuture<'a, bool>),
    /// It did not open, but may later.
    Failed,
}

#[async_trait]
pub(crate) trait Link: Send + Sync {
    fn state(&self) -> &LinkState;

    /// Sends a request once, and waits for its response for as long as one can still come.
    async fn send(&self, request: Outgoing<'_>) -> Result<Message, Failure>;

    /// Sends a notification.
    async fn notify(&self, message: Vec<u8>) -> Result<(), Failure>;

    /// Sends a cancellation without waiting, where the transport needs one.
    fn cancel(&self, message: Vec<u8>);

    /// Opens the transport's own channel for notices. `worked_before` says that it once opened.
    async fn open_notices(&self, _worked_before: bool) -> Notices<'_> {
        Notices::NotNeeded
    }

    /// How long the server has asked us to wait before opening that channel again.
    fn notices_pause(&self) -> Option<Duration> {
        None
    }

    /// The id that the server gave this connection, which may act as a credential.
    fn session_id(&self) -> Option<&[u8]> {
        None
    }

    /// A clause that quotes the end of a child's stderr. It is empty if there is none.
    fn stderr_clause(&self) -> String {
        String::new()
    }

    /// Ends the connection politely. Dropping a link ends it too, but in a hurry.
    async fn close(&self);
}

impl dyn Link {
    /// Takes an id for a new request, which may be part of `run`.
    pub(crate) async fn pending(&self, run: Option<&Run>) -> Result<Pending<'_>, Failure> {
        let LinkState { peer, liveness, .. } = self.state();
        match peer.request_for(run) {
            Some(pending) => Ok(pending),
            None => Err(Failure::NotSent(liveness.retired().await.to_owned())),
        }
    }

    /// Sends a request once, and gives its result.
    pub(crate) async fn result(&self, request: Outgoing<'_>) -> Outcome {
        let (state, id, method) = (self.state(), request.pending.id, request.method);
        let response = match self.send(request).await {
            // A listing holds each tool to `max_depth` by itself, so that one cannot spoil the rest.
            Err(Failure::TooDeep(_, response)) if method == "tools/list" => response,
            response => response?,
        };
        state
            .result_of(&response)
            .inspect(|_| state.strays.note_answered(id))
    }

    /// Makes a request that has no progress, and is not cancelled if it is dropped.
    pub(crate) async fn call(&self, method: &str, params: &str) -> Outcome {
        self.result(Outgoing {
            pending: &self.pending(None).await?,
            method,
            params: &|out| out.extend(params.as_bytes()),
            mirrored: &|| None,
        })
        .await
    }
}
