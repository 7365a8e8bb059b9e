//! `cargo xtask soak`: builds the gateway and its peers, and hands them to `xtask/soak`.

use std::process::Command;

use anyhow::Result;

use crate::process::Run;
use crate::workspace::{Workspace, cargo};

pub(crate) fn run(workspace: &Workspace, arguments: &[&str]) -> Result<()> {
    let [soak, mock, mut toolrack] =
        workspace.build(["toolrack-soak", "toolrack-mock-server", "toolrack"])?;
    if arguments.contains(&"--release") && !arguments.contains(&"--help") {
        cargo()
            .args(["build", "--release", "--package", "toolrack-cli"])
            .run()?;
        toolrack = workspace.target.join("release/toolrack");
    }
    let mut soak = Command::new(soak);
    soak.args(arguments);
    soak.arg("--toolrack").arg(toolrack);
    soak.arg("--mock").arg(mock);
    soak.arg("--out").arg(workspace.target.join("soak")).run()
}
