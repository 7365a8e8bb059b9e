//! The crates that are published, as `cargo metadata` describes them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::process::Run;
use crate::workspace::cargo;

pub(crate) struct Crate {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) folder: PathBuf,
    pub(crate) manifest: Value,
}

/// The members of the workspace at `root` that do not say `publish = false`, by name.
pub(crate) fn published(root: &Path) -> Result<Vec<Crate>> {
    let text = cargo()
        .args(["metadata", "--no-deps", "--format-version=1"])
        .current_dir(root)
        .read()?;
    let metadata: Value = serde_json::from_str(&text)?;
    let packages = list(&metadata["packages"]).filter(|it| it["publish"].is_null());
    let mut crates = packages.map(Crate::new).collect::<Result<Vec<_>>>()?;
    ensure!(!crates.is_empty(), "{} publishes nothing", root.display());
    crates.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(crates)
}

impl Crate {
    fn new(manifest: &Value) -> Result<Self> {
        let text = |key: &str| {
            let text = manifest[key].as_str();
            text.with_context(|| format!("a package has no {key}"))
        };
        Ok(Self {
            name: text("name")?.into(),
            version: text("version")?.into(),
            folder: Path::new(text("manifest_path")?).with_file_name(""),
            manifest: manifest.clone(),
        })
    }

    pub(crate) fn short_name(&self) -> &str {
        self.name.trim_start_matches("toolrack-")
    }

    pub(crate) fn library_name(&self) -> String {
        self.name.replace('-', "_")
    }

    pub(crate) fn has_library(&self) -> bool {
        list(&self.manifest["targets"]).any(|target| target["kind"][0] == "lib")
    }

    pub(crate) fn optional_features(&self) -> Vec<&str> {
        let features = self.manifest["features"].as_object().into_iter().flatten();
        let names = features.map(|(name, _)| name.as_str());
        names.filter(|name| *name != "default").collect()
    }

    /// The crates of the workspace that a user's build of this one may include directly.
    pub(crate) fn local_dependencies(&self) -> Vec<&str> {
        list(&self.manifest["dependencies"])
            .filter(|it| it["path"].is_string() && it["kind"] != "dev")
            .filter_map(|it| it["name"].as_str())
            .collect()
    }
}

pub(crate) fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
