//! `cargo xtask soak`: builds the gateway and its peers, and hands them to `xtask/soak`.

use std::process::Command;

use anyhow::Result;

use crate::process::Run;
use crate::workspace::{Workspace, cargo};

pub(crate) fn run(workspace: &Workspace, arguments: &[&str]) -> Result<()> {
    let programs = ["toolrack-soak", "toolrack-mock-server", "toolrack"];
    let [soak, mock, toolrack] =
        if arguments.contains(&"--release") && !arguments.contains(&"--help") {
            // The gateway is built apart, so that it gets none of its peers' features.
            let build = ["build", "--release", "--package"];
            cargo().args(build).arg("toolrack-cli").run()?;
            let peers = ["toolrack-soak", "--package", "toolrack-testkit"];
            // They need only keep up, and so are spared the minutes of linking.
            let quickly = ["lto=false", "codegen-units=16"]
                .map(|it| format!("--config=profile.release.{it}"));
            cargo().args(build).args(peers).args(quickly).run()?;
            programs.map(|name| workspace.target.join("release").join(name))
        } else {
            workspace.build(programs)?
        };
    let mut soak = Command::new(soak);
    soak.args(arguments);
    soak.arg("--toolrack").arg(toolrack);
    soak.arg("--mock").arg(mock);
    soak.arg("--out").arg(workspace.target.join("soak")).run()
}
