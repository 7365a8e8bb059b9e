//! Keeps a server's feed in step with its tools and prompts.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use toolrack_core::{Error, ErrorKind, JsonObject, Result};

use super::Shared;
use super::listed::Listed;
use super::publisher::Publisher;
use crate::Offer;
use crate::offer::Roots;
use crate::session::{List, Session};

/// The least time between two listings. It doubles while notices keep coming, up to the first
/// ceiling if they bring changes, and the second if they don't.
const MIN_INTERVAL: Duration = Duration::from_millis(50);
const BUSY_INTERVAL: Duration = Duration::from_secs(1);
const NOISY_INTERVAL: Duration = Duration::from_secs(30);

/// After this much quiet, the interval starts over.
const QUIET: Duration = Duration::from_secs(1);

/// The longest that a list stands without a notice. Many servers send none, or have no channel for
/// one. Up to a fifth is taken off, so that clients which started together do not ask together.
const POLL: Duration = Duration::from_secs(5 * 60);

pub(super) struct Refresher {
    pub(super) shared: Arc<Shared>,
    pub(super) publisher: Mutex<Publisher>,
}

impl Refresher {
    /// Publishes the last known lists, and says whether there are any that can be used.
    pub(super) async fn recall(&self) -> bool {
        let Some(file) = &self.shared.settings.list_file else {
            return false;
        };
        let listed = file.read().await;
        // A session that began meanwhile knows better.
        let mut publisher = self.publisher.lock();
        let is_unstarted = publisher.listed().is_none() || self.shared.is_idle();
        listed.is_some_and(|listed| is_unstarted && publisher.publish(listed).is_ok())
    }

    /// Lists again after each notice. Notices that come during a listing or a pause cause one
    /// more, so the last change is never lost.
    pub(super) async fn follow(&self, session: &Session) -> Infallible {
        let freshness = &session.state().freshness;
        let changed = &freshness.changed;
        let limit = self.shared.settings.common.startup_timeout;
        let (mut interval, mut failed_before) = (MIN_INTERVAL, false);
        loop {
            let waiting = Instant::now();
            let poll = POLL.mul_f64(1.0 - fastrand::f64() / 5.0);
            let _ = timeout(poll, changed.notified()).await;
            if waiting.elapsed() >= QUIET {
                interval = MIN_INTERVAL;
            }
            // A notice that raced with the wake-up is covered by this listing.
            changed.notified().now_or_never();
            let updated = self.update(session, limit).await;
            let ceiling = match &updated {
                Ok(true) => BUSY_INTERVAL,
                Ok(false) => NOISY_INTERVAL,
                Err(error) => {
                    self.keep_old_list(error);
                    // A list that is itself at fault stays so until the server changes it.
                    if !matches!(
                        error.kind(),
                        ErrorKind::ToolNameCollision | ErrorKind::LimitExceeded
                    ) {
                        changed.notify_one();
                        session.check().await;
                        if failed_before {
                            session.compare_with_new().await;
                        }
                    }
                    NOISY_INTERVAL
                }
            };
            failed_before = updated.is_err();
            interval = interval.min(ceiling);
            // A pinned call cannot go until the list is fresh, so it cuts the pause short.
            let _ = timeout(interval, freshness.wanted.notified()).await;
            interval *= 2;
        }
    }

    /// Lists the tools and prompts into the feed, and says whether they differ from before.
    pub(super) async fn update(&self, session: &Session, limit: Duration) -> Result<bool> {
        let listing = self.replace_lists(session, limit);
        session.state().freshness.record(listing).await
    }

    async fn replace_lists(&self, session: &Session, limit: Duration) -> Result<bool> {
        let others = join(
            self.list_prompts(session, limit),
            self.list_resources(session, limit),
        );
        let (tools, (prompts, resources)) =
            tokio::try_join!(session.list_tools(limit), others.map(Ok))?;
        let before = || self.publisher.lock().listed().cloned().unwrap_or_default();
        let listed = Listed {
            tools,
            prompts: prompts.unwrap_or_else(|| before().prompts),
            resources: resources.unwrap_or_else(|| before().resources),
            instructions: session.capabilities.instructions(),
            has_resources: session.capabilities.has("resources"),
            has_skills: session.capabilities.has_skills(),
        };
        let file = self.shared.settings.list_file.as_ref();
        if let Some(file) = file.filter(|_| before() != listed) {
            file.write(listed.clone()).await;
        }
        self.publisher.lock().publish(listed)
    }

    async fn list_prompts(&self, session: &Session, limit: Duration) -> Option<Vec<JsonObject>> {
        let common = &self.shared.settings.common;
        if !session.capabilities.has("prompts") || !common.may_offer(Offer::Prompts) {
            return Some(Vec::new());
        }
        let prompts = session.list(List::PROMPTS, common.max_tools, self.briefly(limit));
        self.or_warn("prompts", prompts.await)
    }

    /// Those of a lazy server, which cannot be asked when somebody wants them.
    async fn list_resources(&self, session: &Session, limit: Duration) -> Option<Vec<JsonObject>> {
        let settings = &self.shared.settings;
        let is_for_all = settings.roots != Roots::Callers;
        if !(self.shared.is_lazy() && is_for_all && session.capabilities.has("resources")) {
            return Some(Vec::new());
        }
        let (resources, templates) = session.list_resources(self.briefly(limit)).await;
        let resources = self.or_warn("resources", resources)?;
        Some([resources, templates.unwrap_or_default()].concat())
    }

    /// A server's tools must not wait long for its other lists, or fail with them.
    fn briefly(&self, limit: Duration) -> Duration {
        limit.min(self.shared.settings.common.probe_timeout)
    }

    fn or_warn<T>(&self, what: &str, listed: Result<T>) -> Option<T> {
        let server = &self.shared.settings.name;
        let warn = |error: &Error| tracing::warn!(server, ?error, "{what} were not listed");
        listed.inspect_err(warn).ok()
    }

    fn keep_old_list(&self, error: &Error) {
        let error = self.shared.error(error.kind(), error);
        tracing::warn!(?error, "keeping the last good tool list");
        self.shared
            .live
            .send_modify(|live| live.status.last_error = Some(error));
    }
}
