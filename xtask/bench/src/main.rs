//! Measures toolrack beside its rivals. `cargo xtask bench` builds everything and runs it.
//!
//! This one program is also every peer that has no program of its own, so that each trial gets
//! fresh processes and all of them are built alike.

mod chart;
mod drivers;
mod peers;
mod process;
mod report;
mod stats;
mod suites;
mod workload;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, Parser};

use peers::{client, relay, upstream};

#[derive(Parser)]
enum Role {
    /// Run the suites, and print their tables.
    Run(Options),
    /// Be the server that does nothing.
    Upstream(upstream::Options),
    /// Be one client for one trial, and print what was measured.
    Client(client::Options),
    /// Relay stdio through rmcp, with no checks.
    RmcpRelay,
    /// Relay stdio, and parse each envelope.
    ParsingRelay,
}

#[derive(Args)]
#[command(bin_name = "cargo xtask bench")]
struct Options {
    /// The suites to run. The default is all but `recall`.
    suites: Vec<suites::Suite>,
    /// How many times each trial runs.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// How long each trial measures, after its warm-up.
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..=60_000))]
    millis: u64,
    #[arg(long, hide = true)]
    toolrack: PathBuf,
    #[arg(long, hide = true)]
    mcp_proxy: Option<PathBuf>,
    #[arg(long, hide = true)]
    out: PathBuf,
    #[command(flatten)]
    recall: suites::recall::Options,
}

impl Options {
    fn trial(&self) -> Duration {
        Duration::from_millis(self.millis)
    }
}

fn main() -> Result<()> {
    match Role::parse() {
        Role::Run(options) => suites::run(&options),
        Role::Upstream(options) => upstream::run(&options),
        Role::Client(options) => client::run(&options),
        Role::RmcpRelay => relay::through_rmcp(),
        Role::ParsingRelay => relay::parsing(),
    }
}
