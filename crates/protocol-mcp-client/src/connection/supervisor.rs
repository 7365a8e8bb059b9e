//! The one task per server that connects it, and connects it again.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::TaskTracker;
use toolrack_core::{Backoff, Error, ErrorKind, EventKind, Handle, Result, ToolFeed};
use toolrack_mcp_wire::names::{Era, revision};

use super::refresh::Refresher;
use super::{Live, Shared, State};
use crate::link::SIGNING_TIMEOUT;
use crate::session::{self, Session};

const RECONNECT: Backoff = Backoff::new(u32::MAX);

/// The longest that a waiting call lets the next attempt be put off.
const HURRIED: Backoff = RECONNECT.max_delay(Duration::from_millis(500));

/// A connection that lasted this long was no part of a crash loop.
const STABLE: Duration = Duration::from_secs(10);

/// How long the first listing waits for the channel of change notices to open. Opening it first
/// means that no change falls between the two; some servers send no headers until there is one.
const NOTICES_HEAD_START: Duration = Duration::from_millis(200);

const RESOURCE_NOTICE_INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct Supervisor {
    shared: Arc<Shared>,
    feed: ToolFeed,
    refresher: Arc<Refresher>,
    handle: Option<Handle>,
    /// Each link's own task, which for a child ends only when it is gone.
    links: TaskTracker,
    session: Option<Arc<Session>>,
    /// The revision that the next connection asks for first.
    guess: Option<&'static str>,
}

/// How one connection ended.
enum Loss {
    NeverReady(Error),
    Lost { error: Error, was_healthy: bool },
    Unneeded,
}

impl Supervisor {
    pub(super) fn new(refresher: Arc<Refresher>, feed: ToolFeed, handle: Option<Handle>) -> Self {
        Self {
            shared: Arc::clone(&refresher.shared),
            refresher,
            feed,
            handle,
            links: TaskTracker::new(),
            session: None,
            guess: None,
        }
    }

    pub(super) async fn run(mut self) {
        self.links.close();
        let shared = Arc::clone(&self.shared);
        tokio::select! {
            biased;
            () = shared.closing.cancelled() => {}
            () = shared.requests.wait() => {}
            () = self.keep_connected().then(|()| std::future::pending()) => {}
        }
        self.enter(State::Closed, |live| live.given_up = true);
        if let Some(session) = self.session.take() {
            session.close().await;
        }
        self.links.wait().await;
        let signers = shared.settings.signers().iter();
        let _ = timeout(SIGNING_TIMEOUT, join_all(signers.map(|it| it.flush()))).await;
    }

    /// Returns when it gives up.
    async fn keep_connected(&mut self) {
        let shared = Arc::clone(&self.shared);
        let common = &shared.settings.common;
        let mut failures = 0;
        if common.recalls && self.refresher.recall().await {
            self.enter(State::Idle, |live| live.ever_ready = true);
        }
        loop {
            // One that has never been listed has no tools by which a call could reach it.
            if shared.is_lazy() && shared.live.borrow().ever_ready {
                shared.needed().await;
            }
            if shared.is_lazy() || shared.live.borrow().attempts == 0 {
                let transport = shared.settings.first_transport.as_str();
                tracing::info!(transport, "starting server `{}`", shared.settings.name);
            }
            self.enter(State::Connecting, |live| live.attempts += 1);
            let (error, attempt_failed, was_healthy) = match self.attempt().await {
                Loss::NeverReady(error) => (error, true, false),
                Loss::Lost { error, was_healthy } => (error, false, was_healthy),
                Loss::Unneeded => {
                    self.rest().await;
                    failures = 0;
                    continue;
                }
            };
            // Calls in flight keep the session for as long as they need it.
            let session = self.session.take();
            if attempt_failed {
                if let Some(session) = session {
                    session.close().await;
                }
                // Whoever hears of the failure can rely on the child being gone.
                self.links.wait().await;
            }

            let error = error.context(format_args!("server `{}`", shared.settings.name));
            let needs_login = error.kind() == ErrorKind::LoginRequired;
            self.feed
                .explain_absence(needs_login.then(|| error.clone()));
            let fails_start = common.cannot_start_after(&error) && !shared.live.borrow().ever_ready;
            let given_up = fails_start || !common.reconnect;
            match (fails_start, failures == 0 || was_healthy) {
                (false, true) => tracing::warn!("{error:?}"),
                _ => tracing::debug!("{error:?}"),
            }
            self.enter(State::Down, |live| {
                live.status.last_error = Some(error);
                live.given_up = given_up;
                if attempt_failed {
                    live.last_failed = live.attempts;
                }
            });
            if given_up {
                return;
            }
            if was_healthy {
                failures = 0;
            } else {
                self.back_off(failures, needs_login).await;
                failures = (failures + 1).min(32);
            }
        }
    }

    /// Stops the server before it can be started again, since two may not get along.
    async fn rest(&mut self) {
        self.enter(State::Idle, |_| {});
        if let Some(session) = &self.session {
            session.liveness().retire("it was idle");
            session.close().await;
        }
        self.session = None;
        self.links.wait().await;
    }

