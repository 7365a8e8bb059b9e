//! Calls a second, side by side.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::chart::Ratio;
use crate::drivers::{Http, Pipes};
use crate::peers::gateway::{PREFIX, Toolrack, mcp_proxy};
use crate::process::{Process, announced_url, role};
use crate::stats::{Sample, Spread, rounded};
use crate::workload::Load;
use crate::{Options, report};

#[derive(Clone, Copy)]
struct Case {
    name: &'static str,
    load: Load,
    in_flight: usize,
    /// How an HTTP upstream replies.
    replies: &'static str,
}

const fn case(name: &'static str, load: Load, in_flight: usize) -> Case {
    let replies = "json";
    Case {
        name,
        load,
        in_flight,
        replies,
    }
}

const SMALL_1: Case = case("small, 1 in flight", Load::Small, 1);
const SMALL_64: Case = case("small, 64 in flight", Load::Small, 64);
const ROWS: Case = case("rows", Load::Rows, 1);
const PARSED: Case = case("rows, parsed", Load::Parsed, 1);
const EVENTS: Case = Case {
    replies: "events",
    ..case("small, 1, as events", Load::Small, 1)
};

type Trial<'a> = Box<dyn Fn(Case) -> Result<Sample> + 'a>;

/// Peers on a set of cases. The first is toolrack, and the second the rival that it is held to.
pub(super) struct Contest<'a> {
    title: &'static str,
    cases: &'static [Case],
    peers: Vec<(&'static str, Trial<'a>)>,
}

pub(super) fn library(options: &Options) -> Contest<'_> {
    let peer = |who| -> Trial<'_> { Box::new(move |case| client(options, who, case, None)) };
    Contest {
        title: "Library call, stdio server",
        cases: &[SMALL_1, SMALL_64, ROWS, PARSED],
        peers: vec![
            ("toolrack", peer("toolrack")),
            ("rmcp", peer("rmcp")),
            (FLOOR, peer("floor")),
        ],
    }
}

/// The peer that parses nothing, and so has no figure for a load that is about parsing.
const FLOOR: &str = "floor";

pub(super) fn http_upstream(options: &Options) -> Contest<'_> {
    let peer = |who| -> Trial<'_> {
        Box::new(move |case| {
            let mut upstream = Process::spawn(role("upstream")?.args(["--http", case.replies]))?;
            let url = announced_url(upstream.0.stdout.as_mut())?;
            client(options, who, case, Some(&url))
        })
    };
    Contest {
        title: "Library call, HTTP server",
        cases: &[SMALL_1, EVENTS, SMALL_64, ROWS],
        peers: vec![
            ("toolrack", peer("toolrack")),
            ("rmcp, pooled", peer("rmcp-pooled")),
            ("rmcp, default", peer("rmcp")),
        ],
    }
}

pub(super) fn stdio(options: &Options) -> Contest<'_> {
    let through = move |command: &mut Command, prefix, case: Case| {
        let mut pipes = Pipes::open(command)?;
        let sample = pipes.measure(prefix, case.load, case.in_flight, options.trial())?;
        with_memory(sample, &pipes.process)
    };
    let ours = move |case| {
        through(
            &mut Toolrack::new(&options.toolrack, 1, &[])?.stdio(),
            PREFIX,
            case,
        )
    };
    let relay = |name| -> Trial<'_> { Box::new(move |case| through(&mut role(name)?, "", case)) };
    Contest {
        title: "Gateway on stdio",
        cases: &[SMALL_1, SMALL_64, ROWS],
        peers: vec![
            ("toolrack", Box::new(ours)),
            ("rmcp relay", relay("rmcp-relay")),
            (FLOOR, relay("plain-relay")),
        ],
    }
}

