//! A limit that callers share, and that none of them can use up.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::Identity;

/// A message up to this size is not counted, so that large ones never keep it out.
const SMALL_BYTES: usize = 64 << 10;

/// A limit on things in use, such as streams or bytes, of which each caller gets a fair share.
///
/// A caller may hold three quarters of what the others leave. One who is alone gets most of it,
/// and those who compete end up with equal parts. With auth off, callers cannot be told apart, and
/// together get all of it. Clones refer to the same quota.
///
/// ```
/// use toolrack_http::{Identity, Quota};
///
/// let streams = Quota::new(4);
/// let (ann, bob) = (Identity::new("ann"), Identity::new("bob"));
/// let held: Vec<_> = std::iter::from_fn(|| streams.take(Some(&ann))).collect();
/// assert_eq!(held.len(), 3);
/// assert!(streams.take(Some(&bob)).is_some());
/// ```
#[derive(Debug, Clone)]
pub struct Quota {
    limit: usize,
    usage: Arc<Mutex<Usage>>,
}

#[derive(Debug, Default)]
struct Usage {
    total: usize,
    by_holder: BTreeMap<Holder, usize>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Holder {
    /// Every caller, when auth is off.
    Everyone,
    /// Every caller of a public route, when auth is on. They get a quarter.
    Strangers,
    Caller(Arc<str>),
}

/// A part of a [`Quota`], which is free again when this is dropped.
#[derive(Debug)]
#[must_use]
pub struct Share(Option<(Arc<Mutex<Usage>>, Holder, usize)>);

impl Quota {
    /// A quota of `limit` in all.
    pub fn new(limit: usize) -> Self {
        let usage = Arc::default();
        Self { limit, usage }
    }

    /// Takes one for `caller`, unless it has its share already.
    pub fn take(&self, caller: Option<&Identity>) -> Option<Share> {
        self.take_for(&caller.into(), 1)
    }

    /// Takes room for a message of `bytes`. One of up to 64 KiB always gets it. None counts as
    /// more than a quarter of the limit, so that any can pass while the server is quiet.
    pub fn take_bytes(&self, caller: Option<&Identity>, bytes: usize) -> Option<Share> {
        self.take_bytes_for(&caller.into(), bytes)
    }

    pub(crate) fn take_bytes_for(&self, holder: &Holder, bytes: usize) -> Option<Share> {
        if bytes <= SMALL_BYTES {
            return Some(Share(None));
        }
        self.take_for(holder, bytes.min(self.limit / 4).max(1))
    }

    pub(crate) fn take_for(&self, holder: &Holder, amount: usize) -> Option<Share> {
        let mut usage = self.usage.lock();
        let held = usage.by_holder.get(holder).copied().unwrap_or(0);
        let left_by_others = self.limit - (usage.total - held);
        let fair = match holder {
            Holder::Everyone => left_by_others,
            Holder::Strangers => left_by_others / 4,
            Holder::Caller(_) => left_by_others - left_by_others.div_ceil(4),
        };
        // The last of it goes to whoever has nothing yet.
        let allowed = if held == 0 { left_by_others } else { fair };
        if amount > allowed.saturating_sub(held) {
            return None;
        }
        usage.total += amount;
        usage.by_holder.insert(holder.clone(), held + amount);
        Some(Share(Some((
            Arc::clone(&self.usage),
            holder.clone(),
            amount,
        ))))
    }
}

impl Share {
    /// Whether this is for a message too small to count.
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let Some((usage, holder, amount)) = &self.0 else {
            return;
        };
        let mut usage = usage.lock();
        usage.total -= amount;
        match usage.by_holder.get_mut(holder) {
            Some(held) if *held > *amount => *held -= amount,
            _ => drop(usage.by_holder.remove(holder)),
        }
    }
}

impl From<Option<&Identity>> for Holder {
    fn from(identity: Option<&Identity>) -> Self {
        identity.map_or(Self::Everyone, |known| Self::Caller(known.caller().into()))
    }
}
