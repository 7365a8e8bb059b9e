//! One imported server, and how it becomes a [`Server`].

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use toolrack_core::{Error, Result, Secret};

use super::access::Access;
use super::file::{File, Problem, read_named};
use super::location::{Location, is_same};
use super::login::Login;
use super::sandbox::Confinement;
use super::template::{Expander, Template};
use super::{env_variables, print};
use crate::filter::{Effect, Restriction};
use crate::{Server, Transport};

/// A server in another client's list, with its references not yet expanded.
#[derive(Clone)]
pub struct Entry {
    pub(super) file: Arc<File>,
    pub(super) location: Arc<Location>,
    pub(super) offset: usize,
    pub(super) key: String,
    pub(super) name: String,
    pub(super) recipe: Result<Recipe>,
    pub(super) access: Access,
    /// It names no server, and so can only be about one in another file.
    pub(super) only_restricts: bool,
}

#[derive(Clone)]
pub(super) struct Recipe {
    pub(super) target: Target,
    pub(super) startup_timeout: Option<Duration>,
    pub(super) timeout: Option<Duration>,
}

#[derive(Clone)]
pub(super) enum Target {
    Program(Box<Program>),
    Remote(Remote),
}

#[derive(Clone)]
pub(super) struct Program {
    pub(super) command: Template,
    pub(super) args: Vec<Template>,
    /// `command` taken as a whole command line, if it can be one. It is split before it is
    /// expanded, so that a value with a space stays one word.
    pub(super) words: Vec<Template>,
    pub(super) env: Vec<(String, Template)>,
    pub(super) env_file: Option<Template>,
    pub(super) pass_env: Vec<String>,
    pub(super) inherit_env: bool,
    pub(super) cwd: Option<Template>,
    pub(super) sandbox: Option<Confinement>,
}

#[derive(Clone)]
pub(super) struct Remote {
    pub(super) url: Template,
    pub(super) legacy_sse: bool,
    pub(super) headers: Vec<(String, Template)>,
    pub(super) login: Login,
}

impl Entry {
    /// The [cleaned](crate::clean_name) name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name as its file writes it.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The names of the variables that it refers to or hands on.
    pub fn variables(&self) -> Vec<String> {
        let mut names = self.references(Template::variables);
        if let Ok(Target::Program(program)) = self.recipe.as_ref().map(|it| &it.target) {
            names.extend_from_slice(&program.pass_env);
        }
        names
    }

    /// Whether it hands on the whole environment.
    pub fn inherits_env(&self) -> bool {
        let target = self.recipe.as_ref().map(|it| &it.target);
        matches!(target, Ok(Target::Program(program)) if program.inherit_env)
    }

    /// The files that it takes variables or values from, with variables taken from `lookup`.
    pub fn files_with(&self, lookup: impl Fn(&str) -> Option<String>) -> Vec<PathBuf> {
        let mut files = self.references(Template::files);
        if let Ok(Target::Program(program)) = self.recipe.as_ref().map(|it| &it.target) {
            let paths = program
                .env_file
                .iter()
                .flat_map(|it| Expander::new(&lookup).text(it));
            files.extend(paths.map(|path| self.location.project.join(path)));
        }
        files
    }

    pub(super) fn references<T>(&self, find: fn(&Template) -> Vec<T>) -> Vec<T> {
        let mut recipe = self.recipe.clone();
        let settings = recipe.iter_mut().flat_map(|it| it.target.settings());
        settings.flat_map(|(_, _, value)| find(value)).collect()
    }

    /// The texts in it that seem to be secrets, or to hold one.
    pub fn secrets(&self) -> Vec<Secret> {
        let (mut recipe, mut secrets) = (self.recipe.clone(), Vec::new());
        for (_, name, value) in recipe.iter_mut().flat_map(|it| it.target.settings()) {
            let dropped = value.move_secrets(&name, |secret| {
                secrets.push(secret.into());
                PathBuf::new()
            });
            secrets.extend(dropped.into_iter().map(|it| it.1));
        }
        secrets
    }

    /// Its `file:line:column`.
    pub fn place(&self) -> String {
        self.file.place(self.offset)
    }

