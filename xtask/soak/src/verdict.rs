//! Judges a run by what it left.

use std::collections::BTreeMap;

use crate::chaos::{Fault, Incident, RECOVERY_BOUND};
use crate::gateway::Exit;
use crate::issuer::RefreshTokens;
use crate::records::{Line, Records};
use crate::tally::{CALL_BOUND, Claim, Tally};
use crate::usage::{RESOURCES, Readings};

#[derive(Debug, Default)]
pub(crate) struct Evidence {
    pub(crate) tally: Tally,
    pub(crate) records: Records,
    pub(crate) incidents: Vec<Incident>,
    pub(crate) readings: Readings,
    /// The most requests a second.
    pub(crate) rate: u32,
    pub(crate) refresh_tokens: RefreshTokens,
    pub(crate) panics: Vec<String>,
    pub(crate) exit: Exit,
    pub(crate) left_behind: Vec<String>,
}

pub(crate) struct Verdict {
    pub(crate) promise: &'static str,
    /// Empty if the promise was kept.
    pub(crate) problems: Vec<String>,
}

type Check = fn(&Evidence) -> Vec<String>;

const CHECKS: [(&str, Check); 14] = [
    ("no write ran twice", repeated_writes),
    ("every acknowledged write ran", lost_writes),
    ("no refused write ran", refused_writes),
    ("the audit trail has each write once", audit_gaps),
    ("no request hung", hung_requests),
    ("no answer was wrong", wrong_answers),
    ("requests succeed away from faults", failures_in_calm),
    ("every kind of fault was felt", unfelt_faults),
    ("calls succeed after every fault", lasting_faults),
    ("reloads take effect and fail no write", flawed_reloads),
    ("an ended log-in asks for another", flawed_logins),
    ("no refresh token was used twice", reused_refresh_tokens),
    ("resources stay flat", growth),
    ("SIGTERM leaves no process", unclean_exit),
];

pub(crate) fn judge(evidence: &Evidence) -> Vec<Verdict> {
    let verdict = |&(promise, check): &(_, Check)| Verdict {
        promise,
        problems: check(evidence),
    };
    CHECKS.iter().map(verdict).collect()
}

impl Evidence {
    pub(crate) fn writes(&self, claim: Claim) -> impl Iterator<Item = u64> {
        let claims = self.tally.claims.iter();
        claims.filter_map(move |(n, own)| (*own == claim).then_some(*n))
    }

    pub(crate) fn ran(&self, write: u64) -> bool {
        self.records.runs.contains_key(&write)
    }

    pub(crate) fn incidents_of(&self, fault: Fault) -> impl Iterator<Item = &Incident> {
        self.incidents.iter().filter(move |it| it.fault == fault)
    }
}

fn repeated_writes(evidence: &Evidence) -> Vec<String> {
    (evidence.records.runs.iter())
        .filter(|(_, runs)| **runs > 1)
        .map(|(n, runs)| format!("write {n} ran {runs} times"))
        .collect()
}

fn lost_writes(evidence: &Evidence) -> Vec<String> {
    (evidence.writes(Claim::Ran))
        .filter(|n| !evidence.ran(*n))
        .map(|n| format!("write {n} did not run"))
        .collect()
}

fn refused_writes(evidence: &Evidence) -> Vec<String> {
    (evidence.writes(Claim::NotRun))
        .filter(|n| evidence.ran(*n))
        .map(|n| format!("write {n} ran"))
        .collect()
}

fn audit_gaps(evidence: &Evidence) -> Vec<String> {
    let gap = |(n, claim): (&u64, &Claim)| {
        let lines = evidence.records.audited.get(n).map_or(&[][..], |it| it);
        let mut last_attempt = lines;
        while let [Line::Started, Line::Outdated, rest @ ..] | [Line::Outdated, rest @ ..] =
            last_attempt
        {
            last_attempt = rest;
        }
        let is_right = match last_attempt {
            // It may have been dropped or refused before it was a call, or before it was started.
            [] => !evidence.ran(*n),
            [Line::Cancelled | Line::Failed] => !evidence.ran(*n),
            [Line::Started, end] if *end != Line::Started => {
                *claim == Claim::Unknown || (*end == Line::Ok) == (*claim == Claim::Ran)
            }
            _ => false,
        };
        (!is_right).then(|| format!("write {n} ({claim:?}) has the lines {lines:?}"))
    };
    evidence.tally.claims.iter().filter_map(gap).collect()
}

