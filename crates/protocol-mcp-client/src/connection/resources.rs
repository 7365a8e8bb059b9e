//! A server's resources: listed when somebody wants them, and subscribed to once for all.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::stream::{self, BoxStream, StreamExt};
use parking_lot::Mutex;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{broadcast, watch};
use tokio::time::{Instant, sleep};
use toolrack_core::{
    Backoff, CallContext, JsonObject, ResourceList, ResourceSource, Result, RunKind, Tool,
};

use super::Shared;
use super::request::usable;
use super::tool::RemoteTool;
use crate::session::Session;

/// How long a list stands without a notice, and how long one that failed is left alone.
const MAX_AGE: Duration = Duration::from_secs(5 * 60);
const AFTER_FAILURE: Duration = Duration::from_secs(10);

/// How many changes a subscriber may fall behind before it is told of just one.
const BACKLOG: usize = 64;
const RESUBSCRIBE: Backoff = Backoff::new(u32::MAX).first_delay(Duration::from_millis(500));

pub(super) struct ServerResources {
    shared: Arc<Shared>,
    /// Held during a listing, so that those who want one together share it.
    known: tokio::sync::Mutex<Option<Known>>,
    /// What a lazy server last listed, for as long as it has not been asked since.
    recalled: Mutex<Arc<ResourceList>>,
    watches: Arc<Mutex<HashMap<String, Watch>>>,
}

struct Known {
    list: Arc<ResourceList>,
    session: Weak<Session>,
    /// When the listing began, and how many notices had come by then.
    began: Instant,
    notices: u64,
    failed: Option<Instant>,
}

/// One URI's subscription.
#[derive(Clone)]
struct Watch {
    /// Who wanted it first.
    context: CallContext,
    updates: broadcast::Sender<String>,
    /// How the last attempt to subscribe ended.
    outcome: watch::Sender<Option<Result<()>>>,
}

impl ServerResources {
    pub(super) fn new(shared: &Arc<Shared>) -> Self {
        Self {
            shared: Arc::clone(shared),
            known: Default::default(),
            recalled: Mutex::default(),
            watches: Arc::default(),
        }
    }

    pub(super) fn recall(&self, entries: &[JsonObject]) {
        *self.recalled.lock() = Arc::new(entries.iter().cloned().collect());
    }
}

#[async_trait]
impl ResourceSource for ServerResources {
    async fn list(&self, must_be_fresh: bool) -> Arc<ResourceList> {
        let wanted = Instant::now();
        let mut known = self.known.lock().await;
        let last_good = known.as_ref().map(|it| Arc::clone(&it.list));
        let session = self.shared.current_session();
        let Some(session) = session.filter(|it| it.capabilities.has("resources")) else {
            return last_good.unwrap_or_else(|| Arc::clone(&self.recalled.lock()));
        };
        let notices = *session.state().listeners.resource_list.borrow();
        let is_good = |known: &Known| match known.failed {
            _ if known.session.as_ptr() != Arc::as_ptr(&session) => false,
            Some(failed) if must_be_fresh => failed.elapsed() < AFTER_FAILURE,
            None if must_be_fresh => known.began > wanted,
            _ => known.notices == notices && known.began.elapsed() < MAX_AGE,
        };
        if let Some(known) = known.as_ref().filter(|it| is_good(it)) {
            return Arc::clone(&known.list);
        }
        let (began, settings) = (Instant::now(), &self.shared.settings);
        // Another server's resource may be waiting for this list.
        let limit = settings.common.probe_timeout;
        let (resources, templates) = session.list_resources(limit).await;
        let error = resources.as_ref().and(templates.as_ref()).err();
        let failed = error.map(|error| {
            tracing::warn!(server = settings.name, ?error, "resources were not listed");
            Instant::now()
        });
        let list = last_good.filter(|_| resources.is_err()).unwrap_or_else(|| {
            let all = resources.into_iter().chain(templates).flatten();
            Arc::new(all.collect())
        });
        *known = Some(Known {
            list: Arc::clone(&list),
            session: Arc::downgrade(&session),
            began,
            notices,
            failed,
        });
        list
    }

    fn is_for(&self, context: &CallContext) -> bool {
        self.shared.has_roots_for(context)
    }

