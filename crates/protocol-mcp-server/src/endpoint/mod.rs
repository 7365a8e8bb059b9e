//! Streamable HTTP, with no state between requests.

mod headers;
mod response;
mod views;

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use http::request::Parts;
use http::{Response, StatusCode};
use tokio::sync::mpsc;
use tokio::time::timeout;
use toolrack_core::{Error, ErrorKind, Handle};
use toolrack_http::respond::KEEP_ALIVE;
use toolrack_http::{Body, Identity, Quota};
use toolrack_mcp_wire::headers::{PROTOCOL_VERSION, SESSION_ID};
use toolrack_mcp_wire::names::{Era, code, revision};

use crate::reply::Reply;
use crate::request::{Decoded, Incoming, Kind, Request, WITH_BATCHES, too_large};
use crate::session::Session;
use crate::settings::Settings;
use crate::sink::Sink;
use headers::Accept;
use response::{Step, event};
pub(crate) use views::Fallback;
use views::Views;

const NO_SESSION: &str =
    "there is no such session; send `initialize` again, without `Mcp-Session-Id`";

/// How many notifications may wait for a slow client. Past it, progress reports are dropped.
const BACKLOG: usize = 1024;

pub(crate) struct Endpoint {
    settings: Arc<Settings>,
    views: Views,
    subscriptions: Quota,
}

/// A response, or the reply that refuses the request.
type Served = Result<Response<Body>, Reply>;

impl Endpoint {
    pub(crate) fn new(settings: Settings, fallback: Fallback, runtime: Handle) -> Arc<Self> {
        let settings = Arc::new(settings);
        Arc::new(Self {
            views: Views::new(Arc::clone(&settings), fallback, runtime),
            subscriptions: Quota::new(settings.max_subscriptions),
            settings,
        })
    }

    pub(crate) async fn serve(self: Arc<Self>, request: http::Request<Body>) -> Response<Body> {
        let (head, body) = request.into_parts();
        // The host has read the body already, so this cannot fail.
        let body = body.bytes().await.unwrap_or_default();
        let accept = Accept::from_headers(&head.headers);
        let served = match self.decode(&head, accept, body) {
            Ok(Incoming::One(message)) => self.serve_one(head, accept, message).await,
            Ok(Incoming::Batch(members)) => self.serve_batch(head, accept, members),
            Err(refusal) => Err(refusal),
        };
        served.unwrap_or_else(|refusal| response::json(&refusal))
    }

    fn decode(&self, head: &Parts, accept: Accept, body: Bytes) -> Result<Incoming, Reply> {
        let refuse = |status, message| Err(Reply::invalid(None, message).status(status));
        if head.method != http::Method::POST {
            let message = "this MCP endpoint takes only POST: it has no sessions and no GET stream";
            return refuse(StatusCode::METHOD_NOT_ALLOWED, message);
        } else if !headers::is_json(&head.headers) {
            let message = "send `Content-Type: application/json`";
            return refuse(StatusCode::UNSUPPORTED_MEDIA_TYPE, message);
        } else if !accept.json && !accept.events {
            return refuse(StatusCode::NOT_ACCEPTABLE, Accept::ADVICE);
        } else if body.len() > self.settings.max_message_bytes {
            return Err(too_large(None, &self.settings).status(StatusCode::PAYLOAD_TOO_LARGE));
        }
        // The revision with batches has no version header, so it is assumed where there is none.
        let mut named = head.headers.get_all(PROTOCOL_VERSION).iter();
        let takes_batches = named.all(|it| it == WITH_BATCHES);
        Ok(Incoming::decode(body, &self.settings, takes_batches))
    }

    /// No peer takes a cancellation, which names a request of a client that we cannot tell from
    /// others.
    fn read(&self, message: Decoded) -> Option<Result<Request, Reply>> {
        Request::read(message.map(Into::into), &self.settings)
    }

