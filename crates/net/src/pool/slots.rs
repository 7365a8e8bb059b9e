//! Shares connections out. Each has a slot for every request that it can carry at once.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use http::{Method, Response};
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio::sync::{Notify, SetOnce};
use tokio::time::timeout;

use super::connection::{MAX_STREAMS, Request, Sender, Unanswered};
use super::dialer::Dialer;
use crate::client::{CONNECT_TIMEOUT, IDLE_TIMEOUT, root_cause};

/// HTTP/2 says which requests a closing server never took. This stays under the minute after which
/// many load balancers cut a connection without a word.
const HTTP2_IDLE_TIMEOUT: Duration = Duration::from_secs(55);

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
    http2_idle_timeout: Mutex<Duration>,
    /// When a POST last began or ended, unless the pool has rested since. A stream that is opened
    /// again and again does not count as use.
    last_post: Mutex<Option<SystemTime>>,
}

#[derive(Clone)]
struct Slot {
    connection: Arc<Connection>,
    number: usize,
}

pub(super) struct Connection {
    /// Set once it is open, or has failed to.
    sender: SetOnce<Result<Sender, String>>,
    /// By the wall clock, which goes on while the machine sleeps.
    idle_since: Mutex<SystemTime>,
    was_used: AtomicBool,
    is_retired: AtomicBool,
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
            http2_idle_timeout: Mutex::new(HTTP2_IDLE_TIMEOUT),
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
            .extend(numbers.map(|number| connection.slot(number)));
        self.released.notify_waiters();
        Ok(connection)
    }

    /// Drops the slots that can no longer be used, and says for how long the best one still can.
    pub(super) fn sweep(&self) -> Option<Duration> {
        let mut best = None;
        self.free.lock().retain(|slot| {
            let time_left = self.time_left(&slot.connection);
            best = best.max(time_left);
            time_left.is_some()
        });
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
        let mut free = self.free.lock();
        let is_spent = |slot: &mut Slot| self.time_left(&slot.connection).is_none();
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
            free.push_front(connection.slot(number));
        }
        self.lease_of(connection, 0)
    }

    /// It is a task, since the request that began it may end first.
    fn dial(self: &Arc<Self>) -> Arc<Connection> {
        let connection = Arc::new(Connection {
            sender: SetOnce::new(),
            idle_since: Mutex::new(SystemTime::now()),
            was_used: AtomicBool::new(false),
            is_retired: AtomicBool::new(false),
        });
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

    /// For how much longer `connection` may get a request.
    fn time_left(&self, connection: &Connection) -> Option<Duration> {
        let idle = connection.idle_since.lock().elapsed().unwrap_or_default();
        let sender = match connection.sender.get() {
            _ if connection.is_retired.load(Ordering::Relaxed) => return None,
            Some(sender) => sender.as_ref().ok()?,
            None => return CONNECT_TIMEOUT.checked_sub(idle),
        };
        let limit = match sender {
            Sender::Http1(_) => IDLE_TIMEOUT,
            Sender::Http2(..) => {
                let mut limit = self.http2_idle_timeout.lock();
                // Some servers close an idle connection without a GOAWAY. Stay clear of that moment.
                if sender.is_closed() && idle > IDLE_TIMEOUT {
                    *limit = (idle - Duration::from_secs(1)).clamp(IDLE_TIMEOUT, *limit);
                }
                *limit
            }
        };
        limit.checked_sub(idle).filter(|_| !sender.is_closed())
    }
}

impl Connection {
    async fn sender(&self) -> Result<&Sender, String> {
        self.sender.wait().await.as_ref().map_err(String::clone)
    }

    pub(super) fn is_open(&self) -> bool {
        matches!(self.sender.get(), Some(Ok(sender)) if !sender.is_closed())
    }

    pub(super) fn was_used(&self) -> bool {
        self.was_used.load(Ordering::Relaxed)
    }

    /// Lets it have requests for at least `time` more.
    pub(super) fn vouch(&self, time: Duration) {
        let mut idle_since = self.idle_since.lock();
        *idle_since = (SystemTime::now() + time - IDLE_TIMEOUT).max(*idle_since);
    }

    fn slot(self: &Arc<Self>, number: usize) -> Slot {
        let connection = Arc::clone(self);
        Slot { connection, number }
    }

    /// It gets no new requests, and closes after its last.
    fn retire(&self) {
        self.is_retired.store(true, Ordering::Relaxed);
    }
}

impl Lease {
    pub(super) async fn send(
        &mut self,
        request: Request,
    ) -> Result<Response<Incoming>, Unanswered> {
        let connection = &self.slot.connection;
        let sender = connection.sender().await.map_err(Unanswered::Untaken)?;
        connection.was_used.store(true, Ordering::Relaxed);
        (self.is_waiting, self.is_post) = (true, request.method() == Method::POST);
        if self.is_post {
            *self.slots.last_post.lock() = Some(SystemTime::now());
        }
        let response = sender.send(request).await?;
        self.is_waiting = false;
        self.slots.note_streams(sender);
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
        if self.is_waiting {
            // It may lead nowhere any more, and all later requests would follow it there.
            return connection.retire();
        }
        if self.is_surplus {
            return;
        } else if !connection.is_open() {
            return self.slots.free.lock().push_front(self.slot.clone());
        }
        *connection.idle_since.lock() = now;
        self.slots.free.lock().push_back(self.slot.clone());
        self.slots.released.notify_one();
    }
}
