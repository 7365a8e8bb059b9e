//! What one replica does for another: it passes on requests whose calls are elsewhere, and takes
//! those whose calls are here.

use std::collections::HashSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use serde_json::json;
use tokio::time::{Instant, timeout};
use toolrack_core::{Error, ErrorKind, Json, JsonObject, Record, Result};
use toolrack_http::Identity;
use toolrack_mcp_wire::names::Era;
use toolrack_mcp_wire::{Message, Peer};

use super::relay::{Relay, letter};
use super::response::{self, Step};
use super::{BACKLOG, Endpoint};
use crate::ask::rounds::unknown_state;
use crate::backlog::Backlog;
use crate::handler::Handler;
use crate::reply::Reply;
use crate::request::Request;
use crate::session::Session;
use crate::sink::Sink;

/// How often letters are looked for: while an answer is awaited, while there are only sessions, and
/// after the store has failed.
const EAGER: Duration = Duration::from_millis(100);
const IDLE: Duration = Duration::from_millis(500);
const AFTER_FAILURE: Duration = Duration::from_secs(5);

/// Looks for letters for as long as there is an `endpoint`.
pub(super) async fn read_letters(endpoint: Weak<Endpoint>, relay: Arc<Relay>) {
    let (mut pause, mut seen, mut has_failed) = (IDLE, HashSet::new(), false);
    loop {
        let _ = timeout(pause, relay.expecting.notified()).await;
        let Some(endpoint) = endpoint.upgrade() else {
            return;
        };
        let asking = endpoint.sessions.sweep(Instant::now());
        let is_eager =
            asking == Some(true) || relay.is_expecting() || !endpoint.service.rounds.is_empty();
        pause = if is_eager { EAGER } else { IDLE };
        if is_eager || asking.is_some() {
            let outcome = endpoint.take_letters(&mut seen).await;
            if let Err(error) = &outcome {
                pause = AFTER_FAILURE;
                if !has_failed {
                    tracing::warn!(?error, "messages from other replicas cannot be read");
                }
            }
            has_failed = outcome.is_err();
        }
    }
}

impl Endpoint {
    /// `seen` has the letters that were there the last time. A cancellation gets one look,
    /// since a later request with its id is not the one that it is about.
    async fn take_letters(self: &Arc<Self>, seen: &mut HashSet<String>) -> Result<()> {
        let letters = self.relay.collect().await?;
        let before = std::mem::take(seen);
        seen.extend(letters.iter().map(|(record, _)| record.key().to_owned()));
        for (record, letter) in letters {
            let to = letter.get_string("to").unwrap_or_default();
            let is_ours = letter.get_string("from").as_deref() == Some(&self.relay.name);
            match letter.get_string("kind").as_deref() {
                Some("changed" | "cancellation") if is_ours || before.contains(record.key()) => {}
                Some("changed") => self.sessions.reload_soon(&to),
                Some("answer" | "cancellation") => self.take_message(&record, &to, &letter).await?,
                Some("round") => self.take_round(&record, &to, &letter).await?,
                Some("resume") => {
                    if let Some(events) = self.streams.resume(&to)
                        && self.relay.take(&record).await?
                    {
                        let texts = events.map(|it| String::from_utf8_lossy(&it).into_owned());
                        self.relay.reply(&letter, texts);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// An answer or a cancellation for a request that may be in flight here.
    async fn take_message(&self, record: &Record, to: &str, letter: &JsonObject) -> Result<()> {
        let answered = letter.get("id").and_then(|id| id.parse().ok());
        if let Some(session) = self.sessions.here(to)
            && answered.is_none_or(|id| session.peer.is_waiting(id))
            && let Some(message) = self.message_in(record).await?
            && session.peer.receive(message).is_none()
        {
            self.relay.take(record).await?;
        }
        Ok(())
    }

    async fn take_round(&self, record: &Record, state: &str, letter: &JsonObject) -> Result<()> {
        let Some((view, caller)) = self.service.rounds.owner_of(state) else {
            return Ok(());
        };
        let is_theirs =
            letter.get_string("caller").as_deref() == caller.as_ref().map(Identity::caller);
        if is_theirs
            && let Some(message) = self.message_in(record).await?
            && let Some(Ok(mut request)) = Request::read(Ok(message.into()), &self.service.settings)
            && self.relay.take(record).await?
        {
            request.era = Era::Modern;
            let (sender, notifications) = Backlog::open(BACKLOG);
            let session = Session::new(None, Peer::default(), Sink::Response(None));
            let handler = Handler::new(view, caller, session, Sink::Response(Some(sender)));
            let work = async move { Some(handler.answer(&mut request).await) };
            let steps = response::steps(work.boxed(), Some(notifications));
            self.relay.reply(letter, steps.map(Step::into_text));
        }
        Ok(())
    }

    async fn message_in(&self, record: &Record) -> Result<Option<Message>> {
        let message = self.relay.message_of(record).await?;
        let (text, max_depth) = (
            message.map(|it| it.to_string()),
            self.service.settings.max_depth,
        );
        Ok(text.and_then(|text| Message::decode(&text.into(), max_depth).ok()))
    }

    /// Gets the reply to `request` from the replica whose call waits under `state`.
    pub(super) async fn forward_round(
        &self,
        handler: &Handler,
        request: &Request,
        state: &str,
    ) -> Reply {
        let caller = handler.caller.as_ref();
        let round = letter("round", state).with("caller", json!(caller.map(Identity::caller)));
        let round = round.with("message", request.message.as_json());
        let mut texts = match self.relay.forward(caller, round).await {
            Ok(Some(texts)) => texts.boxed(),
            Ok(None) => return request.reply(Err(unknown_state())),
            Err(error) => return request.fail(&error.after_work().for_remote_caller()),
        };
        while let Some(text) = texts.next().await {
            let message = text.parse().ok().as_ref().and_then(Json::as_object);
            match message.filter(|it| !it.contains_key("method")) {
                Some(reply) => return Reply::written(request.id.clone(), reply.into()),
                None => handler.sink.try_send(text.into_bytes()),
            }
        }
        let message = "the replica that has this call fell silent; it may have run";
        request.fail(&Error::new(ErrorKind::OutcomeUnknown, message))
    }
}
