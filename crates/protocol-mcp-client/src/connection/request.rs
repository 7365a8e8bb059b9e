//! Sends a caller's request, at most once.
//!
//! This is the only place that sends a call again, and it does so only on proof that the call did
//! not run, or with the user's word that running it twice is harmless.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use toolrack_core::{Error, ErrorKind, JsonObject, Result};
use toolrack_mcp_wire::names::{Era, code};

use super::rounds::Rounds;
use super::{Live, Shared, State};
use crate::link::{Failure, Outcome, without_stderr};
use crate::session::{Diagnosis, Request, Session};
use crate::span::CallSpan;

/// How often one request is sent again after its connection was lost.
const MAX_RESENDS: u32 = 3;

/// How many calls in a row may fail in one HTTP session, however they do.
const MAX_STRIKES: u64 = 16;

const MAY_HAVE_RUN: &str = "the call was sent and may have run";

impl Shared {
    /// Gets the complete result of `request`. `repeatable` says that running it twice is harmless.
    pub(super) async fn request(
        &self,
        request: &Request<'_>,
        repeatable: bool,
    ) -> Result<JsonObject> {
        // Taken before the check, so that a connection which retires waits for this request.
        let _in_use = self.in_use();
        if self.requests.is_closed() {
            let problem = "it has just been replaced or removed; nothing ran";
            return Err(self.error(ErrorKind::DefinitionChanged, problem));
        }
        match self.deliver(request, repeatable).await {
            Ok(result) if result_type(&result).is_none() => Ok(result),
            other => Box::pin(self.finish(request, repeatable, other)).await,
        }
    }

    /// Continues a request that the server has put off, until its result is complete.
    async fn finish(
        &self,
        request: &Request<'_>,
        repeatable: bool,
        mut outcome: Result<JsonObject>,
    ) -> Result<JsonObject> {
        let mut rounds = Rounds::default();
        // This error says that the server has not taken the request.
        while let Some((error, run)) = outcome.as_ref().err().zip(request.run)
            && error.rpc_code() == Some(code::PAGE_REQUIRED)
            && self.has_pages_opened(error, run, &mut rounds).await?
        {
            outcome = self.deliver(request, repeatable).await;
        }
        let mut result = outcome?;
        loop {
            match result_type(&result).as_deref() {
                None => return Ok(result),
                Some("input_required") => {}
                Some(other) => {
                    let problem = format!("its result is of the unknown type {other:.40?}");
                    return Err(self.error(ErrorKind::InvalidOutput, problem));
                }
            }
            let answers = self.next_round(&result, request.run, &mut rounds).await?;
            let own = request.extra.into_iter().flat_map(JsonObject::iter);
            let extra = Some(&own.chain(answers.iter()).collect());
            let next = Request { extra, ..*request };
            result = self
                .deliver(&next, repeatable)
                .await
                .map_err(begun_earlier)?;
        }
    }

    /// Gets one answer to `request`, on this connection or a later one.
    async fn deliver(&self, request: &Request<'_>, repeatable: bool) -> Result<JsonObject> {
        let (mut resends, mut renewed, mut repaired) = (0, false, false);
        let mut may_have_run = false;
        let failed = loop {
            let (session, failure) = match self.attempt(request).await {
                Ok((_, Ok(result))) => return Ok(result),
                Ok((session, Err(failure))) => (session, failure),
                Err(unsent) => break unsent,
            };
            let diagnosis = Box::pin(session.diagnose(&failure)).await;
            let was_cut_off = diagnosis == Diagnosis::SessionLost
                || matches!(failure, Failure::Lost(_) | Failure::Doubtful(..));
            let again = match &failure {
                Failure::NotSent(_) => resends < MAX_RESENDS,
                _ if diagnosis == Diagnosis::TurnedAway => !std::mem::replace(&mut renewed, true),
                _ if was_cut_off && repeatable && resends < MAX_RESENDS => {
                    may_have_run = true;
                    true
                }
                // The server checks the headers before it runs anything.
                Failure::Rpc(_, error) if error.code == code::HEADER_MISMATCH => {
                    session.era == Era::Modern
                        && !std::mem::replace(&mut repaired, true)
                        && Box::pin(session.repair_headers()).await.is_ok()
                }
                Failure::Silent(_) => {
                    session.health.call_timed_out.notify_one();
                    false
                }
                _ => false,
            };
            if !again {
                self.strike(&session, &failure);
                break self.call_failed(&failure);
            }
            resends += 1;
        };
        match may_have_run {
            true => Err(begun_earlier(failed)),
            false => Err(failed),
        }
    }

