//! The gateway under a cap on memory, with one caller or server at its worst, while a bystander
//! goes on calling.

mod cases;
mod gateway;

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use self::cases::{CASES, Case};
use self::gateway::{BYSTANDER, Caller, Gateway};
use crate::stats::rounded;
use crate::workload::check_response;
use crate::{Options, report};

const PAUSE: Duration = Duration::from_millis(10);

pub(super) fn run(options: &Options) -> Result<String> {
    #[cfg(unix)]
    {
        // The cases open thousands of connections.
        use rustix::process::{Resource, getrlimit, setrlimit};
        let mut limit = getrlimit(Resource::Nofile);
        limit.current = limit.maximum;
        setrlimit(Resource::Nofile, limit)?;
    }
    let (mut rows, mut failures) = (Vec::new(), String::new());
    for case in CASES {
        report::progress(case.input);
        match measure(options, case) {
            Ok(row) => rows.push(row),
            Err(error) => failures += &format!("\n{}: {error:#}", case.input),
        }
    }
    let columns = [
        "Input",
        "Launch ms",
        "Input ms",
        "Slowest call ms",
        "Slowest probe ms",
        "Peak MB",
    ];
    let table = report::table("Overload, in 1 GB", &columns, &rows);
    ensure!(failures.is_empty(), "\n{table}{failures}");
    Ok(table)
}

fn measure(options: &Options, case: &Case) -> Result<Vec<String>> {
    let (gateway, launch) = timed(|| Gateway::start(&options.toolrack, case))?;
    let bystander = gateway.caller(BYSTANDER);
    let is_over = AtomicBool::new(false);
    let (input, call, probe) = thread::scope(|scope| {
        let call = scope.spawn(|| slowest(&is_over, || small_call(&bystander, case)));
        let probe = scope.spawn(|| slowest(&is_over, || bystander.probe()));
        let input = timed(|| (case.send)(&gateway.culprit()));
        is_over.store(true, Ordering::Relaxed);
        (input, call.join(), probe.join())
    });
    let call = call.ok().context("the bystander panicked")??;
    let probe = probe.ok().context("the prober panicked")??;
    let (_held, input) = input?;
    let peak = gateway.process.megabytes("VmHWM")?;
    let figures = [launch, input, call, probe, peak].map(rounded);
    Ok([case.input.to_owned()].into_iter().chain(figures).collect())
}

/// Repeats `work` until the input is over, and once more while its connections are still open.
fn slowest(is_over: &AtomicBool, work: impl Fn() -> Result<()>) -> Result<f64> {
    let mut slowest = 0_f64;
    loop {
        let is_last = is_over.load(Ordering::Relaxed);
        slowest = slowest.max(timed(&work)?.1);
        if is_last {
            return Ok(slowest);
        }
        thread::sleep(PAUSE);
    }
}

fn small_call(bystander: &Caller, case: &Case) -> Result<()> {
    let answer = bystander.ask("small", r#"{"n":1}"#);
    let answer = answer.context("the bystander's call")?;
    if !(case.stalls_audit && answer.contains(r#""isError":true"#)) {
        check_response(answer.as_bytes(), 0)?;
    }
    Ok(())
}

/// What `work` gives, and its milliseconds.
fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let started = Instant::now();
    Ok((work()?, started.elapsed().as_secs_f64() * 1e3))
}
