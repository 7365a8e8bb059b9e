//! The sessions of clients before 2026-07-28.
//!
//! An id holds what was negotiated, and a digest of that with its caller. So any replica can take a
//! session up, a restart ends none, and another caller cannot use it. It is no credential: a caller
//! that makes one up gets only what `initialize` would give. What changes later is in the store.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio::time::Instant;
use toolrack_core::{Cancellation, Insertion, Json, LogLevel, Record, Result};
use toolrack_http::{Identity, Quota, Share};
use toolrack_mcp_wire::names::revision;

use super::relay::{Relay, letter};
use crate::abilities::Abilities;
use crate::backlog::{Backlog, Reader};
use crate::handler::Handler;
use crate::session::Session;
use crate::sink::Sink;
use crate::token;
use crate::view::View;

/// How long an unused session stays in memory.
const IDLE_LIMIT: Duration = Duration::from_secs(60 * 60);

/// How many sessions stay in memory though their ids could bring them back.
const MAX_SPARE: usize = 128;

/// How many of the others are remembered by a hash.
const MAX_GONE: usize = 8192;

const MAX_ID_BYTES: usize = 172;

/// How many notices wait for a client's GET.
const BACKLOG: usize = 64;

const COLLECTION: &str = "mcp_sessions";
const STORED_FOR: Duration = Duration::from_secs(24 * 60 * 60);
const MAX_STORED_PER_CALLER: u32 = 10_000;

/// How many ends of sessions may wait to be stored.
static UNSTORED_ENDS: Semaphore = Semaphore::const_new(64);

pub(super) struct Sessions {
    kept: RwLock<HashMap<Arc<str>, Arc<Kept>>>,
    /// The same sessions, in the order that they are next looked at by [`thin_out`](Self::thin_out).
    line: Mutex<VecDeque<Weak<Kept>>>,
    /// The hashes of the ids that it has taken out, oldest first, and whether each had ended.
    gone: Mutex<VecDeque<(u64, bool)>>,
    places: Quota,
    relay: Arc<Relay>,
}

pub(super) struct Kept {
    pub(super) session: Arc<Session>,
    caller: Option<Identity>,
    /// What its notices are about.
    view: Mutex<Arc<View>>,
    pub(super) notices: Arc<tokio::sync::Mutex<Reader>>,
    /// Ends the GET that has them.
    pub(super) reader: Mutex<Cancellation>,
    /// Held from a change until it is stored, so that an older record cannot undo it.
    pub(super) changing: tokio::sync::Mutex<()>,
    has_ended: AtomicBool,
    /// Whether it has been out of memory, and no GET has told it of the lists since.
    pub(super) was_away: AtomicBool,
    /// Set by a request, and turned into a time by the next sweep.
    was_used: AtomicBool,
    last_used: Mutex<Instant>,
    _place: Option<Share>,
}

/// What a client has changed since `initialize`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Stored {
    pub(super) log_level: Option<LogLevel>,
    pub(super) subscriptions: BTreeSet<String>,
    has_ended: bool,
}

impl Sessions {
    pub(super) fn new(limit: usize, relay: Arc<Relay>) -> Arc<Self> {
        Arc::new(Self {
            kept: RwLock::default(),
            line: Mutex::default(),
            gone: Mutex::default(),
            places: Quota::new(limit),
            relay,
        })
    }

    /// Begins the session that `greeted` has negotiated, and gives its id.
    pub(super) fn begin(&self, greeted: &Handler) -> Option<Arc<str>> {
        let (revision, abilities) = (
            greeted.session.peer.revision()?,
            greeted.session.abilities(),
        );
        let name = greeted.session.client_name.lock().clone();
        let name = URL_SAFE_NO_PAD.encode(name.as_deref().unwrap_or_default());
        let terms = format!("{}.{revision}.{}.{name}", token::random(), abilities.0);
        let id = format!("{terms}.{}", seal(&terms, greeted.caller.as_ref()));
        let kept = self.keep(&id, &greeted.view, greeted.caller.as_ref())?;
        kept.session.id.clone()
    }

    /// The session `id` of `caller`, unless it has ended or is another's.
    pub(super) async fn find(
        &self,
        id: &str,
        view: &Arc<View>,
        caller: Option<&Identity>,
    ) -> Option<Arc<Kept>> {
        let known = self.kept.read().get(id).cloned();
        let kept = match known {
            Some(kept)
                if kept.caller.as_ref().map(Identity::caller) != caller.map(Identity::caller) =>
            {
                return None;
            }
            Some(kept) if Arc::ptr_eq(&kept.view.lock(), view) => kept,
            // The caller's rights have changed.
            Some(kept) => {
                *kept.view.lock() = Arc::clone(view);
                Box::pin(kept.follow_view()).await;
                kept
            }
            None => {
                let kept = self.keep(id, view, caller)?;
                Box::pin(self.reload(&kept)).await;
                kept
            }
        };
        if !kept.was_used.load(Ordering::Relaxed) {
            kept.was_used.store(true, Ordering::Relaxed);
        }
        (!kept.has_ended.load(Ordering::Relaxed)).then_some(kept)
    }