    /// The transport that is tried first, unless the entry has a [problem](Self::problem).
    pub fn transport(&self) -> Option<Transport> {
        Some(match &self.recipe.as_ref().ok()?.target {
            Target::Program(_) => Transport::Stdio,
            Target::Remote(remote) if remote.legacy_sse => Transport::Sse,
            Target::Remote(_) => Transport::Http,
        })
    }

    /// What is wrong with it, as far as that shows without expanding anything.
    pub fn problem(&self) -> Option<Error> {
        self.recipe.as_ref().err().cloned()
    }

    /// The settings, such as `env.API_KEY`, that seem to spell out a secret.
    pub fn literal_secrets(&self) -> Vec<String> {
        let secrets = self
            .recipe
            .iter()
            .flat_map(|recipe| print::literal_secrets(&recipe.target));
        secrets.map(|(setting, _)| setting).collect()
    }

    /// Takes in `other` if it is the same server from another file, so that the restrictions of both
    /// hold. If either has a [problem](Self::problem), that one stands.
    pub fn merge(&mut self, other: &Self) -> bool {
        match (&self.recipe, &other.recipe) {
            _ if other.only_restricts => self.access.narrow_to(other.access.clone()),
            _ if self.only_restricts => {
                let earlier = std::mem::replace(self, other.clone());
                self.access.narrow_to(earlier.access);
            }
            (Err(_), _) => {}
            (_, Err(_)) => self.clone_from(other),
            _ if let both = self.with_sandbox_of(other)
                && let Some(target) = print::target(&both)
                && Some(target) == print::target(&other.with_sandbox_of(self)) =>
            {
                *self = both;
                self.access.narrow_to(other.access.clone());
                if self.login().is_empty() {
                    self.take_login_of(other);
                }
            }
            _ => return false,
        }
        true
    }

    /// Whether it is `toolrack serve` on the file `config`, which must not start itself.
    pub fn serves(&self, config: &Path) -> bool {
        let Ok(Target::Program(program)) = self.recipe.as_ref().map(|it| &it.target) else {
            return false;
        };
        let expand = &mut Expander::new(&|name| std::env::var(name).ok());
        let served = program.served_config(&self.location.project, expand);
        served.is_some_and(|served| is_same(&served, config))
    }

    /// The server, with references filled in from the environment. It is not
    /// [required](Server::required). This reads the files that the entry names, and so may block.
    pub fn server(&self) -> Result<Server> {
        self.server_with(|name| std::env::var(name).ok())
    }

    /// As [`server`](Self::server), with variables taken from `lookup`.
    pub fn server_with(&self, lookup: impl Fn(&str) -> Option<String>) -> Result<Server> {
        let recipe = self.recipe.as_ref().map_err(Error::clone)?;
        let server = self
            .build(recipe, Expander::new(&lookup))
            .map_err(|problem| self.error(&problem))?;
        // Left to the runtime's start, a bad URL or header would stop every server.
        server
            .clone()
            .check()
            .map_err(|error| error.context(self.place()))?;
        Ok(server)
    }

    /// Its settings for a browser log-in, under the keys that `login` has in `toolrack.toml`, with
    /// variables taken from `lookup`.
    pub fn login_with(
        &self,
        lookup: impl Fn(&str) -> Option<String>,
    ) -> Result<Vec<(&'static str, Secret)>> {
        let mut expand = Expander::new(&lookup);
        let settings = self.login().iter();
        let settings = settings.map(|(key, value)| Ok((*key, expand.text(value)?.into())));
        let settings: Result<_, Problem> = settings.collect();
        settings.map_err(|problem| self.error(&problem))
    }

