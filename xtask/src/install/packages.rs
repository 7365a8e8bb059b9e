//! The npm and Python packages that `xtask/peers` pins, with our own scripts copied beside them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};

use super::program::is_on_path;
use super::{NODE, Slot};
use crate::process::Run;
use crate::workspace::Workspace;

/// Returns the folder that holds `node_modules`, our scripts and the example page.
pub(crate) fn npm_packages(workspace: &Workspace) -> Result<PathBuf> {
    let node = NODE.install(workspace)?;
    let source = workspace.root.join("xtask/peers/npm");
    let pins = read(&source.join("package.json"))? + &read(&source.join("package-lock.json"))?;

    let slot = Slot::lock(workspace, "npm")?;
    slot.fill(&pins, |folder| {
        copy_files(&source, folder)?;
        let mut npm = Command::new(node.with_file_name("npm"));
        if let Some(bin) = node.parent().filter(|bin| bin.is_absolute()) {
            // npm is a script that runs under the first `node` on PATH.
            let inherited = env::var_os("PATH").unwrap_or_default();
            let path = [bin.into()].into_iter().chain(env::split_paths(&inherited));
            npm.env("PATH", env::join_paths(path)?);
        }
        npm.args([
            "ci",
            "--include=dev",
            "--ignore-scripts",
            "--no-audit",
            "--no-fund",
        ])
        .current_dir(folder)
        .stdout(io::stderr())
        .run()
        .context("cannot install the npm peers; this needs npm and access to its registry")
    })?;
    copy_files(&source, &slot.folder)?;
    let page = workspace.root.join("examples/page");
    copy_files(&page, &slot.folder.join("page"))?;
    Ok(slot.folder)
}

/// Returns the virtual environment's folder, which also holds our scripts.
pub(crate) fn python_packages(workspace: &Workspace) -> Result<PathBuf> {
    let source = workspace.root.join("xtask/peers/python");
    let requirements = source.join("requirements.txt");

    let slot = Slot::lock(workspace, "python")?;
    slot.fill(&read(&requirements)?, |folder| {
        ensure!(
            is_on_path("python3", "--version", &[3, 11]),
            "python3 3.11 or later is not on PATH. Install it, with its venv module"
        );
        Command::new("python3")
            .args(["-m", "venv"])
            .arg(folder)
            .run()
            .context("cannot make a virtual environment; on Debian, install python3-venv")?;
        Command::new(folder.join("bin/python"))
            .args(["-m", "pip", "install", "--quiet", "--requirement"])
            .arg(&requirements)
            .run()
            .context("cannot install the Python peers; this needs access to PyPI")
    })?;
    copy_files(&source, &slot.folder)?;
    Ok(slot.folder)
}

/// The Python packages, and beside them the model that `embeddings_server.py` serves.
pub(crate) fn embedding_model(workspace: &Workspace) -> Result<()> {
    let folder = python_packages(workspace)?;
    Command::new(folder.join("bin/python"))
        .arg(folder.join("embeddings_server.py"))
        .arg("download")
        .env("HF_HOME", folder.join("hub"))
        .run()
        .context("cannot download the embedding model; this needs access to Hugging Face")
}

/// The model that llama.cpp serves, made from its publisher's weights.
pub(crate) fn chat_model(workspace: &Workspace) -> Result<()> {
    // Only this needs it. What it depends on is among the Python packages.
    const GGUF: &str = "gguf==0.19.0";
    let packages = python_packages(workspace)?;
    let (python, script) = (packages.join("bin/python"), packages.join("make_gguf.py"));

    Slot::lock(workspace, "smollm2")?.fill(&(read(&script)? + GGUF), |folder| {
        let scratch = folder.join("scratch");
        Command::new(&python)
            .args(["-m", "pip", "install", "--quiet", "--no-deps", GGUF])
            .arg("--target")
            .arg(&scratch)
            .run()?;
        Command::new(&python)
            .arg(&script)
            .arg(folder.join("model.gguf"))
            .envs([("PYTHONPATH", &scratch), ("HF_HOME", &scratch)])
            .run()
            .context("cannot make the chat model; this needs access to Hugging Face")?;
        Ok(fs::remove_dir_all(scratch)?)
    })
}

fn read(file: &Path) -> Result<String> {
    fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))
}

fn copy_files(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            fs::copy(entry.path(), to.join(entry.file_name()))?;
        }
    }
    Ok(())
}
