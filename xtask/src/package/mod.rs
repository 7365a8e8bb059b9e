//! `cargo xtask package`: the last commit, installed and used as a stranger would.

mod alone;
mod archives;
mod downstream;
mod lean;
mod stand_in;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};

use self::archives::Archives;
use self::stand_in::StandIn;
use crate::process::Run;
use crate::workspace::{Workspace, cargo};

const USAGE: &str = "\
Usage: cargo xtask package [--debug] [--in FOLDER]

Checks the last commit, outside the checkout. Changes that are not committed play no part.

  --debug      install a debug build of the command, which is much quicker
  --in FOLDER  keep the builds in FOLDER/target and the command in FOLDER/bin";

pub(crate) fn run(workspace: &Workspace, mut arguments: &[&str]) -> Result<()> {
    let (mut is_debug, mut kept) = (false, None);
    while !arguments.is_empty() {
        arguments = match arguments {
            ["--debug", rest @ ..] => {
                is_debug = true;
                rest
            }
            ["--in", folder, rest @ ..] => {
                kept = Some(Path::new(folder));
                rest
            }
            ["--help" | "-h", ..] => {
                println!("{USAGE}");
                return Ok(());
            }
            _ => bail!("cannot read {arguments:?}\n\n{USAGE}"),
        };
    }

    let scratch = tempfile::Builder::new().prefix("toolrack-").tempdir()?;
    let outside = Outside::new(workspace, scratch.path(), kept)?;
    let repository = outside.copy_last_commit(workspace)?;
    let url = format!("file://{}", repository.display());
    let stand_in = StandIn::new(workspace, &outside)?;
    let example = downstream::readme_example(&repository)?;

    step("The command with no features", || {
        lean::check(&outside, &url, &stand_in)
    })?;
    step("cargo install, by git URL", || {
        let toolrack = install(&outside, &url, is_debug.then_some("--debug").as_slice())?;
        call_a_tool(&outside, &toolrack, &stand_in)
    })?;
    let archives = step("cargo package", || Archives::pack(&outside, &repository))?;
    step("The README's example, by git URL", || {
        let source = format!("{{ git = {url:?} }}");
        downstream::create(&outside, "by-git", &example, &source, "")?.check(&stand_in)
    })?;
    step("The README's example, from the packages", || {
        let (source, patch) = (archives.requirement(), archives.patch());
        downstream::create(&outside, "by-package", &example, &source, &patch)?.check(&stand_in)
    })?;
    step("Every package compiles from its own files", || {
        archives.compile(&outside)
    })?;
    step("Every crate builds alone, with each feature", || {
        alone::check(&outside, &repository)
    })?;
    println!("\nThe command and the crates work outside the checkout.");
    Ok(())
}

/// Folders in which Cargo finds nothing of the checkout: no workspace, lock file or settings.
struct Outside {
    /// Removed at the end.
    scratch: PathBuf,
    /// Holds `target`, which all the builds share, and `bin`.
    output: PathBuf,
}

impl Outside {
    fn new(workspace: &Workspace, scratch: &Path, kept: Option<&Path>) -> Result<Self> {
        let checkout = workspace.root.canonicalize()?;
        let resolve = |folder: &Path| {
            fs::create_dir_all(folder)?;
            let folder = folder.canonicalize()?;
            let is_outside = !folder.starts_with(&checkout);
            ensure!(is_outside, "{} is inside the checkout", folder.display());
            Ok(folder)
        };
        Ok(Self {
            scratch: resolve(scratch)?,
            output: resolve(kept.unwrap_or(scratch))?,
        })
    }

    fn folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.scratch.join(name);
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }

    fn target(&self) -> PathBuf {
        self.output.join("target")
    }

    fn cargo(&self, folder: &Path) -> Command {
        let mut command = cargo();
        command
            .current_dir(folder)
            .env("CARGO_TARGET_DIR", self.target())
            .env("CARGO_INCREMENTAL", "0")
            .env("CARGO_PROFILE_DEV_DEBUG", "false");
        command
    }

    /// A new repository rather than a clone, since Cargo cannot fetch from a shallow one.
    fn copy_last_commit(&self, workspace: &Workspace) -> Result<PathBuf> {
        let git = |folder: &Path, words: &str| {
            let mut command = Command::new("git");
            command.current_dir(folder).args(words.split(' '));
            // A git hook has these set to the checkout's own.
            for name in ["GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"] {
                command.env_remove(name);
            }
            command
        };
        let commit = git(&workspace.root, "rev-parse --short HEAD").read()?;
        let commit = commit.trim();
        println!("Checking {commit} in {}", self.scratch.display());
        let archive = self.scratch.join("commit.tar");
        git(&workspace.root, "archive --output")
            .arg(&archive)
            .arg(commit)
            .run()?;

        let repository = self.folder("toolrack")?;
        unpack(&archive, &repository)?;
        git(&repository, "init --quiet --initial-branch=main").run()?;
        git(&repository, "add --all --force").run()?;
        git(
            &repository,
            "-c user.name=xtask -c user.email=xtask@localhost",
        )
        .args(["commit", "--quiet", "--no-gpg-sign", "--message", commit])
        .run()?;
        Ok(repository)
    }
}

fn unpack(archive: &Path, folder: &Path) -> Result<()> {
    let mut tar = Command::new("tar");
    // With -m the files are new, so that Cargo takes no earlier build of them for current.
    tar.arg("-xmf").arg(archive).current_dir(folder).run()
}

fn install(outside: &Outside, url: &str, flags: &[&str]) -> Result<PathBuf> {
    outside
        .cargo(&outside.scratch)
        .args([
            "install",
            "--locked",
            "--force",
            "--git",
            url,
            "toolrack-cli",
        ])
        .args(flags)
        .arg("--root")
        .arg(&outside.output)
        .run()?;
    Ok(outside.output.join("bin/toolrack"))
}

/// Returns the folder of the config file.
fn call_a_tool(outside: &Outside, toolrack: &Path, stand_in: &StandIn) -> Result<PathBuf> {
    let folder = outside.folder("command")?;
    let config = "[servers.files]\ncommand = 'mcp-server-filesystem'\nargs = ['/data']\n";
    fs::write(folder.join("toolrack.toml"), config)?;
    stand_in.expect_read_by(
        Command::new(toolrack)
            .args(["-c", "toolrack.toml", "call"])
            .args(["files__read_text_file", "path=/data/a.txt"])
            .current_dir(&folder),
    )?;
    Ok(folder)
}

fn step<T>(title: &str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    println!("\n== {title}");
    let started = Instant::now();
    let outcome = body().with_context(|| format!("in the step \"{title}\""))?;
    println!("ok in {} s", started.elapsed().as_secs());
    Ok(outcome)
}