    pub(super) fn login(&self) -> &[(&'static str, Template)] {
        match self.recipe.as_ref().map(|it| &it.target) {
            Ok(Target::Remote(remote)) => &remote.login,
            _ => &[],
        }
    }

    /// This entry, in the sandbox of `other` if it has none of its own.
    fn with_sandbox_of(&self, other: &Self) -> Self {
        let mut entry = self.clone();
        if let Ok(Target::Program(own)) = entry.recipe.as_mut().map(|it| &mut it.target)
            && let Ok(Target::Program(theirs)) = other.recipe.as_ref().map(|it| &it.target)
            && own.sandbox.is_none()
        {
            own.sandbox.clone_from(&theirs.sandbox);
            // Their places are in the other file.
            let paths = own.sandbox.iter_mut().flat_map(Confinement::paths_mut);
            paths.for_each(|it| it.offset = self.offset);
        }
        entry
    }

    fn take_login_of(&mut self, other: &Self) {
        if let Ok(Target::Remote(remote)) = self.recipe.as_mut().map(|it| &mut it.target) {
            remote.login = other.login().to_vec();
            // Its places are in the other file.
            for (_, value) in &mut remote.login {
                value.offset = self.offset;
            }
        }
    }

    fn build(&self, recipe: &Recipe, mut expand: Expander<'_>) -> Result<Server, Problem> {
        let mut server = match &recipe.target {
            Target::Program(program) => {
                program.server(&self.name, &self.location.project, &mut expand)?
            }
            Target::Remote(remote) => remote.server(&self.name, &mut expand)?,
        };
        let Access {
            listed,
            unasked,
            is_tools_only,
        } = &self.access;
        if *is_tools_only {
            server = server.offer([crate::Offer::Tools]);
        }
        if let Some(tools) = &listed.only {
            server = server.include(tools);
        }
        if let Some(tools) = &unasked.only {
            server = server.ask_except(tools);
        }
        for (tools, effect) in [(listed, Effect::Exclude), (unasked, Effect::Ask)] {
            let restrictions = tools
                .except
                .iter()
                .map(|it| Restriction::imported(it, effect));
            server.filter.restrictions.extend(restrictions);
        }
        server.filter.is_imported = true;
        if let Some(limit) = recipe.startup_timeout {
            server = server.startup_timeout(limit);
        }
        if let Some(limit) = recipe.timeout {
            let overall = limit.max(server.common.max_duration);
            server = server.timeout(limit).max_duration(overall);
        }
        // A server that fails often repeats its arguments on stderr, which our errors quote.
        let spelled_out = print::literal_secrets(&recipe.target).into_iter();
        let secrets = expand
            .given
            .into_iter()
            .chain(spelled_out.map(|(_, value)| value.into()));
        Ok(secrets.fold(server, Server::redact).required(false))
    }

    pub(super) fn error(&self, problem: &Problem) -> Error {
        self.file.error(&problem.clone().of_server(&self.name))
    }
}

impl Target {
    /// Each value, with the setting that it is, and the name or flag that says what it is for.
    pub(super) fn settings(&mut self) -> Vec<(String, String, &mut Template)> {
        let unnamed = |setting: &str, value| (setting.to_owned(), String::new(), value);
        let mut all = Vec::new();
        let (table, pairs) = match self {
            Self::Program(program) => {
                all.push(unnamed("command", &mut program.command));
                let words = program
                    .args
                    .iter()
                    .map(|it| it.as_literal().unwrap_or_default());
                let flags = Vec::from_iter(print::with_flags(words).map(|it| it.0.to_owned()));
                let args = program.args.iter_mut().zip(flags).enumerate();
                all.extend(args.map(|(place, (arg, flag))| (format!("args.{place}"), flag, arg)));
                all.extend(program.cwd.iter_mut().map(|it| unnamed("cwd", it)));
                all.extend(
                    program
                        .env_file
                        .iter_mut()
                        .map(|it| unnamed("env_file", it)),
                );
                let granted = program.sandbox.iter_mut().flat_map(Confinement::paths_mut);
                all.extend(granted.map(|it| unnamed("sandbox", it)));
                ("env", &mut program.env)
            }
            Self::Remote(remote) => {
                all.push(unnamed("url", &mut remote.url));
                let login = remote.login.iter_mut();
                all.extend(login.map(|(key, it)| (format!("login.{key}"), key.to_string(), it)));
                ("headers", &mut remote.headers)
            }
        };
        let pairs = pairs.iter_mut();
        all.extend(pairs.map(|(name, it)| (format!("{table}.{name}"), name.clone(), it)));
        all
    }
}

impl Program {
    fn server(
        &self,
        name: &str,
        project: &Path,
        expand: &mut Expander<'_>,
    ) -> Result<Server, Problem> {
        let (command, args) = self.command_and_args(project, expand);
        let (command, folder) = (expand.text(command)?, self.folder(project, expand)?);
        let mut server = Server::stdio(name, command)
            .cwd(&folder)
            .inherit_env(self.inherit_env);
        for arg in args {
            server = server.arg(expand.text(arg)?);
        }
        for (key, value) in self.env_from_file(project, expand)? {
            server = server.env(key, value);
        }
        for (key, value) in &self.env {
            server = server.env(key, expand.text(value)?);
        }
        if let Some(sandbox) = &self.sandbox {
            server = server.sandbox(sandbox.build(&folder, expand)?);
        }
        Ok(self.pass_env.iter().fold(server, Server::pass_env))
    }

