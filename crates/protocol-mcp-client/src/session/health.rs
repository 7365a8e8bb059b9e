//! Notices a server that is still connected but no longer answers, or has forgotten us.
//!
//! Servers word a lost session in every way, and a tool's own error can sound just like one. So the
//! server is asked something harmless, to see whether that fails too.

use std::mem::discriminant;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use http::StatusCode;
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, timeout};
use tokio_util::task::TaskTracker;
use toolrack_core::JsonObject;
use toolrack_mcp_wire::names::{Era, code};

use super::{List, Request, Session, connect};
use crate::Transport;
use crate::link::Failure;

/// How long a probe may hold up the error that it looks into.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

/// How long an error that proved to be a call's own is not looked into again.
const CLEARED_FOR: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Health {
    /// Wakes [`Session::wedged`], which then checks that the server still answers.
    pub(crate) call_timed_out: Notify,
    /// Once it has listed tools, "method not found" can only mean that it has forgotten us.
    pub(super) has_listed: AtomicBool,
    probes_begun: AtomicU64,
    /// Held during a probe, so that calls which fail together share one.
    last_probe: Mutex<Option<Probe>>,
}

struct Probe {
    number: u64,
    ended: Instant,
    /// The error that it looked into.
    cause: String,
    failure: Option<Failure>,
}

/// What a probe shows about a call that failed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Diagnosis {
    /// Nothing points to the session.
    OwnFailure,
    /// The session is lost, which may have happened while the call ran.
    SessionLost,
    /// The session is lost, and the call was refused for that.
    TurnedAway,
}

