//! Where things are, and how to build them.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::Run;

pub(crate) struct Workspace {
    pub(crate) root: PathBuf,
    pub(crate) target: PathBuf,
}

impl Workspace {
    pub(crate) fn locate() -> Result<Self> {
        // Read at run time: two checkouts may share a target directory, and so this binary.
        let package = env::var_os("CARGO_MANIFEST_DIR").context("run this as `cargo xtask`")?;
        let root = Path::new(&package).parent();
        // This program is TARGET/debug/xtask, however the target directory was chosen.
        let program = env::current_exe()?;
        let target = program.ancestors().nth(2);
        Ok(Self {
            root: root.context("xtask is not in a workspace")?.into(),
            target: target.context("xtask is not in a target directory")?.into(),
        })
    }

    /// Builds the named programs of the workspace and returns their paths.
    pub(crate) fn build<const N: usize>(&self, programs: [&str; N]) -> Result<[PathBuf; N]> {
        // Cargo counts the features of dev-dependencies only when it is asked for a target that
        // may use them. With `--examples` this build shares its artefacts with `cargo test`.
        cargo()
            .args(["build", "--workspace", "--examples"])
            .args(programs.iter().flat_map(|name| ["--bin", name]))
            .run()?;
        let folder = self.target.join("debug");
        Ok(programs.map(|name| folder.join(format!("{name}{}", env::consts::EXE_SUFFIX))))
    }
}

/// The Cargo that started this program.
pub(crate) fn cargo() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // Some build scripts run again when these change, and `cargo run` has set them for xtask.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    command
}

/// One of the facts that `rustc --print` knows.
pub(crate) fn rustc_print(fact: &str) -> Result<String> {
    let printed = Command::new("rustc").args(["--print", fact]).read()?;
    Ok(printed.trim().to_owned())
}
