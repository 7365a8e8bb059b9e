//! The reports of `check` and `connector check`.

use toolrack_adapter_agentxchain::{CheckStatus, RuntimeCheck};
use toolrack_config::ServerCheck;
use toolrack_core::{Error, Result};

use super::count;
use crate::advice;
use crate::terminal::{BAD, CAUTION, FAINT, GOOD, STRONG, Screen, escape_line, escape_text};

/// Starts a line under the name that it is about.
const BELOW: &str = "\n          ";

pub(crate) fn checks(
    servers: &[ServerCheck],
    tables: &[(&str, &Option<Result<()>>)],
    screen: Screen,
) -> String {
    let longest = servers.iter().map(|check| check.name().len()).max();
    let longest = longest.unwrap_or(0);
    let server = |check: &ServerCheck| {
        let name = screen.paint(STRONG, &format!("{:longest$}", check.name()));
        let transport = check.transport().as_str();
        let withheld = check.withheld().iter();
        let withheld: String = withheld
            .map(|tool| format!("{BELOW}{} {tool}", screen.paint(CAUTION, "withheld:")))
            .collect();
        match check.outcome() {
            Ok(status) => passed(
                screen,
                &format!(
                    "{name}  {transport:5}  {}  {}{withheld}",
                    escape_line(status.protocol().unwrap_or_default()),
                    count(status.tool_count(), "tool"),
                ),
            ),
            Err(error) => {
                let advice = advice::for_server(error, check.transport());
                failed(screen, &format!("{name}  {transport}"), error, advice)
            }
        }
    };
    let tables = tables.iter().filter_map(|(name, outcome)| {
        Some(match outcome.as_ref()? {
            Ok(()) => passed(screen, &screen.paint(STRONG, name)),
            Err(error) => failed(screen, &screen.paint(STRONG, name), error, None),
        })
    });
    servers.iter().map(server).chain(tables).collect()
}

pub(crate) fn runtime_checks(checks: &[RuntimeCheck], screen: Screen) -> String {
    let names = checks.iter().map(|check| escape_line(check.runtime()));
    let longest = names
        .clone()
        .map(|name| name.chars().count())
        .max()
        .unwrap_or(0);
    let runtime = |(check, name): (&RuntimeCheck, String)| {
        let name = screen.paint(STRONG, &format!("{name:longest$}"));
        let facts = [
            check.transport().or(check.runtime_type()),
            check.protocol(),
            check.tool(),
        ];
        let facts: Vec<_> = facts.into_iter().flatten().map(escape_line).collect();
        let mut subject = format!("{name}  {}", facts.join("  "))
            .trim_end()
            .to_owned();
        for warning in check.warnings() {
            subject.extend([
                BELOW,
                &screen.paint(CAUTION, "warning: "),
                &escape_line(warning),
            ]);
        }
        match (check.error(), check.status()) {
            (Some(error), _) => failed(
                screen,
                &subject,
                error,
                check.failed_step().and_then(advice::for_runtime),
            ),
            (None, CheckStatus::Skipped) => {
                format!("{} {subject}\n", screen.paint(FAINT, "skipped"))
            }
            (None, _) => passed(screen, &subject),
        }
    };
    checks.iter().zip(names).map(runtime).collect()
}

fn passed(screen: Screen, subject: &str) -> String {
    format!("{}      {subject}\n", screen.paint(GOOD, "ok"))
}

fn failed(screen: Screen, subject: &str, error: &Error, advice: Option<&str>) -> String {
    let mut text = format!("{}  {subject}", screen.paint(BAD, "failed"));
    text += &escape_text(format!("\n{error:#}").trim_end()).replace('\n', BELOW);
    if let Some(advice) = advice {
        text.extend([BELOW, &screen.paint(CAUTION, "try: "), advice]);
    }
    text + "\n"
}
