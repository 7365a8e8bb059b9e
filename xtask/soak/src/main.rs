//! Mixed load through the gateway while its peers fail. `../README.md` describes a run.

mod agents;
mod calls;
mod chaos;
mod client;
mod folder;
mod gateway;
mod issuer;
mod procfs;
mod records;
mod report;
mod run;
mod tally;
mod upstream;
mod usage;
mod verdict;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use clap::{Parser, value_parser};
use tokio::signal::unix::{SignalKind, signal};

use crate::folder::Folder;

/// Mixed load through `toolrack serve --http` on loopback, while upstreams are killed and stalled,
/// tokens expire and clients vanish. It needs Linux.
#[derive(Parser)]
#[command(override_usage = "cargo xtask soak [OPTIONS]")]
struct Options {
    /// Seconds of load. A short run goes on until every fault has had its turns
    #[arg(long, default_value_t = 600, value_parser = value_parser!(u64).range(1..=86_400))]
    seconds: u64,
    /// Chooses the calls and the faults
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The most requests a second
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u32).range(20..=1_000))]
    rate: u32,
    /// Use a release build of the gateway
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
    let mut terminate = signal(SignalKind::terminate())?;
    let folder = Folder::create(&options.out, &options.toolrack, &options.mock)?;
    let build = if options.release { "release" } else { "debug" };
    println!(
        "{} s at {} requests a second, seed {}, {build} build. Logs are in {}",
        options.seconds,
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
