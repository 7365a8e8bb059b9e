//! From a file, and the other files with rules for its servers, to a list.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use toolrack_core::{Error, ErrorKind, Result};

use super::access::Access;
use super::clients::{CLIENTS, Owner, Rules, first_folder, input_defaults};
use super::file::{File, Problem, Read, Warnings, read_named};
use super::lists::{self, List};
use super::location::{Location, is_same};
use super::reader::Reader;
use super::subject::Subject;
use super::template::Notation;
use super::tree::{Field, Node};
use super::{Entry, ServerList, syntax, yaml};
use crate::clean_name;

const MAX_SERVERS: usize = 1_000;
/// Each server is set against every value outside the lists.
const MAX_COMPARISONS: usize = 20_000_000;

/// A file with rules. The first is the list's own.
struct Document {
    file: Arc<File>,
    root: Node,
    rules: Vec<Rules>,
}

struct Gatherer {
    location: Arc<Location>,
    documents: Vec<Document>,
    names: BTreeSet<String>,
    input_defaults: HashMap<String, String>,
    warnings: Warnings,
}

pub(super) fn list(file: File, location: Location) -> Result<ServerList> {
    let file = Arc::new(file);
    let located = |problem| file.error(&problem);
    let root = syntax::parse(file.text()).map_err(located)?;
    let location = match first_folder(&root, &location).map_err(located)? {
        Some(path) => location.with_project(path),
        None => location,
    };
    let is_json = syntax::is_json(file.text());
    let (lists, unread) = lists::find(&root, is_json, &location).map_err(located)?;
    let servers = || lists.iter().flat_map(|list| &list.servers);

    let (rule_files, others) = other_documents(&lists, &location)?;
    let mut gatherer = Gatherer {
        location: Arc::new(location),
        names: servers().map(|it| it.key.to_ascii_lowercase()).collect(),
        input_defaults: input_defaults(&root).map_err(located)?,
        // A restriction holds in any client's file, since whoever wrote it there meant it.
        documents: vec![Document {
            file: Arc::clone(&file),
            root,
            rules: CLIENTS.map(|client| client.rules).into(),
        }],
        warnings: Warnings::default(),
    };
    gatherer.documents.extend(others);
    gatherer.warnings.add(0, unread);
    gatherer.check_size(&lists).map_err(located)?;

    let (mut entries, mut off) = (Vec::new(), Vec::new());
    let mut taken = HashMap::<String, &Field>::new();
    for List { owner, servers } in &lists {
        for field in servers {
            let name = clean_name(&field.key);
            let (entry, is_off) = gatherer.entry(field, *owner);
            if is_off {
                off.push(entry);
                continue;
            }
            if let Some(first) = taken.insert(name.clone(), field) {
                let (one, other, place) = (first.shown(), field.shown(), file.place(first.offset));
                let clash = format!("the servers {other} and {one} (at {place}) are both `{name}`");
                return Err(located(Problem::at(
                    field.offset,
                    clash + "; rename or remove one",
                )));
            }
            entries.push(entry);
        }
    }
    let files = Vec::from_iter(gatherer.documents.iter().map(|it| &*it.file));
    Ok(ServerList {
        client: lists.first().map_or("", |list| list.owner.client.name),
        warnings: gatherer.warnings.into_lines(&files),
        location: Arc::clone(&gatherer.location),
        rule_files,
        entries,
        disabled: off.iter().map(|entry| entry.name.clone()).collect(),
        off,
    })
}

