//! Strings with references, in one form whichever client wrote them.

use std::collections::HashMap;
use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};

use heck::ToShoutySnakeCase;
use toolrack_core::Secret;
use toolrack_core::text::{MAX_BYTES, with_home};

use super::file::{Problem, read_named};
use super::hiding::holds_secret;
use super::location::Location;

const HOME: &str = if cfg!(windows) { "USERPROFILE" } else { "HOME" };
/// For references in the fallbacks of references.
const MAX_DEPTH: usize = 8;

/// A kind of reference that a client fills in.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reference {
    /// `${NAME}` and `${NAME:-fallback}`
    Braced,
    /// `$NAME`
    Bare,
    /// `$NAME` where it can hardly be anything else: in capitals, as a whole value, a token or the
    /// start of a path.
    Capitals,
    /// `${env:NAME}`
    Env,
    /// `${file:PATH}`
    File,
    /// `{env:NAME}` and `{file:PATH}`
    Unmarked,
    /// `${input:ID}`, `${userHome}` and the editor's other variables
    Editor,
    /// `${/}` and `${pathSeparator}`
    Separator,
    /// A leading `~`
    Home,
    /// A name for [`Location::project`]
    Project(&'static str),
    /// A name for [`Location::root`]
    Root(&'static str),
}

#[derive(Clone)]
pub(super) struct Template {
    pub(super) offset: usize,
    parts: Vec<Part>,
    expands_home: bool,
}

#[derive(Clone)]
enum Part {
    Literal(String),
    Variable {
        name: String,
        fallback: Option<Template>,
        /// The editor would have prompted for it.
        is_input: bool,
    },
    Folder(PathBuf),
    File(PathBuf),
}

/// What the references of one file mean.
#[derive(Clone, Copy)]
pub(super) struct Notation<'a> {
    pub(super) references: &'a [Reference],
    pub(super) location: &'a Location,
    pub(super) input_defaults: &'a HashMap<String, String>,
}

/// A part, and the length of its text.
type Found = Result<Option<(Part, usize)>, &'static str>;