    pub(super) fn here(&self, id: &str) -> Option<Arc<Session>> {
        Some(Arc::clone(&self.kept.read().get(id)?.session))
    }

    /// Forgets those that have long been idle. Says whether a session waits for an answer, unless
    /// there are none.
    pub(super) fn sweep(&self, now: Instant) -> Option<bool> {
        let is_stale =
            |kept: &Arc<Kept>| kept.is_idle() && now - *kept.last_used.lock() > IDLE_LIMIT;
        let (mut is_asking, mut has_stale) = (None, false);
        for kept in self.kept.read().values() {
            if kept.was_used.swap(false, Ordering::Relaxed) || !kept.is_idle() {
                *kept.last_used.lock() = now;
            }
            has_stale |= is_stale(kept);
            if !kept.has_ended.load(Ordering::Relaxed) {
                *is_asking.get_or_insert(false) |= kept.session.peer.waiting() > 0;
            }
        }
        if has_stale {
            self.kept.write().retain(|_, kept| !is_stale(kept));
        }
        is_asking
    }

    /// Ends a session here at once, and soon on the other replicas.
    pub(super) fn end(self: &Arc<Self>, kept: Arc<Kept>) {
        kept.end();
        if let Ok(permit) = UNSTORED_ENDS.try_acquire() {
            let sessions = Arc::clone(self);
            tokio::spawn(async move {
                sessions.save(&kept, |stored| stored.has_ended = true).await;
                drop(permit);
            });
        }
    }

    /// Has the other replicas make a `change` too. It holds here even if the store fails.
    pub(super) async fn save(&self, kept: &Kept, change: impl Fn(&mut Stored)) {
        if let Err(error) = self.try_save(kept, change).await {
            tracing::debug!(
                ?error,
                "other replicas will not know of a change to a session"
            );
        }
    }

    async fn try_save(&self, kept: &Kept, change: impl Fn(&mut Stored)) -> Result<()> {
        let (Some(store), id) = (self.relay.store(), kept.id()) else {
            return Ok(());
        };
        let group = token::digest(&[kept.caller.as_ref().map(Identity::caller)]);
        loop {
            let old = store.get(COLLECTION, id).await?;
            let mut stored = old
                .as_ref()
                .map_or(Ok(Stored::default()), |it| it.value().parse())?;
            change(&mut stored);
            let new = Record::new(id, Json::new(&stored)?).with_group(&group);
            let new = new.with_expiry(SystemTime::now() + STORED_FOR);
            let limit = Some(MAX_STORED_PER_CALLER);
            if match old {
                Some(old) => store.replace(COLLECTION, &new, old.revision()).await?,
                None => store.insert(COLLECTION, &new, limit).await? != Insertion::KeyTaken,
            } {
                let told = self.relay.post(kept.caller.as_ref(), letter("changed", id));
                return told.await.map(drop);
            }
        }
    }

    pub(super) fn reload_soon(self: &Arc<Self>, id: &str) {
        if let Some(kept) = self.kept.read().get(id).cloned() {
            let sessions = Arc::clone(self);
            tokio::spawn(async move { sessions.reload(&kept).await });
        }
    }

    async fn reload(&self, kept: &Kept) {
        let _turn = kept.changing.lock().await;
        let stored = async {
            let record = self
                .relay
                .store()?
                .get(COLLECTION, kept.id())
                .await
                .ok()??;
            record.value().parse::<Stored>().ok()
        };
        let Some(stored) = stored.await else { return };
        if stored.has_ended {
            return kept.end();
        }
        *kept.session.log_level.lock() = stored.log_level;
        let (handler, known) = (kept.handler(), kept.session.subscriptions());
        for uri in known.difference(&stored.subscriptions) {
            kept.session.unsubscribe(uri);
        }
        for uri in stored.subscriptions.difference(&known) {
            drop(handler.subscribe(uri).await);
        }
    }

