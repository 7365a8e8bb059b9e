//! One end of a JSON-RPC connection, for a client and a server alike.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::task::Poll;
use std::time::Duration;

use foldhash::fast::RandomState;
use futures_util::future::{AbortHandle, AbortRegistration, Abortable};
use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use tokio::sync::Notify;
use toolrack_core::{Json, JsonObject, Progress, Run};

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
    incoming: Mutex<HashMap<Json, AbortHandle, RandomState>>,
}

type Mailboxes<E> = HashMap<u64, Arc<Mailbox<E>>, RandomState>;

#[derive(Debug)]
struct Mailbox<E> {
    answer: Mutex<Option<Result<Message, E>>>,
    answered: AtomicWaker,
    /// A sign of life that is no report is `None`.
    reports: Mutex<VecDeque<Option<Progress>>>,
    progressed: AtomicWaker,
    /// The call that the request is part of.
    run: Option<Run>,
    /// How many [`Excuse`]s it has.
    excuses: AtomicUsize,
    dropped: Notify,
}

impl<E> Default for Peer<E> {
    fn default() -> Self {
        Self::with_ids_after(0)
    }
}

impl<E> Peer<E> {
    /// A peer whose requests have the ids after `last_id`.
    pub fn with_ids_after(last_id: u64) -> Self {
        Self {
            revision: Mutex::default(),
            last_id: AtomicU64::new(last_id),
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
                let id = params.get("requestId")?;
                let Some(work) = self.incoming.lock().remove(&key(&id)) else {
                    return Some(Received::Notification(message));
                };
                work.abort();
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
        mailbox.report(Some(report));
        Some(())
    }

    /// Takes an id for a request of ours, unless the peer is closed.
    pub fn request(&self) -> Option<Pending<'_, E>> {
        self.request_for(None)
    }

    /// The same for a request that is part of `run`, which makes it one of the
    /// [`calls`](Self::calls).
    pub fn request_for(&self, run: Option<&Run>) -> Option<Pending<'_, E>> {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let mailbox = Arc::new(Mailbox {
            answer: Mutex::new(None),
            answered: AtomicWaker::new(),
            reports: Mutex::default(),
            progressed: AtomicWaker::new(),
            run: run.cloned(),
            excuses: AtomicUsize::new(0),
            dropped: Notify::new(),
        });
        let theirs = Arc::clone(&mailbox);
        self.outgoing.lock().as_mut()?.insert(id, theirs);
        Some(Pending {
            peer: self,
            id,
            mailbox,
        })
    }

    /// Our requests that wait for an answer and are part of a run: all of them, or `only` one.
    pub fn calls(&self, only: Option<u64>) -> Vec<Call<E>> {
        let call = |(&id, mailbox): (&u64, &Arc<Mailbox<E>>)| {
            let (run, mailbox) = (mailbox.run.clone()?, Arc::clone(mailbox));
            Some(Call { id, run, mailbox })
        };
        match (self.outgoing.lock().as_ref(), only) {
            (Some(all), None) => all.iter().filter_map(call).collect(),
            (Some(all), Some(id)) => all.get_key_value(&id).and_then(call).into_iter().collect(),
            (None, _) => Vec::new(),
        }
    }

    /// Returns once nobody waits for `call` any more.
    pub async fn ended(&self, call: &Call<E>) {
        let dropped = call.mailbox.dropped.notified();
        if self.is_waiting(call.id) {
            dropped.await;
        }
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
        // A cancellation has freed the id already, and another request may have it by now.
        let leave = |incoming: &mut HashMap<_, _, _>| {
            !handle.is_aborted() && incoming.remove(&request.key).is_some()
        };
        let mut dropped = OnDrop(Some(|| _ = leave(&mut self.incoming.lock())));
        let output = Abortable::new(work, request.registration).await;
        dropped.0 = None;
        let mut incoming = self.incoming.lock();
        if let Some(output) = output.ok().filter(|_| leave(&mut incoming)) {
            send(output);
        }
    }

    /// Cancels every request of the other side's.
    pub fn abort_all(&self) {
        self.incoming.lock().drain().for_each(|(_, it)| it.abort());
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

/// A request of ours that is part of a run.
#[derive(Debug)]
pub struct Call<E> {
    /// Its id. A later request has a greater one.
    pub id: u64,
    /// The run.
    pub run: Run,
    mailbox: Arc<Mailbox<E>>,
}

impl<E> Call<E> {
    /// Stops its silence from counting, while the other side waits for us.
    pub fn excuse(&self) -> Excuse<'_, E> {
        self.mailbox.excuses.fetch_add(1, Ordering::AcqRel);
        Excuse(&self.mailbox)
    }
}

/// When this is dropped, the silence of its [`Call`] starts over.
#[derive(Debug)]
pub struct Excuse<'a, E>(&'a Mailbox<E>);

impl<E> Drop for Excuse<'_, E> {
    fn drop(&mut self) {
        self.0.report(None);
        self.0.excuses.fetch_sub(1, Ordering::AcqRel);
    }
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
                () = tokio::time::sleep(patience) => match self.mailbox.is_excused() {
                    true => None,
                    false => return None,
                },
            };
            let reports = std::mem::take(&mut *self.mailbox.reports.lock());
            reports.into_iter().flatten().for_each(&report);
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
            self.mailbox.dropped.notify_waiters();
        }
    }
}

impl<E> Mailbox<E> {
    fn report(&self, report: Option<Progress>) {
        let mut reports = self.reports.lock();
        if reports.len() == PROGRESS_BACKLOG {
            reports.pop_front();
        }
        reports.push_back(report);
        self.progressed.wake();
    }

    fn is_excused(&self) -> bool {
        self.excuses.load(Ordering::Acquire) > 0 || !self.reports.lock().is_empty()
    }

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
