//! One end of a JSON-RPC connection, for a client and a server alike.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Poll;
use std::time::Duration;

use foldhash::fast::RandomState;
use futures_util::future::{AbortHandle, AbortRegistration, Abortable};
use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use toolrack_core::{Json, JsonObject, Progress};

use crate::names::{Era, meta};
use crate::{Message, Received, encode};

/// Progress reports kept for a request whose future is not polled. Older ones give way.
const PROGRESS_BACKLOG: usize = 256;

/// Keeps the requests in flight in both directions, with their progress and cancellation.
///
/// It does no I/O, and knows no other method's meaning: a transport gives it each message that
/// comes, and sends what it is handed. `E` is why a request of ours got no answer.
#[derive(Debug)]
pub struct Peer<E> {
    revision: Mutex<Option<&'static str>>,
    last_id: AtomicU64,
    /// Our requests, or `None` once no answer can come.
    outgoing: Mutex<Option<Mailboxes<E>>>,
    /// The other side's requests, by [`key`].
    incoming: Mutex<HashMap<Json, AbortHandle>>,
}

type Mailboxes<E> = HashMap<u64, Arc<Mailbox<E>>, RandomState>;

#[derive(Debug)]
struct Mailbox<E> {
    answer: Mutex<Option<Result<Message, E>>>,
    answered: AtomicWaker,
    reports: Mutex<VecDeque<Progress>>,
    progressed: AtomicWaker,
}

impl<E> Default for Peer<E> {
    fn default() -> Self {
        Self {
            revision: Mutex::default(),
            last_id: AtomicU64::default(),
            outgoing: Mutex::new(Some(HashMap::default())),
            incoming: Mutex::default(),
        }
    }
}

impl<E: Clone> Peer<E> {
    /// The revision in use, once there is one.
    pub fn revision(&self) -> Option<&'static str> {
        *self.revision.lock()
    }

    /// Sets the revision in use.
    pub fn set_revision(&self, revision: Option<&'static str>) {
        *self.revision.lock() = revision;
    }

    /// The era of the revision in use.
    pub fn era(&self) -> Era {
        self.revision().map_or(Era::Legacy, Era::of)
    }

    /// Routes an answer, a progress report or a cancellation, and gives any other message back.
    pub fn receive(&self, message: Message) -> Option<Received> {
        let message = match Received::from(message) {
            Received::Notification(message) => message,
            Received::Stray(response) if let Some(mailbox) = self.take(response.our_id()) => {
                mailbox.deliver(Ok(response));
                return None;
            }
            other => return Some(other),
        };
        let params = message.params().unwrap_or_default();
        match message.method().as_deref() {
            Some("notifications/progress") if message.id().is_none() => self.on_progress(&params),
            Some("notifications/cancelled") if !message.has("id") => {
                let mut incoming = self.incoming.lock();
                incoming.remove(&key(&params.get("requestId")?))?.abort();
                Some(())
            }
            _ => return Some(Received::Notification(message)),
        };
        None
    }

    fn on_progress(&self, params: &JsonObject) -> Option<()> {
        let id = crate::message::our_id(&params.get(meta::PROGRESS_TOKEN)?)?;
        let mailbox = Arc::clone(self.outgoing.lock().as_ref()?.get(&id)?);
        let number = |key| params.get(key)?.as_str().parse::<f64>().ok();
        let mut report = Progress::new(number("progress").unwrap_or_default());
        if let Some(total) = number("total") {
            report = report.with_total(total);
        }
        if let Some(text) = params.get_string("message") {
            report = report.with_message(&text[..text.floor_char_boundary(4096)]);
        }
        let mut reports = mailbox.reports.lock();
        if reports.len() == PROGRESS_BACKLOG {
            reports.pop_front();
        }
        reports.push_back(report);
        mailbox.progressed.wake();
        Some(())
    }

    /// Takes an id for a request of ours, unless the peer is closed.
    pub fn request(&self) -> Option<Pending<'_, E>> {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let mailbox = Arc::new(Mailbox {
            answer: Mutex::new(None),
            answered: AtomicWaker::new(),
            reports: Mutex::default(),
            progressed: AtomicWaker::new(),
        });
        let theirs = Arc::clone(&mailbox);
        self.outgoing.lock().as_mut()?.insert(id, theirs);
        Some(Pending {
            peer: self,
            id,
            mailbox,
        })
    }

    /// The id of our latest request.
    pub fn last_id(&self) -> u64 {
        self.last_id.load(Ordering::Relaxed)
    }

    /// How many requests of ours wait for an answer.
    pub fn waiting(&self) -> usize {
        self.outgoing.lock().as_ref().map_or(0, HashMap::len)
    }

    /// The id of our request that waits, if there is just one.
    pub fn only_waiting(&self) -> Option<u64> {
        let outgoing = self.outgoing.lock();
        let all = outgoing.as_ref().filter(|all| all.len() == 1)?;
        all.keys().next().copied()
    }

    /// Whether our request `id` waits for an answer.
    pub fn is_waiting(&self, id: u64) -> bool {
        let outgoing = self.outgoing.lock();
        outgoing.as_ref().is_some_and(|all| all.contains_key(&id))
    }

    /// Ends the wait for our request `id` with `outcome`, and says whether it was waiting.
    pub fn settle(&self, id: u64, outcome: Result<Message, E>) -> bool {
        let mailbox = self.take(Some(id));
        mailbox.map(|mailbox| mailbox.deliver(outcome)).is_some()
    }

    /// Fails every request of ours with `error`, and takes no more.
    pub fn close(&self, error: &E) {
        let outgoing = self.outgoing.lock().take();
        for mailbox in outgoing.into_iter().flat_map(HashMap::into_values) {
            mailbox.deliver(Err(error.clone()));
        }
    }

    fn take(&self, id: Option<u64>) -> Option<Arc<Mailbox<E>>> {
        self.outgoing.lock().as_mut()?.remove(&id?)
    }

    /// Enters the other side's request `id`, so that it can be cancelled, unless that id is in use.
    pub fn accept(&self, id: &Json) -> Option<Accepted> {
        let mut incoming = self.incoming.lock();
        let Entry::Vacant(place) = incoming.entry(key(id)) else {
            return None;
        };
        let (key, (handle, registration)) = (place.key().clone(), AbortHandle::new_pair());
        place.insert(handle);
        Some(Accepted { key, registration })
    }

    /// Does the `work` for a request, and hands its output to `send` unless it was cancelled. No
    /// reply follows a cancellation, and the id is free by the time that the reply is seen.
    pub async fn serve<T>(
        &self,
        request: Accepted,
        work: impl Future<Output = T>,
        send: impl FnOnce(T),
    ) {
        let handle = request.registration.handle();
        if let Ok(output) = Abortable::new(work, request.registration).await {
            let mut incoming = self.incoming.lock();
            if !handle.is_aborted() {
                incoming.remove(&request.key);
                send(output);
            }
        }
    }

    /// How many of the other side's requests are neither answered nor cancelled.
    pub fn serving(&self) -> usize {
        self.incoming.lock().len()
    }
}