/// One that cannot be read fails the list, since it may deny anything.
fn other_documents(lists: &[List], location: &Location) -> Result<(Vec<PathBuf>, Vec<Document>)> {
    let (mut paths, mut documents) = (Vec::<PathBuf>::new(), Vec::new());
    // A copy under another name is no longer that client's to restrict.
    let clients = lists.iter().map(|list| list.owner.client);
    let clients = clients.filter(|client| location.belongs_to(client));
    for &(pattern, rules) in clients.flat_map(|client| client.rule_files) {
        for path in location.rule_files(pattern) {
            if paths
                .iter()
                .chain([&location.path])
                .any(|it| is_same(it, &path))
            {
                continue;
            }
            let text = read_named(&path).map_err(|it| Error::new(ErrorKind::InvalidConfig, it))?;
            let file = Arc::new(File::new(&path, &text)?);
            let root = match path.extension() {
                Some(end) if end == "yaml" => yaml::parse(file.text()),
                _ => syntax::parse_any(file.text()),
            };
            paths.push(path);
            if let Some(root) = root.map_err(|it| file.error(&it))? {
                let rules = vec![rules];
                documents.push(Document { file, root, rules });
            }
        }
    }
    Ok((paths, documents))
}

impl Gatherer {
    fn check_size(&self, lists: &[List]) -> Read<()> {
        let servers = Vec::from_iter(lists.iter().flat_map(|list| &list.servers));
        if let Some(extra) = servers.get(MAX_SERVERS) {
            return Err(Problem::at(
                extra.offset,
                "there are more than 1,000 servers",
            ));
        }
        let all: usize = self.documents.iter().map(|it| it.root.size()).sum();
        let own: usize = servers.iter().map(|server| server.value.size()).sum();
        if all.saturating_sub(own) * servers.len() > MAX_COMPARISONS {
            let cause = "its servers times its other settings come to more than 20,000,000";
            return Err(Problem::at(0, cause));
        }
        Ok(())
    }

    /// The server, and whether it is switched off.
    fn entry(&mut self, field: &Field, owner: Owner) -> (Entry, bool) {
        let (name, own) = (clean_name(&field.key), &self.documents[0]);
        let notation = Notation {
            references: &owner.references(),
            location: &self.location,
            input_defaults: &self.input_defaults,
        };
        let mut reader = Reader::new(&own.root, field, owner, notation);
        let recipe = reader.recipe();
        let mut server = Subject {
            key: &field.key,
            target: recipe.as_ref().ok().map(|recipe| &recipe.target),
            location: &self.location,
            listed: &self.names,
            access: Access::default(),
            is_off: false,
            warnings: Vec::new(),
            file_warnings: Vec::new(),
        };
        let restricted = reader.restrict(&mut server);
        let mut problem = restricted.err().map(|problem| (own, problem));
        let only_restricts = recipe.is_err()
            && !lists::is_server(&field.value)
            && problem.is_none()
            && reader.warnings.is_empty();
        reader.warnings.retain(|_| recipe.is_ok());
        let mut warnings = vec![(0, reader.warnings)];
        for (index, document) in self.documents.iter().enumerate() {
            for rules in &document.rules {
                let outcome = rules(&document.root, &mut server);
                problem = problem.or(outcome.err().map(|problem| (document, problem)));
            }
            warnings.push((index, std::mem::take(&mut server.warnings)));
            let of_file = server.file_warnings.drain(..).filter(|_| index == 0);
            self.warnings.add(index, of_file);
        }
        let (access, is_off) = (server.access, server.is_off);
        for (index, warnings) in warnings.into_iter().filter(|_| !is_off) {
            let named = warnings.into_iter().map(|it| it.of_server(&name));
            self.warnings.add(index, named);
        }
        let recipe = match (recipe.map_err(|problem| (own, problem)), problem) {
            (Err((document, problem)), _) | (_, Some((document, problem))) => {
                Err(document.file.error(&problem.of_server(&name)))
            }
            (Ok(recipe), None) => Ok(recipe),
        };
        let entry = Entry {
            file: Arc::clone(&own.file),
            location: Arc::clone(&self.location),
            offset: field.offset,
            key: field.key.clone(),
            name,
            recipe,
            access,
            only_restricts,
        };
        (entry, is_off)
    }
}
