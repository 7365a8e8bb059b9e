//! Lists of tools and prompts that change.

use std::any::Any;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use crate::policy::Listing;
use crate::{Error, Offering, Origin, Tool, ToolId};

/// A list of tools that its owner can replace at any time. Clones share the list.
///
/// Every [`ToolSet`](crate::ToolSet) that draws on the feed has the new list from its next call
/// on. A set for which the new list is bad, through an invalid name or a collision, logs a warning
/// and keeps the last good one.
///
/// A server's feed also carries its prompts and resources: see [`offer`](Self::offer).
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
pub struct ToolFeed {
    state: Arc<Mutex<State>>,
    _owner: Option<Arc<dyn Any + Send + Sync>>,
}

#[derive(Default)]
struct State {
    server: Option<Arc<str>>,
    /// `None` until a list is given.
    list: Option<Arc<Offering>>,
    version: u64,
    watchers: Vec<Weak<Changes>>,
    leader: Weak<Mutex<State>>,
    /// Counts the leaders.
    term: u64,
    followers: Vec<Weak<Mutex<State>>>,
    starting: Option<Starting>,
    absence: Option<Error>,
}

impl State {
    /// Gives the old list back, so that its tools can be dropped after the lock is.
    fn publish(&mut self, list: Option<Arc<Offering>>) -> Option<Arc<Offering>> {
        self.version += 1;
        for changes in self.watchers.iter().filter_map(Weak::upgrade) {
            changes.announce();
        }
        std::mem::replace(&mut self.list, list)
    }
}

/// A first list that is still to come.
struct Starting {
    limit: Duration,
    first_awaited: Option<Instant>,
    ended: CancellationToken,
}

/// A feed, and who supplied it.
#[derive(Clone)]
pub(crate) struct Source {
    pub(crate) feed: ToolFeed,
    origin: Origin,
    /// Whether it holds the agents that are offered to callers.
    pub(crate) is_offer: bool,
}

impl Source {
    pub(crate) fn new(feed: ToolFeed, origin: Origin) -> Self {
        Self {
            feed,
            origin,
            is_offer: false,
        }
    }

    /// The program's own tools.
    pub(crate) fn own(tools: impl IntoIterator<Item = Arc<dyn Tool>>) -> Self {
        Self::new(tools.into_iter().collect(), Origin::Tool)
    }

    pub(crate) fn listing(&self) -> Listing {
        self.feed.listing(&self.origin)
    }
}

/// Counts the changes to one catalog and all of its feeds, so that a call checks one number however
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

    pub(super) fn announce(&self) {
        self.count.fetch_add(1, Ordering::Release);
        self.wake.notify_waiters();
    }
}

impl ToolFeed {
    /// A feed with no tools yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// A feed for the tools of the server `name`, which are called `NAME__TOOL`.
    ///
    /// A `deny`, `ask` or rule that names the server must match one of them. While it does not, a
    /// set withholds the tools that it did not have before.
    pub fn of_server(name: &str) -> Self {
        let feed = Self::new();
        feed.state.lock().server = Some(name.into());
        feed
    }

    /// The same feed, but it keeps `owner` alive for as long as a set draws on it. That is for
    /// what the tools need and cannot hold themselves, such as the connection that lists them.
    #[must_use]
    pub fn with_owner(&self, owner: impl Any + Send + Sync) -> Self {
        Self {
            state: Arc::clone(&self.state),
            _owner: Some(Arc::new(owner)),
        }
    }

    /// Replaces the whole list.
    pub fn replace(&self, tools: impl IntoIterator<Item = Arc<dyn Tool>>) {
        self.offer(Offering::new(tools));
    }

    /// Replaces the whole list, and all else that [its server](Self::of_server) has.
    pub fn offer(&self, offering: Offering) {
        let list = Arc::new(offering);
        let mut state = self.state.lock();
        let old = state.publish(Some(Arc::clone(&list)));
        state.followers.retain(|follower| {
            let follower = follower.upgrade();
            let mut follower = follower.as_ref().map(|it| it.lock());
            follower.take_if(|it| it.leader.as_ptr() != Arc::as_ptr(&self.state));
            follower
                .map(|mut it| it.publish(Some(Arc::clone(&list))))
                .is_some()
        });
        drop(state);
        drop(old);
    }

