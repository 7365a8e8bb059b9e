//! Streamable HTTP.

mod headers;
mod in_session;
mod relay;
mod replicas;
mod response;
mod sessions;
mod streams;
mod views;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use http::request::Parts;
use http::{HeaderValue, Method, Response, StatusCode};
use tokio::time::timeout;
use toolrack_core::{Error, ErrorKind, Handle};
use toolrack_http::respond::KEEP_ALIVE;
use toolrack_http::{Body, Identity, Quota};
use toolrack_mcp_wire::headers::{PROTOCOL_VERSION, SESSION_ID};
use toolrack_mcp_wire::names::{Era, code, revision};
use toolrack_mcp_wire::{Peer, Received};

use crate::backlog::Backlog;
use crate::changes::too_many;
use crate::handler::Handler;
use crate::reply::Reply;
use crate::request::{Decoded, Incoming, Kind, Request, WITH_BATCHES, too_large};
use crate::session::Session;
use crate::settings::Settings;
use crate::sink::Sink;
use crate::view::{Service, View};
use headers::Accept;
use relay::Relay;
use response::{Step, event};
use sessions::{Kept, Sessions};
use streams::Streams;
pub(crate) use views::Fallback;
use views::Views;

const NO_SESSION: &str =
    "there is no such session; send `initialize` again, without `Mcp-Session-Id`";

/// How many notifications may wait for a slow client. Past it, progress reports are dropped.
const BACKLOG: usize = 1024;

/// After this, a client that prefers events gets them, and so a response that it can resume.
const BRIEFLY: Duration = Duration::from_millis(50);

pub(crate) struct Endpoint {
    service: Arc<Service>,
    views: Views,
    subscriptions: Quota,
    sessions: Arc<Sessions>,
    streams: Streams,
    relay: Arc<Relay>,
}

/// A response, or the reply that refuses the request.
type Served = Result<Response<Body>, Reply>;

impl Endpoint {
    pub(crate) fn new(settings: Settings, fallback: Fallback, runtime: &Handle) -> Arc<Self> {
        let (service, relay) = (Service::new(settings), Relay::new(runtime.clone()));
        let endpoint = Arc::new(Self {
            views: Views::new(Arc::clone(&service), fallback, runtime.clone()),
            subscriptions: Quota::new(service.settings.max_subscriptions),
            sessions: Sessions::new(service.settings.max_sessions, Arc::clone(&relay)),
            streams: Streams::new(&service.settings),
            relay: Arc::clone(&relay),
            service,
        });
        runtime.spawn(replicas::read_letters(Arc::downgrade(&endpoint), relay));
        endpoint
    }

    pub(crate) async fn serve(self: Arc<Self>, request: http::Request<Body>) -> Response<Body> {
        let (head, body) = request.into_parts();
        // The host has read the body already, so this cannot fail.
        let body = body.bytes().await.unwrap_or_default();
        let accept = Accept::from_headers(&head.headers);
        let served = if head.method == Method::POST {
            match self.decode(&head, accept, body) {
                Ok(Incoming::One(message)) => self.serve_one(head, accept, message).await,
                Ok(Incoming::Batch(all)) => Box::pin(self.serve_batch(head, accept, all)).await,
                Err(refusal) => Err(refusal),
            }
        } else {
            Box::pin(self.serve_bodiless(&head, accept)).await
        };
        served.unwrap_or_else(|refusal| response::json(&refusal))
    }

    fn decode(&self, head: &Parts, accept: Accept, body: Bytes) -> Result<Incoming, Reply> {
        let settings = &self.service.settings;
        let refuse = |status, message| Err(Reply::invalid(None, message).status(status));
        if !headers::is_json(&head.headers) {
            let message = "send `Content-Type: application/json`";
            return refuse(StatusCode::UNSUPPORTED_MEDIA_TYPE, message);
        } else if !accept.json && !accept.events {
            return refuse(StatusCode::NOT_ACCEPTABLE, Accept::ADVICE);
        } else if body.len() > settings.max_message_bytes {
            return Err(too_large(None, settings).status(StatusCode::PAYLOAD_TOO_LARGE));
        }
        // The revision with batches has no version header, so it is assumed where there is none.
        let mut named = head.headers.get_all(PROTOCOL_VERSION).iter();
        let takes_batches = named.all(|it| it == WITH_BATCHES);
        Ok(Incoming::decode(body, settings, takes_batches))
    }

