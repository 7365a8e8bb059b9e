//! Text for people. Whatever came from a server is escaped here.

mod approvals;
mod audit;
mod checks;
#[cfg(feature = "agentxchain")]
mod connectors;
mod cost;
mod diff;
#[cfg(unix)]
mod gateways;
mod lock;
mod output;
mod resources;
#[cfg(feature = "models")]
mod skills;
mod tools;
#[cfg(feature = "models")]
mod transcript;
mod verdict;

pub(crate) use approvals::{approval, approvals, arguments};
pub(crate) use audit::{AuditLine, AuditTable};
pub(crate) use checks::{checks, paths, starter_policy};
#[cfg(feature = "agentxchain")]
pub(crate) use connectors::runtime_checks;
pub(crate) use cost::Cost;
pub(crate) use diff::{file_diff, painted_diff};
#[cfg(unix)]
pub(crate) use gateways::{gateway, reloaded};
pub(crate) use lock::{Change, count_locked, diff, lock_changes};
pub(crate) use output::{messages, output};
pub(crate) use resources::resources;
#[cfg(feature = "models")]
pub(crate) use skills::skills;
pub(crate) use tools::{tools, usage};
#[cfg(feature = "models")]
pub(crate) use transcript::{Transcript, route};
pub(crate) use verdict::explanation;

/// What follows the words "logged in".
#[cfg(feature = "login")]
pub(crate) fn login(status: &toolrack_auth_oauth2::LoginStatus) -> String {
    let issuer = crate::terminal::escape_line(status.issuer());
    match status.scope() {
        "" => format!("at {issuer}"),
        scope => format!("at {issuer}, with the scope {scope}"),
    }
}

pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