impl Notation<'_> {
    pub(super) fn parse(&self, offset: usize, text: &str) -> Result<Template, Problem> {
        let template = self.nested(text, 0).map_err(|it| Problem::at(offset, it))?;
        Ok(Template {
            offset,
            expands_home: self.has(Reference::Home),
            ..template
        })
    }

    fn has(&self, reference: Reference) -> bool {
        self.references.contains(&reference)
    }

    fn nested(&self, text: &str, depth: usize) -> Result<Template, &'static str> {
        let (mut template, mut rest) = (Template::literal(0, ""), text);
        while let Some(start) = rest.find(['$', '{']) {
            template.push(Part::Literal(rest[..start].to_owned()));
            rest = &rest[start..];
            let found = self.reference(rest, text, depth)?;
            let (part, length) = found.unwrap_or_else(|| (Part::Literal(rest[..1].to_owned()), 1));
            template.push(part);
            rest = &rest[length..];
        }
        template.push(Part::Literal(rest.to_owned()));
        Ok(template)
    }

    /// The reference that `rest`, a tail of `whole`, starts with.
    fn reference(&self, rest: &str, whole: &str, depth: usize) -> Found {
        let has_braces = self.has(Reference::Braced) || self.has(Reference::Env);
        let opener = match rest.as_bytes() {
            [b'$', b'$', b'{', ..] if has_braces => {
                return Ok(Some((Part::Literal("${".into()), 3)));
            }
            [b'$', b'{', ..] if has_braces => 2,
            [b'$', ..] => return Ok(self.bare_variable(&rest[1..], whole)),
            _ if !self.has(Reference::Unmarked) => return Ok(None),
            _ if rest.starts_with("{env:") || rest.starts_with("{file:") => 1,
            _ => return Ok(None),
        };
        let Some(inside) = inside(&rest[opener..], depth)? else {
            return Ok(None);
        };
        let part = self.braced(inside, opener == 1, depth)?;
        Ok(part.map(|part| (part, opener + inside.len() + 1)))
    }

    fn bare_variable(&self, after: &str, whole: &str) -> Option<(Part, usize)> {
        let name = after.split(|c| !is_name_letter(c)).next()?;
        let stands_alone = whole.strip_prefix("Bearer ").unwrap_or(whole).len() == after.len() + 1
            && matches!(after[name.len()..].chars().next(), None | Some('/'))
            && !name.contains(char::is_lowercase);
        let counts = self.has(Reference::Bare) || self.has(Reference::Capitals) && stands_alone;
        // Inside other text, such as a script or a password, one that is unset stays as it is.
        let fallback = (!stands_alone).then(|| Template::literal(0, &format!("${name}")));
        (counts && is_name(name)).then(|| (variable(name, fallback), name.len() + 1))
    }

    fn braced(
        &self,
        inside: &str,
        is_unmarked: bool,
        depth: usize,
    ) -> Result<Option<Part>, &'static str> {
        let (name, fallback) = match inside.split_once(":-") {
            Some((name, fallback)) => (name, Some(fallback)),
            None => (inside, None),
        };
        if name.contains('{') {
            return Err("only a fallback can hold another reference");
        }
        if let Some(part) = self.folder(name).map(Ok).or_else(|| self.of_editor(name)) {
            return part.map(Some);
        }
        let name = match name.split_once(':') {
            Some(("file", path)) if is_unmarked || self.has(Reference::File) => {
                let path = self.location.folder.join(&*with_home(path));
                return Ok(Some(Part::File(path)));
            }
            Some(("env", name)) if is_unmarked || self.has(Reference::Env) => name,
            None if self.has(Reference::Braced) => name,
            _ => return Ok(None),
        };
        let fallback = fallback
            .map(|text| self.nested(text, depth + 1))
            .transpose()?;
        Ok(is_name(name).then(|| variable(name, fallback)))
    }

    fn folder(&self, name: &str) -> Option<Part> {
        self.references
            .iter()
            .find_map(|reference| match *reference {
                Reference::Project(it) if it == name => {
                    Some(Part::Folder(self.location.project.clone()))
                }
                Reference::Root(it) if it == name => Some(Part::Folder(self.location.root.clone())),
                Reference::Separator | Reference::Editor
                    if matches!(name, "/" | "pathSeparator") =>
                {
                    Some(Part::Literal(MAIN_SEPARATOR_STR.to_owned()))
                }
                _ => None,
            })
    }

    fn of_editor(&self, name: &str) -> Option<Result<Part, &'static str>> {
        Some(Ok(match (name, name.split_once(':')) {
            _ if !self.has(Reference::Editor) => return None,
            ("userHome", _) => variable(HOME, None),
            ("workspaceFolderBasename", _) => {
                let name = self.location.project.file_name().unwrap_or_default();
                Part::Literal(name.display().to_string())
            }
            (_, Some(("input", id))) => Part::Variable {
                name: input_variable(id),
                fallback: self
                    .input_defaults
                    .get(id)
                    .map(|it| Template::literal(0, it)),
                is_input: true,
            },
            (_, Some(("command" | "config" | "workspaceFolder", _))) => {
                return Some(Err(
                    "only the editor can fill in this reference; use `${env:NAME}`",
                ));
            }
            _ => return None,
        }))
    }
}

/// What `body` has before the `}` that ends its reference. A `{` that starts no other means text.
fn inside(body: &str, depth: usize) -> Result<Option<&str>, &'static str> {
    let mut open = 0;
    for (at, brace) in body.match_indices(['{', '}']) {
        match brace {
            "}" if open == 0 => return Ok(Some(&body[..at])),
            "}" => open -= 1,
            _ if !body[..at].ends_with('$') => return Ok(None),
            _ if depth + open < MAX_DEPTH => open += 1,
            _ => return Err("references are nested too deeply"),
        }
    }
    match body.contains("${") {
        true => Err("a reference that holds another has no closing `}`"),
        false => Ok(None),
    }
}

/// The variable that stands for an editor's `${input:ID}`.
pub fn input_variable(id: &str) -> String {
    format!("INPUT_{}", crate::clean_name(id).to_shouty_snake_case())
}

fn variable(name: &str, fallback: Option<Template>) -> Part {
    Part::Variable {
        name: name.to_owned(),
        fallback,
        is_input: false,
    }
}

fn is_name_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

pub(super) fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit()) && name.chars().all(is_name_letter)
}