    /// The request in `message`, or the reply that refuses it. Anything else is delivered.
    async fn sort(
        &self,
        head: &Parts,
        message: Decoded,
    ) -> Result<Option<Result<Request, Reply>>, Reply> {
        let message = message.map(Received::from);
        let one_way = match &message {
            Ok(Received::Notification(it) | Received::Stray(it)) => Some(it.clone()),
            _ => None,
        };
        let request = Request::read(message, &self.service.settings);
        if let Some(message) = one_way.filter(|_| request.is_none()) {
            Box::pin(self.deliver(head, message)).await?;
        }
        Ok(request)
    }

    async fn serve_one(self: Arc<Self>, head: Parts, accept: Accept, message: Decoded) -> Served {
        let Some(request) = self.sort(&head, message).await? else {
            return Ok(response::empty(StatusCode::ACCEPTED));
        };
        let request = request.map_err(|refusal| refusal.status(StatusCode::BAD_REQUEST))?;
        let mut slot = None;
        if request.kind == Kind::Initialize {
            return Box::pin(self.greet(&head, accept, request)).await;
        } else if request.kind == Kind::Listen {
            let full = request.fail(&too_many(self.service.settings.max_subscriptions));
            let taken = self.subscriptions.take(head.extensions.get());
            slot = Some(taken.ok_or(full.status(StatusCode::TOO_MANY_REQUESTS))?);
        }
        let notifies = accept.events && (slot.is_some() || request.progress_token().is_some())
            || accept.names_events && request.kind.is_call();
        let (head, is_call) = (Arc::new(head), request.kind.is_call());
        let resumable = || resumable_session(&head).filter(|_| is_call);
        let patience = match accept.prefers_events && resumable().is_some() {
            true => BRIEFLY,
            false => KEEP_ALIVE,
        };

        let (sender, receiver) = notifies.then(|| Backlog::open(BACKLOG)).unzip();
        // A client that leaves makes the host drop this future or the stream, and so the request.
        let (endpoint, own_head) = (Arc::clone(&self), Arc::clone(&head));
        let work = async move {
            endpoint
                .answer(&own_head, request, Sink::Response(sender))
                .await
        };
        let mut steps = response::steps(work.map(|it| it.unwrap_or_else(Some)).boxed(), receiver);
        let first = match timeout(patience, steps.next()).await {
            Ok(Some(Step::Reply(reply))) if accept.json || !reply.status.is_success() => {
                return Ok(response::json(&reply));
            }
            Ok(Some(first)) => event(first),
            Ok(None) => return Ok(response::events(stream::empty(), slot)),
            // The response begins now, so that no proxy cuts it. A refusal then loses its status.
            Err(_) if accept.names_events || notifies => Bytes::new(),
            Err(_) => return Ok(response::late_json(steps)),
        };
        let events = stream::iter([first]).chain(steps.map(event));
        let caller = head.extensions.get::<Identity>().cloned();
        Ok(match resumable() {
            Some(session) => response::events(self.streams.keep(session, caller, events), slot),
            None => response::events(events, slot),
        })
    }

    /// Its requests run one after another and each reply is sent as it comes, so a batch costs no
    /// more than the one request that the host counts it as.
    async fn serve_batch(
        self: Arc<Self>,
        head: Parts,
        accept: Accept,
        members: Vec<Decoded>,
    ) -> Served {
        self.enter(&head).await?;
        let mut owed = Vec::new();
        for member in members {
            owed.extend(self.sort(&head, member).await?);
        }
        if owed.is_empty() {
            return Ok(response::empty(StatusCode::ACCEPTED));
        }
        let head = Arc::new(head);
        let replies = stream::iter(owed).filter_map(move |member| {
            let (endpoint, head) = (Arc::clone(&self), Arc::clone(&head));
            let work = async move { endpoint.answer(&head, member?, Sink::Response(None)).await };
            work.map(|it| it.unwrap_or_else(Some))
        });
        Ok(response::batch(replies, accept.json))
    }

    /// Answers `initialize`, with the id of a new session.
    async fn greet(&self, head: &Parts, accept: Accept, mut request: Request) -> Served {
        let (view, era) = (self.admit(head, &mut request).await?, request.era);
        let handler = sessionless(head, view, Sink::Response(None));
        let reply = with_status(handler.answer(&mut request).await, era);
        let session = reply
            .error_code()
            .is_none()
            .then(|| self.sessions.begin(&handler));
        let mut response = match accept.json || !reply.status.is_success() {
            true => response::json(&reply),
            false => response::events(stream::iter([event(Step::Reply(reply))]), None),
        };
        let id = session
            .flatten()
            .and_then(|id| HeaderValue::from_str(&id).ok());
        response.headers_mut().extend(id.map(|id| (SESSION_ID, id)));
        Ok(response)
    }

