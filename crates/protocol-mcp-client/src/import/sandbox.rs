//! VS Code's `sandboxEnabled`, and the `sandbox` beside its servers.
//!
//! Where its sandbox and ours differ, the stricter holds: the server reads its own folder, and not
//! every file.

use std::path::Path;

use super::file::Read;
use super::reader::Reader;
use super::template::{Expander, Template};
use super::tree::Field;
use crate::Sandbox;

const PLACES: [&[&str]; 3] = [
    &["sandbox"],
    &["mcp", "sandbox"],
    &["settings", "mcp", "sandbox"],
];

type Setter = fn(Sandbox, [std::path::PathBuf; 1]) -> Sandbox;

/// For each list of paths: VS Code's key, ours, and the builder's method.
const LISTS: [(&str, &str, Setter); 3] = [
    ("allowwrite", "write", Sandbox::write),
    ("denyread", "deny_read", Sandbox::deny_read),
    ("denywrite", "deny_write", Sandbox::deny_write),
];

#[derive(Clone, Default)]
pub(super) struct Confinement {
    /// In the order of [`LISTS`]. They start at the server's folder.
    paths: [Vec<Template>; 3],
    pub(super) has_network: bool,
}

impl Reader<'_> {
    pub(super) fn sandbox(&mut self) -> Read<Option<Confinement>> {
        if self
            .take(&["sandboxenabled"])?
            .map(Field::flag)
            .transpose()?
            != Some(true)
        {
            return Ok(None);
        }
        let mut tables = Vec::from_iter(self.take(&["sandbox"])?);
        for place in PLACES {
            tables.extend(self.root.get_path(place)?);
        }
        let (mut confinement, mut denies_domains) = (Confinement::default(), None);
        for table in tables {
            for group in filled(table)? {
                for setting in filled(group)? {
                    let list = LISTS.iter().position(|(key, ..)| *key == setting.folded);
                    match (&*group.folded, &*setting.folded, list) {
                        ("filesystem", _, Some(list)) => {
                            confinement.paths[list].extend(self.paths(setting)?)
                        }
                        ("network", "alloweddomains", _)
                            if setting.list()?.iter().any(|it| it.1 == "*") =>
                        {
                            confinement.has_network = true;
                        }
                        ("network", "alloweddomains", _) => {
                            return Err(setting.not_carried("keeps it to some domains"));
                        }
                        ("network", "denieddomains", _) => denies_domains = Some(setting),
                        _ => return Err(setting.not_carried("is a setting of its sandbox")),
                    }
                }
            }
        }
        match denies_domains.filter(|_| confinement.has_network) {
            Some(setting) => Err(setting.not_carried("keeps it from some domains")),
            None => Ok(Some(confinement)),
        }
    }

    fn paths(&self, setting: &Field) -> Read<Vec<Template>> {
        let paths = setting.list()?.into_iter().map(|(offset, text)| {
            let path = text.trim().trim_end_matches("/**");
            match path.is_empty() || path.contains(['*', '?', '[']) {
                true => Err(setting.not_carried("has a pattern in place of a path")),
                false => self.path(offset, path),
            }
        });
        paths.collect()
    }
}

fn filled(table: &Field) -> Read<impl Iterator<Item = &Field>> {
    Ok(table.map()?.iter().filter(|it| !it.value.is_blank()))
}

impl Confinement {
    /// Each list of paths, under its key in `toolrack.toml`.
    pub(super) fn lists(&self) -> impl Iterator<Item = (&'static str, &[Template])> {
        LISTS
            .iter()
            .zip(&self.paths)
            .map(|((_, key, _), paths)| (*key, &paths[..]))
    }

    pub(super) fn paths_mut(&mut self) -> impl Iterator<Item = &mut Template> {
        self.paths.iter_mut().flatten()
    }

    pub(super) fn build(&self, folder: &Path, expand: &mut Expander<'_>) -> Read<Sandbox> {
        let mut sandbox = Sandbox::new().read([folder]).network(self.has_network);
        for ((.., add), paths) in LISTS.iter().zip(&self.paths) {
            for path in paths {
                sandbox = add(sandbox, [folder.join(expand.text(path)?)]);
            }
        }
        Ok(sandbox)
    }
}