    async fn serve_one(self: Arc<Self>, head: Parts, accept: Accept, message: Decoded) -> Served {
        let Some(request) = self.read(message) else {
            return Ok(response::accepted());
        };
        let request = request.map_err(|refusal| refusal.status(StatusCode::BAD_REQUEST))?;
        let mut slot = None;
        if request.kind == Kind::Listen {
            let full = request.too_many_subscriptions(&self.settings);
            let taken = self.subscriptions.take(head.extensions.get());
            slot = Some(taken.ok_or(full.status(StatusCode::TOO_MANY_REQUESTS))?);
        }
        let notifies = accept.events && (slot.is_some() || request.progress_token().is_some());
        let (sender, receiver) = notifies.then(|| mpsc::channel(BACKLOG)).unzip();
        // A client that leaves makes the host drop this future or the stream, and so the request.
        let work = async move { self.answer(&head, request, Sink::Response(sender)).await };
        let mut steps = response::steps(work.map(|(Ok(it) | Err(it))| it).boxed(), receiver);
        Ok(match timeout(KEEP_ALIVE, steps.next()).await {
            // The response begins now, so that no proxy cuts it. A refusal then loses its status.
            Err(_) => response::late(steps, accept.names_events || notifies, slot),
            Ok(Some(Step::Reply(reply))) if accept.json || !reply.status.is_success() => {
                response::json(&reply)
            }
            Ok(first) => response::events(stream::iter(first).chain(steps).map(event), slot),
        })
    }

    /// Its requests run one after another and each reply is sent as it comes, so a batch costs no
    /// more than the one request that the host counts it as.
    fn serve_batch(self: Arc<Self>, head: Parts, accept: Accept, members: Vec<Decoded>) -> Served {
        if head.headers.contains_key(SESSION_ID) {
            return Err(Reply::invalid(None, NO_SESSION).status(StatusCode::NOT_FOUND));
        }
        let owed = Vec::from_iter(members.into_iter().filter_map(|it| self.read(it)));
        if owed.is_empty() {
            return Ok(response::accepted());
        }
        let head = Arc::new(head);
        let replies = stream::iter(owed).then(move |member| {
            let (endpoint, head) = (Arc::clone(&self), Arc::clone(&head));
            let work = async move { endpoint.answer(&head, member?, Sink::Response(None)).await };
            work.map(|(Ok(it) | Err(it))| it)
        });
        Ok(response::batch(replies, accept.json))
    }

    async fn answer(&self, head: &Parts, mut request: Request, sink: Sink) -> Result<Reply, Reply> {
        let bad = |request: &Request, it| request.reply(Err(it)).status(StatusCode::BAD_REQUEST);
        request.era = headers::check(&head.headers, &request).map_err(|it| bad(&request, it))?;
        let (kind, is_modern) = (request.kind, request.era == Era::Modern);
        if kind == Kind::Listen && matches!(sink, Sink::Response(None)) {
            return Err(refuse(&request, StatusCode::NOT_ACCEPTABLE, Accept::ADVICE));
        } else if !is_modern && kind != Kind::Initialize && head.headers.contains_key(SESSION_ID) {
            // The session is another server's, and so is what the client thinks that it negotiated.
            return Err(refuse(&request, StatusCode::NOT_FOUND, NO_SESSION));
        }
        let caller = head.extensions.get::<Identity>();
        let view = self.views.of(caller).await.map_err(|error| match caller {
            Some(_) => unresolved(&request, &error.for_remote_caller()),
            None => unresolved(&request, &error),
        })?;
        if is_modern && kind == Kind::Call {
            if !view.tools.is_settled() {
                Box::pin(view.tools.settled_for(&request.tool())).await;
            }
            headers::check_params(&head.headers, &request, &view.listing())
                .map_err(|it| bad(&request, it))?;
        }
        let session = Session::new(view, caller.cloned(), sink);
        let named = head.headers.get(PROTOCOL_VERSION);
        session.peer.set_revision(named.and_then(revision::known));
        let reply = session.answer(request).await;
        Ok(match reply.error_code() {
            Some(code::METHOD_NOT_FOUND) if is_modern => reply.status(StatusCode::NOT_FOUND),
            _ => reply,
        })
    }
}

fn refuse(request: &Request, status: StatusCode, message: &str) -> Reply {
    Reply::invalid(Some(request.id.clone()), message).status(status)
}

/// The answer to a caller whose tools could not be resolved.
fn unresolved(request: &Request, error: &Error) -> Reply {
    tracing::warn!(?error, "the tools to serve could not be resolved");
    match (error.kind(), request.kind) {
        // The error would suggest the names of other callers' agents.
        (ErrorKind::AgentNotFound, _) => {
            let message = "this caller's agent does not exist on this server";
            refuse(request, StatusCode::FORBIDDEN, message)
        }
        (_, Kind::Call) => request.fail(error),
        _ => request.fail(error).status(StatusCode::SERVICE_UNAVAILABLE),
    }
}
