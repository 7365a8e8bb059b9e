//! `cargo xtask boundaries`: what each published crate may depend on, show and assume.

mod alone;
mod arrows;
mod metadata;
mod public_api;

use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, bail, ensure};

use crate::crates::{self, Crate};
use crate::workspace::{Workspace, cargo};

/// A check returns the rules that it found broken.
type Check = fn(&Subject) -> Result<Vec<String>>;

/// Cheapest first.
const CHECKS: &[(&str, Check)] = &[
    ("metadata", metadata::check),
    ("arrows", arrows::check),
    ("public-api", public_api::check),
    ("alone", alone::check),
];

const USAGE: &str = "\
Usage: cargo xtask boundaries [CHECK]...

  metadata    each package has what a registry shows, and its licence files
  arrows      each crate depends only on what the architecture allows
  public-api  no private dependency shows in a public item
  alone       each crate builds by itself, with no feature, each feature and all of them";

pub(crate) fn run(workspace: &Workspace, chosen: &[&str]) -> Result<()> {
    if let ["--help" | "-h"] = chosen {
        println!("{USAGE}");
        return Ok(());
    }
    let is_check = |word: &str| CHECKS.iter().any(|(name, _)| *name == word);
    if let Some(unknown) = chosen.iter().find(|word| !is_check(word)) {
        bail!("unknown check {unknown:?}\n\n{USAGE}");
    }

    let crates = crates::published(&workspace.root)?;
    let subject = Subject { workspace, crates };
    let mut failed = Vec::new();
    for (name, check) in CHECKS {
        if !chosen.is_empty() && !chosen.contains(name) {
            continue;
        }
        println!("== {name}");
        let started = Instant::now();
        let broken = check(&subject).unwrap_or_else(|error| vec![format!("{error:#}")]);
        for rule in &broken {
            println!("FAILED {rule}");
        }
        if !broken.is_empty() {
            failed.push(*name);
        }
        println!("{name} took {} s", started.elapsed().as_secs());
    }
    ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
    Ok(())
}

struct Subject<'a> {
    workspace: &'a Workspace,
    crates: Vec<Crate>,
}

impl Subject<'_> {
    /// Its own, since these builds share little with the workspace's and would hold its lock.
    fn target(&self) -> PathBuf {
        self.workspace.target.join("boundaries")
    }

    /// A Cargo command that denies warnings.
    fn cargo(&self, subcommand: &str) -> Command {
        // Only rustdoc's JSON needs this. Build scripts watch it, so every command gets it.
        let unstable: Vec<_> = self.crates.iter().map(Crate::library_name).collect();
        let mut command = cargo();
        command
            .args([subcommand, "--quiet", "--locked"])
            .current_dir(&self.workspace.root)
            .env("CARGO_TARGET_DIR", self.target())
            .env("CARGO_INCREMENTAL", "0")
            .env("RUSTC_BOOTSTRAP", unstable.join(","))
            .env("RUSTFLAGS", "-D warnings");
        command
    }

    /// Selects every crate but the testkit. Together they have the features of the command, so
    /// their dependencies are built once for both.
    fn product(&self) -> Vec<&str> {
        let crates = self.crates.iter().filter(|it| it.short_name() != "testkit");
        crates.flat_map(|it| ["--package", &it.name]).collect()
    }
}
