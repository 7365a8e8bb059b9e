//! Several lists as the servers of one `toolrack.toml` that can be committed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use toolrack_core::Secret;

use super::entry::Target;
use super::hiding::outline;
use super::location::is_same;
use super::template::{Expander, Template};
use super::{Entry, ServerList, print};
use crate::clean_name;

/// The servers of several lists, for a new `toolrack.toml`: equal ones merged, paths inside the
/// project relative, and each secret that they spell out replaced by a reference to a file.
///
/// Nothing is written or started.
#[derive(Debug)]
pub struct Draft {
    config: PathBuf,
    entries: Vec<Entry>,
    left_out: Vec<String>,
    secrets: Vec<(PathBuf, Secret)>,
    /// For each of those, the name of its server and what can be shown of it.
    outlines: Vec<(String, Option<String>)>,
}

impl Draft {
    /// `config` is the absolute path of the file to be. Secrets get files in `secrets_folder`, and
    /// none gets a file that holds something else.
    pub fn new(lists: &[ServerList], config: &Path, secrets_folder: &Path) -> Self {
        let mut draft = Self {
            config: config.to_owned(),
            entries: Vec::new(),
            left_out: Vec::new(),
            secrets: Vec::new(),
            outlines: Vec::new(),
        };
        for list in lists {
            let earlier = draft.entries.len();
            for entry in list.entries().iter().filter(|it| !it.serves(config)) {
                match entry.problem() {
                    _ if entry.only_restricts => {}
                    _ if lists.iter().any(|other| other.switches_off(entry)) => {}
                    Some(problem) => draft.left_out.push(problem.to_string()),
                    None => draft.add(entry.clone(), earlier),
                }
            }
            let off = list.disabled().iter();
            draft
                .left_out
                .extend(off.map(|name| format!("server `{name}`, which is switched off")));
        }
        for mut entry in std::mem::take(&mut draft.entries) {
            let name = clean_name(&entry.key);
            let all = lists.iter().flat_map(ServerList::entries);
            for restriction in all.filter(|it| it.only_restricts && it.name == name) {
                entry.merge(restriction);
            }
            let secrets_before = draft.secrets.len();
            draft.move_secrets(&mut entry, secrets_folder);
            match print::settings(&entry, draft.base_of(&entry)) {
                Ok(_) => draft.entries.push(entry),
                Err(problem) => {
                    draft.left_out.push(problem.to_string());
                    draft.secrets.truncate(secrets_before);
                    draft.outlines.truncate(secrets_before);
                }
            }
        }
        draft
    }

    /// Two entries of one list are meant as two servers, so only the `earlier` lists' can take it in.
    fn add(&mut self, mut entry: Entry, earlier: usize) {
        let project = entry.location.project.clone();
        if let Ok(recipe) = &mut entry.recipe {
            if let Target::Program(program) = &mut recipe.target {
                let expand = &mut Expander::new(&|name| std::env::var(name).ok());
                let (command, args) = program.command_and_args(&project, expand);
                (program.command, program.args) = (command.clone(), args.to_vec());
                program.words.clear();
            }
            for (_, _, value) in recipe.target.settings() {
                value.make_portable(&project);
            }
        }
        let (namesakes, others) = self.entries[..earlier]
            .iter_mut()
            .partition::<Vec<_>, _>(|it| it.name == entry.name);
        if namesakes
            .into_iter()
            .chain(others)
            .any(|it| it.merge(&entry))
        {
            return;
        }
        let written = entry.name.clone();
        for number in 2.. {
            if self.entries.iter().all(|it| it.name != entry.name) {
                break;
            }
            entry.name = format!("{written}_{number}");
        }
        self.entries.push(entry);
    }

    fn move_secrets(&mut self, entry: &mut Entry, folder: &Path) {
        let settings = entry.recipe.iter_mut().flat_map(|it| it.target.settings());
        for (setting, name, value) in settings {
            let stem = format!("{}.{}", entry.name, clean_name(&setting));
            let dropped = value.move_secrets(&name, |secret| {
                self.outlines.push((
                    entry.name.clone(),
                    outline(&name, secret).filter(|_| setting.starts_with("args.")),
                ));
                self.file_for(secret, &folder.join(&stem))
            });
            self.left_out.extend(dropped.iter().map(|(variable, _)| {
                let server = &entry.name;
                format!("the fallback of `{variable}` in server `{server}`, which seems to be a secret; set that variable")
            }));
        }
    }

    fn file_for(&mut self, secret: &str, wanted: &Path) -> PathBuf {
        let is_free = |path: &PathBuf| {
            self.secrets.iter().all(|(taken, _)| taken != path)
                && (!path.exists() || std::fs::read(path).is_ok_and(|it| it == secret.as_bytes()))
        };
        let numbered = (2..).map(|number: u64| wanted.with_added_extension(number.to_string()));
        let mut paths = std::iter::once(wanted.to_owned()).chain(numbered);
        let path = paths.find(is_free).unwrap_or_default();
        self.secrets.push((path.clone(), secret.into()));
        path
    }

    /// The folder from which the paths of `entry` can start.
    fn base_of<'a>(&self, entry: &'a Entry) -> Option<&'a Path> {
        let project = entry.location.project.as_path();
        is_same(project, self.config.parent()?).then_some(project)
    }

    /// Its servers, under the names that they get.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Each server or setting that is not among them, and why.
    pub fn left_out(&self) -> &[String] {
        &self.left_out
    }

    /// The files that its servers refer to, each with the text that must be written to it.
    pub fn secrets(&self) -> &[(PathBuf, Secret)] {
        &self.secrets
    }

    /// The variables that its servers cannot do without.
    pub fn needed_variables(&self) -> BTreeSet<String> {
        let names = self
            .entries
            .iter()
            .map(|it| it.references(Template::needed_variables));
        names.flatten().collect()
    }

    /// Its table, for a person to decide whether it may start. An argument that has gone to a file for
    /// a secret in it follows, without that secret.
    pub fn preview(&self, entry: &Entry) -> String {
        let files = self.secrets.iter().zip(&self.outlines);
        let notes = files.filter_map(|((file, _), (server, outline))| {
            let outline = outline.as_ref().filter(|_| *server == entry.name)?;
            Some(format!(
                "# {} holds {outline:?}\n",
                file.file_name()?.display()
            ))
        });
        self.table(entry, None) + &String::from_iter(notes)
    }

    /// The `[servers.NAME]` table of `entry`, one of its own, with no secret in it. With `unasked`,
    /// it is lazy, and those are the only tools that need no approval.
    pub fn table(&self, entry: &Entry, unasked: Option<&[String]>) -> String {
        let (base, mut entry) = (self.base_of(entry), entry.clone());
        let is_open = entry.access.is_open();
        if unasked.is_some() {
            entry.access.unasked.only = None;
        }
        let mut lines = vec![format!("[servers.{}]", entry.name)];
        lines.extend(print::settings(&entry, base).unwrap_or_default());
        if let Some(tools) = unasked {
            // Asking about some of its tools would otherwise hold these back.
            lines.extend(is_open.then(|| r#"offer = ["tools", "prompts", "resources"]"#.into()));
            lines.extend([
                r#"start = "lazy""#.into(),
                print::one_a_line("ask_except", tools),
            ]);
        }
        lines.join("\n") + "\n"
    }
}
