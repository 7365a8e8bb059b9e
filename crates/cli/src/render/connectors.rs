//! The report of `connector check`.

use toolrack_adapter_agentxchain::{CheckStatus, CheckStep, RuntimeCheck};

use super::checks::{BELOW, failed, passed};
use crate::terminal::{CAUTION, FAINT, STRONG, Screen, escape_line};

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
                check.failed_step().and_then(advice),
            ),
            (None, CheckStatus::Skipped) => {
                format!("{} {subject}\n", screen.paint(FAINT, "skipped"))
            }
            (None, _) => passed(screen, &subject),
        }
    };
    checks.iter().zip(names).map(runtime).collect()
}

fn advice(step: CheckStep) -> Option<&'static str> {
    match step {
        CheckStep::Command => Some("install the program, or correct `command` or `cwd`"),
        CheckStep::Url => Some("start the server, or correct the host and port in `url`"),
        CheckStep::Handshake => {
            Some("check that it is an MCP server, and has the credentials that it needs")
        }
        _ => None,
    }
}
