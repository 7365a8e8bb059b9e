//! Text for people. Whatever came from a server is escaped here.

mod approvals;
mod checks;
mod lock;
mod output;
mod skills;
mod tools;
mod transcript;
mod verdict;

pub(crate) use approvals::approvals;
pub(crate) use checks::{checks, runtime_checks};
pub(crate) use lock::{Change, diff, lock_changes};
pub(crate) use output::output;
pub(crate) use skills::skills;
pub(crate) use tools::{tools, usage};
pub(crate) use transcript::Transcript;
pub(crate) use verdict::explanation;

pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
