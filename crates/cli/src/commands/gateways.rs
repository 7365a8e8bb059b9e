//! `toolrack status` and `toolrack reload`

use std::time::Duration;

use futures_util::future::join_all;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use toolrack_core::{Error, ErrorKind, Result};

use super::{Console, config_path, load};
use crate::control::{Reloaded, Report, Request, Sockets};
use crate::signals::unless_stopped;
use crate::terminal::{self, Activity, Level, Screen};
use crate::{advice, render};

pub(super) async fn status(console: Console<'_>) -> Result<()> {
    let mut reports = Vec::<Report>::new();
    for (pid, answer) in ask_all(console, Request::Status).await? {
        reports.push(answer.map_err(|error| error.context(format_args!("gateway {pid}")))?);
    }
    reports.sort_by_key(|report| report.mode.as_deref() != Some("shared"));
    if console.options.json {
        let first = (!reports.is_empty()).then(|| reports.remove(0));
        let (first, others) = (first.unwrap_or_default(), reports);
        return console.print_json(&Reports { first, others }).await;
    }
    if reports.is_empty() {
        return say_that_none_runs(console);
    }
    let texts = reports
        .iter()
        .map(|it| render::gateway(it, Screen::stdout()));
    console.print(Vec::from_iter(texts).join("\n")).await?;
    if reports.iter().any(|report| report.status.awaits_reload) {
        terminal::report(Level::Warning, &advice::to_reload(console.options));
    }
    Ok(())
}

#[derive(Serialize)]
struct Reports {
    #[serde(flatten)]
    first: Report,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    others: Vec<Report>,
}

pub(super) async fn reload(console: Console<'_>) -> Result<()> {
    // With no gateway to say so, a bad file must still fail.
    unless_stopped(console.stop, load(console.options)).await?;
    let answers = ask_all::<Reloaded>(console, Request::Reload).await?;
    let (mut done, mut failure) = (Vec::new(), None);
    for (pid, answer) in answers {
        match answer {
            Ok(reloaded) => done.push((pid, reloaded)),
            Err(error) => {
                let error = error.context(format_args!("gateway {pid} is unchanged"));
                if let Some(earlier) = failure.replace(error) {
                    terminal::report(Level::Warning, &earlier.to_string());
                }
            }
        }
    }
    if console.options.json {
        let entry = |(pid, it): &(u32, Reloaded)| json!({"pid": pid, "added": it.added, "changed": it.changed, "removed": it.removed, "warnings": it.warnings});
        let gateways = Vec::from_iter(done.iter().map(entry));
        console.print_json(&json!({"gateways": gateways})).await?;
    } else if done.is_empty() && failure.is_none() {
        say_that_none_runs(console)?;
    } else {
        for (pid, reloaded) in &done {
            console.print(render::reloaded(*pid, reloaded)).await?;
            reloaded
                .warnings
                .iter()
                .for_each(|it| terminal::report(Level::Warning, it));
        }
    }
    failure.map_or(Ok(()), Err)
}

/// Warns if a running gateway may decide otherwise than the files.
pub(super) async fn warn_if_behind(console: Console<'_>) {
    let asking = ask_all::<Report>(console, Request::Status);
    if let Ok(Ok(reports)) = tokio::time::timeout(Duration::from_secs(1), asking).await
        && reports
            .iter()
            .any(|(_, it)| it.as_ref().is_ok_and(|it| it.status.awaits_reload))
    {
        terminal::report(Level::Warning, &advice::to_reload(console.options));
    }
}

/// The answer of each gateway, by its process id. One that exits meanwhile has none.
async fn ask_all<T: DeserializeOwned>(
    console: Console<'_>,
    request: Request,
) -> Result<Vec<(u32, Result<T>)>> {
    let path = config_path(console.options);
    let asking = async {
        let gateways = Sockets::of(path)?.gateways().await?;
        if gateways.is_empty() && !path.exists() {
            let message = format!(
                "there is no {}; name the config with `-c FILE`",
                path.display()
            );
            return Err(Error::new(ErrorKind::InvalidConfig, message));
        }
        let request = &request;
        let ask = |(pid, mut channel): (u32, crate::control::Channel)| async move {
            Some((pid, channel.ask(request).await?))
        };
        let answers = join_all(gateways.into_iter().map(ask)).await;
        Ok(answers.into_iter().flatten().collect())
    };
    unless_stopped(console.stop, Activity::starting().during(asking)).await
}

fn say_that_none_runs(console: Console<'_>) -> Result<()> {
    let file = config_path(console.options).display();
    terminal::report(Level::Info, &format!("no gateway of {file} is running"));
    Ok(())
}
