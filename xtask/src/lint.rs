//! `cargo xtask lint`: each script in the repository, under its language's usual linter.

use std::process::Command;

use anyhow::Result;

use crate::install;
use crate::process::Run;
use crate::workspace::Workspace;

pub(crate) fn run(workspace: &Workspace) -> Result<()> {
    shell(workspace)?;
    python(workspace)?;
    typescript(workspace)
}

fn shell(workspace: &Workspace) -> Result<()> {
    Command::new(install::SHELLCHECK.install(workspace)?)
        .current_dir(&workspace.root)
        .args(files(workspace, &[".ci/run", "*.sh"])?)
        .run()
}

fn python(workspace: &Workspace) -> Result<()> {
    let ruff = install::python_packages(workspace)?.join("bin/ruff");
    let files = files(workspace, &["*.py"])?;
    for task in [&["check"][..], &["format", "--check"]] {
        Command::new(&ruff)
            .current_dir(&workspace.root)
            .args(task)
            .args(["--no-cache", "--config", "xtask/peers/python/ruff.toml"])
            .args(&files)
            .run()?;
    }
    Ok(())
}

fn typescript(workspace: &Workspace) -> Result<()> {
    let node = install::NODE.install(workspace)?;
    let packages = install::npm_packages(workspace)?;
    Command::new(&node)
        .current_dir(&workspace.root)
        .arg(packages.join("node_modules/@biomejs/biome/bin/biome"))
        .args(["check", "--error-on-warnings"])
        .args(["--indent-style=space", "--line-width=100"])
        .args(files(workspace, &["*.ts", "*.js", "*.mjs"])?)
        .run()?;
    // Types are checked on the installed copies, from which the imports resolve.
    Command::new(&node)
        .current_dir(&packages)
        .arg("node_modules/typescript/bin/tsc")
        .run()
}

/// The repository's files that match one of `patterns`, committed or not.
fn files(workspace: &Workspace, patterns: &[&str]) -> Result<Vec<String>> {
    let listed = Command::new("git")
        .current_dir(&workspace.root)
        .args([
            "ls-files",
            "-z",
            "--cached",
            "--others",
            "--exclude-standard",
        ])
        .args(patterns)
        .read()?;
    let names = listed.split_terminator('\0');
    let present = names.filter(|name| workspace.root.join(name).exists());
    Ok(present.map(String::from).collect())
}