fn hung_requests(evidence: &Evidence) -> Vec<String> {
    let hung = counted(&evidence.tally.hung);
    Vec::from_iter(hung.map(|what| format!("{what} took over {CALL_BOUND:?}")))
}

fn wrong_answers(evidence: &Evidence) -> Vec<String> {
    Vec::from_iter(counted(&evidence.tally.wrong).chain(evidence.panics.iter().cloned()))
}

pub(crate) fn counted(counts: &BTreeMap<String, u64>) -> impl Iterator<Item = String> {
    (counts.iter()).map(|(what, count)| format!("{count} x {what}"))
}

/// One in fifty may fail, since a busy machine can stall an upstream too.
fn failures_in_calm(evidence: &Evidence) -> Vec<String> {
    let calm = evidence.tally.calm;
    let mut problems: Vec<_> = (evidence.tally.kinds.iter())
        .filter(|(_, count)| count.expected == 0)
        .map(|(kind, _)| format!("no {kind} ended as it should"))
        .collect();
    if calm.sent == 0 || calm.expected * 50 < calm.sent * 49 {
        problems.push(format!("{} of {} succeeded", calm.expected, calm.sent));
    }
    problems
}

fn unfelt_faults(evidence: &Evidence) -> Vec<String> {
    let mut problems: Vec<_> = (Fault::ALL.into_iter())
        .filter(|fault| evidence.incidents_of(*fault).all(|it| it.felt == 0))
        .map(|fault| format!("no call met a {fault:?}"))
        .collect();
    if evidence.records.cancelled() == 0 {
        problems.push("no call was cancelled by a client that left".into());
    }
    if !evidence.writes(Claim::Unknown).any(|n| evidence.ran(n)) {
        problems.push("no write lost its answer after it ran".into());
    }
    if evidence.refresh_tokens.spent.is_empty() {
        problems.push("the log-in was never refreshed".into());
    }
    problems
}

fn lasting_faults(evidence: &Evidence) -> Vec<String> {
    (evidence.incidents.iter())
        .filter(|it| it.recovery.is_none_or(|took| took > RECOVERY_BOUND))
        .map(|it| format!("`{}` was not back after a {:?}", it.upstream, it.fault))
        .collect()
}

fn flawed_reloads(evidence: &Evidence) -> Vec<String> {
    flaws(evidence, |fault| matches!(fault, Fault::Reload(_)))
}

fn flawed_logins(evidence: &Evidence) -> Vec<String> {
    flaws(evidence, |fault| {
        matches!(fault, Fault::ExpiredLogin | Fault::RevokedLogin)
    })
}

fn flaws(evidence: &Evidence, is_meant: fn(Fault) -> bool) -> Vec<String> {
    (evidence.incidents.iter())
        .filter(|it| is_meant(it.fault) && !it.flaws.is_empty())
        .map(|it| {
            format!(
                "{:?} of `{}`: {}",
                it.fault,
                it.upstream,
                it.flaws.join("; ")
            )
        })
        .collect()
}

fn reused_refresh_tokens(evidence: &Evidence) -> Vec<String> {
    evidence.refresh_tokens.reused.clone()
}

fn growth(evidence: &Evidence) -> Vec<String> {
    let mut problems = Vec::new();
    for (index, resource) in RESOURCES.iter().enumerate() {
        let name = resource.name;
        let at_rest = evidence.readings.at_rest(index);
        let under_load = evidence.readings.under_load(index);
        if at_rest.is_none() {
            problems.push(format!("no reading of {name}"));
        }
        // A run too short to be judged under load has not warmed up by its first rest either.
        let leniency = if under_load.is_some() { 1 } else { 2 };
        // A fast run has many more calls in flight, and the allocator keeps what they needed.
        let crowding = if evidence.rate > 500 { 4 } else { 1 };
        let leniency = if resource.is_memory {
            leniency.max(crowding)
        } else {
            leniency
        };
        for (when, readings, slack) in [
            ("at rest", at_rest, resource.slack_at_rest * leniency),
            (
                "under load",
                under_load,
                resource.slack_under_load * crowding,
            ),
        ] {
            if let Some((early, late)) = readings
                && late > early + slack
            {
                problems.push(format!("{name} {when} grew from {early} to {late}"));
            }
        }
    }
    problems
}