    /// Sends `request` once, or fails for want of a session.
    async fn attempt(&self, request: &Request<'_>) -> Result<(Arc<Session>, Outcome)> {
        let call = request.run.zip(request.subject);
        let mut traced =
            call.and_then(|(run, it)| CallSpan::start(&self.settings, run, request.method, it.1));
        let is_as_judged = |session: &Session, superseded: &AtomicBool| {
            session.state().freshness.is_current() && !superseded.load(Ordering::Acquire)
        };
        let session = match (self.current_session(), request.superseded) {
            (Some(session), pin) if pin.is_none_or(|it| is_as_judged(&session, it)) => session,
            (_, superseded) => Box::pin(self.session_for(superseded))
                .await
                .inspect_err(|error| traced.iter_mut().for_each(|it| it.end_unsent(error)))?,
        };
        if let Some(run) = request.run {
            session.state().callers.note_call(run);
            if session.needs_preparation(run)
                && let Err(failure) = Box::pin(session.prepare(run)).await
            {
                return Ok((session, Err(failure)));
            }
        }
        let (span, patience) = (traced.as_deref(), self.settings.common.timeout);
        let outcome = session.send(&Request { span, ..*request }, patience).await;
        traced.iter_mut().for_each(|span| span.end(&outcome));
        if let Ok(result) = &outcome {
            session.liveness().was_useful.get_or_init(|| ());
            if let Some(failure) = session.blamed_in(result) {
                Box::pin(session.diagnose(&failure)).await;
                self.strike(&session, &failure);
            } else if session.is_stateful_http() {
                // No other session has strikes, and its calls are spared a shared write.
                self.strikes.store(0, Ordering::Relaxed);
            }
        }
        Ok((session, outcome))
    }

    /// A session to send on. For a pinned call, it is one whose server still defines the tool as
    /// the call was judged on, as far as the server has said.
    pub(super) async fn session_for(
        &self,
        superseded: Option<&AtomicBool>,
    ) -> Result<Arc<Session>> {
        for _ in 0..MAX_RESENDS {
            let session = match self.current_session() {
                Some(session) => session,
                None => self.next_session().await?,
            };
            let Some(superseded) = superseded else {
                return Ok(session);
            };
            let state = session.state();
            let is_fresh = tokio::select! {
                biased;
                _ = state.liveness.retired() => continue,
                is_fresh = state.freshness.caught_up() => is_fresh,
            };
            if superseded.load(Ordering::Acquire) {
                let problem = "it has just changed this tool; nothing ran";
                return Err(self.error(ErrorKind::DefinitionChanged, problem));
            } else if is_fresh {
                return Ok(session);
            } else if !state.liveness.is_retired() {
                break;
            }
        }
        let cause = self.live.borrow().status.last_error.clone();
        if let Some(cause) = cause.filter(|it| it.kind() == ErrorKind::LoginRequired) {
            return Err(cause);
        }
        let problem = "its tools may have changed, and cannot be listed again; nothing ran";
        Err(self.error(ErrorKind::ServerUnavailable, problem))
    }

