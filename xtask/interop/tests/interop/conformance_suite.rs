//! Runs the official conformance suite, and judges its results more strictly than it does.
//!
//! The suite lets a scenario pass with no checks, and ignores those that it does not score. Here a
//! scenario passes only if a check succeeded and none failed or warned, and all others must be
//! listed with their reason.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::peers;

pub(crate) struct Suite<'a> {
    /// What is tested: `client` or `server`.
    pub(crate) side: &'a str,
    pub(crate) revision: &'a str,
    pub(crate) arguments: &'a [&'a str],
    /// The folder, in this package, of `expected-failures-REVISION.yaml`.
    pub(crate) baselines: &'a str,
    /// Scenarios in which the suite sees no fault, though they test nothing of ours.
    pub(crate) unexercised: &'a [&'a str],
}

impl Suite<'_> {
    /// Gives the number of scenarios that passed, and of their checks.
    pub(crate) async fn assert_conforms(&self) -> (usize, usize) {
        let (side, revision) = (self.side, self.revision);
        let baseline = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join(self.baselines)
            .join(format!("expected-failures-{revision}.yaml"));
        let results = peers::target_dir().join(format!("conformance/{side}-{revision}"));
        if results.exists() {
            fs::remove_dir_all(&results).unwrap();
        }

        let suite = peers::conformance()
            .args([side, "--requirements", revision])
            .args(self.arguments)
            .arg("--expected-failures")
            .arg(&baseline)
            .arg("--output-dir")
            .arg(&results)
            .run()
            .await;
        assert!(results.exists(), "{}", suite.stderr);

        let mut scenarios = read_scenarios(&results, side);
        for name in self.unexercised {
            let scenario = scenarios.remove(*name).expect(name);
            assert!(scenario.faults.is_empty(), "{name}: {scenario:#?}");
        }
        let summary = summarise(&scenarios);
        println!("{summary}");
        fs::write(results.join("summary.txt"), summary).unwrap();

        let expected = expected_failures(&baseline);
        let failed: BTreeSet<_> = scenarios
            .iter()
            .filter(|(_, scenario)| !scenario.passed())
            .map(|(name, _)| name.clone())
            .collect();
        let unexpected: Vec<_> = failed
            .difference(&expected)
            .map(|name| (name, &scenarios[name]))
            .collect();
        assert!(unexpected.is_empty(), "these failed: {unexpected:#?}");
        let stale: Vec<_> = expected.difference(&failed).collect();
        assert!(
            stale.is_empty(),
            "these are listed as failures, and did not fail: {stale:?}"
        );
        assert_eq!(suite.code, Some(0), "{}", suite.stdout);
        totals(&scenarios)
    }
}

#[derive(Debug)]
struct Scenario {
    succeeded: usize,
    /// The checks that ended in a failure or a warning.
    faults: Vec<Check>,
    /// What the client printed: `done`, or the error that stopped it.
    client_said: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Check {
    id: String,
    status: String,
    error_message: Option<String>,
}

impl Scenario {
    fn read(folder: &Path, side: &str) -> Self {
        let read = |file: &str| fs::read_to_string(folder.join(file)).unwrap();
        let mut checks: Vec<Check> = serde_json::from_str(&read("checks.json")).unwrap();
        let succeeded = checks
            .iter()
            .filter(|check| check.status == "SUCCESS")
            .count();
        checks.retain(|check| matches!(&*check.status, "FAILURE" | "WARNING"));
        Self {
            succeeded,
            faults: checks,
            client_said: (side == "client").then(|| read("stdout.txt") + &read("stderr.txt")),
        }
    }

    fn passed(&self) -> bool {
        (self.client_said.as_ref()).is_none_or(|said| said.starts_with("done\n"))
            && self.succeeded > 0
            && self.faults.is_empty()
    }
}

/// The suite saves the scenario `auth/name` in the folder `auth/name-TIMESTAMP`, with `server-` in
/// front if it is a server's.
fn read_scenarios(results: &Path, side: &str) -> BTreeMap<String, Scenario> {
    const TIMESTAMP: usize = "-2000-01-01T00-00-00-000Z".len();
    let mut scenarios = BTreeMap::new();
    let mut folders: Vec<PathBuf> = vec![results.into()];
    while let Some(folder) = folders.pop() {
        if folder.join("checks.json").exists() {
            let name = folder.strip_prefix(results).unwrap().to_str().unwrap();
            let name = name
                .strip_prefix("server-")
                .filter(|_| side == "server")
                .unwrap_or(name);
            scenarios.insert(
                name[..name.len() - TIMESTAMP].into(),
                Scenario::read(&folder, side),
            );
        } else {
            let entries: Vec<_> = fs::read_dir(&folder)
                .unwrap()
                .map(|it| it.unwrap().path())
                .collect();
            assert!(
                !entries.is_empty(),
                "the suite left no result in {}",
                folder.display()
            );
            folders.extend(entries);
        }
    }
    scenarios
}

/// The scenarios that the file names, as `- SCENARIO # reason` or `- SCENARIO:CHECK # reason`.
fn expected_failures(file: &Path) -> BTreeSet<String> {
    let text = fs::read_to_string(file).unwrap();
    let entries = text
        .lines()
        .filter_map(|line| line.trim().strip_prefix("- "));
    entries
        .map(|entry| {
            assert!(entry.contains(" # "), "{entry} is listed without a reason");
            entry.split([':', ' ']).next().unwrap().into()
        })
        .collect()
}

fn totals(scenarios: &BTreeMap<String, Scenario>) -> (usize, usize) {
    let passed = || scenarios.values().filter(|scenario| scenario.passed());
    (
        passed().count(),
        passed().map(|scenario| scenario.succeeded).sum(),
    )
}

fn summarise(scenarios: &BTreeMap<String, Scenario>) -> String {
    let mut text = String::new();
    let (passed, checks) = totals(scenarios);
    for (name, scenario) in scenarios {
        if scenario.passed() {
            writeln!(text, "passed {name}: {} checks", scenario.succeeded).unwrap();
        } else {
            let first = scenario.faults.first();
            let cause = first.map(|check| check.error_message.as_ref().unwrap_or(&check.id));
            writeln!(
                text,
                "failed {name}: {}",
                cause
                    .or(scenario.client_said.as_ref())
                    .map_or("no check ran", String::as_str)
            )
            .unwrap();
        }
    }
    writeln!(
        text,
        "{passed} of {} scenarios passed, with {checks} checks",
        scenarios.len()
    )
    .unwrap();
    text
}
