//! The sets of trials, and running them.

mod call_path;
mod footprint;
mod hosted;
mod lazy;
mod overload;
pub(crate) mod recall;
mod sandbox;
mod scaling;
mod search;
mod throughput;

use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;

use crate::{Options, chart, report};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Suite {
    /// A library call against rmcp's client, over stdio.
    Library,
    /// `toolrack serve`, with and without every guard, against two relays.
    Stdio,
    /// `toolrack serve --shared` against `toolrack serve`.
    Shared,
    /// Prompts and resources against tools, through the gateway.
    Documents,
    /// `toolrack serve --http` against `mcp-proxy`.
    Http,
    /// A library call against rmcp's client, over HTTP.
    HttpUpstream,
    /// Calls after a pause, to a server that is 40 ms away.
    Hosted,
    /// The call path around a tool that does nothing.
    CallPath,
    /// The gateway's start, and its memory over a million calls.
    Footprint,
    /// The first list of 20 lazy servers.
    Lazy,
    /// A server's start, with and without a sandbox.
    Sandbox,
    /// Ten times the tools, the servers and the result.
    Scaling,
    /// Indexing and searching 10,000 tools.
    Search,
    /// How often search finds the right tools, on data sets that you have fetched.
    Recall,
    /// The gateway in 1 GB, with one caller or server at its worst.
    Overload,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let mut suites = options.suites.clone();
    if suites.is_empty() {
        let all = Suite::value_variants().iter();
        suites.extend(all.filter(|suite| **suite != Suite::Recall));
    }
    // A peer that hangs must not hang the run. Its children end with their pipes.
    let limit = (Duration::from_secs(240) + options.trial() * 150) * options.rounds.into();
    std::thread::spawn(move || {
        std::thread::sleep(limit);
        eprintln!("\nthe benchmark did not end within {limit:?}");
        std::process::exit(1);
    });

    let (rounds, hardware) = (options.rounds, report::hardware());
    let mut text = format!("{hardware}. Median (least–most) of {rounds} rounds.\n");
    println!("{text}");
    let mut ratios = Vec::new();
    for suite in suites {
        let table = match suite {
            Suite::Library => throughput::library(options).run(options, &mut ratios),
            Suite::Stdio => throughput::stdio(options).run(options, &mut ratios),
            Suite::Shared => throughput::shared(options).run(options, &mut ratios),
            Suite::Documents => throughput::documents(options).run(options, &mut ratios),
            Suite::Http => throughput::http(options).run(options, &mut ratios),
            Suite::HttpUpstream => throughput::http_upstream(options).run(options, &mut ratios),
            Suite::Hosted => hosted::run(options),
            Suite::CallPath => call_path::run(options),
            Suite::Footprint => footprint::run(options),
            Suite::Lazy => lazy::run(options),
            Suite::Sandbox => sandbox::run(options),
            Suite::Scaling => scaling::run(options),
            Suite::Search => search::run(options),
            Suite::Recall => recall::run(&options.recall),
            Suite::Overload => overload::run(options),
        };
        report::progress("");
        let table = table?;
        println!("{table}");
        text += &format!("\n{table}");
    }
    std::fs::create_dir_all(&options.out)?;
    std::fs::write(options.out.join("results.md"), text)?;
    std::fs::write(options.out.join("performance.svg"), chart::draw(&ratios))?;
    eprintln!("tables and chart are in {}", options.out.display());
    Ok(())
}
