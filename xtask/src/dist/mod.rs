//! `cargo xtask dist`: a release archive of the command, for this platform.

mod notices;

use std::env::consts::EXE_SUFFIX;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::process::Run;
use crate::workspace::{Workspace, cargo, rustc_print};

const DOCUMENTS: [&str; 4] = ["CHANGELOG.md", "LICENSE-APACHE", "LICENSE-MIT", "README.md"];

/// Each shell, and the name that it expects for the script.
const COMPLETIONS: [(&str, &str); 5] = [
    ("bash", "toolrack.bash"),
    ("elvish", "toolrack.elv"),
    ("fish", "toolrack.fish"),
    ("powershell", "_toolrack.ps1"),
    ("zsh", "_toolrack"),
];

pub(crate) fn run(workspace: &Workspace) -> Result<()> {
    let host = rustc_print("host-tuple")?;
    let name = format!("toolrack-{}-{host}", env!("CARGO_PKG_VERSION"));
    let staging = tempfile::tempdir()?;
    let folder = staging.path().join(&name);
    for part in ["completions", "man"] {
        fs::create_dir_all(folder.join(part))?;
    }

    // The release profile strips it.
    cargo()
        .args([
            "build",
            "--release",
            "--locked",
            "--package",
            "toolrack-cli",
        ])
        .run()?;
    let program = format!("toolrack{EXE_SUFFIX}");
    let toolrack = workspace.target.join("release").join(&program);
    fs::copy(&toolrack, folder.join(program))?;

    for (shell, file) in COMPLETIONS {
        Command::new(&toolrack)
            .args(["completions", shell])
            .stdout(File::create(folder.join("completions").join(file))?)
            .run()?;
    }

    // With no program named, this builds the examples alone.
    workspace.build([])?;
    Command::new(workspace.target.join("debug/examples/man-pages"))
        .current_dir(folder.join("man"))
        .run()?;

    for file in DOCUMENTS {
        fs::copy(workspace.root.join(file), folder.join(file))?;
    }
    let notices = notices::of_dependencies(&host)?;
    fs::write(folder.join("NOTICES-CRATES.txt"), notices)?;
    fs::copy(
        Path::new(&rustc_print("sysroot")?).join("share/doc/rust/COPYRIGHT-library.html"),
        folder.join("NOTICES-RUST.html"),
    )?;

    let output = workspace.target.join("dist");
    fs::create_dir_all(&output)?;
    let archive = output.join(format!("{name}.tar.gz"));
    Command::new("tar")
        .arg("-czf")
        .arg(&archive)
        .arg(&name)
        .current_dir(&staging)
        .run()?;
    println!("{}", archive.display());
    Ok(())
}
