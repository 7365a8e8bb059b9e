//! Builds the targets of `xtask/fuzz` with libFuzzer, and runs them one at a time.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::process::Run;
use crate::workspace::{Workspace, cargo, rustc_print};

const USAGE: &str = "\
Usage: cargo xtask fuzz [--seconds N] [TARGET]...
       cargo xtask fuzz --check

Fuzzes each target, or all of them, on one core. Cargo fetches libFuzzer, and builds it with the
machine's C++ compiler. Corpora, logs and findings stay under target/fuzz.

  --seconds N  how long each target runs (default 300)
  --check      only check the targets' formatting and lints; this needs no C++ compiler";

/// Coverage for libFuzzer, which the stable compiler has. Sanitizers need a nightly one.
const RUSTFLAGS: &str = "-Cpasses=sancov-module \
    -Cllvm-args=-sanitizer-coverage-level=4 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
    -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares";

const IMPORT_FIXTURES: &str = "crates/protocol-mcp-client/tests/mcp_client/import/fixtures";

pub(crate) fn run(workspace: &Workspace, mut arguments: &[&str]) -> Result<()> {
    let package = Package {
        workspace,
        folder: workspace.root.join("xtask/fuzz"),
        output: workspace.target.join("fuzz"),
    };
    let known = package.targets()?;
    let usage = format!("{USAGE}\n\nTargets: {}", known.join(", "));
    if arguments == ["--check"] {
        return package.check(&known);
    }
    let (mut seconds, mut targets) = (300, Vec::new());
    loop {
        arguments = match arguments {
            [] => break,
            ["--help" | "-h", ..] => {
                println!("{usage}");
                return Ok(());
            }
            ["--seconds", number, rest @ ..] => {
                // To libFuzzer, 0 means for ever.
                let number = number.parse::<u32>().ok().filter(|&number| number > 0);
                seconds = number.context("--seconds takes a whole number above 0")?;
                rest
            }
            [target, rest @ ..] if known.iter().any(|name| name == target) => {
                targets.push((*target).to_owned());
                rest
            }
            [other, ..] => bail!("unexpected `{other}`\n\n{usage}"),
        };
    }
    let targets = if targets.is_empty() { known } else { targets };
    let programs = package.build(&targets)?;
    let mut failed = Vec::new();
    for target in &targets {
        if let Err(error) = package.fuzz(&programs, target, seconds) {
            eprintln!("{target}: {error:#}");
            failed.push(target.as_str());
        }
    }
    ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
    Ok(())
}

struct Package<'a> {
    workspace: &'a Workspace,
    folder: PathBuf,
    output: PathBuf,
}

impl Package<'_> {
    fn targets(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(self.folder.join("src/bin"))? {
            let path = entry?.path();
            names.extend(path.file_stem().map(|name| name.display().to_string()));
        }
        names.sort();
        Ok(names)
    }

    /// Cargo in the package, with the versions that the workspace has locked.
    fn cargo(&self) -> Result<Command> {
        let lock = |folder: &Path| folder.join("Cargo.lock");
        fs::copy(lock(&self.workspace.root), lock(&self.folder))?;
        let mut command = cargo();
        command.current_dir(&self.folder);
        Ok(command)
    }

    fn check(&self, targets: &[String]) -> Result<()> {
        for target in targets {
            for file in [self.seeds(target), self.dictionary(target)] {
                ensure!(file.is_file(), "{} is missing", file.display());
            }
        }
        self.cargo()?.args(["fmt", "--check"]).run()?;
        self.cargo()?
            .args(["clippy", "--target-dir"])
            .arg(&self.workspace.target)
            .args(["--", "-D", "warnings"])
            .run()
    }

    /// Returns the folder of the programs.
    fn build(&self, targets: &[String]) -> Result<PathBuf> {
        let host = rustc_print("host-tuple")?;
        // With `--target`, the flags leave build scripts alone, which have no libFuzzer to call.
        self.cargo()?
            .args(["build", "--profile", "fuzz", "--features", "engine"])
            .args(["--target", &host, "--target-dir"])
            .arg(&self.output)
            .args(targets.iter().flat_map(|name| ["--bin", name]))
            .env("RUSTFLAGS", RUSTFLAGS)
            .env_remove("CARGO_ENCODED_RUSTFLAGS")
            .run()?;
        Ok(self.output.join(host).join("fuzz"))
    }

    fn fuzz(&self, programs: &Path, target: &str, seconds: u32) -> Result<()> {
        let folder = self.output.join("runs").join(target);
        self.sow(target, &folder.join("corpus"))?;
        let (program, log) = (programs.join(target), folder.join("log.txt"));
        let outcome = Command::new(&program)
            .current_dir(&folder)
            // The import target expands variables, and must see none of the user's.
            .env_clear()
            .args([
                "corpus",
                "-max_len=2048",
                "-timeout=10",
                "-rss_limit_mb=2048",
            ])
            .arg(format!("-max_total_time={seconds}"))
            .arg(format!("-dict={}", self.dictionary(target).display()))
            .stderr(File::create(&log)?)
            .run_within(Duration::from_secs(u64::from(seconds) + 300));

        let report = String::from_utf8_lossy(&fs::read(&log)?).into_owned();
        if let Err(error) = outcome {
            let finding = report.split_once("Test unit written to ./");
            let name = finding.and_then(|(_, rest)| rest.lines().next());
            let again = name.map(|name| {
                let (program, input) = (program.display(), folder.join(name));
                format!("; to repeat it, run `{program} {}`", input.display())
            });
            return Err(error.context(format!(
                "see {}{}",
                log.display(),
                again.unwrap_or_default()
            )));
        }
        let figures = report.lines().find_map(|line| line.strip_prefix("Done "));
        let figures = figures.with_context(|| format!("{} has no figures", log.display()))?;
        println!("{target}: {figures}, nothing found");
        Ok(())
    }

    /// Adds the seeds to what earlier runs left in `corpus`.
    fn sow(&self, target: &str, corpus: &Path) -> Result<()> {
        fs::create_dir_all(corpus)?;
        let seeds = fs::read_to_string(self.seeds(target))?;
        for (number, seed) in seeds.split("\n---\n").enumerate() {
            fs::write(corpus.join(format!("seed-{number}")), seed)?;
        }
        if target == "import" {
            for fixture in fs::read_dir(self.workspace.root.join(IMPORT_FIXTURES))? {
                let fixture = fixture?;
                fs::copy(fixture.path(), corpus.join(fixture.file_name()))?;
            }
        }
        Ok(())
    }

    fn seeds(&self, target: &str) -> PathBuf {
        self.folder.join(format!("seeds/{target}.txt"))
    }

    fn dictionary(&self, target: &str) -> PathBuf {
        self.folder.join(format!("dictionaries/{target}.dict"))
    }
}
