//! How soon the gateway answers, and whether its memory stays flat.

use std::time::Instant;

use anyhow::Result;

use crate::drivers::{Http, Pipes};
use crate::peers::gateway::{PREFIX, Toolrack};
use crate::process::{Process, role};
use crate::stats::{Spread, rounded};
use crate::workload::{Load, Subject};
use crate::{Options, report};

/// Memory is read after each of these numbers of calls in all.
const MARKS: [u64; 3] = [250_000, 500_000, 1_000_000];

const CALLS_IN_A_SESSION: u64 = 25;

pub(super) fn run(options: &Options) -> Result<String> {
    let gateway = Toolrack::new(&options.toolrack, 1, &[])?;
    Ok(format!(
        "{}\n{}",
        launches(options, &gateway)?,
        memory(&Toolrack::new(&options.toolrack, 1, &[])?.guarded()?)?
    ))
}

fn launches(options: &Options, gateway: &Toolrack<'_>) -> Result<String> {
    report::progress("Launches");
    let mut millis = [const { Vec::new() }; 3];
    for _ in 0..options.rounds * 4 {
        millis[0].push(millis_to(|| Pipes::open(&mut gateway.stdio()))?);
        millis[1].push(millis_to(|| {
            let (process, url) = gateway.http()?;
            Ok((Http::open(&url)?, process))
        })?);
        millis[2].push(millis_to(|| Pipes::open(&mut role("upstream")?))?);
    }
    let names = [
        "`serve`, with its upstream",
        "`serve --http`, with its upstream",
        "the upstream alone",
    ];
    let row = |(name, millis): (&str, Vec<f64>)| {
        vec![
            name.into(),
            millis.into_iter().collect::<Spread>().to_string(),
        ]
    };
    let rows: Vec<_> = names.into_iter().zip(millis).map(row).collect();
    Ok(report::table(
        "From launch to the first answer",
        &["Program", "ms"],
        &rows,
    ))
}

/// How long `open` takes, leaving out the time to drop what it opened.
fn millis_to<T>(open: impl FnOnce() -> Result<T>) -> Result<f64> {
    let started = Instant::now();
    let _opened = open()?;
    Ok(started.elapsed().as_secs_f64() * 1e3)
}

fn memory(gateway: &Toolrack<'_>) -> Result<String> {
    let tool = Subject::tool(PREFIX, Load::Small);
    let mut rows = vec![
        vec!["stdio".to_owned()],
        vec!["HTTP, 40,000 sessions".to_owned()],
    ];
    let (mut pipes, (process, url)) = (Pipes::open(&mut gateway.stdio())?, gateway.http()?);
    let http = Http::open(&url)?.changing_sessions(CALLS_IN_A_SESSION);
    let (mut over_pipes, mut over_http) = (0, 0);
    for mark in MARKS {
        report::progress(format_args!("Memory, up to {mark} calls"));
        let below_mark = |calls: &mut u64| {
            *calls += 1;
            *calls < mark
        };
        pipes.call(&tool, 0, 64, |_| below_mark(&mut over_pipes))?;
        rows[0].push(resident(&pipes.process)?);
        http.call(&tool, 0, 64, |_| below_mark(&mut over_http))?;
        rows[1].push(resident(&process)?);
    }
    let columns = [
        "Gateway on",
        "After 250,000",
        "After 500,000",
        "After 1,000,000",
    ];
    Ok(report::table(
        "Resident MB (and anonymous) over a million small calls, guarded, 64 in flight",
        &columns,
        &rows,
    ))
}

/// What is not anonymous is the program's own code, which the system can page out.
fn resident(process: &Process) -> Result<String> {
    let (all, anonymous) = (process.megabytes("VmRSS")?, process.megabytes("RssAnon")?);
    Ok(format!("{} ({})", rounded(all), rounded(anonymous)))
}
