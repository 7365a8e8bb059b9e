//! What a server says that it has, entry by entry, so that a broken one costs only itself.

use std::collections::HashMap;
use std::sync::Arc;

use toolrack_core::{Json, JsonObject, Skill, SkillListing};

use super::path::{Relative, decode};

/// Each skill costs a line of every prompt.
const MAX_ENTRIES: usize = 1000;

#[derive(Default)]
pub(crate) struct Index {
    pub(super) listing: SkillListing,
    pub(super) entries: HashMap<String, Arc<Entry>>,
    seen: usize,
}

#[derive(PartialEq)]
pub(super) struct Entry {
    /// The address of its `SKILL.md`.
    pub(super) uri: String,
    /// Its only files, where the server lists them.
    pub(super) manifest: Option<Vec<File>>,
}

#[derive(PartialEq)]
pub(super) struct File {
    uri: String,
    pub(super) sha256: String,
    pub(super) size: u64,
}

type Described = Result<(Skill, Entry), String>;

impl Index {
    /// Takes the entries of `list`, which came from `origin`.
    pub(super) fn add_all(
        &mut self,
        origin: &str,
        list: Option<Json>,
        describe: fn(&JsonObject) -> Described,
    ) {
        let Some(items) = list.and_then(|list| list.items()) else {
            return self.listing.skip(origin, "it has no `skills` list");
        };
        for item in items {
            self.seen += 1;
            if self.seen > MAX_ENTRIES {
                return self.listing.skip(
                    origin,
                    format!("only the first {MAX_ENTRIES} entries are read"),
                );
            }
            let fields = item.as_object().unwrap_or_default();
            match describe(&fields) {
                Ok((skill, _)) if self.entries.contains_key(skill.name()) => {
                    self.listing
                        .skip(skill.name(), "an earlier entry has its name");
                }
                Ok((skill, entry)) => {
                    self.entries
                        .insert(skill.name().to_owned(), Arc::new(entry));
                    self.listing.add(skill);
                }
                Err(reason) => {
                    let named = fields.get_object("frontmatter").unwrap_or(fields);
                    let name = named.get_string("name").map(String::from);
                    self.listing.skip(
                        &name.unwrap_or_else(|| format!("entry {}", self.seen)),
                        reason,
                    );
                }
            }
        }
    }

    /// An entry of `skill://index.json`.
    pub(super) fn described_by_index(fields: &JsonObject) -> Described {
        match fields.get_string("type") {
            Some(kind) if kind.trim().eq_ignore_ascii_case("skill-md") => {}
            Some(kind) => {
                return Err(format!(
                    "its type is {kind:.40?}, and only `skill-md` is loaded"
                ));
            }
            None => return Err("it has no `type`, and only `skill-md` is loaded".to_owned()),
        }
        let (uri, manifest) = (text(fields, "url")?, None);
        Ok((skill(fields)?, Entry { uri, manifest }))
    }

    /// An entry of `skills/list`, or the result of `skills/get`.
    pub(super) fn described_by_manifest(fields: &JsonObject) -> Described {
        let skill = skill(
            &fields
                .get_object("frontmatter")
                .ok_or("it has no `frontmatter`")?,
        )?;
        let resources = fields.get("resources").unwrap_or(Json::NULL);
        let manifest = match (resources.items(), resources.as_string().as_deref()) {
            (Some(files), _) => Some(files.map(|item| file(&item)).collect::<Result<_, _>>()?),
            (None, Some("dynamic")) => None,
            _ => return Err(r#"its `resources` are neither a list nor "dynamic""#.to_owned()),
        };
        let entry = Entry {
            uri: text(fields, "uri")?,
            manifest,
        };
        match entry.locate(None) {
            Some(_) => Ok((skill, entry)),
            None => Err("its `resources` have no digest for its SKILL.md".to_owned()),
        }
    }
}

impl Entry {
    /// The address to read, and what the manifest promises of it. With a manifest, nothing else
    /// is the skill's.
    pub(super) fn locate(&self, relative: Option<&Relative>) -> Option<(String, Option<&File>)> {
        let uri = match relative {
            None => self.uri.clone(),
            Some(relative) => {
                // `skill://NAME` has no folder: all of the scheme would be inside it.
                let (folder, _) = self
                    .uri
                    .rsplit_once('/')
                    .filter(|(folder, _)| !folder.ends_with(['/', ':']))?;
                format!("{folder}/{}", relative.encoded())
            }
        };
        let Some(manifest) = &self.manifest else {
            return Some((uri, None));
        };
        let wanted = decode(&uri);
        let file = manifest.iter().find(|file| decode(&file.uri) == wanted)?;
        Some((file.uri.clone(), Some(file)))
    }
}

fn skill(fields: &JsonObject) -> Result<Skill, String> {
    Skill::new(text(fields, "name")?, text(fields, "description")?)
        .map_err(|error| error.to_string())
}

fn file(item: &Json) -> Result<File, String> {
    let fields = item.as_object().unwrap_or_default();
    let digest = fields
        .get_string("digest")
        .unwrap_or_default()
        .to_ascii_lowercase();
    let is_hex = |hex: &&str| hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit());
    let sha256 = digest.strip_prefix("sha256:").filter(is_hex);
    let size = fields.get("size").and_then(|size| size.parse().ok());
    match (fields.get_string("uri"), sha256, size) {
        (Some(uri), Some(sha256), Some(size)) => Ok(File {
            uri: uri.into(),
            sha256: sha256.into(),
            size,
        }),
        _ => Err("one of its `resources` lacks a `uri`, a SHA-256 `digest` or a `size`".to_owned()),
    }
}

fn text(fields: &JsonObject, key: &str) -> Result<String, String> {
    let text = fields
        .get_string(key)
        .filter(|text| !text.trim().is_empty());
    text.map(String::from)
        .ok_or_else(|| format!("it has no `{key}`"))
}
