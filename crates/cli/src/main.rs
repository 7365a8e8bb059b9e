//! The `toolrack` command: arguments in, text out. The work is done by the library crates.

// Every build parses every command, so that one which is left out can name its feature.
#![cfg_attr(not(feature = "default"), allow(unused))]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod advice;
mod arguments;
#[cfg(feature = "login")]
mod browser;
mod commands;
#[cfg(unix)]
mod control;
mod exit;
mod jsonc;
mod logging;
mod loops;
mod options;
mod parameters;
mod render;
mod saving;
mod setup;
mod signals;
mod terminal;
mod traces;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use tokio::runtime::Builder;
use toolrack_core::{AuditFile, Result};

use options::{Command, Options};
use signals::Signals;
use terminal::{Screen, log_queue};
use traces::Traces;

/// How long to wait at exit for a thread that is stuck in a read.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

fn main() -> ExitCode {
    let options = match Options::try_parse() {
        Ok(options) => options,
        Err(error) => return exit::usage(&error),
    };
    let traces = Traces::from_env();
    logging::install(&options, traces.as_ref());
    let signals = Signals::default();
    if matches!(options.command, Command::Serve(_)) && !Screen::stderr().is_terminal() {
        log_queue::start();
    }
    let status = match run(&options, &signals, traces.as_ref()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => exit::failure(&error, &options, signals.first()),
    };
    log_queue::flush();
    status
}

/// Returns once every task has been dropped: no child is left, and nothing logs any more.
fn run(options: &Options, signals: &Signals, traces: Option<&Traces>) -> Result<()> {
    let runtime = runtime_for(&options.command).enable_all().build()?;
    let outcome = runtime.block_on(signals.watch(async {
        let outcome = commands::run(options, signals.cancellation(), traces).await;
        #[cfg(feature = "login")]
        toolrack_auth_oauth2::Login::flush_all().await;
        if let Some(traces) = traces {
            traces.flush().await;
        }
        outcome
    }));
    runtime.shutdown_timeout(EXIT_TIMEOUT);
    outcome
}

fn runtime_for(command: &Command) -> Builder {
    match command {
        // Writing in place moves a worker from thread to thread, and the heap of each would grow to
        // hold every connection.
        Command::Serve(serve) if serve.http.is_some() => Builder::new_multi_thread(),
        Command::Serve(serve) if !serve.shared || serve.background.is_some() => one_worker(),
        _ => Builder::new_current_thread(),
    }
}

/// With one worker, a client's calls start in the order that they came, and only one that waits can
/// be overtaken. A second worker would give that up, to speed a burst up by a quarter.
fn one_worker() -> Builder {
    let mut builder = Builder::new_multi_thread();
    builder
        .worker_threads(1)
        .on_thread_start(AuditFile::write_in_place)
        // A server under `bwrap --die-with-parent` dies with the thread that started it.
        .thread_keep_alive(Duration::from_secs(u32::MAX.into()));
    builder
}
