//! The servers of other clients' files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::OnceCell;
use toolrack_core::Result;
use toolrack_protocol_mcp_client::import::{Entry, ServerList};
use toolrack_protocol_mcp_client::{Transport, clean_name};

use crate::file::{Source, in_time, invalid, read_text, suggestion};
use crate::sections::{Document, NO_SOURCE};
use crate::text::Expander;

/// The lists of one config. Those under `import` are read when a plan first needs them.
#[derive(Clone, Default)]
pub(crate) struct Imports {
    /// The list that was loaded in place of a `toolrack.toml`.
    loaded: Option<ServerList>,
    read: Arc<OnceCell<Imported>>,
}

#[derive(Default)]
pub(crate) struct Imported {
    pub(crate) entries: BTreeMap<String, Entry>,
    pub(crate) disabled: Vec<String>,
    /// The files under `import`, and those that restrict their servers.
    pub(crate) lists: Vec<PathBuf>,
    pub(crate) rule_files: Vec<PathBuf>,
    /// What each of `lists` held.
    contents: Vec<ServerList>,
}

impl Imports {
    pub(crate) fn of(list: ServerList) -> Self {
        Self {
            loaded: Some(list),
            read: Arc::default(),
        }
    }

    pub(crate) fn is_loaded(&self) -> bool {
        self.loaded.is_some()
    }

    pub(crate) fn unread(self) -> Self {
        Self {
            read: Arc::default(),
            ..self
        }
    }

    /// Each list's warnings are logged once, however many plans are made.
    pub(crate) async fn read(&self, document: &Document, expand: &Expander) -> Result<&Imported> {
        let read = async || {
            let mut imported = Imported::default();
            let mut lists = Vec::from_iter(self.loaded.clone());
            for text in &document.import {
                let source = &expand.source;
                let path = source.resolve(&expand.text(text).await?);
                let file = path.clone();
                let read = move || Ok(ServerList::parse(&read_text(&file)?, as_typed(&file)));
                let list = in_time(read).await.map_err(|cause| {
                    let problem = format!("import: cannot read {}: {cause}", path.display());
                    source.error_at(text.offset, problem)
                })?;
                imported.contents.push(list.clone()?);
                lists.push(list?);
                imported.lists.push(path);
            }
            for list in &lists {
                imported.add(list, &lists, document, &expand.source)?;
            }
            imported.check_adjustments(document, &expand.source)?;
            Ok(imported)
        };
        self.read.get_or_try_init(read).await
    }
}

impl Imported {
    /// Whether the files still give the same servers. Their other settings may change often.
    pub(crate) async fn is_as_saved(&self) -> bool {
        let (files, contents) = (self.lists.clone(), self.contents.clone());
        let is_same = |(file, old): (PathBuf, ServerList)| {
            ServerList::load(as_typed(&file)).is_ok_and(|it| it.to_toml() == old.to_toml())
        };
        let compare = move || Ok(files.into_iter().zip(contents).all(is_same));
        in_time(compare).await.unwrap_or(false)
    }

    fn check_adjustments(&self, document: &Document, source: &Source) -> Result<()> {
        for (key, section) in document
            .servers
            .iter()
            .filter(|it| it.1.value.is_adjustment())
        {
            let name = clean_name(key);
            let fit = match self.entries.get(&name).map(Entry::transport) {
                Some(Some(transport)) => section.value.check_fit(transport == Transport::Stdio),
                None if !self.disabled.contains(&name) => {
                    let hint = suggestion(&name, self.entries.keys().map(String::as_str));
                    Err(format!(
                        "{NO_SOURCE}, since no imported server has this name{hint}"
                    ))
                }
                _ => Ok(()),
            };
            let key = key.escape_debug();
            fit.map_err(|it| source.error_at(section.offset, format!("servers.{key}: {it}")))?;
        }
        Ok(())
    }

