//! What the clients saw.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::client::Answer;

/// A request that takes longer than this has hung. The deadlines in the gateway's config add up to
/// far less, which leaves room for a busy machine.
pub(crate) const CALL_BOUND: Duration = Duration::from_secs(30);

pub(crate) const NOT_FOUND: &str = "TOOL_NOT_FOUND";
pub(crate) const LOGIN_REQUIRED: &str = "LOGIN_REQUIRED";
const NOTHING_RAN: [&str; 4] = [
    "SERVER_UNAVAILABLE",
    "AUTH_FAILED",
    NOT_FOUND,
    LOGIN_REQUIRED,
];

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Outcome {
    /// It ended as this kind of request should.
    Expected,
    /// It failed in one of the documented ways for an upstream in trouble.
    Failed(String),
    /// Anything else.
    Wrong(String),
    Hung,
}

impl Outcome {
    pub(crate) fn of_failure(code: &str) -> Self {
        match code {
            "OUTCOME_UNKNOWN" | "TIMEOUT" => Self::Failed(code.into()),
            _ if NOTHING_RAN.contains(&code) => Self::Failed(code.into()),
            _ => Self::Wrong(format!("the error {code}")),
        }
    }

    /// That of an answer other than the one that was hoped for.
    pub(crate) fn of_unexpected(answer: &Answer) -> Self {
        match answer {
            Answer::Failure(code) => Self::of_failure(code),
            Answer::RpcError(-32602) => Self::of_failure(NOT_FOUND),
            _ => Self::Wrong(format!("{:.200}", format!("{answer:?}"))),
        }
    }

    /// Awaits a request for no longer than the bound.
    pub(crate) async fn of(request: impl Future<Output = anyhow::Result<Self>>) -> Self {
        match tokio::time::timeout(CALL_BOUND, request).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(error)) => Self::Wrong(format!("{error:#}")),
            Err(_) => Self::Hung,
        }
    }

    pub(crate) fn is_failure(&self, code: &str) -> bool {
        matches!(self, Self::Failed(own) if own == code)
    }

    /// No other fault may cost a server its tools or its log-in.
    pub(crate) fn given_absence(self, was_absent: bool) -> Self {
        match self {
            Self::Failed(code) if !was_absent && matches!(&*code, NOT_FOUND | LOGIN_REQUIRED) => {
                Self::Wrong(format!("{code} without cause"))
            }
            other => other,
        }
    }

    /// What this says about a write, given what the expected ending would.
    pub(crate) fn claim(&self, expected: Claim) -> Claim {
        match self {
            _ if expected == Claim::NotRun => Claim::NotRun,
            Self::Expected => expected,
            Self::Failed(code) if NOTHING_RAN.contains(&code.as_str()) => Claim::NotRun,
            _ => Claim::Unknown,
        }
    }
}

/// What the caller of a write was led to believe.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Claim {
    Ran,
    NotRun,
    Unknown,
}

#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct Count {
    pub(crate) sent: u64,
    pub(crate) expected: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Tally {
    pub(crate) kinds: BTreeMap<String, Count>,
    /// Requests whose upstream had no fault from their start to their end.
    pub(crate) calm: Count,
    pub(crate) failures: BTreeMap<String, u64>,
    pub(crate) wrong: BTreeMap<String, u64>,
    pub(crate) hung: BTreeMap<String, u64>,
    /// The requests that were MCP tool calls.
    pub(crate) calls: u64,
    pub(crate) longest: Duration,
    /// By each write's number.
    pub(crate) claims: BTreeMap<u64, Claim>,
}

impl Tally {
    pub(crate) fn add(&mut self, kind: &str, outcome: &Outcome, took: Duration, was_calm: bool) {
        let of_kind = self.kinds.entry(kind.into()).or_default();
        for count in [Some(of_kind), was_calm.then_some(&mut self.calm)] {
            let Some(count) = count else { continue };
            count.sent += 1;
            count.expected += u64::from(*outcome == Outcome::Expected);
        }
        self.longest = self.longest.max(took);
        let (counts, key) = match outcome {
            Outcome::Expected => return,
            Outcome::Failed(code) => (&mut self.failures, code.clone()),
            Outcome::Wrong(how) => (&mut self.wrong, format!("{kind}: {how}")),
            Outcome::Hung => (&mut self.hung, kind.into()),
        };
        *counts.entry(key).or_default() += 1;
    }

    pub(crate) fn sent(&self) -> u64 {
        self.kinds.values().map(|count| count.sent).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_some_failures_promise_that_nothing_ran() {
        let claim = |code| Outcome::of_failure(code).claim(Claim::Ran);
        assert_eq!(claim("SERVER_UNAVAILABLE"), Claim::NotRun);
        assert_eq!(claim("AUTH_FAILED"), Claim::NotRun);
        assert_eq!(claim(LOGIN_REQUIRED), Claim::NotRun);
        assert_eq!(claim("OUTCOME_UNKNOWN"), Claim::Unknown);
        assert_eq!(claim("TIMEOUT"), Claim::Unknown);
        assert_eq!(Outcome::Hung.claim(Claim::NotRun), Claim::NotRun);
        assert!(matches!(Outcome::of_failure("PANICKED"), Outcome::Wrong(_)));
    }

    #[test]
    fn only_an_absence_excuses_a_missing_tool_or_log_in() {
        for code in [NOT_FOUND, LOGIN_REQUIRED] {
            let given = |was_absent| Outcome::of_failure(code).given_absence(was_absent);
            assert!(given(true).is_failure(code));
            assert!(matches!(given(false), Outcome::Wrong(_)));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_that_never_ends_has_hung() {
        assert_eq!(Outcome::of(std::future::pending()).await, Outcome::Hung);
    }
}
