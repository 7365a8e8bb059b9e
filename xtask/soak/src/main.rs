//! Mixed load through the gateway while its peers fail. `../README.md` describes a run.

mod agents;
mod calls;
mod chaos;
mod client;
mod config;
mod folder;
mod gateway;
mod issuer;
mod login;
mod procfs;
mod questions;
mod records;
mod reload;
mod report;
mod run;
mod scene;
mod tally;
mod upstream;
mod usage;
mod verdict;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use clap::builder::ArgPredicate;
use clap::{Parser, value_parser};
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::folder::Folder;

/// Mixed load through `toolrack serve --http` on loopback, while upstreams are killed and stalled,
/// tokens and log-ins expire, the config is reloaded, and clients are asked questions or vanish. It
/// needs Linux.
#[derive(Parser)]
#[command(override_usage = "cargo xtask soak [OPTIONS]")]
struct Options {
    /// Seconds of load. A short run goes on until every fault has had its turns
    #[arg(long, default_value_t = 600, value_parser = value_parser!(u64).range(1..=86_400))]
    seconds: u64,
    /// Run until this many tool calls have been made, in place of a number of seconds
    #[arg(long, conflicts_with = "seconds", value_parser = value_parser!(u64).range(1..=10_000_000))]
    calls: Option<u64>,
    /// Chooses the calls and the faults
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The most requests a second. With --calls, the default is the highest
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u32).range(20..=5_000))]
    #[arg(default_value_if("calls", ArgPredicate::IsPresent, "5000"))]
    rate: u32,
    /// Use release builds of the gateway and its peers
    #[arg(long)]
    release: bool,
    #[arg(long, hide = true)]
    toolrack: PathBuf,
    #[arg(long, hide = true)]
    mock: PathBuf,
    #[arg(long, hide = true)]
    out: PathBuf,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match soak(Options::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn soak(options: Options) -> Result<()> {
    // At full speed, the usual 1,024 descriptors are too few.
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    setrlimit(Resource::Nofile, files)?;
    let mut terminate = signal(SignalKind::terminate())?;
    let folder = Arc::new(Folder::create(
        &options.out,
        &options.toolrack,
        &options.mock,
    )?);
    let build = if options.release { "release" } else { "debug" };
    let length = match options.calls {
        Some(calls) => format!("{calls} calls"),
        None => format!("{} s", options.seconds),
    };
    println!(
        "{length} at up to {} requests a second, seed {}, {build} build. Logs are in {}",
        options.rate,
        options.seed,
        folder.path().display()
    );
    let evidence = tokio::select! {
        evidence = run::soak(&options, &folder) => evidence,
        _ = tokio::signal::ctrl_c() => Err(anyhow!("interrupted")),
        _ = terminate.recv() => Err(anyhow!("terminated")),
    }?;
    let verdicts = verdict::judge(&evidence);
    report::print(&evidence, &verdicts);
    ensure!(
        verdicts.iter().all(|verdict| verdict.problems.is_empty()),
        "the soak failed; its logs are in {}",
        folder.path().display()
    );
    folder.remove()
}
