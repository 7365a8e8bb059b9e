//! Programs: from `PATH` if they are new enough there, or else from conda-forge.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail};

use super::Slot;
use crate::process::Run;
use crate::workspace::{Workspace, cargo};

pub(crate) struct Program {
    /// The name of the executable.
    pub(super) name: &'static str,
    /// The name of its package on conda-forge.
    pub(super) package: &'static str,
    /// The version to install.
    pub(super) pinned: &'static str,
    /// The oldest version to accept from `PATH`.
    pub(super) oldest: &'static [u32],
    /// What makes it print its version.
    pub(super) version_flag: &'static str,
    /// Whether `cargo install` can build the package where there is no micromamba.
    pub(super) is_crate: bool,
}

impl Program {
    /// Returns what to run: a path under `target/`, or the bare name if the one on `PATH` will do.
    pub(crate) fn install(&self, workspace: &Workspace) -> Result<PathBuf> {
        let slot = Slot::lock(workspace, self.name)?;
        if !slot.holds(self.pinned) && is_on_path(self.name, self.version_flag, self.oldest) {
            // The tests would prefer an outdated installation to PATH.
            slot.clear()?;
            return Ok(self.name.into());
        }
        slot.fill(self.pinned, |folder| self.install_in(folder))?;
        Ok(slot.folder.join("bin").join(self.name))
    }

    fn install_in(&self, folder: &Path) -> Result<()> {
        let Self {
            package, pinned, ..
        } = self;
        if is_on_path("micromamba", "--version", &[]) {
            Command::new("micromamba")
                .args(["create", "--yes", "--quiet", "--override-channels"])
                .args(["--channel", "conda-forge", "--prefix"])
                .arg(folder)
                .arg(format!("{package}=={pinned}"))
                .stdout(io::stderr())
                .run()
        } else if self.is_crate {
            cargo_install(package, pinned, folder)
        } else {
            let oldest: Vec<_> = self.oldest.iter().map(u32::to_string).collect();
            bail!(
                "{} {} or later is not on PATH. Install it, or install micromamba, with which \
                 this task fetches {package} {pinned} from conda-forge",
                self.name,
                oldest.join("."),
            )
        }
    }
}

pub(super) fn cargo_install(package: &str, version: &str, folder: &Path) -> Result<()> {
    let mut install = cargo();
    install.args(["install", "--locked", package, "--version", version]);
    install.arg("--root").arg(folder).run()
}

pub(super) fn is_on_path(name: &str, version_flag: &str, oldest: &[u32]) -> bool {
    let output = Command::new(name).arg(version_flag).output();
    output.is_ok_and(|output| {
        // nginx prints it on stderr.
        let printed = [output.stdout, output.stderr].concat();
        output.status.success()
            && version_in(&String::from_utf8_lossy(&printed)).as_slice() >= oldest
    })
}

/// The number after `version:`, else the first dotted number in `text`, or nothing.
fn version_in(text: &str) -> Vec<u32> {
    let (text, fewest_parts) = text
        .split_once("version:")
        .map_or((text, 2), |it| (it.1, 1));
    text.split(|c: char| !c.is_ascii_digit() && c != '.')
        .map(|word| word.split('.').map_while(|n| n.parse().ok()).collect())
        .find(|numbers: &Vec<u32>| numbers.len() >= fewest_parts)
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::version_in;

    #[test]
    fn a_version_is_found_wherever_a_program_prints_it() {
        assert_eq!(version_in("v20.20.2\n"), [20, 20, 2]);
        assert_eq!(version_in("python3 3.14.0rc1"), [3, 14, 0]);
        assert_eq!(version_in("A tool.\nversion: 0.11.0\n"), [0, 11, 0]);
        assert_eq!(version_in("version: 9222 (3c5)\nGNU 14.3.0"), [9222]);
        assert!(version_in("no such option").is_empty());
    }
}