    /// Takes up the session `id`, if it is the caller's. Past the caller's share, its longest idle
    /// one makes room. Failing that, this one lasts for one request.
    fn keep(&self, id: &str, view: &Arc<View>, caller: Option<&Identity>) -> Option<Arc<Kept>> {
        let parts = id.rsplit_once('.').filter(|_| id.len() <= MAX_ID_BYTES);
        let (terms, _) = parts.filter(|(terms, it)| *it == seal(terms, caller))?;
        let [_, revision, abilities, name] = Vec::from_iter(terms.split('.')).try_into().ok()?;
        let (revision, abilities) = (
            revision::known(revision)?,
            Abilities(abilities.parse().ok()?),
        );
        let name = String::from_utf8(URL_SAFE_NO_PAD.decode(name).ok()?).ok()?;
        let mut all = self.kept.write();
        if let Some(kept) = all.get(id) {
            return Some(Arc::clone(kept));
        }
        let hash = all.hasher().hash_one(id);
        let gone = self.gone.lock().iter().rfind(|it| it.0 == hash).copied();
        if gone.is_some_and(|(_, has_ended)| has_ended) {
            return None;
        }
        self.thin_out(&mut all);
        let mut place = self.places.take(caller);
        // Its share shrinks as others come, so one may not be enough.
        while place.is_none() {
            let theirs = caller.map(Identity::caller);
            let is_theirs = |it: &Kept| it.caller.as_ref().map(Identity::caller) == theirs;
            let idle = all.iter().filter(|(_, it)| it.is_idle() && is_theirs(it));
            let oldest = idle.min_by_key(|(_, it)| *it.last_used.lock());
            let Some(oldest) = oldest.map(|(id, _)| Arc::clone(id)) else {
                tracing::warn!("a session gets no questions or notices: `max_sessions` are busy");
                break;
            };
            all.remove(&oldest);
            place = self.places.take(caller);
        }
        let (sender, notices) = Backlog::open(BACKLOG);
        let session = Session::lasting(id.into(), Sink::Response(Some(sender)));
        // Nobody could bring an answer to a session that is not kept.
        session.negotiate(
            revision,
            place.as_ref().map_or(Abilities::default(), |_| abilities),
        );
        *session.client_name.lock() = (!name.is_empty()).then(|| name.into());
        let has_place = place.is_some();
        let kept = Arc::new(Kept {
            session,
            caller: caller.cloned(),
            view: Mutex::new(Arc::clone(view)),
            notices: Arc::new(notices.into()),
            reader: Mutex::default(),
            changing: Default::default(),
            has_ended: AtomicBool::new(false),
            was_away: AtomicBool::new(gone.is_some()),
            was_used: AtomicBool::new(false),
            last_used: Mutex::new(Instant::now()),
            _place: place,
        });
        kept.handler().announce_lists();
        if let Some(id) = kept.session.id.clone().filter(|_| has_place) {
            all.insert(id, Arc::clone(&kept));
            self.line.lock().push_back(Arc::downgrade(&kept));
        }
        Some(kept)
    }

    /// Forgets a few idle sessions that would lose nothing by it. Many clients never end theirs.
    fn thin_out(&self, all: &mut HashMap<Arc<str>, Arc<Kept>>) {
        let mut line = self.line.lock();
        for _ in 0..line.len().saturating_sub(MAX_SPARE).min(4) {
            let next = line.pop_front().unwrap_or_default();
            let is_idle = next.strong_count() == 1;
            let Some(kept) = next.upgrade() else { continue };
            let has_ended = kept.has_ended.load(Ordering::Relaxed);
            if !is_idle || !(has_ended || kept.is_blank()) {
                line.push_back(next);
                continue;
            }
            all.remove(kept.id());
            let mut gone = self.gone.lock();
            if gone.len() == MAX_GONE {
                gone.pop_front();
            }
            gone.push_back((all.hasher().hash_one(kept.id()), has_ended));
        }
    }
}

impl Kept {
    pub(super) fn id(&self) -> &str {
        self.session.id.as_deref().unwrap_or_default()
    }

    /// Each request in flight, and each GET, holds its session.
    fn is_idle(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) == 1
    }

    fn is_blank(&self) -> bool {
        self.session.is_blank() && self.notices.try_lock().is_ok_and(|it| it.is_empty())
    }

    fn handler(&self) -> Handler {
        let (view, session) = (Arc::clone(&self.view.lock()), Arc::clone(&self.session));
        Handler::new(view, self.caller.clone(), session, Sink::Response(None))
    }

    async fn follow_view(&self) {
        let handler = self.handler();
        handler.announce_lists();
        for uri in self.session.subscriptions() {
            self.session.unsubscribe(&uri);
            drop(handler.subscribe(&uri).await);
        }
    }

    fn end(&self) {
        self.has_ended.store(true, Ordering::Relaxed);
        self.reader.lock().cancel();
        self.session.peer.abort_all();
        self.session.end();
    }
}

/// A server may keep a call's context, and so the session, for longer.
impl Drop for Kept {
    fn drop(&mut self) {
        self.session.end();
    }
}

fn seal(terms: &str, caller: Option<&Identity>) -> String {
    token::digest(&[Some(terms), caller.map(Identity::caller)])
}
