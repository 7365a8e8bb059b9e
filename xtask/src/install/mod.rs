//! Pinned programs and packages, each installed once in its own folder under `target/installed`.
//!
//! | To add | Put it in |
//! |---|---|
//! | a program from conda-forge | a [`Program`] below, and a line in `interop.rs` |
//! | an npm package | `xtask/peers/npm/package.json` and its lock file, with `npm install --package-lock-only` |
//! | a Python package | `xtask/peers/python/requirements.txt` |
//!
//! Our scripts in `xtask/peers` run from fresh copies beside the installed packages.

mod packages;
mod program;

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub(crate) use self::packages::{chat_model, embedding_model, npm_packages, python_packages};
use self::program::Program;
use crate::workspace::Workspace;

pub(crate) const NODE: Program = Program {
    name: "node",
    package: "nodejs",
    pinned: "26.10.0",
    oldest: &[24],
    version_flag: "--version",
    is_crate: false,
};

pub(crate) const LLAMA_CPP: Program = Program {
    name: "llama-server",
    package: "llama.cpp",
    pinned: "9222",
    oldest: &[9222],
    version_flag: "--version",
    is_crate: false,
};

pub(crate) const MDBOOK: Program = Program {
    name: "mdbook",
    package: "mdbook",
    pinned: "0.5.2",
    oldest: &[0, 5],
    version_flag: "--version",
    is_crate: true,
};

pub(crate) const NGINX: Program = Program {
    name: "nginx",
    package: "nginx",
    pinned: "1.31.1",
    oldest: &[1, 26],
    version_flag: "-v",
    is_crate: false,
};

pub(crate) const POSTGRES: Program = Program {
    name: "postgres",
    package: "postgresql",
    pinned: "18.6",
    oldest: &[15],
    version_flag: "--version",
    is_crate: false,
};

pub(crate) const SHELLCHECK: Program = Program {
    name: "shellcheck",
    package: "shellcheck",
    pinned: "0.11.0",
    oldest: &[0, 9],
    version_flag: "--version",
    is_crate: false,
};

pub(crate) const VAULT: Program = Program {
    name: "vault",
    package: "vault",
    pinned: "2.0.1",
    oldest: &[2],
    version_flag: "--version",
    is_crate: false,
};

const CARGO_DENY: Program = Program {
    name: "cargo-deny",
    package: "cargo-deny",
    pinned: "0.19.0",
    oldest: &[0, 19],
    version_flag: "--version",
    is_crate: true,
};

const PROGRAMS: &[Program] = &[
    CARGO_DENY, LLAMA_CPP, MDBOOK, NGINX, NODE, POSTGRES, SHELLCHECK, VAULT,
];

/// `cargo xtask install PROGRAM`.
pub(crate) fn run(workspace: &Workspace, name: &str) -> Result<()> {
    let program = PROGRAMS.iter().find(|program| program.name == name);
    let program = program.with_context(|| {
        let known: Vec<_> = PROGRAMS.iter().map(|program| program.name).collect();
        format!("unknown program {name:?}; choose from {}", known.join(", "))
    })?;
    println!("{}", program.install(workspace)?.display());
    Ok(())
}

/// `CHROMIUM`, or else one on `PATH`. conda-forge has none.
pub(crate) fn chromium() -> Result<PathBuf> {
    let named = env::var_os("CHROMIUM").map(PathBuf::from);
    let path = env::var_os("PATH").unwrap_or_default();
    let names = ["chromium", "chromium-browser", "google-chrome"];
    let on_path = env::split_paths(&path).flat_map(|folder| names.map(|name| folder.join(name)));
    let found = named.into_iter().chain(on_path).find(|it| it.is_file());
    found.context("Chromium is not on PATH. Install it, or give its path in CHROMIUM")
}

/// The rival HTTP gateway, which is only to be had as a crate.
pub(crate) fn mcp_proxy(workspace: &Workspace) -> Result<PathBuf> {
    const VERSION: &str = "0.6.0";
    let slot = Slot::lock(workspace, "mcp-proxy")?;
    slot.fill(VERSION, |folder| {
        program::cargo_install("mcp-proxy", VERSION, folder)
    })?;
    Ok(slot.folder.join("bin/mcp-proxy"))
}

/// One folder under `target/installed`, locked against other runs of xtask while this lives.
struct Slot {
    folder: PathBuf,
    _lock: File,
}

impl Slot {
    fn lock(workspace: &Workspace, name: &str) -> Result<Self> {
        let parent = workspace.target.join("installed");
        fs::create_dir_all(&parent)?;
        // Checkouts that share the folder through a link must agree on its path.
        let parent = parent.canonicalize()?;
        let lock = File::create(parent.join(format!("{name}.lock")))?;
        lock.lock()?;
        Ok(Self {
            folder: parent.join(name),
            _lock: lock,
        })
    }

    /// Whether an installation of exactly `pins` was completed here.
    fn holds(&self, pins: &str) -> bool {
        fs::read_to_string(self.stamp()).is_ok_and(|stamp| stamp == self.describe(pins))
    }

    /// Runs `install` on a folder that does not exist, unless `pins` are installed already.
    fn fill(&self, pins: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        if !self.holds(pins) {
            self.clear()?;
            eprintln!("Installing {}", self.folder.display());
            install(&self.folder)?;
            fs::write(self.stamp(), self.describe(pins))?;
        }
        Ok(())
    }

    fn clear(&self) -> Result<()> {
        if self.folder.exists() {
            fs::remove_dir_all(&self.folder)
                .with_context(|| format!("cannot remove {}", self.folder.display()))?;
        }
        Ok(())
    }

    fn stamp(&self) -> PathBuf {
        self.folder.join(".pins")
    }

    /// Conda and Python environments hold their own path, so one that was moved is stale.
    fn describe(&self, pins: &str) -> String {
        format!("{}\n{pins}", self.folder.display())
    }
}