    /// `command` is a program if there is one of that name, and otherwise a command line.
    pub(super) fn command_and_args(
        &self,
        project: &Path,
        expand: &mut Expander<'_>,
    ) -> (&Template, &[Template]) {
        match self.words.split_first() {
            Some((program, rest)) if !self.names_a_program(project, expand).unwrap_or(false) => {
                (program, if rest.is_empty() { &self.args } else { rest })
            }
            _ => (&self.command, &self.args),
        }
    }

    fn names_a_program(&self, project: &Path, expand: &mut Expander<'_>) -> Result<bool, Problem> {
        let (command, folder) = (expand.text(&self.command)?, self.folder(project, expand)?);
        let path = match self.env.iter().find(|(name, _)| name == "PATH") {
            Some((_, path)) => Some(expand.text(path)?.into()),
            None => std::env::var_os("PATH"),
        };
        Ok(folder.join(&command).is_file() || which::which_in(command, path, folder).is_ok())
    }

    fn folder(&self, project: &Path, expand: &mut Expander<'_>) -> Result<PathBuf, Problem> {
        match &self.cwd {
            Some(cwd) => Ok(project.join(expand.text(cwd)?)),
            None => Ok(project.to_owned()),
        }
    }

    fn env_from_file(
        &self,
        project: &Path,
        expand: &mut Expander<'_>,
    ) -> Result<Vec<(String, String)>, Problem> {
        let Some(path) = &self.env_file else {
            return Ok(Vec::new());
        };
        let text = read_named(&project.join(expand.text(path)?));
        text.map(|text| env_variables(&text))
            .map_err(|cause| Problem::at(path.offset, format!("`envFile`: {cause}")))
    }

    /// The config that it serves, if it is `toolrack serve`.
    fn served_config(&self, project: &Path, expand: &mut Expander<'_>) -> Option<PathBuf> {
        let (command, args) = self.command_and_args(project, expand);
        if Path::new(&expand.text(command).ok()?).file_stem()? != "toolrack" {
            return None;
        }
        let mut args = args.iter().map(|arg| expand.text(arg).unwrap_or_default());
        let (mut config, mut serves) = ("toolrack.toml".to_owned(), false);
        while let Some(arg) = args.next() {
            match arg.strip_prefix("--config").or(arg.strip_prefix("-c")) {
                Some("") => config = args.next()?,
                Some(joined) => config = joined.trim_start_matches('=').to_owned(),
                None if arg == "--" || arg.starts_with("--url") => return None,
                None => serves |= arg == "serve",
            }
        }
        Some(self.folder(project, expand).ok()?.join(config)).filter(|_| serves)
    }
}

impl Remote {
    fn server(&self, name: &str, expand: &mut Expander<'_>) -> Result<Server, Problem> {
        let url = expand.text(&self.url)?;
        let mut server = if self.legacy_sse {
            Server::sse(name, url)
        } else {
            Server::http(name, url)
        };
        for (key, value) in &self.headers {
            let text = expand.text(value)?;
            if !text.is_empty() || value.as_literal().is_some() {
                server = server.header(key, text);
            }
        }
        Ok(server)
    }
}

/// Leaves out every value.
impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry")
            .field("name", &self.name)
            .field("transport", &self.transport())
            .finish_non_exhaustive()
    }
}
