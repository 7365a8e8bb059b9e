//! Shares connections out. Each has a slot for every request that it can carry at once.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use http::header::CONNECTION;
use http::{HeaderValue, Method, Response, Version};
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::connection::{Connection, HTTP2_IDLE_TIMEOUT};
use super::dialer::Dialer;
use super::sender::{MAX_STREAMS, Request, Sender, Unanswered};
use crate::client::{CONNECT_TIMEOUT, IDLE_TIMEOUT, root_cause};

/// How long before the server's close of an idle connection it stops getting requests.
const MARGIN: Duration = Duration::from_secs(1);

pub(super) struct Slots {
    pub(super) dialer: Dialer,
    /// The last to be used is at the back, and those of connections that are opening at the front.
    free: Mutex<VecDeque<Slot>>,
    /// Wakes a request that waits for a connection to open.
    released: Notify,
    /// Wakes the keeper.
    pub(super) has_idle: Notify,
    /// How many requests at once the server was last seen to take on a connection.
    streams: AtomicUsize,
    /// For how long the server has been seen to leave an idle HTTP/2 connection open.
    safe_idle: Mutex<Duration>,
    /// When a POST last began or ended, unless the pool has rested since. A stream that is opened
    /// again and again does not count as use.
    last_post: Mutex<Option<SystemTime>>,
}

#[derive(Clone)]
struct Slot {
    connection: Arc<Connection>,
    number: usize,
}

impl Slot {
    fn of(connection: &Arc<Connection>, number: usize) -> Self {
        let connection = Arc::clone(connection);
        Self { connection, number }
    }
}

/// A slot that is taken.
pub(super) struct Lease {
    slots: Arc<Slots>,
    slot: Slot,
    /// Whether a request has been sent, and its response has not begun.
    is_waiting: bool,
    is_post: bool,
    /// Whether the connection has turned out to have fewer slots.
    is_surplus: bool,
}

impl Slots {
    pub(super) fn new(dialer: Dialer) -> Arc<Self> {
        let streams = if dialer.offers_http2() {
            MAX_STREAMS
        } else {
            1
        };
        Arc::new(Self {
            dialer,
            free: Mutex::default(),
            released: Notify::new(),
            has_idle: Notify::new(),
            streams: streams.into(),
            safe_idle: Mutex::new(IDLE_TIMEOUT),
            last_post: Mutex::default(),
        })
    }

    /// A slot on an open connection, or why none can be made.
    pub(super) async fn lease(self: &Arc<Self>) -> Result<Lease, String> {
        loop {
            let mut lease = self.take(|_| true).unwrap_or_else(|| self.open());
            // A connection that comes free is better than one that is still shaking hands.
            while !lease.slot.connection.sender.initialized() {
                tokio::select! {
                    biased;
                    _ = lease.slot.connection.sender.wait() => {}
                    () = self.released.notified() => {
                        lease = self.take(Connection::is_open).unwrap_or(lease);
                    }
                }
            }
            // One that has closed already fails the request, which ends this loop.
            let streams = self.note_streams(lease.slot.connection.sender().await?);
            if streams.is_none_or(|streams| lease.slot.number < streams) {
                return Ok(lease);
            }
            lease.is_surplus = true;
        }
    }

    /// A new connection that no other request gets.
    pub(super) async fn lease_alone(self: &Arc<Self>) -> Result<Lease, String> {
        let connection = self.dial();
        connection.sender().await?;
        connection.retire();
        Ok(self.lease_of(connection, 0))
    }

    /// Opens a connection, and then frees all of its slots.
    pub(super) async fn add_spare(self: &Arc<Self>) -> Result<Arc<Connection>, String> {
        let connection = self.dial();
        let streams = self.note_streams(connection.sender().await?);
        let numbers = (0..streams.unwrap_or(0)).rev();
        self.free
            .lock()
            .extend(numbers.map(|number| Slot::of(&connection, number)));
        self.released.notify_waiters();
        Ok(connection)
    }

    /// Drops the slots that can no longer be used, and says for how long the best one still can.
    ///
    /// Not every server says GOAWAY before it closes an idle connection. So one that has run out is
    /// kept as a `witness`, and for as long as that stays open, others may idle longer.
    pub(super) fn sweep(&self, witness: &mut Option<Arc<Connection>>) -> Option<Duration> {
        let mut safe_idle = *self.safe_idle.lock();
        witness.take_if(|it| !it.is_open() || safe_idle == HTTP2_IDLE_TIMEOUT);
        if let Some(witness) = witness {
            let shown = witness.idle().saturating_sub(MARGIN);
            safe_idle = shown.clamp(safe_idle, HTTP2_IDLE_TIMEOUT);
        }
        let mut best = None;
        self.free.lock().retain(|Slot { connection, .. }| {
            let time_left = connection.time_left(safe_idle);
            best = best.max(time_left);
            if time_left.is_none() && connection.is_idle_http2() {
                if connection.is_open() {
                    witness.get_or_insert_with(|| Arc::clone(connection));
                } else if connection.idle() > IDLE_TIMEOUT {
                    // The server has closed it sooner than it used to.
                    safe_idle = IDLE_TIMEOUT;
                }
            }
            time_left.is_some()
        });
        *self.safe_idle.lock() = safe_idle;
        best
    }

