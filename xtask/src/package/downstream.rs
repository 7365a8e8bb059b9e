//! A new project whose `main.rs` is the README's example. It has no lock file to start from.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::{Outside, StandIn};
use crate::process::Run;
use crate::tree::{HTTP_SERVER, SQL, Tree, VAULT, VENDOR};

/// Any crate in a user's build can turn these on, and they change how serde_json reads JSON.
const JSON_FEATURES: [&str; 2] = [
    "serde_json/arbitrary_precision",
    "serde_json/preserve_order",
];

pub(super) struct Project<'a> {
    outside: &'a Outside,
    name: &'a str,
    folder: PathBuf,
}

/// The first block of Rust in the README.
pub(super) fn readme_example(repository: &Path) -> Result<String> {
    let readme = fs::read_to_string(repository.join("README.md"))?;
    let from_fence = readme.lines().skip_while(|it| !it.starts_with("```rust"));
    let code: Vec<_> = from_fence.skip(1).take_while(|it| *it != "```").collect();
    ensure!(!code.is_empty(), "README.md has no Rust example");
    Ok(code.join("\n"))
}

/// `source` says where toolrack comes from, and `tables` ends the manifest.
pub(super) fn create<'a>(
    outside: &'a Outside,
    name: &'a str,
    example: &str,
    source: &str,
    tables: &str,
) -> Result<Project<'a>> {
    let manifest = format!(
        r#"[package]
name = "{name}"
edition = "2024"

[dependencies]
serde_json = "1"
tokio = {{ version = "1", features = ["macros", "rt-multi-thread"] }}
toolrack = {source}

{tables}"#
    );
    let folder = outside.folder(name)?;
    fs::create_dir(folder.join("src"))?;
    fs::write(folder.join("src/main.rs"), example)?;
    fs::write(folder.join("Cargo.toml"), manifest)?;
    Ok(Project {
        outside,
        name,
        folder,
    })
}

impl Project<'_> {
    pub(super) fn check(&self, stand_in: &StandIn) -> Result<()> {
        for features in [&[][..], &JSON_FEATURES] {
            self.check_with(features, stand_in)
                .with_context(|| format!("with the features {features:?}"))?;
        }
        Ok(())
    }

    fn check_with(&self, features: &[&str], stand_in: &StandIn) -> Result<()> {
        let cargo = |subcommand| {
            let mut command = self.outside.cargo(&self.folder);
            command.args([subcommand, "--quiet", "--features", &features.join(",")]);
            command
        };
        let tree = Tree::read(&mut cargo("tree"))?;
        let unwanted = tree.members_of(&[HTTP_SERVER, SQL, VAULT, VENDOR]);
        ensure!(unwanted.is_empty(), "it builds {}", unwanted.join("; "));
        for feature in JSON_FEATURES {
            let is_chosen = features.contains(&feature);
            let is_as_chosen = tree.has(feature) == is_chosen;
            ensure!(is_as_chosen, "{feature} is not the project's to choose");
        }

        cargo("build").run()?;
        let program = self.outside.target().join("debug").join(self.name);
        stand_in.expect_read_by(Command::new(program).current_dir(&self.folder))
    }
}
