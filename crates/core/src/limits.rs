//! The deadlines and caps that core itself keeps.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::coop::{Unconstrained, unconstrained};
use tokio::time::{Sleep, sleep};

use crate::{Error, ErrorKind, Json, Result};

/// Core's deadlines and caps. A tool's own deadline is in its
/// [definition](crate::ToolDefinition::with_max_duration).
///
/// ```
/// use std::time::Duration;
/// use toolrack_core::{Limits, Runtime};
///
/// let builder = Runtime::builder().limits(Limits::new().drain_timeout(Duration::from_secs(5)));
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Limits {
    pub(crate) hook_timeout: Duration,
    pub(crate) approval_timeout: Duration,
    pub(crate) approval_lifetime: Duration,
    pub(crate) max_pending_approvals: u32,
    pub(crate) conversation_lifetime: Duration,
    pub(crate) store_timeout: Duration,
    pub(crate) audit_timeout: Duration,
    pub(crate) drain_timeout: Duration,
    pub(crate) close_timeout: Duration,
    pub(crate) event_capacity: usize,
    max_values: usize,
}

impl Limits {
    /// The defaults.
    pub fn new() -> Self {
        Self {
            hook_timeout: Duration::from_secs(60),
            approval_timeout: Duration::from_secs(10 * 60),
            approval_lifetime: Duration::from_secs(24 * 60 * 60),
            max_pending_approvals: 100,
            conversation_lifetime: Duration::from_secs(24 * 60 * 60),
            store_timeout: Duration::from_secs(10),
            audit_timeout: Duration::from_secs(5),
            drain_timeout: Duration::from_secs(25),
            close_timeout: Duration::from_secs(30),
            event_capacity: 1024,
            max_values: 1_000_000,
        }
    }

    /// How long one hook may take before the run fails. The default is 60 seconds.
    pub fn hook_timeout(mut self, timeout: Duration) -> Self {
        self.hook_timeout = timeout;
        self
    }

    /// How long an approver may take before the call counts as not approved. The default is 10
    /// minutes.
    pub fn approval_timeout(mut self, timeout: Duration) -> Self {
        self.approval_timeout = timeout;
        self
    }

    /// How long a [stored approval](crate::Approvals) lasts, from its request and again from its
    /// decision. The default is 24 hours.
    pub fn approval_lifetime(mut self, lifetime: Duration) -> Self {
        self.approval_lifetime = lifetime;
        self
    }

    /// How many undecided approvals one caller may have in the store. The default is 100.
    pub fn max_pending_approvals(mut self, approvals: u32) -> Self {
        self.max_pending_approvals = approvals;
        self
    }

    /// How long a call counts for [flows](crate::Flow) where its
    /// [conversation](crate::Conversation) is its caller's, as over HTTP. The default is 24 hours.
    pub fn conversation_lifetime(mut self, lifetime: Duration) -> Self {
        self.conversation_lifetime = lifetime;
        self
    }

    /// How long the store may take over one read or write. The default is 10 seconds.
    pub fn store_timeout(mut self, timeout: Duration) -> Self {
        self.store_timeout = timeout;
        self
    }

    /// How long a call waits for one of its lines to be written to the
    /// [audit file](crate::AuditFile). The default is 5 seconds.
    pub fn audit_timeout(mut self, timeout: Duration) -> Self {
        self.audit_timeout = timeout;
        self
    }

    /// How long [`stop`](crate::Runtime::stop) waits for calls in flight before it cancels them.
    /// The default is 25 seconds, inside the 30 that orchestrators commonly allow.
    pub fn drain_timeout(mut self, timeout: Duration) -> Self {
        self.drain_timeout = timeout;
        self
    }

    /// How long each plugin may take to close. The default is 30 seconds.
    pub fn close_timeout(mut self, timeout: Duration) -> Self {
        self.close_timeout = timeout;
        self
    }

    /// How many events a subscriber may fall behind before it misses some. The default is 1,024.
    /// It is rounded up to a power of two, and at most 1,048,576.
    pub fn event_capacity(mut self, events: usize) -> Self {
        self.event_capacity = events.clamp(1, 1 << 20);
        self
    }

    /// How many JSON values a call's arguments may hold, or a result that is validated. Each takes
    /// up to 250 bytes while it is checked. The default is 1,000,000.
    pub fn max_values(mut self, values: usize) -> Self {
        self.max_values = values;
        self
    }

    /// Fails if `json` has too many values to build a tree of.
    pub(crate) fn check_values(&self, json: &Json) -> Result<()> {
        let limit = self.max_values;
        if !json.has_more_values_than(limit) {
            return Ok(());
        }
        let message = format!(
            "the JSON holds more values than `max_values` ({limit}); send it in parts, or set \
             `max_values = {}` under `[limits]`",
            json.value_count()
        );
        Err(Error::new(ErrorKind::LimitExceeded, message))
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self::new()
    }
}

/// Waits until the process has room for the tree of `json`. Large trees are built one at a time,
/// and in a queue of their own, so that they hold up no others.
pub(crate) async fn turn_for_tree(json: &Json) -> Option<SemaphorePermit<'static>> {
    static MEDIUM: Semaphore = Semaphore::const_new(8);
    static LARGE: Semaphore = Semaphore::const_new(1);
    if !json.has_more_values_than(1_000) {
        return None;
    }
    let is_large = json.has_more_values_than(50_000);
    let queue = if is_large { &LARGE } else { &MEDIUM };
    queue.acquire().await.ok()
}

/// Runs `work` for at most `limit`. No timer is made for work that is ready at once.
pub(crate) fn within<F: Future>(limit: Duration, work: F) -> Within<F> {
    let timer = None;
    Within { work, timer, limit }
}

pin_project_lite::pin_project! {
    /// Written out because an `async fn` would hold `work` twice, and the call path nests these.
    pub(crate) struct Within<F> {
        #[pin]
        work: F,
        // Unconstrained, or work that uses up the task's budget on each poll would starve it.
        #[pin]
        timer: Option<Unconstrained<Sleep>>,
        limit: Duration,
    }
}

impl<F: Future> Future for Within<F> {
    type Output = Option<F::Output>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        if let Poll::Ready(done) = this.work.poll(cx) {
            return Poll::Ready(Some(done));
        }
        if this.timer.is_none() {
            this.timer.set(Some(unconstrained(sleep(*this.limit))));
        }
        let timer = this.timer.as_pin_mut();
        timer.map_or(Poll::Pending, |timer| timer.poll(cx).map(|()| None))
    }
}
