//! Calls a second, side by side.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::chart::Ratio;
use crate::drivers::{Http, Pipes};
use crate::peers::gateway::{PREFIX, Toolrack, mcp_proxy};
use crate::process::{Process, announced_url, role};
use crate::stats::{Sample, Spread, rounded};
use crate::workload::{Load, Subject};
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

impl Case {
    fn tool(self, prefix: &str) -> Subject {
        Subject::tool(prefix, self.load)
    }
}

const SMALL_1: Case = case("small, 1 in flight", Load::Small, 1);
const SMALL_64: Case = case("small, 64 in flight", Load::Small, 64);
const ROWS: Case = case("rows", Load::Rows, 1);
const TEXT: Case = case("rows, as text", Load::Text, 1);
const PARSED: Case = case("rows, parsed", Load::Parsed, 1);
const EVENTS: Case = Case {
    replies: "events",
    ..case("small, 1, as events", Load::Small, 1)
};

type Trial<'a> = Box<dyn Fn(Case) -> Result<Sample> + 'a>;

/// Peers on a set of cases. The table compares each with the last.
pub(super) struct Contest<'a> {
    title: &'static str,
    cases: &'static [Case],
    peers: Vec<(&'static str, Trial<'a>)>,
    /// Whether the chart compares the first with the second.
    is_charted: bool,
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
        is_charted: true,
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
            ("rmcp, pooled", peer("rmcp")),
        ],
        is_charted: true,
    }
}

pub(super) fn stdio(options: &Options) -> Contest<'_> {
    let guarded = move |case: Case| {
        let gateway = Toolrack::new(&options.toolrack, 1, &[])?.guarded()?;
        let (sample, calls) = on_pipes(options, &mut gateway.stdio(), &case.tool(PREFIX), case)?;
        let lines = gateway.audit_lines()?;
        ensure!(lines == 2 * calls, "{calls} calls left {lines} audit lines");
        Ok(sample)
    };
    let relay = |name| -> Trial<'_> {
        Box::new(move |case| Ok(on_pipes(options, &mut role(name)?, &case.tool(""), case)?.0))
    };
    Contest {
        title: "Gateway on stdio",
        cases: &[SMALL_1, SMALL_64, ROWS],
        peers: vec![
            ("toolrack, guarded", Box::new(guarded)),
            ("rmcp relay", relay("rmcp-relay")),
            ("toolrack", serving(options, "serve", |it| it.tool(PREFIX))),
            ("parsing relay", relay("parsing-relay")),
        ],
        is_charted: true,
    }
}

pub(super) fn shared(options: &Options) -> Contest<'_> {
    let peer = |words| serving(options, words, |it| it.tool(PREFIX));
    Contest {
        title: "A shared gateway",
        cases: &[SMALL_1, SMALL_64, ROWS],
        peers: vec![
            ("`serve --shared`", peer("serve --shared")),
            ("`serve`", peer("serve")),
        ],
        is_charted: false,
    }
}

pub(super) fn documents(options: &Options) -> Contest<'_> {
    let peer = |subject| serving(options, "serve", subject);
    let prompt = |case: Case| Subject::Prompt(format!("{PREFIX}{}", case.load.tool()));
    Contest {
        title: "Prompts and resources, through `serve`",
        cases: &[SMALL_1, SMALL_64, TEXT],
        peers: vec![
            ("prompt", peer(prompt)),
            ("resource", peer(|it| Subject::Resource(it.load.tool()))),
            ("tool", peer(|it| it.tool(PREFIX))),
        ],
        is_charted: false,
    }
}

/// Trials of the command `words`, in front of a server that has everything.
fn serving<'a>(options: &'a Options, words: &'a str, subject: fn(Case) -> Subject) -> Trial<'a> {
    Box::new(move |case| {
        let offer = r#"offer = ["tools", "prompts", "resources"]"#;
        let gateway = Toolrack::with(&options.toolrack, 1, &["--documents", "--tools=6"], offer)?;
        let mut command = gateway.command(words);
        Ok(on_pipes(options, command.stderr(Stdio::null()), &subject(case), case)?.0)
    })
}

/// What was measured, and how many calls were made in all.
fn on_pipes(
    options: &Options,
    command: &mut Command,
    subject: &Subject,
    case: Case,
) -> Result<(Sample, u64)> {
    let mut pipes = Pipes::open(command)?;
    let sample = pipes.measure(subject, case.load, case.in_flight, options.trial())?;
    Ok((with_memory(sample, &pipes.process)?, pipes.calls))
}

pub(super) fn http(options: &Options) -> Contest<'_> {
    let through = move |(process, url): (Process, String), case: Case| {
        let sample = Http::open(&url)?.measure(
            &case.tool(PREFIX),
            case.load,
            case.in_flight,
            options.trial(),
        )?;
        with_memory(sample, &process)
    };
    let ours = move |case| {
        let gateway = Toolrack::new(&options.toolrack, 1, &[])?.guarded()?;
        let sample = through(gateway.http()?, case)?;
        ensure!(gateway.audit_lines()? > 0, "the audit file is empty");
        Ok(sample)
    };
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
        peers: vec![
            ("toolrack, guarded", Box::new(ours)),
            ("mcp-proxy", Box::new(rival)),
        ],
        is_charted: true,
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
        let last = self.peers.len() - 1;
        let share = format!("÷ {}", self.peers[last].0);
        let mut columns = vec![
            "Load",
            "Peer",
            "Calls a second",
            &share,
            "p50 µs",
            "p99 µs",
            "Peak MB",
        ];
        let mut rows = Vec::new();
        for (case, samples) in self.cases.iter().zip(samples) {
            // Round by round, since the machine's speed drifts.
            let times = |peer: usize, other: usize| {
                let rounds = samples[peer].iter().zip(&samples[other]);
                Spread::from_iter(rounds.map(|(a, b)| a.calls_per_second / b.calls_per_second))
            };
            ratios.extend(self.is_charted.then(|| Ratio {
                group: format!(
                    "{}: {}, against {}",
                    self.title, self.peers[0].0, self.peers[1].0
                ),
                load: case.name,
                times: times(0, 1).median,
            }));
            for (index, peer) in samples.iter().enumerate().filter(|it| !it.1.is_empty()) {
                let all = |figure: fn(&Sample) -> f64| Spread::from_iter(peer.iter().map(figure));
                let has_share = index != last && !samples[last].is_empty();
                let mut row = vec![
                    if index == 0 { case.name } else { "" }.into(),
                    self.peers[index].0.into(),
                    rounded(all(|sample| sample.calls_per_second).median),
                    Some(times(index, last).to_string())
                        .filter(|_| has_share)
                        .unwrap_or_default(),
                    rounded(all(|sample| sample.p50_micros).median),
                    rounded(all(|sample| sample.p99_micros).median),
                ];
                let peak = peer.iter().filter_map(|sample| sample.peak_megabytes);
                row.extend(peak.reduce(f64::max).map(rounded));
                columns.truncate(row.len());
                rows.push(row);
            }
        }
        report::table(self.title, &columns, &rows)
    }
}