    /// Checks the headers, sets the request's era, and gives what its caller sees.
    async fn admit(&self, head: &Parts, request: &mut Request) -> Result<Arc<View>, Reply> {
        let bad = |request: &Request, it| request.reply(Err(it)).status(StatusCode::BAD_REQUEST);
        request.era = headers::check(&head.headers, request).map_err(|it| bad(request, it))?;
        let caller = head.extensions.get::<Identity>();
        let view = self.views.of(caller).await.map_err(|error| match caller {
            Some(_) => unresolved(request, &error.for_remote_caller()),
            None => unresolved(request, &error),
        })?;
        if (request.era, request.kind) == (Era::Modern, Kind::Call) {
            if !view.tools.is_settled() {
                Box::pin(
                    view.tools
                        .settled_for(&request.subject().unwrap_or_default()),
                )
                .await;
            }
            headers::check_params(&head.headers, request, &view.listing())
                .map_err(|it| bad(request, it))?;
        }
        Ok(view)
    }

    /// There is no reply to a request that was cancelled.
    async fn answer(
        &self,
        head: &Parts,
        mut request: Request,
        sink: Sink,
    ) -> Result<Option<Reply>, Reply> {
        let (view, era) = (self.admit(head, &mut request).await?, request.era);
        if request.kind == Kind::Listen && !sink.is_open() {
            return Err(refuse(&request, StatusCode::NOT_ACCEPTABLE, Accept::ADVICE));
        }
        let kept = match era {
            Era::Legacy => self.session_of(head, &view).await,
            Era::Modern => Ok(None),
        };
        let kept = kept.map_err(|_| refuse(&request, StatusCode::NOT_FOUND, NO_SESSION))?;
        let handler = match &kept {
            Some(kept) => {
                let caller = head.extensions.get().cloned();
                Handler::new(view, caller, Arc::clone(&kept.session), sink)
            }
            None => sessionless(head, view, sink),
        };
        // A simple client gives all its requests one id. Only the first of them can be cancelled.
        let peer = &handler.session.peer;
        let accepted = kept.as_ref().and_then(|_| peer.accept(&request.id));
        let work = pin!(self.dispatch(&handler, kept.as_deref(), &mut request));
        let mut reply = None;
        match accepted {
            Some(accepted) => peer.serve(accepted, work, |it| reply = Some(it)).await,
            None => reply = Some(work.await),
        }
        Ok(reply.map(|reply| with_status(reply, era)))
    }

    async fn dispatch(
        &self,
        handler: &Handler,
        kept: Option<&Kept>,
        request: &mut Request,
    ) -> Reply {
        let is_round = request.era == Era::Modern && request.kind.is_call();
        let state = is_round.then(|| request.state()).flatten();
        match (kept, request.kind, state) {
            (_, _, Some(state)) if self.service.rounds.is_foreign(&state) => {
                Box::pin(self.forward_round(handler, request, &state)).await
            }
            (Some(kept), Kind::SetLevel | Kind::Subscribe | Kind::Unsubscribe, _) => {
                Box::pin(self.change(kept, handler, request)).await
            }
            _ => handler.answer(request).await,
        }
    }
}

/// Revisions before 2025-11-25 do not know the event that gives a stream its first id.
fn resumable_session(head: &Parts) -> Option<&str> {
    let is_able = head.headers.get(PROTOCOL_VERSION)? == revision::LEGACY;
    head.headers
        .get(SESSION_ID)
        .filter(|_| is_able)?
        .to_str()
        .ok()
}

fn sessionless(head: &Parts, view: Arc<View>, sink: Sink) -> Handler {
    let session = Session::new(None, Peer::default(), Sink::Response(None));
    let named = head.headers.get(PROTOCOL_VERSION);
    session.peer.set_revision(named.and_then(revision::known));
    Handler::new(view, head.extensions.get().cloned(), session, sink)
}

fn with_status(reply: Reply, era: Era) -> Reply {
    match (reply.error_code(), era) {
        (Some(code::METHOD_NOT_FOUND), Era::Modern) => reply.status(StatusCode::NOT_FOUND),
        (Some(code::MISSING_CAPABILITY), Era::Modern) => reply.status(StatusCode::BAD_REQUEST),
        _ => reply,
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
