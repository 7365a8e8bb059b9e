//! One connection's life: opening, in use, idle, and for how long it may still get a request.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::sync::SetOnce;

use super::sender::Sender;
use crate::client::{CONNECT_TIMEOUT, IDLE_TIMEOUT};

/// The longest that an HTTP/2 connection idles. Many load balancers cut it after a minute.
pub(super) const HTTP2_IDLE_TIMEOUT: Duration = Duration::from_secs(55);

/// Hypercorn ends an HTTP/2 connection at its 1,000th request, and drops the answers in flight.
const MAX_HTTP2_REQUESTS: usize = 900;

pub(super) struct Connection {
    /// Set once it is open, or has failed to.
    pub(super) sender: SetOnce<Result<Sender, String>>,
    /// By the wall clock, which goes on while the machine sleeps.
    idle_since: Mutex<SystemTime>,
    requests: AtomicUsize,
    /// How many of its slots are taken.
    leases: AtomicUsize,
    is_retired: AtomicBool,
}

impl Connection {
    pub(super) fn opening() -> Self {
        Self {
            sender: SetOnce::new(),
            idle_since: Mutex::new(SystemTime::now()),
            requests: AtomicUsize::new(0),
            leases: AtomicUsize::new(0),
            is_retired: AtomicBool::new(false),
        }
    }

    pub(super) fn note_lease(&self) {
        self.leases.fetch_add(1, Ordering::Relaxed);
    }

    pub(super) fn note_request(&self, sender: &Sender) {
        let requests = self.requests.fetch_add(1, Ordering::Relaxed) + 1;
        if requests >= MAX_HTTP2_REQUESTS && matches!(sender, Sender::Http2(..)) {
            self.retire();
        }
    }

    pub(super) fn note_release(&self, now: SystemTime) {
        if self.is_open() {
            *self.idle_since.lock() = now;
        }
        self.leases.fetch_sub(1, Ordering::Relaxed);
    }

    pub(super) async fn sender(&self) -> Result<&Sender, String> {
        self.sender.wait().await.as_ref().map_err(String::clone)
    }

    pub(super) fn is_open(&self) -> bool {
        matches!(self.sender.get(), Some(Ok(sender)) if !sender.is_closed())
    }

    pub(super) fn was_used(&self) -> bool {
        self.requests.load(Ordering::Relaxed) > 0
    }

    pub(super) fn idle(&self) -> Duration {
        self.idle_since.lock().elapsed().unwrap_or_default()
    }

    pub(super) fn is_idle_http2(&self) -> bool {
        matches!(self.sender.get(), Some(Ok(Sender::Http2(..))))
            && self.leases.load(Ordering::Relaxed) == 0
            && !self.is_retired.load(Ordering::Relaxed)
    }

    /// For how much longer it may get a request, if an idle HTTP/2 connection may for `safe_idle`.
    pub(super) fn time_left(&self, safe_idle: Duration) -> Option<Duration> {
        let limit = match self.sender.get() {
            _ if self.is_retired.load(Ordering::Relaxed) => return None,
            None => CONNECT_TIMEOUT,
            Some(_) if !self.is_open() => return None,
            Some(Ok(Sender::Http1(_))) => IDLE_TIMEOUT,
            Some(_) if self.is_idle_http2() => safe_idle,
            // A server does not count one with an open stream as idle.
            Some(_) => HTTP2_IDLE_TIMEOUT,
        };
        limit.checked_sub(self.idle())
    }

    /// Lets it have requests for at least `time` more.
    pub(super) fn vouch(&self, time: Duration) {
        let mut idle_since = self.idle_since.lock();
        *idle_since = (SystemTime::now() + time - IDLE_TIMEOUT).max(*idle_since);
    }

    /// It gets no new requests, and closes after its last.
    pub(super) fn retire(&self) {
        self.is_retired.store(true, Ordering::Relaxed);
    }
}
