//! Unified diffs.

use std::time::Duration;

use anstyle::{AnsiColor, Style};
use similar::{Algorithm, TextDiff};
use toolrack_core::Secret;
use toolrack_protocol_mcp_client::import::masked;

use crate::terminal::{FAINT, GOOD, Screen, escape_json};

/// Past this the diff is still right, only longer than it need be.
const TIMEOUT: Duration = Duration::from_millis(200);

pub(super) const REMOVED: Style = AnsiColor::Red.on_default();

pub(super) fn unified(before: &str, after: &str, context: usize) -> String {
    let lines = TextDiff::configure()
        .algorithm(Algorithm::Patience)
        .timeout(TIMEOUT)
        .diff_lines(before, after);
    lines.unified_diff().context_radius(context).to_string()
}

/// A diff with all its context, and none of `secrets`.
pub(crate) fn file_diff(before: &str, after: &str, secrets: &[Secret]) -> String {
    let spellings = secrets.iter().flat_map(|secret| {
        let quoted = serde_json::Value::from(secret.expose()).to_string();
        [
            quoted[1..quoted.len() - 1].to_owned(),
            secret.expose().to_owned(),
        ]
    });
    let mut spellings = Vec::from_iter(spellings);
    spellings.sort_by_key(|it| std::cmp::Reverse(it.len()));
    let diff = unified(before, after, usize::from(u16::MAX));
    let lines = diff.split_inclusive('\n').filter(|it| !it.starts_with('@'));
    let diff = spellings
        .iter()
        .fold(lines.collect(), |diff: String, it| diff.replace(it, "***"));
    // A comment or a setting that we do not read may have more.
    masked(&diff)
}

pub(crate) fn painted_diff(diff: &str, screen: Screen) -> String {
    let paint = |line: &str| {
        let style = match line.chars().next() {
            Some('+') => GOOD,
            Some('-') => REMOVED,
            Some('@') => FAINT,
            _ => Style::new(),
        };
        screen.paint(style, &escape_json(line)) + "\n"
    };
    diff.lines().map(paint).collect()
}