    fn add(
        &mut self,
        list: &ServerList,
        all: &[ServerList],
        document: &Document,
        source: &Source,
    ) -> Result<()> {
        for warning in list.warnings() {
            tracing::warn!("{warning}");
        }
        let own: BTreeMap<_, _> = document
            .servers
            .iter()
            .filter(|(_, server)| !server.value.is_adjustment())
            .map(|(key, server)| (clean_name(key), server.offset))
            .collect();
        for entry in list.entries() {
            let name = entry.name();
            if entry.serves(&source.path()) {
                tracing::info!(
                    "{}: server `{name}` is toolrack itself; skipping it",
                    entry.place()
                );
                continue;
            }
            let mut others = all.iter().filter(|other| !std::ptr::eq(*other, list));
            if others.any(|other| other.switches_off(entry)) {
                let place = entry.place();
                tracing::warn!("{place}: another imported file switches off the server `{name}`");
                continue;
            }
            let other = match (own.get(name), self.entries.get_mut(name)) {
                // The way to run a server whose restriction cannot be carried over.
                (Some(_), _) if entry.problem().is_some() => continue,
                (Some(&offset), _) => Some(source.place(offset)),
                (None, Some(first)) => (!first.merge(entry)).then(|| first.place()),
                (None, None) => None,
            };
            if let Some(other) = other {
                return Err(invalid(format!(
                    "{}: this server and the one at {other} are both `{name}`; rename or remove one",
                    entry.place()
                )));
            }
            self.entries
                .entry(name.to_owned())
                .or_insert_with(|| entry.clone());
        }
        self.rule_files.extend_from_slice(list.rule_files());
        self.disabled.extend_from_slice(list.disabled());
        Ok(())
    }
}

type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Has `make` fill in the references of `entry`, which may read files.
pub(crate) async fn with_variables<T: Send + 'static>(
    entry: &Entry,
    expand: &Expander,
    make: fn(&Entry, Lookup<'_>) -> Result<T>,
) -> Result<T> {
    let (owned, expand) = (entry.clone(), expand.clone());
    let made = in_time(move || Ok(make(&owned, &|name| expand.lookup(name)))).await;
    made.map_err(|cause| invalid(entry.place()).with_source(cause))?
}

/// The list in `text`, if it is another client's file.
pub(crate) fn foreign_list(text: &str, path: &Path) -> Result<Option<ServerList>> {
    // An empty `toolrack.toml` is valid, but an empty `mcp.json` is one that was never saved.
    let is_json = path
        .extension()
        .is_some_and(|end| end == "json" || end == "jsonc");
    if !(ServerList::recognises(text) || is_json && text.trim().is_empty()) {
        return Ok(None);
    }
    let list = ServerList::parse(text, path)?;
    // Read as Codex's, a `toolrack.toml` with a stray `mcp_servers` would lose its policy.
    Ok((list.client() != "Codex" || !has_our_keys(text)).then_some(list))
}

fn has_our_keys(text: &str) -> bool {
    const TOP: &[&str] = &[
        "import", "servers", "vault", "serve", "store", "audit", "limits",
    ];
    // Codex has `permissions` and `agents` too, with other keys.
    const POLICY: &[&str] = &["allow", "ask", "deny", "rules"];
    let text = text.replace('\r', "\n");
    let Ok(root) = text.parse::<toml::Table>() else {
        return false;
    };
    let has = |value: &toml::Value, keys: &[&str]| keys.iter().any(|key| value.get(key).is_some());
    let agents = root.get("agents").and_then(toml::Value::as_table);
    TOP.iter().any(|key| root.contains_key(*key))
        || root
            .get("permissions")
            .is_some_and(|table| has(table, POLICY))
        || agents
            .into_iter()
            .flatten()
            .any(|(_, agent)| has(agent, &["permissions", "plugins"]))
}

/// Shortens `path` for messages, if it is below the current folder.
fn as_typed(path: &Path) -> &Path {
    let here = std::env::current_dir().ok();
    here.and_then(|here| path.strip_prefix(here).ok())
        .unwrap_or(path)
}
