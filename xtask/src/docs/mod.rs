//! `cargo xtask docs`: builds the site, and checks that every page is in it, that every link
//! holds, and that no page loads anything from another site.

mod links;
mod remote;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::install;
use crate::process::Run;
use crate::workspace::Workspace;

pub(crate) fn run(workspace: &Workspace) -> Result<()> {
    let docs = workspace.root.join("docs");
    let site = workspace.target.join("book");
    Command::new(install::MDBOOK.install(workspace)?)
        .arg("build")
        .arg(&docs)
        .arg("--dest-dir")
        .arg(&site)
        .run()?;

    let summary = fs::read_to_string(docs.join("SUMMARY.md"))?;
    let listed: Vec<_> = links::in_markdown(&summary)
        .map(|to| docs.join(to))
        .collect();

    let mut problems = Vec::new();
    for page in pages(&docs)? {
        let name = page.strip_prefix(&docs)?;
        if listed.contains(&page) {
            // The built page has the links and anchors that a reader will get.
            let built = site.join(built_name(name));
            let html = fs::read_to_string(&built)?;
            for address in remote::loaded_by(&html) {
                problems.push(format!("docs/{}: loads {address}", name.display()));
            }
            for to in links::in_html(&html) {
                if !links::holds(&site, &built, to) {
                    let to = to.replace(".html", ".md");
                    problems.push(format!("docs/{}: broken link to {to}", name.display()));
                }
            }
        } else if name != "SUMMARY.md" {
            problems.push(format!("docs/{}: not in docs/SUMMARY.md", name.display()));
        }
    }

    let readme = workspace.root.join("README.md");
    if readme.exists() {
        for to in links::in_markdown(&fs::read_to_string(&readme)?) {
            if !links::holds(&workspace.root, &readme, to) {
                problems.push(format!("README.md: broken link to {to}"));
            }
        }
    }

    ensure!(
        problems.is_empty(),
        "the docs need mending\n{}",
        problems.join("\n")
    );
    println!("The site is at {}", site.join("index.html").display());
    Ok(())
}

fn built_name(page: &Path) -> PathBuf {
    if page.ends_with("README.md") {
        page.with_file_name("index.html")
    } else {
        page.with_extension("html")
    }
}

fn pages(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            found.extend(pages(&path)?);
        } else if path.extension().is_some_and(|extension| extension == "md") {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}
