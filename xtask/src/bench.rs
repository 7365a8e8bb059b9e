//! `cargo xtask bench`: release builds of toolrack and its rivals, measured by `xtask/bench`.

use std::process::Command;

use anyhow::Result;

use crate::install;
use crate::process::Run;
use crate::workspace::{Workspace, cargo};

pub(crate) fn run(workspace: &Workspace, arguments: &[&str]) -> Result<()> {
    // One build each, so that the command has the features that `cargo install` gives it, and
    // rmcp does not get those that the command's dependencies turn on in serde_json.
    let build = |package| {
        let mut command = cargo();
        command.args(["build", "--release", "--package", package]);
        command
    };
    build("toolrack-cli").run()?;
    // The library is measured as a user's release build has it.
    let as_usual = ["opt-level=3", "lto='thin'"].map(|it| format!("--config=profile.release.{it}"));
    build("toolrack-bench").args(as_usual).run()?;
    let built = workspace.target.join("release");
    let mut bench = Command::new(built.join("toolrack-bench"));
    bench.arg("run").args(arguments);
    bench.arg("--toolrack").arg(built.join("toolrack"));
    bench.arg("--out").arg(workspace.target.join("bench"));

    // It takes minutes to build, so only a run that measures it waits for that.
    let names_a_suite = |word: &&str| word.starts_with(|first: char| first.is_ascii_lowercase());
    if arguments.contains(&"http") || !arguments.iter().any(names_a_suite) {
        bench.arg("--mcp-proxy").arg(install::mcp_proxy(workspace)?);
    }
    bench.run()
}