pub(super) fn http(options: &Options) -> Contest<'_> {
    let through = move |(process, url): (Process, String), case: Case| {
        let sample =
            Http::open(&url)?.measure(PREFIX, case.load, case.in_flight, options.trial())?;
        with_memory(sample, &process)
    };
    let ours = move |case| through(Toolrack::new(&options.toolrack, 1, &[])?.http()?, case);
    let rival = move |case| {
        let program = options
            .mcp_proxy
            .as_deref()
            .context("no mcp-proxy was given")?;
        through(mcp_proxy(program)?, case)
    };
    Contest {
        title: "Gateway on HTTP",
        cases: &[SMALL_1, SMALL_64, ROWS],
        peers: vec![("toolrack", Box::new(ours)), ("mcp-proxy", Box::new(rival))],
    }
}

fn client(options: &Options, who: &str, case: Case, url: Option<&str>) -> Result<Sample> {
    let load = case
        .load
        .to_possible_value()
        .context("a load with no name")?;
    let numbers = [case.in_flight.to_string(), options.millis.to_string()];
    let mut command = role("client")?;
    command.args([who, load.get_name()]).args(numbers).args(url);
    let output = command.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the client failed");
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn with_memory(sample: Sample, gateway: &Process) -> Result<Sample> {
    let peak_megabytes = Some(gateway.megabytes("VmHWM")?);
    Ok(Sample {
        peak_megabytes,
        ..sample
    })
}

impl Contest<'_> {
    /// Runs the trials and gives their table. Peers take turns, with a different one first in each
    /// round, so that a slow spell of the machine falls on all alike.
    pub(super) fn run(&self, options: &Options, ratios: &mut Vec<Ratio>) -> Result<String> {
        let mut samples = vec![vec![Vec::new(); self.peers.len()]; self.cases.len()];
        for round in 0..usize::from(options.rounds) {
            for (case, samples) in self.cases.iter().zip(&mut samples) {
                for turn in 0..self.peers.len() {
                    let index = (turn + round) % self.peers.len();
                    let (peer, trial) = &self.peers[index];
                    if (*peer, case.load) != (FLOOR, Load::Parsed) {
                        let doing = format!("{}: {}: {peer}", self.title, case.name);
                        report::progress(format_args!(
                            "{doing} ({}/{})",
                            round + 1,
                            options.rounds
                        ));
                        samples[index].push(trial(*case).context(doing)?);
                    }
                }
            }
        }
        Ok(self.table(&samples, ratios))
    }

    fn table(&self, samples: &[Vec<Vec<Sample>>], ratios: &mut Vec<Ratio>) -> String {
        let mut columns = vec![
            "Load",
            "Peer",
            "Calls a second",
            "toolrack ÷ peer",
            "p50 µs",
            "p99 µs",
            "Peak MB",
        ];
        let mut rows = Vec::new();
        for (case, samples) in self.cases.iter().zip(samples) {
            let rate = |samples: &[Sample]| {
                samples
                    .iter()
                    .map(|s| s.calls_per_second)
                    .collect::<Spread>()
            };
            let times = |peer: &[Sample]| rate(&samples[0]).median / rate(peer).median;
            ratios.push(Ratio {
                group: format!("{}, against {}", self.title, self.peers[1].0),
                load: case.name,
                times: times(&samples[1]),
            });
            for (index, peer) in samples
                .iter()
                .enumerate()
                .filter(|(_, peer)| !peer.is_empty())
            {
                let median = |figure: fn(&Sample) -> f64| {
                    rounded(peer.iter().map(figure).collect::<Spread>().median)
                };
                let ours = index == 0;
                let mut row = vec![
                    if ours {
                        case.name.into()
                    } else {
                        String::new()
                    },
                    self.peers[index].0.into(),
                    rate(peer).to_string(),
                    if ours {
                        String::new()
                    } else {
                        rounded(times(peer))
                    },
                    median(|sample| sample.p50_micros),
                    median(|sample| sample.p99_micros),
                ];
                row.extend(
                    peer.iter()
                        .filter_map(|s| s.peak_megabytes)
                        .reduce(f64::max)
                        .map(rounded),
                );
                columns.truncate(row.len());
                rows.push(row);
            }
        }
        report::table(self.title, &columns, &rows)
    }
}
