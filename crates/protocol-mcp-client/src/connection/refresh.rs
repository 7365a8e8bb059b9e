//! Keeps a server's feed in step with its tool list.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, timeout};
use toolrack_core::{Error, ErrorKind, Result, Tool, ToolFeed};

use super::tool::RemoteTool;
use super::{Live, Shared};
use crate::clean_name;
use crate::session::{RemoteDefinition, Session};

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
    shared: Arc<Shared>,
    feed: ToolFeed,
    /// What the feed holds, by our names. `None` before the first listing.
    current: Option<HashMap<String, Arc<RemoteTool>>>,
    /// The full names of the tools that it does not hold.
    left_out: Vec<String>,
    /// The tools that each restriction has matched.
    restricted_before: Vec<Vec<String>>,
}

impl Refresher {
    pub(super) fn new(shared: Arc<Shared>, feed: ToolFeed) -> Self {
        Self {
            shared,
            feed,
            current: None,
            left_out: Vec::new(),
            restricted_before: Vec::new(),
        }
    }

    /// Lists again after each notice. Notices that come during a listing or a pause cause one
    /// more, so the last change is never lost.
    pub(super) async fn follow(&mut self, session: &Session) -> Infallible {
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

    /// Lists the tools into the feed, and says whether they differ from before.
    pub(super) async fn update(&mut self, session: &Session, limit: Duration) -> Result<bool> {
        let listing = self.replace_tools(session, limit);
        session.state().freshness.record(listing).await
    }

    async fn replace_tools(&mut self, session: &Session, limit: Duration) -> Result<bool> {
        let listed = session.list_tools(limit).await?;
        let (taken, left_out) = self.select(listed)?;
        let next = self.name_tools(taken)?;
        let unchanged = self.current.as_ref().is_some_and(|current| {
            let kept = |(name, tool)| current.get(name).is_some_and(|old| Arc::ptr_eq(old, tool));
            current.len() == next.len() && next.iter().all(kept) && left_out == self.left_out
        });
        if !unchanged {
            let tools = next.values().map(|tool| Arc::clone(tool) as Arc<dyn Tool>);
            self.feed.replace_filtered(tools, left_out.iter().cloned());
            self.left_out = left_out;
            self.shared
                .live
                .send_modify(|live| live.status.tool_count = next.len());
            for (name, old) in self.current.iter().flatten() {
                if !next.get(name).is_some_and(|new| Arc::ptr_eq(old, new)) {
                    old.supersede();
                }
            }
            self.current = Some(next);
        }
        Ok(!unchanged)
    }

    /// The tools to take, and the full names of the others. While a restriction has lost a tool, a
    /// new one may be that tool under another name, and is not taken.
    fn select(
        &mut self,
        listed: Vec<RemoteDefinition>,
    ) -> Result<(Vec<RemoteDefinition>, Vec<String>)> {
        let (server, filter) = (&self.shared.settings.name, &self.shared.settings.filter);
        let names: Arc<[_]> = listed.iter().map(|tool| tool.name.clone()).collect();
        let status = |live: &mut Live| live.status.listed_names = Arc::clone(&names);
        self.shared.live.send_modify(status);
        let restricted = filter.restricted(&names);
        if self.current.is_none() {
            for setting in filter.check(&names, &restricted)? {
                tracing::warn!(server, "a setting matches no tool: {setting}");
            }
        }
        let lost = filter.lost_match(&restricted, &mut self.restricted_before);
        let (mut taken, mut left_out, mut withheld) = (Vec::new(), Vec::new(), 0);
        for tool in listed {
            let name = filter.name_for(&tool.name);
            let is_wanted =
                filter.includes(&tool.name) && !restricted.excluded.contains(&*tool.name);
            let is_known = self
                .current
                .as_ref()
                .is_some_and(|it| it.contains_key(&name));
            if is_wanted && (is_known || lost.is_none()) {
                taken.push(tool);
                continue;
            }
            withheld += usize::from(is_wanted);
            left_out.extend([name, clean_name(&tool.name)].map(|name| format!("{server}__{name}")));
        }
        left_out.sort_unstable();
        left_out.dedup();
        if let Some(restriction) = lost.filter(|_| withheld > 0 && left_out != self.left_out) {
            tracing::warn!(
                server,
                "{withheld} new tool(s) are withheld: a tool that `{restriction}` matched has \
                 gone, and may be back under another name; review the server's tools, and restart"
            );
        }
        Ok((taken, left_out))
    }

    fn name_tools(
        &self,
        listed: Vec<RemoteDefinition>,
    ) -> Result<HashMap<String, Arc<RemoteTool>>> {
        let settings = &self.shared.settings;
        let mut tools = HashMap::<_, Arc<RemoteTool>>::with_capacity(listed.len());
        for remote in listed {
            let name = settings.filter.name_for(&remote.name);
            if let Some(first) = tools.get(&name) {
                let (first, second, server) = (first.original_name(), &remote.name, &settings.name);
                let problem = format!(
                    "its tools {first:?} and {second:?} both come out as `{server}__{name}`; \
                     leave one out with `exclude`, or give it another name with `rename`"
                );
                return Err(Error::new(ErrorKind::ToolNameCollision, problem));
            }
            let tool = RemoteTool::new(&self.shared, &name, remote);
            // An unchanged tool keeps its compiled schema.
            let old = self.current.as_ref().and_then(|current| current.get(&name));
            let old = old.filter(|old| old.definition() == tool.definition());
            tools.insert(name, old.cloned().unwrap_or_else(|| Arc::new(tool)));
        }
        Ok(tools)
    }

    fn keep_old_list(&self, error: &Error) {
        let error = self.shared.error(error.kind(), error);
        tracing::warn!(?error, "keeping the last good tool list");
        self.shared
            .live
            .send_modify(|live| live.status.last_error = Some(error));
    }
}
