//! Each crate builds by itself. In a workspace build, its neighbours turn on features for it.

use std::path::Path;

use anyhow::{Result, ensure};

use super::Outside;
use crate::crates::{self, Crate};
use crate::process::Run;

pub(super) fn check(outside: &Outside, repository: &Path) -> Result<()> {
    let mut broken = Vec::new();
    for package in crates::published(repository)? {
        for flags in feature_choices(&package) {
            let choice = format!("--package {} {flags}", package.name);
            println!("{}", choice.trim_end());
            let outcome = outside
                .cargo(repository)
                .args(["check", "--quiet", "--locked"])
                .args(choice.split_whitespace())
                .env("RUSTFLAGS", "-D warnings")
                .run();
            broken.extend(outcome.err().map(|error| error.to_string()));
        }
    }
    ensure!(broken.is_empty(), "{}", broken.join("\n"));
    Ok(())
}

fn feature_choices(package: &Crate) -> Vec<String> {
    let features = package.optional_features();
    let mut choices = vec![String::new()];
    if !features.is_empty() {
        choices.extend(["--no-default-features".into(), "--all-features".into()]);
    }
    let alone = |feature| format!("--no-default-features --features {feature}");
    choices.extend(features.iter().map(alone));
    choices
}
