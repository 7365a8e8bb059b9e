//! `toolrack turn` and `toolrack connector check`

use std::path::{Path, PathBuf};
use std::time::Duration;

use toolrack_adapter_agentxchain::{CheckStatus, Project, TurnRequest};
use toolrack_core::{Error, ErrorKind, Result};

use super::Console;
use crate::arguments::read_stdin;
use crate::options::{ConnectorCommand, Turn};
use crate::render;
use crate::signals::unless_stopped;
use crate::terminal::{self, Activity, Level, Screen};

const DEFAULT_FILE: &str = "agentxchain.json";

pub(super) async fn turn(console: Console<'_>, options: &Turn) -> Result<()> {
    let project = unless_stopped(console.stop, load(console, options.timeout)).await?;
    let request = unless_stopped(console.stop, request(options.request.clone())).await?;
    let activity = Activity::new(format!("`{}` is taking its turn", options.runtime));
    let report = tokio::select! {
        report = activity.during(project.turn(&options.runtime, &request)) => report?,
        () = console.stop.cancelled() => {
            let message = "stopped by a signal; the turn may have run";
            return Err(Error::new(ErrorKind::Cancelled, message));
        }
    };
    for warning in report.warnings() {
        terminal::report(Level::Warning, warning);
    }
    let result = Screen::stdout().json_line(report.result().as_json().as_str());
    console.print(result).await?;
    let staged = format!("staged at {}", report.staged_at().display());
    terminal::report(Level::Info, &staged);
    Ok(())
}

pub(super) async fn connector(console: Console<'_>, command: &ConnectorCommand) -> Result<()> {
    let ConnectorCommand::Check { runtime, timeout } = command;
    let checking = async {
        let project = load(console, *timeout).await?;
        match runtime {
            Some(name) => project.check_runtime(name).await,
            None => Ok(project.check().await),
        }
    };
    let report = unless_stopped(console.stop, Activity::starting().during(checking)).await?;
    if console.options.json {
        console.print_json(&report).await?;
    } else if report.runtimes().is_empty() {
        terminal::report(Level::Info, "there are no runtimes to check");
    } else {
        let text = render::runtime_checks(report.runtimes(), Screen::stdout());
        console.print(text).await?;
    }
    let failed: Vec<_> = report
        .runtimes()
        .iter()
        .filter(|check| check.status() == CheckStatus::Fail)
        .map(|check| check.runtime())
        .collect();
    if failed.is_empty() {
        return Ok(());
    }
    let message = format!("the check failed for `{}`", failed.join("`, `"));
    Err(Error::new(ErrorKind::Other, message))
}

async fn load(console: Console<'_>, deadline: Option<Duration>) -> Result<Project> {
    let file = console.options.config.clone();
    if file.is_none() && matches!(Path::new(DEFAULT_FILE).try_exists(), Ok(false)) {
        let message = format!("there is no {DEFAULT_FILE} in this folder; name it with `-c FILE`");
        return Err(Error::new(ErrorKind::InvalidConfig, message));
    }
    let file = file.unwrap_or_else(|| DEFAULT_FILE.into());
    let project = terminal::on_own_thread(|| Ok(Project::load(file))).await??;
    Ok(match deadline {
        Some(deadline) => project.timeout(deadline),
        None => project,
    })
}

async fn request(file: PathBuf) -> Result<TurnRequest> {
    if file == Path::new("-") {
        return TurnRequest::from_bytes("stdin", read_stdin("the request").await?.as_bytes());
    }
    terminal::on_own_thread(|| Ok(TurnRequest::load(file))).await?
}