    pub(super) fn since_last_post(&self) -> Option<Duration> {
        let last_post = (*self.last_post.lock())?;
        Some(last_post.elapsed().unwrap_or_default())
    }

    pub(super) fn cool(&self) {
        *self.last_post.lock() = None;
    }

    fn take(self: &Arc<Self>, is_wanted: impl Fn(&Connection) -> bool) -> Option<Lease> {
        let (safe_idle, mut free) = (*self.safe_idle.lock(), self.free.lock());
        let is_spent = |slot: &mut Slot| slot.connection.time_left(safe_idle).is_none();
        while free.pop_back_if(is_spent).is_some() {}
        let slot = free.pop_back_if(|slot| is_wanted(&slot.connection))?;
        Some(self.lease_of(slot.connection, slot.number))
    }

    /// The first slot of a new connection. The others are free at once, so that requests which come
    /// together share one handshake.
    fn open(self: &Arc<Self>) -> Lease {
        let connection = self.dial();
        let mut free = self.free.lock();
        for number in 1..self.streams.load(Ordering::Relaxed) {
            free.push_front(Slot::of(&connection, number));
        }
        self.lease_of(connection, 0)
    }

    /// It is a task, since the request that began it may end first.
    fn dial(self: &Arc<Self>) -> Arc<Connection> {
        let connection = Arc::new(Connection::opening());
        let (slots, opening) = (Arc::clone(self), Arc::clone(&connection));
        tokio::spawn(async move {
            let streams = slots.streams.load(Ordering::Relaxed);
            let open = async { Sender::over(slots.dialer.dial().await?, streams).await };
            let opened = match timeout(CONNECT_TIMEOUT, open).await {
                Ok(opened) => opened.map_err(|error| root_cause(&*error)),
                Err(_) => Err(format!("no connection was made within {CONNECT_TIMEOUT:?}")),
            };
            let _ = opening.sender.set(opened);
        });
        connection
    }

    fn lease_of(self: &Arc<Self>, connection: Arc<Connection>, number: usize) -> Lease {
        connection.note_lease();
        Lease {
            slots: Arc::clone(self),
            slot: Slot { connection, number },
            is_waiting: false,
            is_post: false,
            is_surplus: false,
        }
    }

    /// How many requests `sender` carries at once, which the next connection is taken to do too.
    fn note_streams(&self, sender: &Sender) -> Option<usize> {
        let streams = sender.streams()?;
        self.streams.store(streams, Ordering::Relaxed);
        Some(streams)
    }
}

impl Lease {
    pub(super) async fn send(
        &mut self,
        request: Request,
    ) -> Result<Response<Incoming>, Unanswered> {
        let connection = &self.slot.connection;
        let sender = connection.sender().await.map_err(Unanswered::unsent)?;
        connection.note_request(sender);
        (self.is_waiting, self.is_post) = (true, request.method() == Method::POST);
        if self.is_post {
            *self.slots.last_post.lock() = Some(SystemTime::now());
        }
        let response = sender.send(request).await?;
        self.is_waiting = false;
        self.slots.note_streams(sender);
        // Such a server may serve one connection at a time, and a spare would block it.
        let says_close = |it: &HeaderValue| it.as_bytes().eq_ignore_ascii_case(b"close");
        if response.version() == Version::HTTP_10
            || response.headers().get(CONNECTION).is_some_and(says_close)
        {
            self.slots.cool();
        }
        Ok(response)
    }

    /// Gives `error` back, after which the connection gets no new requests.
    pub(super) fn retire<E>(&self, error: E) -> E {
        self.slot.connection.retire();
        error
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let (connection, now) = (&self.slot.connection, SystemTime::now());
        if self.is_post
            && let Some(last_post) = &mut *self.slots.last_post.lock()
        {
            *last_post = now;
        }
        self.slots.has_idle.notify_one();
        connection.note_release(now);
        if self.is_waiting {
            // It may lead nowhere any more, and all later requests would follow it there.
            return connection.retire();
        }
        if self.is_surplus {
            return;
        } else if !connection.is_open() {
            return self.slots.free.lock().push_front(self.slot.clone());
        }
        self.slots.free.lock().push_back(self.slot.clone());
        self.slots.released.notify_one();
    }
}
