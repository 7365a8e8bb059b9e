//! The requests that only a session has: GET, DELETE, answers, cancellations and settings.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::request::Parts;
use http::{Method, StatusCode};
use serde_json::json;
use toolrack_core::{Cancellation, Error, JsonObject};
use toolrack_http::Identity;
use toolrack_mcp_wire::headers::SESSION_ID;
use toolrack_mcp_wire::{Message, Received};

use super::headers::Accept;
use super::relay::letter;
use super::response::{self, Step, event};
use super::sessions::{Kept, Stored};
use super::{Endpoint, NO_SESSION, Served, streams};
use crate::changes::{LISTS, list_changed, too_many};
use crate::handler::Handler;
use crate::reply::Reply;
use crate::request::{Kind, Request};
use crate::sink::Sink;
use crate::view::View;

fn refuse(status: StatusCode, message: impl Into<String>) -> Reply {
    Reply::invalid(None, message).status(status)
}

impl Endpoint {
    /// The session that the request names, if it names one.
    pub(super) async fn session_of(
        &self,
        head: &Parts,
        view: &Arc<View>,
    ) -> Result<Option<Arc<Kept>>, Reply> {
        let Some(id) = head.headers.get(SESSION_ID) else {
            return Ok(None);
        };
        let id = std::str::from_utf8(id.as_bytes()).unwrap_or_default();
        let kept = self.sessions.find(id, view, head.extensions.get()).await;
        kept.map(Some)
            .ok_or_else(|| refuse(StatusCode::NOT_FOUND, NO_SESSION))
    }

    /// The same, with the caller's view, for a request that is no JSON-RPC request.
    pub(super) async fn enter(
        &self,
        head: &Parts,
    ) -> Result<Option<(Arc<Kept>, Arc<View>)>, Reply> {
        if !head.headers.contains_key(SESSION_ID) {
            return Ok(None);
        }
        let view = self.views.of(head.extensions.get()).await;
        let view = view.map_err(|_| refuse(StatusCode::NOT_FOUND, NO_SESSION))?;
        Ok(self.session_of(head, &view).await?.map(|kept| (kept, view)))
    }

    pub(super) async fn serve_bodiless(&self, head: &Parts, accept: Accept) -> Served {
        let is_known = [Method::GET, Method::DELETE].contains(&head.method);
        let entered = if is_known {
            self.enter(head).await?
        } else {
            None
        };
        let Some((kept, view)) = entered else {
            let message = "this MCP endpoint takes only POST, and GET or DELETE in a session";
            return Err(refuse(StatusCode::METHOD_NOT_ALLOWED, message));
        };
        let caller = head.extensions.get::<Identity>();
        if head.method == Method::DELETE {
            self.sessions.end(kept);
            return Ok(response::empty(StatusCode::NO_CONTENT));
        } else if !accept.events {
            return Err(refuse(StatusCode::NOT_ACCEPTABLE, Accept::ADVICE));
        } else if let Some(last) = head.headers.get("last-event-id") {
            let last = last.to_str().ok().filter(|it| it.len() <= 64);
            return self
                .resume(
                    &streams::address(kept.id(), last.unwrap_or_default()),
                    caller,
                )
                .await;
        }
        let full = || too_many(self.service.settings.max_subscriptions).to_string();
        let slot = self.subscriptions.take(caller);
        let slot = slot.ok_or_else(|| refuse(StatusCode::TOO_MANY_REQUESTS, full()))?;
        // A client opens another when it has lost the first, which we may not have noticed.
        let replaced = Cancellation::new();
        std::mem::replace(&mut *kept.reader.lock(), replaced.clone()).cancel();
        let session = Arc::clone(&kept.session);
        if kept.was_away.swap(false, Ordering::Relaxed) {
            for list in LISTS {
                session
                    .standing
                    .try_send(list_changed(list, &JsonObject::new()));
            }
        }
        let lapsed = Handler::new(view, caller.cloned(), session, Sink::Response(None)).lapsed();
        let notices = stream::once(Arc::clone(&kept.notices).lock_owned());
        let notices = notices.flat_map(|mut it| stream::poll_fn(move |cx| it.poll_recv(cx)));
        let ended = async move {
            let _in_use = kept;
            tokio::select! { () = lapsed => {}, () = replaced.cancelled() => {} }
        };
        let events = notices.map(Step::Notification).map(event).take_until(ended);
        // The comment makes a proxy pass the headers on.
        let events = stream::iter([Bytes::new()]).chain(events);
        Ok(response::events(events, Some(slot)))
    }

    /// Goes on with the response whose last event was at `address`, here or on another replica.
    async fn resume(&self, address: &str, caller: Option<&Identity>) -> Served {
        if let Some(events) = self.streams.resume(address) {
            return Ok(response::events(events, None));
        }
        match self.relay.forward(caller, letter("resume", address)).await {
            Ok(Some(texts)) => Ok(response::events(texts.map(Bytes::from), None)),
            Ok(None) => Err(refuse(StatusCode::GONE, "that response is no longer kept")),
            Err(error) => Err(unavailable(error)),
        }
    }

    /// Takes an answer or a cancellation to the request that it is about, on whichever replica.
    /// Outside a session it names a request of a client that we cannot tell from others.
    pub(super) async fn deliver(&self, head: &Parts, message: Message) -> Result<(), Reply> {
        let Some((kept, _)) = self.enter(head).await? else {
            return Ok(());
        };
        let unclaimed = match kept.session.peer.receive(message) {
            Some(Received::Stray(answer)) if answer.our_id().is_some() => answer,
            Some(Received::Notification(it))
                if it.method().as_deref() == Some("notifications/cancelled") =>
            {
                it
            }
            _ => return Ok(()),
        };
        let letter = match unclaimed.our_id() {
            // It has come too late, and would only use up the caller's room for letters.
            Some(id) if kept.session.has_asked(id) => return Ok(()),
            Some(id) => letter("answer", kept.id()).with("id", json!(id)),
            None => letter("cancellation", kept.id()),
        };
        let letter = letter.with("message", unclaimed.as_json());
        let posted = self.relay.post(head.extensions.get(), letter).await;
        // Most cancellations that nobody claims have only come too late.
        match posted {
            Err(error) if unclaimed.method().is_none() => Err(unavailable(error)),
            _ => Ok(()),
        }
    }

    /// Answers a request that changes its session, and has the other replicas follow.
    pub(super) async fn change(
        &self,
        kept: &Kept,
        handler: &Handler,
        request: &mut Request,
    ) -> Reply {
        let _turn = kept.changing.lock().await;
        let (kind, uri) = (
            request.kind,
            request.subject().unwrap_or_default().into_owned(),
        );
        let reply = handler.answer(request).await;
        let level = *kept.session.log_level.lock();
        let change = |stored: &mut Stored| match kind {
            Kind::SetLevel => stored.log_level = level,
            Kind::Subscribe => _ = stored.subscriptions.insert(uri.clone()),
            _ => _ = stored.subscriptions.remove(&uri),
        };
        if reply.error_code().is_none() {
            self.sessions.save(kept, change).await;
        }
        reply
    }
}

fn unavailable(error: Error) -> Reply {
    let message = error.after_work().for_remote_caller().to_string();
    refuse(StatusCode::SERVICE_UNAVAILABLE, message)
}