impl Template {
    pub(super) fn literal(offset: usize, text: &str) -> Self {
        Self {
            offset,
            parts: vec![Part::Literal(text.to_owned())],
            expands_home: false,
        }
    }

    pub(super) fn variable(offset: usize, name: &str, fallback: Option<Self>) -> Self {
        let mut template = Self::literal(offset, "");
        template.push(variable(name, fallback));
        template
    }

    pub(super) fn then(mut self, more: Self) -> Self {
        more.parts.into_iter().for_each(|part| self.push(part));
        self
    }

    fn push(&mut self, part: Part) {
        match (self.parts.last_mut(), part) {
            (Some(Part::Literal(text)), Part::Literal(more)) => *text += &more,
            (_, part) => self.parts.push(part),
        }
    }

    /// The text, if it has no references.
    pub(super) fn as_literal(&self) -> Option<&str> {
        match self.parts.as_slice() {
            [Part::Literal(text)] => Some(text),
            _ => None,
        }
    }

    pub(super) fn files(&self) -> Vec<PathBuf> {
        let files = self.parts.iter().flat_map(|part| match part {
            Part::File(path) => vec![path.clone()],
            Part::Variable {
                fallback: Some(fallback),
                ..
            } => fallback.files(),
            _ => Vec::new(),
        });
        files.collect()
    }

    pub(super) fn variables(&self) -> Vec<String> {
        let names = self.parts.iter().map(|part| match part {
            Part::Variable { name, fallback, .. } => {
                let inner = fallback.iter().flat_map(Self::variables);
                inner.chain([name.clone()]).collect()
            }
            _ => Vec::new(),
        });
        names.flatten().collect()
    }

    /// Those that have no fallback.
    pub(super) fn needed_variables(&self) -> Vec<String> {
        let names = self.parts.iter().filter_map(|part| match part {
            Part::Variable { name, fallback, .. } => fallback.is_none().then(|| name.clone()),
            _ => None,
        });
        names.collect()
    }

    /// Has a path in `project` or the home folder start at a reference, also after a `--flag=`.
    pub(super) fn make_portable(&mut self, project: &Path) {
        let Some(Part::Literal(text)) = self.parts.first().cloned() else {
            return;
        };
        let start = text.find('=').filter(|_| text.starts_with('-'));
        let (flag, path) = text.split_at(start.map_or(0, |at| at + 1));
        let below = |folder: &Path| {
            let rest = path.strip_prefix(folder.to_str().filter(|it| it.len() > 1)?)?;
            (rest.is_empty() || rest.starts_with(std::path::is_separator)).then_some(rest)
        };
        let in_project = below(project).map(|rest| (Part::Folder(project.to_owned()), rest));
        let at_home = || Some((variable(HOME, None), below(&std::env::home_dir()?)?));
        if let Some((folder, rest)) = in_project.or_else(at_home) {
            let parts = [
                Part::Literal(flag.into()),
                folder,
                Part::Literal(rest.into()),
            ];
            self.parts.splice(..1, parts);
        }
    }

    /// Replaces each text that seems to hold a secret by the file that `keep` gives for it. `name`
    /// is that of its variable, header or flag. A fallback cannot refer to a file, so it is
    /// dropped, and given with the name of its variable.
    pub(super) fn move_secrets(
        &mut self,
        name: &str,
        mut keep: impl FnMut(&str) -> PathBuf,
    ) -> Vec<(String, Secret)> {
        let (is_whole, mut dropped) = (self.parts.len() == 1, Vec::new());
        for part in std::mem::take(&mut self.parts) {
            match part {
                Part::Literal(text) if holds_secret(name, &text, is_whole) => {
                    let flag = text.find('=').filter(|_| text.starts_with('-'));
                    let (flag, rest) = text.split_at(flag.map_or(0, |at| at + 1));
                    // A file is read without the spaces at its end.
                    let (secret, end) = rest.split_at(rest.trim_ascii_end().len());
                    let parts = [Part::Literal(flag.into()), Part::File(keep(secret))];
                    self.parts
                        .extend(parts.into_iter().chain([Part::Literal(end.into())]));
                }
                Part::Variable {
                    name: own,
                    mut fallback,
                    is_input,
                } => {
                    let secret = fallback.take_if(|it| {
                        let text = it.as_literal().unwrap_or_default();
                        holds_secret(name, text, true) || holds_secret(&own, text, true)
                    });
                    let secret = secret.as_ref().and_then(Self::as_literal);
                    dropped.extend(secret.map(|it| (own.clone(), it.into())));
                    self.parts.push(Part::Variable {
                        name: own,
                        fallback,
                        is_input,
                    });
                }
                other => self.parts.push(other),
            }
        }
        dropped
    }

