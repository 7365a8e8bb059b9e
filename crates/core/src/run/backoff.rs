//! Pauses between retries.

use std::time::Duration;

/// A bounded number of retries, with pauses that double up to a ceiling.
///
/// Each pause is drawn from the upper half of its range, so that many callers who failed together
/// do not come back together.
///
/// ```
/// use std::time::Duration;
/// use toolrack_core::Backoff;
///
/// let backoff = Backoff::new(2).first_delay(Duration::from_secs(1));
/// assert!(backoff.delay(1).unwrap() <= Duration::from_secs(2));
/// assert_eq!(backoff.delay(2), None);
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct Backoff {
    max_retries: u32,
    first_delay: Duration,
    max_delay: Duration,
}

impl Backoff {
    /// Up to `max_retries` retries, with pauses from 100 milliseconds to 30 seconds.
    pub const fn new(max_retries: u32) -> Self {
        Self {
            max_retries,
            first_delay: Duration::from_millis(100),
            max_delay: Duration::from_secs(30),
        }
    }

    /// Sets the longest that the first pause may be.
    pub const fn first_delay(mut self, delay: Duration) -> Self {
        self.first_delay = delay;
        self
    }

    /// Sets the longest that any pause may be.
    pub const fn max_delay(mut self, delay: Duration) -> Self {
        self.max_delay = delay;
        self
    }

    /// The pause after `retries` earlier retries, or `None` when they are used up.
    pub fn delay(&self, retries: u32) -> Option<Duration> {
        (retries < self.max_retries).then(|| {
            let doubled = self
                .first_delay
                .saturating_mul(2u32.saturating_pow(retries));
            let half = doubled.min(self.max_delay) / 2;
            half + half.mul_f64(fastrand::f64())
        })
    }
}