impl Session {
    /// Returns if, after a call has timed out, the server says nothing at all for another
    /// `timeout`, not even to a request that takes no work, or refuses that request.
    pub(crate) async fn wedged(&self) -> &'static str {
        let patience = self.settings().common.timeout;
        let heard = || self.liveness().heard.load(Ordering::Relaxed);
        loop {
            self.health.call_timed_out.notified().await;
            let before = heard();
            match self.send(&self.ping(), patience).await {
                Err(Failure::Silent(_)) if heard() == before => {
                    return "it has stopped answering";
                }
                Err(failure) if self.refuses_ping(&failure) => return "it refuses even a ping",
                _ => {}
            }
        }
    }

    /// The failure that a tool's result stands for, if it is an error that speaks of the session.
    pub(crate) fn blamed_in(&self, result: &JsonObject) -> Option<Failure> {
        let is_error = result.get("isError")?.as_str() == "true";
        if !is_error || !self.is_stateful_http() {
            return None;
        }
        let said = result.get("content")?.as_str().to_ascii_lowercase();
        said.contains("session")
            .then(|| Failure::Garbled("a tool's error speaks of the session".to_owned()))
    }

    /// Retires the session if a listing fails too, just after a call did.
    pub(crate) async fn diagnose(&self, failure: &Failure) -> Diagnosis {
        if let Failure::SessionExpired(_) = failure {
            return Diagnosis::TurnedAway;
        }
        if !self.may_be_lost(failure, self.has_listed()) {
            return Diagnosis::OwnFailure;
        }
        let cause = failure.to_string();
        let way = |failure: &Failure| (discriminant(failure), failure.status(), failure.rpc_code());
        let Ok(Some(probed)) = timeout(PROBE_TIMEOUT, self.probe(&cause)).await else {
            return Diagnosis::OwnFailure;
        };
        let is_refused = self.may_be_lost(&probed, self.has_listed()) && !probed.is_outage();
        if way(&probed) != way(failure) && !is_refused {
            return Diagnosis::OwnFailure;
        }
        // Others hear of the reason, and the call's own error may hold its caller's data.
        let reason = probed.to_string();
        self.liveness().retire(&reason);
        if reason == cause && blames_session(failure) {
            Diagnosis::TurnedAway
        } else {
            Diagnosis::SessionLost
        }
    }

    /// Retires the session if it refuses even a ping, for when no call is there to find out.
    pub(crate) async fn check(&self) {
        if let Err(failure) = self.send(&self.ping(), PROBE_TIMEOUT).await
            && self.refuses_ping(&failure)
        {
            self.liveness().retire(&failure.to_string());
        }
    }

    /// Retires the session if it cannot list the tools while a new one can. Pinned calls wait for a
    /// listing, and so never find out. A child is left alone, as two of it may not get along.
    pub(crate) async fn compare_with_new(&self) {
        let settings = self.settings();
        if !settings.common.reconnect || !self.transport.is_http() {
            return;
        }
        let Ok(new) = connect(settings, None, Instant::now(), &TaskTracker::new()).await else {
            return;
        };
        let list = Request::new("tools/list");
        let new_one_lists = new.send(&list, PROBE_TIMEOUT).await.is_ok();
        new.close().await;
        if new_one_lists && let Err(failure) = self.send(&list, PROBE_TIMEOUT).await {
            self.liveness().retire(&failure.to_string());
        }
    }

    /// Whether the server keeps a session for us that a new connection would replace.
    pub(crate) fn is_stateful_http(&self) -> bool {
        self.link.session_id().is_some() || self.transport == Transport::Sse
    }

    pub(super) fn has_listed(&self) -> bool {
        self.health.has_listed.load(Ordering::Relaxed)
    }

    fn refuses_ping(&self, failure: &Failure) -> bool {
        self.may_be_lost(failure, false) && !failure.is_outage()
    }

    fn may_be_lost(&self, failure: &Failure, is_known_method: bool) -> bool {
        // Without a new session to follow, giving this one up could only do harm.
        self.settings().common.reconnect
            && match failure {
                Failure::Rpc(status, error) if error.code == code::METHOD_NOT_FOUND => {
                    (status.is_some() || is_known_method) && self.era == Era::Legacy
                }
                Failure::Refused(status, _) => {
                    status.is_some_and(|status| status != StatusCode::TOO_MANY_REQUESTS)
                }
                Failure::NotSent(_) | Failure::SessionExpired(_) | Failure::Silent(_) => false,
                _ => true,
            }
    }

    /// How a listing fails now, if it does. A ping would not do: servers answer that even before
    /// `initialize`.
    async fn probe(&self, cause: &str) -> Option<Failure> {
        let begun = self.health.probes_begun.load(Ordering::Relaxed);
        let mut last = self.health.last_probe.lock().await;
        let still_holds = |probe: &&Probe| {
            probe.number > begun
                || match probe.failure {
                    Some(_) => self.liveness().is_retired(),
                    None => probe.cause == cause && probe.ended.elapsed() < CLEARED_FOR,
                }
        };
        if let Some(probe) = last.as_ref().filter(still_holds) {
            return probe.failure.clone();
        }
        let number = self.health.probes_begun.fetch_add(1, Ordering::Relaxed) + 1;
        let listed = self.send(&Request::new("tools/list"), PROBE_TIMEOUT).await;
        let probe = last.insert(Probe {
            number,
            ended: Instant::now(),
            cause: cause.to_owned(),
            failure: listed.and_then(|page| List::TOOLS.entries(&page)).err(),
        });
        probe.failure.clone()
    }

    fn ping(&self) -> Request<'static> {
        Request::new(match self.era {
            Era::Legacy => "ping",
            Era::Modern => "server/discover",
        })
    }
}

/// Whether a refusal that a listing got too, word for word, shows that the call did not run. A server
/// that has broken down gives every request one error as well, and so can a proxy.
fn blames_session(failure: &Failure) -> bool {
    let said = failure.to_string().to_ascii_lowercase();
    matches!(
        failure.status(),
        Some(StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND)
    ) && failure.rpc_code() != Some(code::INTERNAL_ERROR)
        && ["session", "initializ", "protocol", "unsupported version"]
            .iter()
            .any(|word| said.contains(word))
}
