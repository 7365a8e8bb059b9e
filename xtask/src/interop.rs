//! `cargo xtask interop`: the tests in `xtask/interop`, which need real peers.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::install;
use crate::process::Run;
use crate::workspace::{Workspace, cargo};

pub(crate) fn run(workspace: &Workspace, filters: &[&str]) -> Result<()> {
    // The tests find each of these in its folder under target/installed.
    install::npm_packages(workspace)?;
    install::embedding_model(workspace)?;
    install::NGINX.install(workspace)?;
    install::POSTGRES.install(workspace)?;
    install::VAULT.install(workspace)?;
    let chromium = install::chromium()?;

    workspace.build(["toolrack"])?;

    let listed = tests(filters).arg("--list").read()?;
    ensure!(
        listed.lines().any(|line| line.ends_with(": test")),
        "no test matches {filters:?}; `cargo xtask interop --list` names them"
    );
    tests(filters).env("CHROMIUM", chromium).run()
}

pub(crate) fn tests(filters: &[&str]) -> Command {
    let mut command = cargo();
    command.args(["test", "--workspace", "--test", "interop", "--"]);
    command.args(filters);
    command
}