    /// Counts a failure that no probe could blame on the session, as behind a gateway that answers
    /// listings itself. A session may hold state, so only statuses that servers use for a lost one
    /// replace it soon.
    fn strike(&self, session: &Session, failure: &Failure) {
        let status = failure.status().map(|status| status.as_u16());
        let is_explained = status == Some(429) || failure.needs_login();
        if !session.is_stateful_http() || !self.settings.common.reconnect || is_explained {
            return;
        }
        let strikes = self.strikes.fetch_add(1, Ordering::Relaxed) + 1;
        let sounds_lost = matches!(status, Some(400 | 401 | 403 | 404 | 410 | 500));
        if strikes.is_multiple_of(MAX_STRIKES) || sounds_lost && matches!(strikes, 2 | 4 | 8) {
            session
                .liveness()
                .retire("calls keep failing in this session");
        }
    }

    pub(super) fn current_session(&self) -> Option<Arc<Session>> {
        usable(&self.live.borrow()).cloned()
    }

    /// Waits for the supervisor's next attempt, which all waiting calls share. One that began
    /// before this call did may have missed the server's return, so its failure does not count.
    async fn next_session(&self) -> Result<Arc<Session>> {
        let mut live = self.live.subscribe();
        let begun = live.borrow().attempts;
        self.demand.notify_one();
        let decided =
            |live: &Live| usable(live).is_some() || live.given_up || live.last_failed > begun;
        let limit = self.settings.common.startup_timeout;
        let Ok(Ok(live)) = tokio::time::timeout(limit, live.wait_for(decided)).await else {
            let problem = "it did not come back within its `startup_timeout`; nothing ran";
            return Err(self.error(ErrorKind::ServerUnavailable, problem));
        };
        if let Some(session) = &live.session {
            return Ok(Arc::clone(session));
        }
        Err(match live.status.last_error() {
            Some(error) if live.status.state() != State::Closed => {
                // The caller can act on a refused credential. Any other cause is the server's.
                let kind = match error.kind() {
                    kind @ (ErrorKind::AuthFailed
                    | ErrorKind::LoginRequired
                    | ErrorKind::CredentialNotFound) => kind,
                    _ => ErrorKind::ServerUnavailable,
                };
                let message = match live.given_up {
                    true => format!("the call was not sent, and it is not reconnected: {error}"),
                    false => format!("the call was not sent: {error}"),
                };
                Error::new(kind, without_stderr(&message))
            }
            _ => self.error(
                ErrorKind::ServerUnavailable,
                "its connection was closed or dropped; nothing ran",
            ),
        })
    }

    pub(super) fn call_failed(&self, failure: &Failure) -> Error {
        let (kind, verdict) = match failure {
            Failure::NotSent(_) | Failure::SessionExpired(_) | Failure::Refused(..) => {
                (failure.setup_kind(), "the call did not run")
            }
            Failure::Rpc(..) => (ErrorKind::ToolError, "the call failed"),
            Failure::Silent(_) => (ErrorKind::Timeout, MAY_HAVE_RUN),
            _ => (ErrorKind::OutcomeUnknown, MAY_HAVE_RUN),
        };
        match failure {
            // A signer is the program's own code, so its causes stay causes.
            Failure::Refused(_, error) if std::error::Error::source(error).is_some() => {
                error.clone().context(self.error(kind, verdict))
            }
            Failure::Rpc(_, error) => self
                .error(kind, format_args!("{verdict}: {failure}"))
                .with_rpc(error.code, error.data.clone()),
            _ => self.error(kind, without_stderr(&format!("{verdict}: {failure}"))),
        }
    }
}

/// The type of a result that is not complete.
fn result_type(result: &JsonObject) -> Option<Cow<'_, str>> {
    result
        .get_string("resultType")
        .filter(|it| it != "complete")
}

pub(super) fn usable(live: &Live) -> Option<&Arc<Session>> {
    let session = live.session.as_ref();
    session.filter(|session| !session.liveness().is_retired())
}

/// "Nothing ran" is no longer true of a call that an earlier message may have set going.
fn begun_earlier(error: Error) -> Error {
    if error.may_have_run() || error.kind() == ErrorKind::ToolError {
        return error;
    }
    let message = format!("{MAY_HAVE_RUN}; then {error}");
    Error::new(ErrorKind::OutcomeUnknown, message)
}
