//! Keeps tools from changing the files that decide, hold and record what tools may do, and
//! from reading the folder that has the secrets.

mod hints;
mod paths;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aho_corasick::AhoCorasick;
use serde_json::Value;
use smallvec::SmallVec;
use wildmatch::WildMatch;

use self::hints::{Reach, Role};
use super::Decision;
use crate::file::OWN_FOLDER;
use crate::{ToolDefinition, Verdict};

/// Up to this many names are looked for on the caller's thread, which is faster than waking another.
const LOOKUPS_ON_THE_SPOT: usize = 16;

type Paths<'a> = SmallVec<[(Cow<'a, str>, Role); 4]>;

pub(crate) struct ProtectedFiles {
    files: Vec<File>,
    /// The files' names, in their order.
    names: AhoCorasick,
}

struct File {
    /// Absolute, with no link in it but perhaps the last part.
    path: PathBuf,
    name: String,
    decision: Decision,
}

/// The strings of one call that may be paths, and what they could mean to its tool.
struct Suspects {
    paths: Vec<(String, Role)>,
    /// Where they may start. The tool is known to work in the first `own` of these.
    folders: Vec<PathBuf>,
    own: usize,
    sweeps: bool,
}

impl ProtectedFiles {
    pub(crate) fn new(paths: impl Iterator<Item = PathBuf>) -> Option<Arc<Self>> {
        let mut paths = Vec::from_iter(paths.flat_map(|path| paths::link_and_target(&path)));
        paths.dedup();
        // A device or a pipe, such as `/dev/stderr`, keeps nothing that could be changed.
        paths.retain(|path| {
            path.metadata()
                .map_or(true, |it| it.is_file() || it.is_dir())
        });
        let files = Vec::from_iter(paths.into_iter().filter_map(|path| {
            let name = path.file_name()?.to_string_lossy().into_owned();
            let decision = Decision::new(Verdict::Ask, format!("it could change {name}"));
            Some(File {
                path,
                name,
                decision,
            })
        }));
        let names = AhoCorasick::builder()
            .ascii_case_insensitive(true)
            .build(files.iter().map(|file| &file.name))
            .ok()?;
        (!files.is_empty()).then(|| Arc::new(Self { files, names }))
    }

    /// `ask`, if a call with `arguments` could change one of the files, or read a secret.
    pub(crate) async fn decide(
        self: &Arc<Self>,
        tool: &ToolDefinition,
        arguments: &Value,
    ) -> Option<Decision> {
        let suspects = match self.sift(tool, arguments) {
            Ok(suspects) => suspects?,
            Err(decision) => return Some(decision),
        };
        // A caller chooses these paths, and some file systems take long to answer.
        let this = Arc::clone(self);
        let followed = tokio::task::spawn_blocking(move || this.follow(&suspects)).await;
        followed.unwrap_or_else(|_| Some(self.files[0].decision.clone()))
    }

    pub(crate) fn decide_now(&self, tool: &ToolDefinition, arguments: &Value) -> Option<Decision> {
        self.sift(tool, arguments)
            .map_or_else(Some, |suspects| self.follow(&suspects?))
    }

    /// The strings that have to be followed, or as an `Err` the decision, if that needs none to be.
    fn sift(&self, tool: &ToolDefinition, arguments: &Value) -> Result<Option<Suspects>, Decision> {
        if tool.is_read_only() {
            let rule = || format!("it could read secrets in {OWN_FOLDER}");
            return match self.names_own_folder(arguments) {
                true => Err(Decision::new(Verdict::Ask, rule())),
                false => Ok(None),
            };
        }
        let mut paths = Paths::new();
        self.gather(arguments, Role::Other, &mut paths)?;
        paths.sort_unstable();
        paths.dedup();
        let here = [PathBuf::new()];
        let mut folders = Cow::from(tool.folders().unwrap_or(&here));
        let own = folders.len();
        if tool.has_any_folder() {
            let above = self.files.iter().flat_map(|it| it.path.ancestors().skip(1));
            let above = BTreeSet::from_iter(above).into_iter();
            folders.to_mut().extend(above.map(PathBuf::from));
        }
        if paths.len() <= LOOKUPS_ON_THE_SPOT {
            paths.retain(|(path, _)| self.may_lead_there(path, &folders));
        }
        Ok((!paths.is_empty()).then(|| Suspects {
            paths: Vec::from_iter(paths.into_iter().map(|(path, role)| (path.into(), role))),
            folders: folders.into_owned(),
            own,
            sweeps: hints::sweeps(tool.name()),
        }))
    }

