//! Each package has what a registry and docs.rs show, carries its readme and licences, and
//! denies panics.

use std::fs;

use anyhow::Result;
use serde_json::Value;

use super::Subject;
use crate::crates::Crate;
use crate::process::Run;

const LICENCE_FILES: [&str; 2] = ["LICENSE-APACHE", "LICENSE-MIT"];

const NO_PANICS: &str = "#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]";

/// The crates.io categories in use. It drops a misspelt one with only a warning.
const CATEGORIES: &[&str] = &[
    "api-bindings",
    "asynchronous",
    "authentication",
    "command-line-utilities",
    "config",
    "database",
    "development-tools::debugging",
    "development-tools::testing",
    "encoding",
    "network-programming",
    "text-processing",
    "web-programming::http-client",
    "web-programming::http-server",
];

pub(super) fn check(subject: &Subject) -> Result<Vec<String>> {
    let mut broken = Vec::new();
    for package in &subject.crates {
        let mut needs = missing_fields(package);
        needs.extend(missing_files(subject, package)?);
        if package.short_name() != "testkit" && !denies_panics(package) {
            needs.push(format!("`{NO_PANICS}` in its root file"));
        }
        broken.extend(
            needs
                .iter()
                .map(|it| format!("{} needs {it}", package.name)),
        );
    }
    Ok(broken)
}

fn denies_panics(package: &Crate) -> bool {
    let root = if package.has_library() {
        "src/lib.rs"
    } else {
        "src/main.rs"
    };
    fs::read_to_string(package.folder.join(root)).is_ok_and(|code| code.contains(NO_PANICS))
}

fn missing_fields(package: &Crate) -> Vec<String> {
    let manifest = &package.manifest;
    let mut needs = Vec::new();
    for field in ["description", "license", "readme", "rust_version"] {
        if manifest[field].as_str().is_none_or(str::is_empty) {
            needs.push(format!("a `{}`", field.replace('_', "-")));
        }
    }
    if !has_one_to_five(&manifest["keywords"], is_keyword) {
        needs.push("one to five `keywords`, each a word of at most 20 characters".into());
    }
    if !has_one_to_five(&manifest["categories"], |it| CATEGORIES.contains(&it)) {
        needs.push(format!("one to five `categories` from {}", file!()));
    }
    let documents_all = manifest["metadata"]["docs"]["rs"]["all-features"] == true;
    if !package.optional_features().is_empty() && !documents_all {
        needs.push("`all-features = true` under [package.metadata.docs.rs]".into());
    }
    needs
}

fn has_one_to_five(list: &Value, is_valid: impl Fn(&str) -> bool) -> bool {
    list.as_array().is_some_and(|list| {
        (1..=5).contains(&list.len()) && list.iter().all(|it| it.as_str().is_some_and(&is_valid))
    })
}

fn is_keyword(word: &str) -> bool {
    word.len() <= 20
        && word.starts_with(|letter: char| letter.is_ascii_alphanumeric())
        && word
            .chars()
            .all(|it| it.is_ascii_alphanumeric() || it == '-')
}

fn missing_files(subject: &Subject, package: &Crate) -> Result<Vec<String>> {
    let mut list = subject.cargo("package");
    let packed = list
        .args(["--list", "--allow-dirty", "--package", &package.name])
        .read()?;
    let mut needs = Vec::new();
    for file in ["README.md"].iter().chain(&LICENCE_FILES) {
        if !packed.lines().any(|line| line == *file) {
            needs.push(format!("{file} in its package"));
        }
    }
    // A checkout without symbolic links has a file that holds only the link's path.
    for file in LICENCE_FILES {
        let original = fs::read(subject.workspace.root.join(file))?;
        if fs::read(package.folder.join(file)).is_ok_and(|copy| copy != original) {
            needs.push(format!("the workspace's text in {file}"));
        }
    }
    Ok(needs)
}
