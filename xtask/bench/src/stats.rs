//! Timing calls, and summing up trials.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

/// What one trial measured.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Sample {
    pub(crate) calls_per_second: f64,
    pub(crate) p50_micros: f64,
    pub(crate) p99_micros: f64,
    /// The gateway's peak resident memory.
    pub(crate) peak_megabytes: Option<f64>,
}

/// Times the calls that end within a window, which opens after a warm-up.
#[derive(Clone)]
pub(crate) struct Stopwatch {
    opens: Instant,
    closes: Instant,
    latencies: Vec<Duration>,
}

impl Stopwatch {
    pub(crate) fn start(window: Duration) -> Self {
        let opens = Instant::now() + window / 5;
        Self {
            opens,
            closes: opens + window,
            latencies: Vec::new(),
        }
    }

    /// Records a call that has just ended, and says whether to make another.
    pub(crate) fn record(&mut self, sent: Instant) -> bool {
        let now = Instant::now();
        if (self.opens..self.closes).contains(&now) {
            self.latencies.push(now - sent);
        }
        now < self.closes
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        self.latencies.extend(other.latencies);
    }

    pub(crate) fn finish(mut self) -> Result<Sample> {
        let calls = self.latencies.len();
        ensure!(calls > 0, "no call ended within the trial");
        self.latencies.sort_unstable();
        let micros = |percent: usize| self.latencies[calls * percent / 100].as_secs_f64() * 1e6;
        Ok(Sample {
            calls_per_second: calls as f64 / (self.closes - self.opens).as_secs_f64(),
            p50_micros: micros(50),
            p99_micros: micros(99),
            peak_megabytes: None,
        })
    }
}

/// The middle and the ends of a figure over the rounds.
#[derive(Clone, Copy)]
pub(crate) struct Spread {
    pub(crate) least: f64,
    pub(crate) median: f64,
    pub(crate) most: f64,
}

impl FromIterator<f64> for Spread {
    fn from_iter<I: IntoIterator<Item = f64>>(figures: I) -> Self {
        let mut figures: Vec<_> = figures.into_iter().collect();
        figures.sort_by(f64::total_cmp);
        let at = |index: usize| figures.get(index).copied().unwrap_or(f64::NAN);
        let last = figures.len().saturating_sub(1);
        Self {
            least: at(0),
            median: at(last / 2).midpoint(at(last.div_ceil(2))),
            most: at(last),
        }
    }
}

impl std::fmt::Display for Spread {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [median, least, most] = [self.median, self.least, self.most].map(rounded);
        write!(f, "{median} ({least}–{most})")
    }
}

/// Three significant digits, with thousands separated.
pub(crate) fn rounded(figure: f64) -> String {
    match figure {
        ..9.995 => format!("{figure:.2}"),
        ..99.95 => format!("{figure:.1}"),
        _ => {
            let unit = 10f64.powi(figure.log10() as i32 - 2).max(1.0);
            let mut digits = format!("{:.0}", (figure / unit).round() * unit);
            for place in (1..digits.len()).rev().skip(2).step_by(3) {
                digits.insert(place, ',');
            }
            digits
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_shown_to_three_digits_around_their_median() {
        let spread: Spread = [1_234_567.0, 0.5, 12_345.0, 99.99, 12.34]
            .into_iter()
            .collect();
        assert_eq!(spread.to_string(), "100 (0.50–1,230,000)");
        assert_eq!([12.34, 12_345.0].map(rounded), ["12.3", "12,300"]);
        assert_eq!([1.0, 3.0].into_iter().collect::<Spread>().median, 2.0);
    }
}