fn unclean_exit(evidence: &Evidence) -> Vec<String> {
    let mut problems = evidence.left_behind.clone();
    match evidence.exit.code {
        Some(0) => {}
        Some(code) => problems.push(format!("the gateway exited with {code}")),
        None => problems.push("the gateway did not exit by itself".into()),
    }
    problems
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::records::Line::{Cancelled, Failed, Outdated, Started};
    use crate::tally::Outcome;

    /// Write 1 was acknowledged, 2 was refused, and 3 ran after its client had left.
    fn good_run() -> Evidence {
        let mut run = Evidence::default();
        add(&mut run, "Write", Outcome::Expected, true);
        run.tally.claims = [(1, Claim::Ran), (2, Claim::NotRun), (3, Claim::Unknown)].into();
        run.records.runs = [(1, 1), (3, 1)].into();
        for (n, outcome) in [(1, Line::Ok), (2, Failed), (3, Cancelled)] {
            audit(&mut run, n, &[Started, outcome]);
        }
        run.incidents.extend(Fault::ALL.map(|fault| Incident {
            fault,
            felt: 1,
            upstream: "stdio",
            recovery: Some(Duration::from_secs(1)),
            flaws: Vec::new(),
        }));
        run.refresh_tokens.spent.insert("first".into());
        let usage = [50_000, 20_000, 20, 4, 30, 3];
        run.readings = Readings {
            first_rest: vec![usage; 3],
            load: vec![usage; 200],
            last_rest: vec![usage; 3],
        };
        run.exit.code = Some(0);
        run
    }

    fn add(run: &mut Evidence, kind: &str, outcome: Outcome, was_calm: bool) {
        run.tally.add(kind, &outcome, Duration::ZERO, was_calm);
    }

    fn audit(run: &mut Evidence, n: u64, lines: &[Line]) {
        run.records.audited.insert(n, lines.into());
    }

    fn broken_by(change: impl FnOnce(&mut Evidence)) -> Vec<&'static str> {
        let mut run = good_run();
        change(&mut run);
        let broken = judge(&run).into_iter().filter(|it| !it.problems.is_empty());
        broken.map(|verdict| verdict.promise).collect()
    }

    #[test]
    fn a_good_run_passes_and_an_empty_one_does_not() {
        assert!(broken_by(|_| {}).is_empty());
        assert_eq!(broken_by(|run| *run = Evidence::default()).len(), 4);
    }

    #[test]
    fn writes_are_held_to_what_their_callers_were_told() {
        let twice = broken_by(|run| run.records.runs.extend([(3, 2)]));
        assert_eq!(twice, ["no write ran twice"]);
        let lost = broken_by(|run| run.records.runs.retain(|n, _| *n != 1));
        assert_eq!(lost, ["every acknowledged write ran"]);
        let refused = broken_by(|run| run.records.runs.extend([(2, 1)]));
        assert_eq!(refused, ["no refused write ran"]);
    }

    #[test]
    fn the_audit_trail_must_agree() {
        assert!(broken_by(|run| audit(run, 1, &[Started, Outdated, Started, Line::Ok])).is_empty());
        for (n, lines) in [
            (1, &[][..]),
            (1, &[Line::Ok]),
            (1, &[Started]),
            (1, &[Started, Line::Ok, Line::Ok]),
            (1, &[Started, Failed]),
            (1, &[Started, Outdated]),
            (1, &[Started, Failed, Started, Line::Ok]),
            (2, &[Started, Line::Ok]),
        ] {
            let broken = broken_by(|run| audit(run, n, lines));
            assert_eq!(broken, ["the audit trail has each write once"], "{lines:?}");
        }
    }

    #[test]
    fn only_a_fault_excuses_a_failure_and_nothing_excuses_a_hang() {
        let ending = |kind, outcome, was_calm| broken_by(|run| add(run, kind, outcome, was_calm));
        let timeout = || Outcome::of_failure("TIMEOUT");
        let in_calm = ["requests succeed away from faults"];
        assert!(ending("Write", timeout(), false).is_empty());
        assert_eq!(ending("Write", timeout(), true), in_calm);
        assert_eq!(ending("Large", timeout(), false), in_calm);
        assert_eq!(ending("Write", Outcome::Hung, false), ["no request hung"]);
        let wrong = ending("Write", Outcome::Wrong("another's".into()), false);
        assert_eq!(wrong, ["no answer was wrong"]);
        assert_eq!(broken_by(|run| run.panics.push("panicked".into())), wrong);
    }

    #[test]
    fn faults_must_be_felt_and_must_pass() {
        let unfelt = ["every kind of fault was felt"];
        assert_eq!(broken_by(|run| run.incidents[1].felt = 0), unfelt);
        assert_eq!(broken_by(|run| run.incidents.truncate(4)), unfelt);
        assert_eq!(broken_by(|run| audit(run, 3, &[Started, Failed])), unfelt);
        let none_in_doubt = broken_by(|run| run.records.runs.retain(|n, _| *n != 3));
        assert_eq!(none_in_doubt, unfelt);
        for recovery in [None, Some(RECOVERY_BOUND * 2)] {
            let lasting = broken_by(|run| run.incidents[0].recovery = recovery);
            assert_eq!(lasting, ["calls succeed after every fault"]);
        }
    }

    #[test]
    fn a_flaw_in_a_reload_or_a_log_in_fails() {
        let flawed = |index: usize| broken_by(|run| run.incidents[index].flaws.push("no".into()));
        assert_eq!(flawed(5), ["an ended log-in asks for another"]);
        assert_eq!(flawed(7), ["reloads take effect and fail no write"]);
    }

    #[test]
    fn refresh_tokens_must_be_used_and_only_once() {
        let unused = broken_by(|run| run.refresh_tokens.spent.clear());
        assert_eq!(unused, ["every kind of fault was felt"]);
        let reused = broken_by(|run| run.refresh_tokens.reused.push("first".into()));
        assert_eq!(reused, ["no refresh token was used twice"]);
    }

    #[test]
    fn growth_of_any_resource_fails_and_a_spike_does_not() {
        for (index, resource) in RESOURCES.iter().enumerate() {
            let raise = |readings: &mut [crate::usage::Usage], by| {
                readings.iter_mut().for_each(|usage| usage[index] += by);
            };
            let at_rest = |by| broken_by(|run| raise(&mut run.readings.last_rest, by));
            assert!(at_rest(resource.slack_at_rest).is_empty());
            assert_eq!(at_rest(resource.slack_at_rest + 1), ["resources stay flat"]);

            let by = resource.slack_under_load + 1;
            let from = |second: usize| broken_by(|run| raise(&mut run.readings.load[second..], by));
            assert_eq!(from(100), ["resources stay flat"]);
            assert!(from(190).is_empty());
        }
    }

    #[test]
    fn pages_lost_in_the_first_rest_do_not_count_as_growth() {
        assert!(broken_by(|run| run.readings.first_rest[2][0] /= 2).is_empty());
    }

    #[test]
    fn a_short_run_is_judged_at_rest_with_twice_the_slack() {
        let grown = |by: u64| {
            broken_by(|run| {
                run.readings.load.truncate(16);
                run.readings.last_rest = vec![run.readings.first_rest[0]];
                run.readings.last_rest[0][0] += by;
            })
        };
        let slack = 2 * RESOURCES[0].slack_at_rest;
        assert!(grown(slack).is_empty());
        assert_eq!(grown(slack + 1), ["resources stay flat"]);
    }

    #[test]
    fn a_fast_run_may_keep_more_memory_at_rest_and_nothing_else() {
        for (index, resource) in RESOURCES.iter().enumerate() {
            let grown = |by: u64| {
                broken_by(|run| {
                    run.rate = 5_000;
                    run.readings.last_rest.truncate(1);
                    run.readings.last_rest[0][index] += by;
                })
            };
            let slack = resource.slack_at_rest * if resource.is_memory { 4 } else { 1 };
            assert!(grown(slack).is_empty());
            assert_eq!(grown(slack + 1), ["resources stay flat"]);
        }
    }

    #[test]
    fn the_gateway_must_exit_cleanly_and_alone() {
        let unclean = ["SIGTERM leaves no process"];
        assert_eq!(broken_by(|run| run.left_behind.push("7".into())), unclean);
        assert_eq!(broken_by(|run| run.exit.code = Some(1)), unclean);
        assert_eq!(broken_by(|run| run.exit.code = None), unclean);
    }
}
