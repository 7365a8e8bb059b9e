//! How tools differ from the lock file.

use toolrack_core::LockChange;

use super::count;
use super::diff::{REMOVED, painted_diff, unified};
use crate::terminal::{CAUTION, GOOD, STRONG, Screen, escape_line};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Change {
    Added,
    Changed,
    Removed,
}

impl Change {
    pub(crate) fn of(change: &LockChange) -> Self {
        match (change.before(), change.after()) {
            (None, _) => Self::Added,
            (_, None) => Self::Removed,
            _ => Self::Changed,
        }
    }

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Changed => "changed",
            Self::Removed => "removed",
        }
    }
}

/// Such as `2 tools and 1 prompt`, from the names that a lock has for them.
pub(crate) fn count_locked<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let kinds = Vec::from_iter(names.map(|name| name.split_once(':').map_or("tool", |it| it.0)));
    let counted = ["tool", "prompt", "instructions"]
        .into_iter()
        .filter_map(
            |kind| match (kind, kinds.iter().filter(|it| **it == kind).count()) {
                (_, 0) => None,
                ("instructions", servers) => {
                    Some(format!("the {kind} of {}", count(servers, "server")))
                }
                (_, number) => Some(count(number, kind)),
            },
        );
    Vec::from_iter(counted).join(" and ")
}

/// A unified diff of one tool's definition.
pub(crate) fn diff(change: &LockChange) -> String {
    let (before, after) = (change.before(), change.after());
    unified(before.unwrap_or_default(), after.unwrap_or_default(), 3)
}

/// A line for each tool, and the diff of each that changed. `in_full` adds those of the others.
pub(crate) fn lock_changes(changes: &[LockChange], in_full: bool, screen: Screen) -> String {
    let mut text = String::new();
    for change in changes {
        let kind = Change::of(change);
        let style = match kind {
            Change::Added => GOOD,
            Change::Changed => CAUTION,
            Change::Removed => REMOVED,
        };
        text += &format!(
            "{}  {}\n",
            screen.paint(style, &format!("{:7}", kind.as_str())),
            screen.paint(STRONG, &escape_line(change.tool())),
        );
        if in_full || kind == Change::Changed {
            text += &painted_diff(&diff(change), screen);
        }
    }
    text
}