    fn changes(&self) -> watch::Receiver<()> {
        self.shared.resources_changed.subscribe()
    }

    fn reader(&self, uri: &str) -> Arc<dyn Tool> {
        let definition = self.shared.settings.resource(uri);
        Arc::new(RemoteTool::new(&self.shared, RunKind::Resource, definition))
    }

    async fn watch(&self, uri: &str, context: &CallContext) -> Result<BoxStream<'static, String>> {
        let _in_use = self.shared.in_use();
        self.shared.session_for(None).await?;
        let (updates, mut outcome) = {
            let mut watches = self.watches.lock();
            let watch = watches.entry(uri.to_owned()).or_insert_with(|| {
                let watch = Watch {
                    context: context.clone(),
                    updates: broadcast::Sender::new(BACKLOG),
                    outcome: watch::Sender::new(None),
                };
                let (shared, all) = (Arc::clone(&self.shared), Arc::clone(&self.watches));
                shared.subscriptions.fetch_add(1, Ordering::AcqRel);
                tokio::spawn(watch.clone().keep(shared, uri.to_owned(), all));
                watch
            });
            (watch.updates.subscribe(), watch.outcome.subscribe())
        };
        let outcome = outcome.wait_for(Option::is_some).await;
        outcome.ok().and_then(|it| it.clone()).unwrap_or(Ok(()))?;
        let next = |(mut updates, uri): (broadcast::Receiver<String>, String)| async {
            Some((changed(&mut updates, &uri).await?, (updates, uri)))
        };
        Ok(stream::unfold((updates, uri.to_owned()), next).boxed())
    }
}

impl Watch {
    /// Keeps the subscription on each session in turn, until nobody wants it or the server is gone.
    async fn keep(self, shared: Arc<Shared>, uri: String, all: Arc<Mutex<HashMap<String, Self>>>) {
        let (mut live, mut attempts) = (shared.live.subscribe(), 0);
        loop {
            let session = tokio::select! {
                live = live.wait_for(|it| usable(it).is_some() || it.given_up) => {
                    live.ok().and_then(|live| usable(&live).cloned())
                }
                () = self.updates.closed() => None,
            };
            if let Some(session) = &session {
                tokio::select! {
                    () = self.follow(&shared, session, &uri, attempts) => attempts += 1,
                    _ = session.liveness().retired() => attempts = 1,
                    () = self.updates.closed() => {
                        attempts = 0;
                        if let Some(Ok(())) = self.outcome.send_replace(None) {
                            session.unwatch(&uri, &self.context).await;
                        }
                    }
                }
            }
            let mut all = all.lock();
            if self.updates.receiver_count() == 0 || live.borrow().given_up {
                all.remove(&uri);
                shared.subscriptions.fetch_sub(1, Ordering::AcqRel);
                return;
            }
        }
    }

    /// Subscribes, and passes on changes. It returns when it is time for another attempt.
    async fn follow(&self, shared: &Shared, session: &Session, uri: &str, attempts: u32) {
        let mut updates = session.state().listeners.updates.subscribe();
        let open = session.watch(uri, &self.context).await;
        let outcome = open.as_ref().map(drop).map_err(|it| shared.call_failed(it));
        self.outcome.send_replace(Some(outcome));
        if let Ok(open) = open {
            // It may have changed while nobody listened.
            if attempts > 0 {
                drop(self.updates.send(uri.to_owned()));
            }
            let forward = async {
                while let Some(changed) = changed(&mut updates, uri).await {
                    drop(self.updates.send(changed));
                }
            };
            tokio::select! { () = open => {}, () = forward => {} }
        }
        sleep(RESUBSCRIBE.delay(attempts.min(32)).unwrap_or_default()).await;
    }
}

/// The next of `updates` that is `uri`, or a part of it.
async fn changed(updates: &mut broadcast::Receiver<String>, uri: &str) -> Option<String> {
    let is_part =
        |rest: &str| rest.is_empty() || uri.ends_with('/') || rest.starts_with(['/', '#']);
    loop {
        match updates.recv().await {
            Ok(changed) if changed.strip_prefix(uri).is_some_and(is_part) => return Some(changed),
            Ok(_) => {}
            Err(RecvError::Lagged(_)) => return Some(uri.to_owned()),
            Err(RecvError::Closed) => return None,
        }
    }
}