    async fn back_off(&self, failures: u32, needs_login: bool) {
        let pause = |backoff: Backoff| sleep(backoff.delay(failures).unwrap_or_default());
        let hurried = async {
            pause(HURRIED).await;
            self.shared.demand.notified().await;
        };
        let signers = self.shared.settings.signers().iter();
        let mut renewals = FuturesUnordered::from_iter(signers.map(|it| it.renewed()));
        tokio::select! {
            Some(()) = renewals.next(), if needs_login => {}
            () = pause(RECONNECT) => {}
            () = hurried => {}
        }
    }

    /// Connects and serves, and starts over for as long as the first listing blames the revision.
    async fn attempt(&mut self) -> Loss {
        let (started, mut asked) = (Instant::now(), revision::MODERN);
        let mut guess = self.guess;
        loop {
            let loss = self.connect_and_serve(guess, started).await;
            let (Loss::NeverReady(error), Some(session)) = (&loss, &self.session) else {
                return loss;
            };
            let Some(older) = session.older_revision(error).filter(|it| *it < asked) else {
                return loss;
            };
            session.close().await;
            (self.session, asked, guess) = (None, older, Some(older));
        }
    }

    async fn connect_and_serve(&mut self, guess: Option<&'static str>, started: Instant) -> Loss {
        let settings = Arc::clone(&self.shared.settings);
        let session = match session::connect(&settings, guess, started, &self.links).await {
            Ok(session) => Arc::clone(self.session.insert(Arc::new(session))),
            Err(error) => return Loss::NeverReady(error),
        };
        self.guess = Some(match session.era {
            Era::Legacy => revision::LEGACY,
            Era::Modern => revision::MODERN,
        });

        let (notices_settled, listed) = (Notify::new(), AtomicBool::new(false));
        let mut notices = pin!(session.follow_notices(&notices_settled, &listed));
        let first_listing = async {
            let _ = timeout(NOTICES_HEAD_START, notices_settled.notified()).await;
            listed.store(true, Ordering::Relaxed);
            let left = settings
                .common
                .startup_timeout
                .saturating_sub(started.elapsed());
            self.refresher.update(&session, left).await
        };
        let first_listing: Result<_> = tokio::select! {
            listed = first_listing => listed,
            never = &mut notices => match never {},
        };
        if let Err(error) = first_listing {
            return Loss::NeverReady(error);
        }
        self.enter(State::Ready, |live| {
            live.status.transport = session.transport;
            live.status.protocol = session.state().peer.revision();
            live.session = Some(Arc::clone(&session));
            live.ever_ready = true;
            live.status.pid = session.state().pid.get().copied();
        });

        let ready = Instant::now();
        let cause = tokio::select! {
            cause = session.liveness().retired() => cause,
            cause = session.wedged(), if settings.common.reconnect => {
                session.liveness().retire(cause);
                session.close().await;
                cause
            }
            () = self.shared.unneeded(settings.common.idle_timeout), if self.shared.is_lazy() => {
                return Loss::Unneeded;
            }
            never = notices => match never {},
            never = self.refresher.follow(&session) => match never {},
            never = announce_resources(&self.shared, &session) => match never {},
        };
        Loss::Lost {
            error: Error::new(ErrorKind::ServerUnavailable, cause),
            was_healthy: session.liveness().was_useful.get().is_some() || ready.elapsed() >= STABLE,
        }
    }

    /// Moves to `state`, with `change` made in the same step, and tells the event stream.
    fn enter(&self, state: State, change: impl FnOnce(&mut Live)) {
        let mut error = None;
        self.shared.live.send_modify(|live| {
            live.status.state = state;
            live.session = None;
            change(live);
            error = live
                .status
                .last_error
                .clone()
                .filter(|_| state == State::Down);
        });
        if let Some(handle) = &self.handle {
            let server = &self.shared.settings.name;
            let data = json!({"server": server, "state": state.as_str(), "error": error});
            handle.emit(EventKind::Custom("mcp_server_state".into(), data.into()));
        }
    }
}

/// Passes on the notices that the list of resources has changed. A burst counts as one.
async fn announce_resources(shared: &Shared, session: &Session) -> Infallible {
    let mut notices = session.state().listeners.resource_list.subscribe();
    // A new session may have other resources than the last.
    let mut is_due = shared.live.borrow().attempts > 1 || shared.is_lazy();
    loop {
        if is_due {
            shared.resources_changed.send_replace(());
            sleep(RESOURCE_NOTICE_INTERVAL).await;
        }
        is_due = notices.changed().await.is_ok();
    }
}

/// If the task is dropped with its runtime, callers on another must not wait for it.
impl Drop for Supervisor {
    fn drop(&mut self) {
        self.shared.live.send_modify(|live| {
            live.status.state = State::Closed;
            live.session = None;
            live.given_up = true;
        });
    }
}
