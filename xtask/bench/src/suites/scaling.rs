//! The stdio gateway's time and memory when its input grows tenfold.

use anyhow::Result;

use crate::drivers::Pipes;
use crate::peers::gateway::{PREFIX, Toolrack};
use crate::stats::{Spread, rounded};
use crate::workload::{Load, Subject};
use crate::{Options, report};

/// Milliseconds, and peak megabytes.
type Cost = (f64, f64);

/// Measures with the input at this many times its smaller size.
type Trial<'a> = &'a dyn Fn(usize) -> Result<Cost>;

/// This many rows are a megabyte.
const MEGABYTE_OF_ROWS: usize = 9_400;

pub(super) fn run(options: &Options) -> Result<String> {
    let growths: [(&str, Trial<'_>); 3] = [
        ("1,000 → 10,000 tools, launch to list", &|times| {
            list(options, 1, 1000 * times)
        }),
        ("5 → 50 servers of 100 tools, launch to list", &|times| {
            list(options, 5 * times, 100)
        }),
        ("1 → 10 MB result, one call", &|times| {
            call(options, MEGABYTE_OF_ROWS * times)
        }),
    ];
    let mut rows = Vec::new();
    for (name, trial) in growths {
        let mut costs = [const { Vec::new() }; 2];
        for round in 1..=options.rounds {
            report::progress(format_args!("{name} ({round}/{})", options.rounds));
            costs[0].push(trial(1)?);
            costs[1].push(trial(10)?);
        }
        let growth = |figure: fn(&Cost) -> f64| {
            let [small, large] = costs
                .each_ref()
                .map(|costs| costs.iter().map(figure).collect::<Spread>());
            [
                format!("{small} → {large}"),
                rounded(large.median / small.median),
            ]
        };
        rows.push(
            [
                vec![name.to_owned()],
                growth(|cost| cost.0).into(),
                growth(|cost| cost.1).into(),
            ]
            .concat(),
        );
    }
    Ok(report::table(
        "Ten times the input",
        &["Input", "ms", "Times", "Peak MB", "Times"],
        &rows,
    ))
}

fn list(options: &Options, servers: usize, tools: usize) -> Result<Cost> {
    let gateway = Toolrack::new(&options.toolrack, servers, &["--tools", &tools.to_string()])?;
    let (millis, pipes) = gateway.first_list("serve", servers, tools)?;
    Ok((millis, pipes.process.megabytes("VmHWM")?))
}

/// The median of some calls, since the first pays for fresh memory.
fn call(options: &Options, rows: usize) -> Result<Cost> {
    let gateway = Toolrack::new(&options.toolrack, 1, &["--rows", &rows.to_string()])?;
    let mut pipes = Pipes::open(&mut gateway.stdio())?;
    let mut millis = Vec::new();
    pipes.call(&Subject::tool(PREFIX, Load::Rows), rows, 1, |sent| {
        millis.push(sent.elapsed().as_secs_f64() * 1e3);
        millis.len() < 9
    })?;
    Ok((
        millis.into_iter().collect::<Spread>().median,
        pipes.process.megabytes("VmHWM")?,
    ))
}
