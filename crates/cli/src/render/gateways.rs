//! Running gateways, for `status` and `reload`.

use super::checks::BELOW;
use super::count;
use crate::control::{Reloaded, Report};
use crate::terminal::{BAD, FAINT, GOOD, STRONG, Screen, escape_line, escape_text};

pub(crate) fn gateway(report: &Report, screen: Screen) -> String {
    let (pid, mode) = (report.pid.unwrap_or_default(), report.mode.as_deref());
    let title = screen.paint(STRONG, &format!("gateway {pid}"));
    let mut text = format!("{title}  {}", mode.unwrap_or_default());
    if mode == Some("shared") {
        text += &format!("  {}", count(report.clients, "client"));
    }
    if let Some(log) = &report.log {
        text += &format!("\n{}     {}", screen.paint(FAINT, "log"), escape_line(log));
    }
    let servers = &report.status.servers;
    let longest = servers.iter().map(|it| it.name.len()).max().unwrap_or(0);
    for server in servers {
        let style = match server.state.as_str() {
            "ready" => GOOD,
            "down" => BAD,
            _ => FAINT,
        };
        let state = screen.paint(style, &format!("{:6}", server.state));
        text += &match server.pid {
            Some(pid) => format!("\n{state}  {:longest$}  pid {pid}", server.name),
            None => format!("\n{state}  {}", server.name),
        };
        if let Some(error) = &server.error {
            text += &escape_text(format!("\n{error}").trim_end()).replace('\n', BELOW);
        }
    }
    text + "\n"
}

pub(crate) fn reloaded(pid: u32, reloaded: &Reloaded) -> String {
    let changes = [
        ("added", &reloaded.added),
        ("replaced", &reloaded.changed),
        ("removed", &reloaded.removed),
    ];
    let changes = changes.into_iter().filter(|(_, names)| !names.is_empty());
    let changes = changes.map(|(verb, names)| format!("; {verb} {}", names.join(", ")));
    format!("reloaded gateway {pid}{}\n", String::from_iter(changes))
}