    /// As a `toolrack.toml` in the folder `base` writes it, or any if there is no `base`. It cannot
    /// write a `$` before a reference, or a `}` or `${` as text inside one.
    pub(super) fn normalised(&self, base: Option<&Path>) -> Option<String> {
        self.written(base, false)
    }

    fn written(&self, base: Option<&Path>, is_inside: bool) -> Option<String> {
        let inner = |text: String| (!text.contains('}') && !text.contains("${")).then_some(text);
        let relative = |path: &Path| Some(Path::new(".").join(path.strip_prefix(base?).ok()?));
        let shown = |path: &Path| path.components().collect::<PathBuf>().display().to_string();
        let text = |text: String| match is_inside {
            true => inner(text),
            false => Some(text.replace("${", "$${")),
        };
        let mut written = String::new();
        for part in &self.parts {
            let piece = match part {
                Part::Literal(literal) => text(literal.clone())?,
                Part::Variable { name, fallback, .. } => match fallback {
                    Some(fallback) => format!("${{{name}:-{}}}", fallback.written(base, true)?),
                    None => format!("${{{name}}}"),
                },
                Part::Folder(path) => match relative(path) {
                    Some(path) => format!("${{path:{}}}", inner(shown(&path))?),
                    None => text(shown(path))?,
                },
                Part::File(_) if is_inside => return None,
                Part::File(path) => {
                    let path = relative(path).unwrap_or_else(|| path.clone());
                    format!("${{file:{}}}", inner(shown(&path))?)
                }
            };
            if written.ends_with('$') && piece.starts_with("${") {
                return None;
            }
            written += &piece;
        }
        Some(written)
    }
}

/// Fills in references. What one gives is never searched for more.
pub(super) struct Expander<'a> {
    lookup: &'a dyn Fn(&str) -> Option<String>,
    /// What references gave, since any may be a secret.
    pub(super) given: Vec<Secret>,
    bytes: usize,
}

impl<'a> Expander<'a> {
    pub(super) fn new(lookup: &'a dyn Fn(&str) -> Option<String>) -> Self {
        let (given, bytes) = (Vec::new(), 0);
        Self {
            lookup,
            given,
            bytes,
        }
    }

    pub(super) fn text(&mut self, template: &Template) -> Result<String, Problem> {
        match self.joined(template) {
            Ok(text) if template.expands_home => Ok(with_home(&text).into_owned()),
            joined => joined.map_err(|cause| Problem::at(template.offset, cause)),
        }
    }

    fn joined(&mut self, template: &Template) -> Result<String, String> {
        let mut text = String::new();
        for part in &template.parts {
            let value = self.part(part)?;
            self.bytes += value.len();
            if self.bytes > MAX_BYTES {
                return Err("the values grow past 16 MiB".to_owned());
            }
            text += &value;
        }
        Ok(text)
    }

    fn part(&mut self, part: &Part) -> Result<String, String> {
        let value = match part {
            Part::Literal(text) => return Ok(text.clone()),
            Part::Folder(path) => return Ok(path.display().to_string()),
            Part::Variable {
                name,
                fallback,
                is_input,
            } => match ((self.lookup)(name), fallback) {
                (Some(home), _) if name == HOME => return Ok(home),
                (Some(value), _) if !value.is_empty() || fallback.is_none() => value,
                (_, Some(fallback)) => return self.joined(fallback),
                _ if *is_input => {
                    return Err(format!(
                        "nobody can be prompted for this input; set the variable `{name}`"
                    ));
                }
                _ => return Err(format!("the variable `{name}` is not set")),
            },
            Part::File(path) => read_named(path)?.trim_ascii_end().to_owned(),
        };
        self.given.push(value.as_str().into());
        Ok(value)
    }
}
