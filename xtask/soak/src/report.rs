//! Prints a run's figures and verdicts.

use crate::chaos::Fault;
use crate::tally::Claim;
use crate::usage::RESOURCES;
use crate::verdict::{Evidence, Verdict, counted};

const PROBLEMS_SHOWN: usize = 10;

pub(crate) fn print(evidence: &Evidence, verdicts: &[Verdict]) {
    requests(evidence);
    writes(evidence);
    faults(evidence);
    resources(evidence);
    summary(evidence);
    for Verdict { promise, problems } in verdicts {
        match problems.len() {
            0 => println!("ok      {promise}"),
            count => println!("FAILED  {promise} ({count})"),
        }
        for problem in problems.iter().take(PROBLEMS_SHOWN) {
            println!("          {problem}");
        }
    }
}

fn summary(Evidence { tally, records, .. }: &Evidence) {
    let twice = records.runs.values().filter(|runs| **runs > 1).count();
    println!(
        "\n{} tool calls. {} writes ran, {twice} of them twice. {} requests hung, and the longest took {:.1?}.\n",
        tally.calls,
        records.runs.len(),
        tally.hung.values().sum::<u64>(),
        tally.longest
    );
}

fn row(name: &str, cells: &[&dyn ToString]) {
    let cells = cells.iter().map(|it| format!("{:>18}", it.to_string()));
    println!("{name:<22}{}", String::from_iter(cells));
}

fn requests(Evidence { tally, records, .. }: &Evidence) {
    println!();
    row("Requests", &[&"sent", &"as intended"]);
    for (kind, count) in &tally.kinds {
        row(kind, &[&count.sent, &count.expected]);
    }
    row(
        "away from faults",
        &[&tally.calm.sent, &tally.calm.expected],
    );
    println!(
        "{} in all. {} calls were cancelled by a client that left.",
        tally.sent(),
        records.cancelled()
    );
    let failures = Vec::from_iter(counted(&tally.failures));
    println!("Failures: {}", failures.join(", "));
}

fn writes(evidence: &Evidence) {
    println!();
    row("Writes", &[&"sent", &"ran"]);
    for (name, claim) in [
        ("acknowledged", Claim::Ran),
        ("refused", Claim::NotRun),
        ("in doubt", Claim::Unknown),
    ] {
        let ran = evidence.writes(claim).filter(|n| evidence.ran(*n));
        row(name, &[&evidence.writes(claim).count(), &ran.count()]);
    }
}

fn faults(evidence: &Evidence) {
    println!();
    row(
        "Faults",
        &[&"times", &"calls affected", &"slowest recovery"],
    );
    for fault in Fault::ALL {
        let incidents = || evidence.incidents_of(fault);
        let felt: u64 = incidents().map(|it| it.felt).sum();
        let slowest = incidents().filter_map(|it| it.recovery).max();
        let slowest = slowest.map_or("-".into(), |took| format!("{:.2} s", took.as_secs_f64()));
        let name = format!("{fault:?}");
        row(&name, &[&incidents().count(), &felt, &slowest]);
    }
    let refreshes = evidence.refresh_tokens.spent.len();
    println!("The log-in was refreshed {refreshes} times.");
}

fn resources(Evidence { readings, exit, .. }: &Evidence) {
    println!();
    row("Gateway", &[&"at rest", &"under load", &"peak"]);
    let change = |readings: Option<(u64, u64)>| match readings {
        Some((early, late)) => format!("{early} -> {late}"),
        None => "run too short".into(),
    };
    for (index, resource) in RESOURCES.iter().enumerate() {
        let at_rest = change(readings.at_rest(index));
        let under_load = change(readings.under_load(index));
        let peak = readings.peak(index).unwrap_or_default();
        row(resource.name, &[&at_rest, &under_load, &peak]);
    }
    println!("SIGTERM took {:.1?}.", exit.took);
}
