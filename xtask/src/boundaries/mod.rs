//! `cargo xtask boundaries`: what each published crate may depend on, show and assume.

mod arrows;
mod metadata;
mod public_api;

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, bail, ensure};

pub(crate) use self::public_api::{AS_RUSTDOC, rustdoc};
use crate::crates::{self, Crate};
use crate::workspace::{Workspace, cargo};

/// A check returns the rules that it found broken.
type Check = fn(&Subject) -> Result<Vec<String>>;

/// Cheapest first.
const CHECKS: &[(&str, Check)] = &[
    ("metadata", metadata::check),
    ("arrows", arrows::check),
    ("public-api", public_api::check),
];

const USAGE: &str = "\
Usage: cargo xtask boundaries [CHECK]...

  metadata    each package has what a registry shows, its licence files, and the lints on panics
  arrows      each crate depends only on what the architecture allows
  public-api  no private dependency shows in a public item";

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
    fn cargo(&self, subcommand: &str) -> Command {
        let mut command = cargo();
        command
            .args([subcommand, "--quiet", "--locked"])
            .current_dir(&self.workspace.root);
        command
    }
}
