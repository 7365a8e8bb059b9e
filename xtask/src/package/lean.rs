//! The command with every feature off.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};

use super::{Outside, StandIn, call_a_tool, install};

/// A config file, a command, and the feature that it must say it lacks.
const LEFT_OUT: &[(&str, &str, &str)] = &[
    ("", "approvals list", "store"),
    ("", "connector check", "agentxchain"),
    ("", "login tracker", "login"),
    ("", "run clerk hello", "models"),
    ("[store]", "list", "store"),
    ("[vault]", "list", "vault"),
];

pub(super) fn check(outside: &Outside, url: &str, stand_in: &StandIn) -> Result<()> {
    let toolrack = install(outside, url, &["--debug", "--no-default-features"])?;
    let folder = call_a_tool(outside, &toolrack, stand_in)?;

    // One toolrack calls the tool through another, which is the gateway.
    stand_in.expect_read_by(
        Command::new(&toolrack)
            .args(["call", "files__read_text_file", "path=/data/a.txt", "--"])
            .arg(&toolrack)
            .arg("serve")
            .current_dir(&folder),
    )?;

    for (config, words, feature) in LEFT_OUT {
        fs::write(folder.join("toolrack.toml"), config)?;
        let output = Command::new(&toolrack)
            .args(words.split(' '))
            .current_dir(&folder)
            .output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.code() == Some(2) && said.contains(&format!("the feature `{feature}`")),
            "`{words}` with {config:?} said {said:?} ({})",
            output.status
        );
    }
    Ok(())
}
