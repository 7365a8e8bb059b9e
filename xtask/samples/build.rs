//! Finds the pages, so that nobody has to list a new one.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=../../docs");
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../..");
    let mut pages = vec![root.join("README.md")];
    find_pages(&root.join("docs"), &mut pages)?;
    pages.sort();

    let (mut modules, mut table) = (String::new(), String::new());
    for page in &pages {
        let name = page.strip_prefix(&root)?.to_string_lossy();
        let name = name.replace('\\', "/");
        let module = name.replace(|letter: char| !letter.is_alphanumeric(), "_");
        let text = format!("include_str!({page:?})");
        writeln!(
            modules,
            "#[doc = {text}] mod {} {{}}",
            module.to_lowercase()
        )?;
        writeln!(table, "Page {{ name: {name:?}, text: {text} }},")?;
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("pages.rs"), modules)?;
    fs::write(out.join("page_table.rs"), format!("&[{table}]"))?;
    Ok(())
}

fn find_pages(folder: &Path, pages: &mut Vec<PathBuf>) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            find_pages(&path, pages)?;
        } else if path.extension().is_some_and(|extension| extension == "md") {
            pages.push(path);
        }
    }
    Ok(())
}