/// A request of the other side's, for [`Peer::serve`].
#[derive(Debug)]
pub struct Accepted {
    key: Json,
    registration: AbortRegistration,
}

/// A request of ours. Dropping it discards a late answer.
#[derive(Debug)]
pub struct Pending<'a, E: Clone> {
    peer: &'a Peer<E>,
    /// Its id, which is its progress token too.
    pub id: u64,
    mailbox: Arc<Mailbox<E>>,
}

impl<E: Clone> Pending<'_, E> {
    /// Waits for the response.
    pub async fn answer(&self) -> Result<Message, E> {
        poll_fn(|cx| {
            self.mailbox.answered.register(cx.waker());
            self.take_answer().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// The response, if it has come.
    pub fn take_answer(&self) -> Option<Result<Message, E>> {
        self.mailbox.answer.lock().take()
    }

    /// Waits for `outcome` and passes on progress, until nothing has come for `patience`. If the
    /// wait is given up or dropped, `cancel` gets the notification to send.
    pub async fn follow<T>(
        &self,
        mut outcome: Pin<&mut impl Future<Output = T>>,
        patience: Duration,
        report: impl Fn(Progress),
        cancel: impl FnOnce(Vec<u8>),
    ) -> Option<T> {
        let mut abandoned = OnDrop(Some(|| cancel(encode::cancellation(self.id))));
        loop {
            let progressed = poll_fn(|cx| {
                self.mailbox.progressed.register(cx.waker());
                let reports = self.mailbox.reports.lock();
                reports.front().map_or(Poll::Pending, |_| Poll::Ready(()))
            });
            let ended = tokio::select! {
                biased;
                ended = &mut outcome => Some(ended),
                () = progressed => None,
                () = tokio::time::sleep(patience) => return None,
            };
            let reports = std::mem::take(&mut *self.mailbox.reports.lock());
            reports.into_iter().for_each(&report);
            if ended.is_some() {
                abandoned.0 = None;
                return ended;
            }
        }
    }
}

impl<E: Clone> Drop for Pending<'_, E> {
    fn drop(&mut self) {
        // An answered request has left the table, whose lock all callers share.
        if Arc::strong_count(&self.mailbox) > 1 {
            self.peer.take(Some(self.id));
        }
    }
}

impl<E> Mailbox<E> {
    fn deliver(&self, outcome: Result<Message, E>) {
        *self.answer.lock() = Some(outcome);
        self.answered.wake();
    }
}

struct OnDrop<F: FnOnce()>(Option<F>);

impl<F: FnOnce()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|action| action());
    }
}

/// An id in one spelling, since a cancellation may escape a string differently from its request.
fn key(id: &Json) -> Json {
    let escaped = id.as_string().filter(|_| id.as_str().contains('\\'));
    escaped.map_or_else(|| id.clone(), |text| serde_json::json!(text).into())
}
