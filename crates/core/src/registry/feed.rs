//! Lists of tools that change.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::Tool;

pub(super) type Tools = Arc<[Arc<dyn Tool>]>;

/// A list of tools that its owner can replace at any time. Clones share the list.
///
/// Every [`ToolSet`](crate::ToolSet) that draws on the feed has the new list from its next call
/// on. A set for which the new list is bad, through an invalid name or a collision, logs a warning
/// and keeps the last good one.
///
/// ```
/// use std::sync::Arc;
/// use toolrack_core::{FnTool, Tool, ToolFeed, ToolSet};
///
/// let feed = ToolFeed::new();
/// let tools = ToolSet::builder().feed(feed.clone()).build()?;
/// assert!(tools.list().is_empty());
///
/// let ping = FnTool::new("ping", "Answers.", |(), _call| async { Ok("pong") });
/// feed.replace([Arc::new(ping) as Arc<dyn Tool>]);
/// assert_eq!(tools.list().len(), 1);
/// # Ok::<(), toolrack_core::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct ToolFeed(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    tools: Tools,
    version: u64,
    watchers: Vec<Weak<Changes>>,
}

/// Counts the changes to all of one catalog's feeds, so that a call checks one number however
/// many feeds there are.
#[derive(Default)]
pub(super) struct Changes {
    count: AtomicU64,
    pub(super) wake: Notify,
}

impl Changes {
    pub(super) fn count(&self) -> u64 {
        self.count.load(Ordering::Acquire)
    }
}

impl ToolFeed {
    /// A feed with no tools yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Replaces the whole list.
    pub fn replace(&self, tools: impl IntoIterator<Item = Arc<dyn Tool>>) {
        let mut tools = tools.into_iter().collect();
        let mut state = self.0.lock();
        // Swapped, so that the old tools are dropped after the lock is.
        std::mem::swap(&mut state.tools, &mut tools);
        state.version += 1;
        for changes in state.watchers.iter().filter_map(Weak::upgrade) {
            changes.count.fetch_add(1, Ordering::Release);
            changes.wake.notify_waiters();
        }
    }

    /// The version, which counts replacements, and its list.
    pub(super) fn current(&self) -> (u64, Tools) {
        let state = self.0.lock();
        (state.version, Arc::clone(&state.tools))
    }

    pub(super) fn watch(&self, changes: &Arc<Changes>) {
        let watchers = &mut self.0.lock().watchers;
        watchers.retain(|watcher| watcher.strong_count() > 0);
        watchers.push(Arc::downgrade(changes));
    }
}

impl FromIterator<Arc<dyn Tool>> for ToolFeed {
    fn from_iter<I: IntoIterator<Item = Arc<dyn Tool>>>(tools: I) -> Self {
        let feed = Self::new();
        feed.replace(tools);
        feed
    }
}

impl fmt::Debug for ToolFeed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (version, tools) = self.current();
        f.debug_struct("ToolFeed")
            .field("version", &version)
            .field("tools", &tools.len())
            .finish()
    }
}
