//! When a token is fetched, shared, renewed and given up.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep_until};
use toolrack_core::{Backoff, Error, ErrorKind, Result};

use crate::exchange::Token;
use crate::fetcher::Fetcher;

const MAX_RENEWAL_MARGIN: Duration = Duration::from_secs(300);

/// A token this close to its end could expire on the way to the server.
const MAX_TRANSIT_MARGIN: Duration = Duration::from_secs(5);

/// Keeps the arithmetic on instants in range, whatever the issuer says.
const MAX_LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);

type Outcome = Result<Arc<Token>>;

pub(crate) struct Cache {
    fetcher: Fetcher,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    held: Option<Held>,
    fetch: Option<watch::Receiver<Option<Outcome>>>,
    /// The last fetch's error, which stands in for a fetch until that instant.
    failure: Option<(Error, Instant)>,
    failures_in_a_row: u32,
    refusals_in_a_row: u32,
}

struct Held {
    token: Arc<Token>,
    renew_at: Instant,
    usable_until: Instant,
    /// A token that replaced a refused one is kept until then, even if it is refused too. That
    /// spares the issuer, and requests that the server does accept go on.
    keep_until: Instant,
    refused_while_fresh: bool,
    used: bool,
    timer: AbortHandle,
}

impl Drop for Held {
    fn drop(&mut self) {
        self.timer.abort();
    }
}

impl Cache {
    pub(crate) fn new(fetcher: Fetcher) -> Arc<Self> {
        let state = Mutex::default();
        Arc::new(Self { fetcher, state })
    }

    pub(crate) fn fetcher(&self) -> &Fetcher {
        &self.fetcher
    }

    pub(crate) async fn token(self: &Arc<Self>) -> Outcome {
        let mut fetch = {
            let (mut state, now) = (self.state.lock(), Instant::now());
            if let Some(held) = state.held.as_mut().filter(|held| now < held.usable_until) {
                held.used = true;
                let token = Arc::clone(&held.token);
                if now >= held.renew_at {
                    drop(self.join_fetch(&mut state));
                }
                return Ok(token);
            }
            self.join_fetch(&mut state)?
        };
        let outcome = fetch.wait_for(Option::is_some).await;
        outcome
            .ok()
            .and_then(|outcome| outcome.clone())
            .unwrap_or_else(|| {
                let message = "the task that fetches the OAuth2 token panicked or was stopped";
                Err(Error::new(ErrorKind::ServerUnavailable, message))
            })
    }

    /// Gives up the held token if it is the one in `header`.
    pub(crate) fn refused(&self, header: Option<&HeaderValue>) {
        let state = &mut *self.state.lock();
        let is_refused = |held: &&mut Held| held.token.header.as_ref() == header;
        let Some(held) = state.held.as_mut().filter(is_refused) else {
            return;
        };
        if header.is_some() {
            if Instant::now() < held.keep_until {
                held.refused_while_fresh = true;
                return;
            }
            state.refusals_in_a_row = if held.refused_while_fresh {
                state.refusals_in_a_row.saturating_add(1)
            } else {
                1
            };
        }
        state.held = None;
    }

    /// The fetch that is under way, or a new one unless the last one has only just failed.
    fn join_fetch(self: &Arc<Self>, state: &mut State) -> Result<watch::Receiver<Option<Outcome>>> {
        let is_running = |fetch: &&watch::Receiver<_>| fetch.has_changed().is_ok();
        if let Some(fetch) = state.fetch.as_ref().filter(is_running) {
            return Ok(fetch.clone());
        }
        if let Some((error, until)) = &state.failure
            && Instant::now() < *until
        {
            return Err(error.clone());
        }
        let (sender, receiver) = watch::channel(None);
        let cache = Arc::clone(self);
        // On a task of its own, it outlives the request that asked first.
        tokio::spawn(async move {
            let outcome = cache.fetcher.fetch().await.map(Arc::new);
            // The state holds one receiver, and each waiting request another.
            cache.record(&outcome, sender.receiver_count() > 1);
            sender.send_replace(Some(outcome));
        });
        Ok(state.fetch.insert(receiver).clone())
    }

    fn record(self: &Arc<Self>, outcome: &Outcome, awaited: bool) {
        match outcome {
            Ok(token) => tracing::debug!(lifetime = ?token.lifetime, "an OAuth2 fetch ended"),
            Err(error) => tracing::warn!(?error, "no OAuth2 token was issued"),
        }
        let state = &mut *self.state.lock();
        state.fetch = None;
        match outcome {
            Ok(token) => {
                (state.failure, state.failures_in_a_row) = (None, 0);
                if state
                    .held
                    .as_ref()
                    .is_some_and(|old| !old.refused_while_fresh)
                {
                    state.refusals_in_a_row = 0;
                }
                state.held = Some(self.hold(token, awaited, state.refusals_in_a_row));
            }
            Err(error) => {
                state.failures_in_a_row = state.failures_in_a_row.saturating_add(1);
                let asked = self.fetcher.transport().throttle.remaining();
                let until =
                    Instant::now() + pause(state.failures_in_a_row).max(asked.unwrap_or_default());
                state.failure = Some((error.clone(), until));
            }
        }
    }

    fn hold(self: &Arc<Self>, token: &Arc<Token>, used: bool, refusals: u32) -> Held {
        let lifetime = token.lifetime.min(MAX_LIFETIME);
        let expiry = token.requested_at + lifetime;
        let renew_at = expiry - (lifetime / 4).min(MAX_RENEWAL_MARGIN);
        let is_due_later = Instant::now() < renew_at;
        let cache = Arc::downgrade(self);
        let timer = tokio::spawn(async move {
            sleep_until(renew_at).await;
            if let Some(cache) = cache.upgrade().filter(|_| is_due_later) {
                cache.renew_if_used();
            }
        });
        Held {
            token: Arc::clone(token),
            renew_at,
            usable_until: expiry - (lifetime / 20).min(MAX_TRANSIT_MARGIN),
            keep_until: Instant::now() + pause(refusals),
            refused_while_fresh: false,
            used,
            timer: timer.abort_handle(),
        }
    }

    fn renew_if_used(self: &Arc<Self>) {
        let mut state = self.state.lock();
        let is_due = |held: &Held| held.used && held.renew_at <= Instant::now();
        if state.held.as_ref().is_some_and(is_due) {
            drop(self.join_fetch(&mut state));
        }
    }
}

/// No pause after no setback, up to a second after one, and doubling to half a minute.
pub(crate) fn pause(setbacks: u32) -> Duration {
    const BACKOFF: Backoff = Backoff::new(u32::MAX).first_delay(Duration::from_secs(1));
    setbacks
        .checked_sub(1)
        .and_then(|retries| BACKOFF.delay(retries))
        .unwrap_or_default()
}
