//! What `cargo package` makes, unpacked.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Outside, unpack};
use crate::crates::{self, Crate};
use crate::process::Run;

pub(super) struct Archives {
    crates: Vec<Crate>,
    /// Has a folder `NAME-VERSION` for each crate.
    folder: PathBuf,
    lock_file: PathBuf,
    version: String,
}

impl Archives {
    pub(super) fn pack(outside: &Outside, repository: &Path) -> Result<Self> {
        let crates = crates::published(repository)?;
        // Cargo's verification is a full build of each crate. `compile` checks them all at once.
        outside
            .cargo(repository)
            .args(["package", "--quiet", "--locked", "--no-verify"])
            .args(crates.iter().flat_map(|it| ["--package", &it.name]))
            .run()?;

        let folder = outside.folder("packages")?;
        for package in &crates {
            let archive = format!("package/{}.crate", stem(package));
            unpack(&outside.target().join(archive), &folder)?;
        }
        println!("{} packages", crates.len());
        Ok(Self {
            version: crates.first().context("no packages")?.version.clone(),
            crates,
            folder,
            lock_file: repository.join("Cargo.lock"),
        })
    }

    /// What a manifest says to depend on a package, as if it were in the registry.
    pub(super) fn requirement(&self) -> String {
        format!("\"={}\"", self.version)
    }

    /// The table that puts the packages in the registry's place.
    pub(super) fn patch(&self) -> String {
        let row = |it| format!("{{ path = {:?} }}", self.folder.join(stem(it)));
        let rows = self
            .crates
            .iter()
            .map(|it| format!("{} = {}\n", it.name, row(it)));
        format!("[patch.crates-io]\n{}", rows.collect::<String>())
    }

    /// Fails if a package uses a file that was not packed with it.
    pub(super) fn compile(&self, outside: &Outside) -> Result<()> {
        let members: Vec<_> = self.crates.iter().map(stem).collect();
        let workspace = format!("[workspace]\nresolver = '3'\nmembers = {members:?}\n");
        fs::write(self.folder.join("Cargo.toml"), workspace + &self.patch())?;
        fs::copy(&self.lock_file, self.folder.join("Cargo.lock"))?;
        let mut check = outside.cargo(&self.folder);
        check.args(["check", "--quiet", "--all-features"]).run()
    }
}

fn stem(package: &Crate) -> String {
    format!("{}-{}", package.name, package.version)
}
