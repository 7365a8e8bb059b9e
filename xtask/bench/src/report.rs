//! Markdown tables, and a line that says what is running.

use std::fmt::Display;
use std::io::{IsTerminal, stderr};

/// A heading and a table.
pub(crate) fn table(title: &str, columns: &[&str], rows: &[Vec<String>]) -> String {
    let line = |cells: &[&str]| format!("| {} |\n", cells.join(" | "));
    let mut text = format!(
        "### {title}\n\n{}|{}\n",
        line(columns),
        "---|".repeat(columns.len())
    );
    for row in rows {
        text += &line(&row.iter().map(String::as_str).collect::<Vec<_>>());
    }
    text
}

/// On a terminal, each call replaces the line of the last.
pub(crate) fn progress(doing: impl Display) {
    if stderr().is_terminal() {
        eprint!("\r\x1b[K{doing}");
    } else if !doing.to_string().is_empty() {
        eprintln!("{doing}");
    }
}

/// The machine, as far as Linux tells.
pub(crate) fn hardware() -> String {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let (cpu, kernel) = (read("/proc/cpuinfo"), read("/proc/sys/kernel/osrelease"));
    let model = cpu
        .lines()
        .find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let cores = std::thread::available_parallelism().map_or(0, usize::from);
    let model = model.map_or("an unknown processor", |(_, model)| model);
    format!("{cores} cores of {model}, Linux {}", kernel.trim())
}
