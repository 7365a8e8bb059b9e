//! So many calls for each caller in a period.
//!
//! Each call is a record that expires one period later, in a group that the store keeps to the
//! budget's size. So the count is exact in any window, whichever process makes the calls.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use humantime::format_duration;
use serde::Serialize;
use serde_json::json;

use super::Selector;
use crate::store::{MAX_RACES, contended, whole_group};
use crate::{Error, ErrorKind, Insertion, Json, Record, Result, Store};

const COLLECTION: &str = "budgets";

/// The store counts a budget's records for each call.
const MAX_CALLS: u32 = 100_000;
const MAX_PERIOD: Duration = Duration::from_secs(366 * 24 * 60 * 60);

/// Caps the calls that each caller makes to some tools in any period of a given length.
///
/// Runtimes on one store count together. A call past the budget fails with `LIMIT_EXCEEDED`, and
/// one that was provably not sent does not count.
///
/// ```
/// use std::time::Duration;
/// use toolrack_core::{Budget, Permissions};
///
/// let hourly = Budget::new("github__create_*", 20, Duration::from_secs(3600));
/// let permissions = Permissions::new().budget(hourly);
/// ```
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct Budget {
    selector: String,
    calls: u32,
    per: Duration,
}

impl Budget {
    /// Allows `calls` calls, from 1 to 100,000, to all the tools that `selector` matches together.
    pub fn new(selector: impl Into<String>, calls: u32, per: Duration) -> Self {
        let selector = selector.into();
        Self {
            selector,
            calls,
            per,
        }
    }
}

/// A [`Budget`], checked.
#[derive(Debug)]
pub(crate) struct BudgetRule {
    /// Where and how it is written.
    pub(super) source: String,
    /// What it counts. That leaves out its size and its place in the list, so that a new policy goes
    /// on with the same count.
    pub(super) counter: String,
    pub(super) calls: u32,
    per: Duration,
}

/// What a caller has left of a [`Budget`], from [`Explanation::budgets`](crate::Explanation::budgets).
///
/// It serialises as `{"rule", "calls", "left", "wait_ms"}`.
#[derive(Debug, Clone, Serialize)]
pub struct Allowance {
    rule: String,
    calls: u32,
    left: u32,
    wait_ms: u64,
}

impl BudgetRule {
    /// It is the budget at `index` in the permissions at `place`.
    pub(super) fn compile(budget: &Budget, place: &str, index: usize) -> Result<(Selector, Self)> {
        let Budget { calls, per, .. } = *budget;
        let own = format!("{place}.budgets[{index}]");
        let invalid = |problem: &str| {
            let message = format!("{own}: {problem}");
            Err(Error::new(ErrorKind::InvalidPermission, message))
        };
        if !(1..=MAX_CALLS).contains(&calls) {
            return invalid("`calls` must be from 1 to 100,000; for none, use the `deny` list");
        } else if per.is_zero() || per > MAX_PERIOD {
            return invalid("`per` must be above zero, and a year at most");
        }
        let selector = Selector::parse(&budget.selector).map_err(|error| error.context(&own))?;
        let period = format_duration(per);
        let rule = Self {
            source: format!("{own}: {calls} per {period} of {}", budget.selector),
            counter: format!("{place} {period} {}", selector.pattern),
            calls,
            per,
        };
        Ok((selector, rule))
    }
}

/// One caller's counts.
#[derive(Clone, Copy)]
pub(crate) struct Account<'a> {
    pub(crate) store: &'a dyn Store,
    pub(crate) caller: Option<&'a str>,
}

impl Account<'_> {
    /// Counts a call to `tool` in all of `budgets`, or in none. It gives the records to
    /// [`refund`](Self::refund).
    pub(crate) async fn spend(
        self,
        budgets: &[Arc<BudgetRule>],
        tool: &str,
    ) -> Result<Vec<Record>> {
        let mut spent = Vec::new();
        for budget in budgets {
            match self.spend_one(budget, budgets, tool).await {
                Ok(record) => spent.push(record),
                Err(error) => {
                    self.refund(&spent).await;
                    return Err(error);
                }
            }
        }
        Ok(spent)
    }

    async fn spend_one(
        self,
        budget: &BudgetRule,
        all: &[Arc<BudgetRule>],
        tool: &str,
    ) -> Result<Record> {
        for _ in 0..MAX_RACES {
            let record = Record::new(format!("{:032x}", fastrand::u128(..)), Json::NULL)
                .with_group(self.group(budget))
                .with_expiry(SystemTime::now() + budget.per);
            let limit = Some(budget.calls);
            if self.store.insert(COLLECTION, &record, limit).await? == Insertion::Inserted {
                return Ok(record);
            }
            // This passes if a call has expired or been refunded just now.
            self.check(all, tool).await?;
        }
        Err(contended("a budget"))
    }

    pub(crate) async fn refund(self, spent: &[Record]) {
        for record in spent {
            let (key, revision) = (record.key(), record.revision());
            if let Err(error) = self.store.remove(COLLECTION, key, revision).await {
                tracing::warn!(?error, "a budget counts a call that did not run");
            }
        }
    }

    /// Fails, with the longest wait, if any of `budgets` has no room for a call to `tool`.
    pub(crate) async fn check(self, budgets: &[Arc<BudgetRule>], tool: &str) -> Result<()> {
        let used_up = self.left(budgets).await?.into_iter();
        let used_up = used_up.filter(|it| it.left == 0);
        let Some(Allowance { rule, wait_ms, .. }) = used_up.max_by_key(|it| it.wait_ms) else {
            return Ok(());
        };
        let wait = in_seconds(wait_ms);
        let message =
            format!("`{tool}` was not run: its budget is used up ({rule}); try again in {wait}");
        Err(Error::new(ErrorKind::LimitExceeded, message))
    }

    pub(crate) async fn left(self, budgets: &[Arc<BudgetRule>]) -> Result<Vec<Allowance>> {
        let mut all = Vec::new();
        for budget in budgets {
            let records = whole_group(self.store, COLLECTION, &self.group(budget)).await?;
            let mut ends = Vec::from_iter(records.iter().filter_map(Record::expires_at));
            ends.sort_unstable();
            // There are more than its size if that has been lowered.
            let frees_one = ends.iter().nth_back(budget.calls as usize - 1);
            let wait = frees_one.and_then(|end| end.duration_since(SystemTime::now()).ok());
            all.push(Allowance {
                rule: budget.source.clone(),
                calls: budget.calls,
                left: budget.calls.saturating_sub(ends.len() as u32),
                wait_ms: wait.map_or(0, |it| it.as_millis() as u64 + 1),
            });
        }
        Ok(all)
    }

    fn group(self, budget: &BudgetRule) -> String {
        Json::from(json!([budget.counter, self.caller])).digest()
    }
}

fn in_seconds(millis: u64) -> impl fmt::Display {
    format_duration(Duration::from_secs(millis.div_ceil(1000)))
}

impl Allowance {
    /// The budget, and where it is written.
    pub fn rule(&self) -> &str {
        &self.rule
    }

    /// How many calls the caller can make now.
    pub fn left(&self) -> u32 {
        self.left
    }

    /// How long it is until the caller can make a call.
    pub fn wait(&self) -> Duration {
        Duration::from_millis(self.wait_ms)
    }
}

/// As in `3 of 20 left`, or `0 of 20 left, for 12m 5s`.
impl fmt::Display for Allowance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} left", self.left, self.calls)?;
        match self.wait_ms {
            0 => Ok(()),
            wait => write!(f, ", for {}", in_seconds(wait)),
        }
    }
}
