//! The licences of the crates that are linked into the command.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::crates::list;
use crate::process::Run;
use crate::workspace::cargo;

const FILE_PREFIXES: [&str; 5] = ["COPYING", "COPYRIGHT", "LICENCE", "LICENSE", "NOTICE"];

/// Each distinct text, under the names of the crates that carry it.
pub(super) fn of_dependencies(host: &str) -> Result<String> {
    // `cargo metadata` alone would add the dependencies of tests and of the other members.
    let tree = cargo()
        .args(["tree", "--locked", "--package=toolrack-cli"])
        .args(["--edges=normal,no-proc-macro", "--prefix=none"])
        .args(["--color=never"])
        .read()?;
    let linked: BTreeSet<_> = tree.lines().collect();
    let metadata = cargo()
        .args(["metadata", "--locked", "--format-version=1"])
        .args(["--filter-platform", host])
        .read()?;
    let metadata: Value = serde_json::from_str(&metadata)?;

    let mut carriers = BTreeMap::<String, BTreeSet<String>>::new();
    for package in list(&metadata["packages"]) {
        let field = |key| package[key].as_str().unwrap_or_default();
        // Our own crates do not match, since the tree adds their paths.
        let name = format!("{} v{}", field("name"), field("version"));
        if !linked.contains(name.as_str()) {
            continue;
        }
        let folder = Path::new(field("manifest_path")).with_file_name("");
        let mut texts = texts_in(&folder).with_context(|| format!("in {name}"))?;
        if texts.is_empty() {
            let authors: Vec<_> = list(&package["authors"])
                .filter_map(Value::as_str)
                .collect();
            let (authors, source) = (authors.join(", "), field("repository"));
            texts.push(format!(
                "The package has no licence file.\nAuthors: {authors}\nSource: {source}"
            ));
        }
        for text in texts {
            let title = format!("{name} ({})\n", field("license"));
            carriers.entry(text).or_default().insert(title);
        }
    }
    let rule = "=".repeat(80);
    let section = |(text, titles)| format!("{rule}\n{}\n{text}\n\n", String::from_iter(titles));
    Ok(carriers.into_iter().map(section).collect())
}

/// Looks in subfolders too, where a crate keeps the licences of code that it bundles.
fn texts_in(folder: &Path) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_uppercase();
        if entry.file_type()?.is_dir() {
            texts.extend(texts_in(&entry.path())?);
        } else if FILE_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
            let text = fs::read(entry.path())?;
            texts.push(String::from_utf8_lossy(&text).trim_end().to_owned());
        }
    }
    Ok(texts)
}
