//! The gateway under a cap on memory, with one caller or server at its worst, while a bystander
//! goes on calling.

mod cases;
mod gateway;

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
    let (mut call, mut probe) = (0_f64, 0_f64);
    let input = thread::scope(|scope| {
        let input = scope.spawn(|| timed(|| (case.send)(&gateway.culprit())));
        loop {
            // The last round comes after the input, and while its connections are still open.
            let is_last = input.is_finished();
            call = call.max(timed(|| small_call(&bystander, case))?.1);
            probe = probe.max(timed(|| bystander.probe())?.1);
            if is_last {
                return Ok::<_, anyhow::Error>(input.join().ok().context("it panicked")??.1);
            }
            thread::sleep(PAUSE);
        }
    })?;
    let peak = gateway.process.megabytes("VmHWM")?;
    let figures = [launch, input, call, probe, peak].map(rounded);
    Ok([case.input.to_owned()].into_iter().chain(figures).collect())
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
