//! What one client has negotiated, on either transport.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use futures_util::{Stream, StreamExt};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use toolrack_core::LogLevel;
use toolrack_mcp_wire::Peer;

use crate::abilities::Abilities;
use crate::approving::Grants;
use crate::sink::Sink;

/// A stream has one for as long as it lasts. Over HTTP, a request that names none has its own.
pub(crate) struct Session {
    /// Tells its calls from another client's. A lone request needs none.
    pub(crate) id: Option<Arc<str>>,
    /// Its revision is the one that the handshake settled, or that the headers name.
    pub(crate) peer: Peer<()>,
    /// The id of this process's first question.
    first_id: u64,
    /// Where messages go that belong to no request.
    pub(crate) standing: Sink,
    abilities: AtomicU8,
    pub(crate) client_name: Mutex<Option<Arc<str>>>,
    pub(crate) grants: Grants,
    pub(crate) log_level: Mutex<Option<LogLevel>>,
    /// The servers whose apps it has loaded.
    pub(crate) open_apps: Mutex<BTreeSet<String>>,
    /// What tells it of changes: to each resource that it has subscribed to, and under `None` to
    /// the lists.
    announcers: Mutex<HashMap<Option<String>, AbortOnDropHandle<()>>>,
}

impl Session {
    pub(crate) fn lasting(id: Arc<str>, standing: Sink) -> Arc<Self> {
        // A client may pass from one process to another, and a late yes must not fit a new question.
        let peer = Peer::with_ids_after(fastrand::u64(..1 << 30));
        Self::new(Some(id), peer, standing)
    }

    pub(crate) fn new(id: Option<Arc<str>>, peer: Peer<()>, standing: Sink) -> Arc<Self> {
        Arc::new(Self {
            id,
            first_id: peer.last_id() + 1,
            peer,
            standing,
            abilities: AtomicU8::default(),
            client_name: Mutex::default(),
            grants: Grants::default(),
            log_level: Mutex::default(),
            open_apps: Mutex::default(),
            announcers: Mutex::default(),
        })
    }

    /// Whether the question with this id came from this process, even if it is no longer open.
    pub(crate) fn has_asked(&self, id: u64) -> bool {
        (self.first_id..=self.peer.last_id()).contains(&id)
    }

    /// What the handshake declared.
    pub(crate) fn abilities(&self) -> Abilities {
        Abilities(self.abilities.load(Ordering::Relaxed))
    }

    pub(crate) fn negotiate(&self, revision: &'static str, abilities: Abilities) {
        self.peer.set_revision(Some(revision));
        self.abilities.store(abilities.0, Ordering::Relaxed);
    }

    /// Sends `notices` as they come, in place of the earlier ones about `uri`, or about the lists.
    pub(crate) fn announce(
        &self,
        uri: Option<String>,
        notices: impl Stream<Item = Vec<u8>> + Send + 'static,
    ) {
        let sink = self.standing.clone();
        let task = tokio::spawn(async move { notices.for_each(|it| sink.send(it)).await });
        let task = AbortOnDropHandle::new(task);
        self.announcers.lock().insert(uri, task);
    }

    pub(crate) fn subscriptions(&self) -> BTreeSet<String> {
        self.announcers.lock().keys().flatten().cloned().collect()
    }

    /// Whether it holds nothing but what the handshake settled.
    pub(crate) fn is_blank(&self) -> bool {
        self.peer.waiting() + self.peer.serving() == 0
            && self.grants.lock().is_empty()
            && self.log_level.lock().is_none()
            && self.open_apps.lock().is_empty()
            && self.announcers.lock().keys().all(Option::is_none)
    }

    pub(crate) fn unsubscribe(&self, uri: &str) {
        self.announcers.lock().remove(&Some(uri.to_owned()));
    }

    /// Stops its notices, and dismisses its questions.
    pub(crate) fn end(&self) {
        self.announcers.lock().clear();
        self.peer.close(&());
    }
}