    /// Reads are the common calls, so no path is followed for them.
    fn names_own_folder(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.mentions(text).any(|(_, file)| file.name == OWN_FOLDER),
            Value::Array(items) => items.iter().any(|it| self.names_own_folder(it)),
            Value::Object(members) => members.values().any(|it| self.names_own_folder(it)),
            _ => false,
        }
    }

    /// One lookup for each folder rules out most strings.
    fn may_lead_there(&self, path: &str, folders: &[PathBuf]) -> bool {
        self.names.is_match(path) || paths::may_exist(path, folders)
    }

    fn gather<'a>(
        &self,
        value: &'a Value,
        role: Role,
        paths: &mut Paths<'a>,
    ) -> Result<(), Decision> {
        match value {
            Value::String(text) => self.gather_text(text, role, paths),
            Value::Array(items) => items
                .iter()
                .try_for_each(|item| self.gather(item, role, paths)),
            Value::Object(members) => members.iter().try_for_each(|(key, member)| {
                // Some tools take a table from paths to contents.
                if key.contains(['.', '/', '\\']) {
                    self.gather_text(key, Role::Other, paths)?;
                }
                match member {
                    Value::String(_) | Value::Array(_) => self.gather(member, Role::of(key), paths),
                    _ => self.gather(member, role, paths),
                }
            }),
            _ => Ok(()),
        }
    }

    fn gather_text<'a>(
        &self,
        text: &'a str,
        role: Role,
        paths: &mut Paths<'a>,
    ) -> Result<(), Decision> {
        let has_words = text.contains(char::is_whitespace) || text.len() > paths::MAX_BYTES;
        if role == Role::Prose && (has_words || !self.names.is_match(text)) {
            return Ok(());
        }
        if has_words {
            // A command, a script or a query can change its folder first, so the name is enough.
            if let Some((_, file)) = self.mentions(text).next() {
                return Err(file.decision.clone());
            }
        }
        if has_words && text.contains('*') {
            let words =
                text.split(|letter: char| letter.is_whitespace() || ";|&<>()".contains(letter));
            let patterns = words.filter(|word| word.contains('*') && word.contains('.'));
            paths.extend(
                patterns
                    .filter_map(paths::meant_by)
                    .map(|path| (path, Role::Path)),
            );
        }
        paths.extend(paths::meant_by(text).map(|path| (path, role)));
        Ok(())
    }

    /// Each file whose telling name is in `text`, with the text before it.
    fn mentions<'a>(&'a self, text: &'a str) -> impl Iterator<Item = (&'a str, &'a File)> {
        self.names.find_overlapping_iter(text).filter_map(|found| {
            let (before, after) = (text.get(..found.start())?, text.get(found.end()..)?);
            let is_whole = !before.ends_with(paths::is_name_letter)
                && !after
                    .trim_start_matches('.')
                    .starts_with(paths::is_name_letter);
            // A name such as `token` is also a word.
            let file = &self.files[found.pattern().as_usize()];
            (is_whole && file.name.contains('.')).then_some((before, file))
        })
    }

    fn follow(&self, suspects: &Suspects) -> Option<Decision> {
        let folders = Vec::from_iter(suspects.folders.iter().map(|it| paths::resolved(it)));
        let mut paths = suspects
            .paths
            .iter()
            .filter(|(path, _)| self.may_lead_there(path, &folders));
        let file = paths.find_map(|(path, role)| {
            let reach = match role {
                _ if suspects.sweeps => Reach::Tree,
                Role::Path => Reach::Folder,
                Role::Prose | Role::Other => Reach::File,
            };
            let mut named = self.mentions(path).chain(self.globbed(path, reach));
            let named = named.find(|(folder, file)| !paths::is_elsewhere(folder, &file.path));
            let reached = || {
                let mut targets = folders
                    .iter()
                    .flat_map(|it| paths::readings(&it.join(path)));
                targets.find_map(|target| self.reached_by(&target, &folders[..suspects.own], reach))
            };
            named.map(|(_, file)| file).or_else(reached)
        });
        file.map(|file| file.decision.clone())
    }

    /// Each file that the last part of `path` matches as a pattern, with the text before that part.
    fn globbed<'a>(
        &'a self,
        path: &'a str,
        reach: Reach,
    ) -> impl Iterator<Item = (&'a str, &'a File)> {
        let (before, last) = path.split_at(path.rfind(['/', '\\']).map_or(0, |at| at + 1));
        let is_pattern = last.contains('*')
            && (reach == Reach::Tree
                || reach == Reach::Folder && last.contains(char::is_alphanumeric));
        let pattern = is_pattern.then(|| WildMatch::new(last));
        let fits = move |file: &&File| pattern.as_ref().is_some_and(|it| it.matches(&file.name));
        self.files
            .iter()
            .filter(fits)
            .map(move |file| (before, file))
    }

    /// Most tools that name the folder they work in, or one further up, only say where to work.
    fn reached_by(&self, target: &Path, folders: &[PathBuf], reach: Reach) -> Option<&File> {
        let is_workplace = folders.iter().any(|folder| folder.starts_with(target));
        let identity = paths::identity(target);
        self.files.iter().find(|file| {
            target.starts_with(&file.path)
                || reach == Reach::Tree && file.path.starts_with(target)
                || reach == Reach::Folder && !is_workplace && file.path.parent() == Some(target)
                || identity.is_some() && identity == paths::identity(&file.path)
        })
    }
}