    /// Takes the list of `leader`, and each that its owner gives it later, in place of an earlier
    /// leader's. So a server can be swapped behind the sets that draw on this feed. With `None`, the
    /// feed has no list, as when it was made. Either way, sets forget the earlier lists.
    pub fn follow(&self, leader: Option<&Self>) {
        let leader = leader.filter(|leader| !leader.is(self));
        let mut theirs = leader.map(|leader| leader.state.lock());
        let mut ours = self.state.lock();
        ours.term += 1;
        ours.leader = leader.map_or_else(Weak::new, |leader| Arc::downgrade(&leader.state));
        let old = ours.publish(theirs.as_mut().and_then(|theirs| {
            theirs.followers.push(Arc::downgrade(&self.state));
            theirs.list.clone()
        }));
        drop((ours, theirs));
        drop(old);
    }

    /// Says that the first list is still to come, as from a server that is starting. Call it before a
    /// set draws on the feed.
    ///
    /// [`ToolSet::settled`](crate::ToolSet::settled) then waits for [`settle`](Self::settle), until
    /// `limit` has passed since anyone first waited.
    pub fn unsettle(&self, limit: Duration) {
        self.state.lock().starting.get_or_insert_with(|| Starting {
            limit,
            first_awaited: None,
            ended: CancellationToken::new(),
        });
    }

    /// Ends the wait for the first list, whether or not it came.
    pub fn settle(&self) {
        if let Some(starting) = self.state.lock().starting.take() {
            starting.ended.cancel();
        }
    }

    /// Says why [its server](Self::of_server) has given no list. Until it does, a call by a name with
    /// the server's prefix fails with `cause`, in place of `TOOL_NOT_FOUND`.
    pub fn explain_absence(&self, cause: Option<Error>) {
        self.state.lock().absence = cause;
    }

    /// Why there is no `name`, if it could be this server's and the owner has said.
    pub(crate) fn absence_of(&self, name: &str) -> Option<Error> {
        let state = self.state.lock();
        let rest = name.strip_prefix(state.server.as_deref()?)?;
        if state.list.is_some() || !rest.starts_with("__") {
            return None;
        }
        let (own, leader) = (state.absence.clone(), state.leader.upgrade());
        drop(state);
        own.or_else(|| leader?.lock().absence.clone())
    }

    pub(super) fn is_settled(&self) -> bool {
        self.state.lock().starting.is_none()
    }

    pub(super) async fn settled(&self) {
        let wait = self.state.lock().starting.as_mut().map(|starting| {
            let since = starting.first_awaited.get_or_insert_with(Instant::now);
            let left = starting.limit.saturating_sub(since.elapsed());
            timeout(left, starting.ended.clone().cancelled_owned())
        });
        if let Some(wait) = wait
            && wait.await.is_err()
        {
            self.settle();
        }
    }

    /// Whether anything else holds this feed: a clone, a set or the runtime.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.state) > 1
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.state, &other.state)
    }

    /// Counts replacements.
    pub(super) fn version(&self) -> u64 {
        self.state.lock().version
    }

    pub(crate) fn server(&self) -> Option<String> {
        self.state.lock().server.as_deref().map(str::to_owned)
    }

    /// The list as it is now. `origin` is that of the tools which have none of their own.
    pub(crate) fn listing(&self, origin: &Origin) -> Listing {
        let state = self.state.lock();
        let (version, term, list) = (state.version, state.term, state.list.clone());
        let server = state.server.clone().filter(|_| list.is_some());
        drop(state);
        let offering = list.unwrap_or_default();
        let identified = |tool: &Arc<dyn Tool>| {
            let definition = tool.definition();
            let origin = definition.origin().unwrap_or(origin);
            (ToolId::new(origin, definition.name()), Arc::clone(tool))
        };
        Listing {
            version,
            term,
            server,
            tools: offering.entries.iter().map(identified).collect(),
            left_out: Vec::from_iter(
                offering
                    .left_out
                    .iter()
                    .map(|it| ToolId::of_server_tool(it)),
            ),
            offering,
        }
    }

    pub(super) fn watch(&self, changes: &Arc<Changes>) {
        let watchers = &mut self.state.lock().watchers;
        let new = Arc::downgrade(changes);
        watchers.retain(|watcher| watcher.strong_count() > 0 && !watcher.ptr_eq(&new));
        watchers.push(new);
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
        let state = self.state.lock();
        f.debug_struct("ToolFeed")
            .field("version", &state.version)
            .field(
                "tools",
                &state.list.as_ref().map_or(0, |it| it.entries.len()),
            )
            .finish()
    }
}
