//! The report of `check`.

use std::path::PathBuf;

use toolrack_config::ServerCheck;
use toolrack_core::{Error, Result};
use toolrack_protocol_mcp_client::Transport;

use super::count;
use crate::advice;
use crate::terminal::{BAD, CAUTION, GOOD, STRONG, Screen, escape_line, escape_text};

/// Starts a line under the name that it is about.
pub(super) const BELOW: &str = "\n          ";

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
        let notes = notes(check).map(|(label, text)| {
            format!(
                "{BELOW}{} {}",
                screen.paint(CAUTION, label),
                escape_line(&text)
            )
        });
        let login = cfg_select! {
            feature = "login" => { check.login().map(super::login) }
            _ => { None::<String> }
        };
        let label = match check.outcome() {
            Ok(_) => screen.paint(GOOD, "logged in"),
            Err(_) => screen.paint(CAUTION, "has a log-in"),
        };
        let login = login.map_or_else(String::new, |it| format!("{BELOW}{label} {it}"));
        let confinement = confinement(check, screen).map(|it| format!("{BELOW}{it}"));
        let standing = login + &confinement.unwrap_or_default();
        let notes = String::from_iter(notes);
        match check.outcome() {
            Ok(status) => passed(
                screen,
                &format!(
                    "{name}  {transport:5}  {}  {}{standing}{notes}",
                    escape_line(status.protocol().unwrap_or_default()),
                    count(status.tool_count(), "tool"),
                ),
            ),
            Err(error) => {
                let advice = advice::for_server(error, check.transport());
                failed(
                    screen,
                    &format!("{name}  {transport}{standing}"),
                    error,
                    advice,
                )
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

/// What `init` made of each server.
pub(crate) fn starter_policy(servers: &[ServerCheck], screen: Screen) -> String {
    let longest = servers.iter().map(|it| it.name().len()).max().unwrap_or(0);
    let server = |check: &ServerCheck| match check.outcome() {
        Ok(status) => {
            let (all, unasked) = (status.tool_count(), check.read_only_tools().len());
            let name = screen.paint(STRONG, &format!("{:longest$}", check.name()));
            let tools = count(all, "tool");
            passed(
                screen,
                &format!("{name}  {tools}: {unasked} allowed, {} ask", all - unasked),
            )
        }
        Err(error) => {
            let advice = advice::for_server(error, check.transport());
            failed(screen, &screen.paint(STRONG, check.name()), error, advice)
        }
    };
    servers.iter().map(server).collect()
}

fn confinement(check: &ServerCheck, screen: Screen) -> Option<String> {
    let Some(sandbox) = check.sandbox() else {
        let is_child = check.transport() == Transport::Stdio;
        return is_child.then(|| "no sandbox".to_owned());
    };
    let grants = [
        ("reads", sandbox.readable()),
        ("writes", sandbox.writable()),
    ];
    let grants = grants.iter().filter(|(_, granted)| !granted.is_empty());
    let grants = grants.map(|(verb, granted)| format!("{verb} {}; ", paths(granted).join(", ")));
    let network = match sandbox.has_network() {
        true => "uses the network",
        false => "no network",
    };
    let (label, grants) = (screen.paint(GOOD, "sandbox:"), String::from_iter(grants));
    Some(format!("{label} {}{network}", escape_line(&grants)))
}

pub(crate) fn paths(paths: &[PathBuf]) -> Vec<String> {
    paths.iter().map(|it| it.display().to_string()).collect()
}

/// What callers do not get of a server, each with its label.
fn notes(check: &ServerCheck) -> impl Iterator<Item = (&'static str, String)> {
    let withheld = check.withheld().iter().map(|it| ("withheld:", it.clone()));
    let unusable = check.unusable().iter();
    let unusable = unusable.map(|(tool, why)| ("not listed:", format!("{tool:.120}: {why}")));
    let held_back = check.held_back().iter().map(|(agent, what)| {
        (
            "held back:",
            format!("from agent `{agent}`, {what}; set `offer`, and name them in any `allow` list"),
        )
    });
    withheld.chain(unusable).chain(held_back)
}

pub(super) fn passed(screen: Screen, subject: &str) -> String {
    format!("{}      {subject}\n", screen.paint(GOOD, "ok"))
}

pub(super) fn failed(screen: Screen, subject: &str, error: &Error, advice: Option<&str>) -> String {
    let mut text = format!("{}  {subject}", screen.paint(BAD, "failed"));
    text += &escape_text(format!("\n{error:#}").trim_end()).replace('\n', BELOW);
    if let Some(advice) = advice {
        text.extend([BELOW, &screen.paint(CAUTION, "try: "), advice]);
    }
    text + "\n"
}
