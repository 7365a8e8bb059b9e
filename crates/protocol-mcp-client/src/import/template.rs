//! Strings with references, in one form whichever client wrote them.

use std::collections::HashMap;
use std::path::{MAIN_SEPARATOR_STR, Path};

use heck::ToShoutySnakeCase;
use toolrack_core::Secret;

use super::Dialect;
use super::file::{MAX_BYTES, Problem, read_named};

const HOME: &str = if cfg!(windows) { "USERPROFILE" } else { "HOME" };

#[derive(Clone)]
pub(super) struct Template {
    pub(super) offset: usize,
    parts: Vec<Part>,
}

#[derive(Clone)]
enum Part {
    Literal(String),
    Variable {
        name: String,
        fallback: Option<String>,
        /// The editor would have prompted for it.
        is_input: bool,
    },
    File(String),
}

impl Part {
    fn variable(name: &str, fallback: Option<&str>) -> Self {
        Self::Variable {
            name: name.to_owned(),
            fallback: fallback.map(str::to_owned),
            is_input: false,
        }
    }
}

/// What the references of one file mean.
pub(super) struct Notation<'a> {
    pub(super) dialect: Dialect,
    pub(super) project: &'a Path,
    pub(super) folder: &'a Path,
    pub(super) input_defaults: &'a HashMap<String, String>,
}

impl Notation<'_> {
    pub(super) fn parse(&self, offset: usize, text: &str) -> Result<Template, Problem> {
        let mut template = Template::literal(offset, "");
        let mut rest = text;
        if text == "~" || text.starts_with("~/") || text.starts_with("~\\") {
            template.push(Part::variable(HOME, None));
            rest = &text[1..];
        }
        while let Some(start) = rest.find(['$', '{']) {
            template.push(Part::Literal(rest[..start].to_owned()));
            rest = &rest[start..];
            let reference = self
                .reference(rest, text)
                .map_err(|cause| Problem::at(offset, cause))?;
            let (part, length) =
                reference.unwrap_or_else(|| (Part::Literal(rest[..1].to_owned()), 1));
            template.push(part);
            rest = &rest[length..];
        }
        template.push(Part::Literal(rest.to_owned()));
        Ok(template)
    }

    /// The reference that `rest`, a tail of `whole`, starts with, and its length.
    fn reference(&self, rest: &str, whole: &str) -> Result<Option<(Part, usize)>, &'static str> {
        if rest.starts_with("$${") {
            return Ok(Some((Part::Literal("${".to_owned()), 3)));
        }
        let opener = match rest.as_bytes() {
            [b'$', b'{', ..] => 2,
            [b'$', ..] => return Ok(self.bare_variable(&rest[1..], whole)),
            _ if rest.starts_with("{env:") || rest.starts_with("{file:") => 1,
            _ => return Ok(None),
        };
        let body = &rest[opener..];
        match body.find(['{', '}']).map(|end| body.split_at(end)) {
            Some((inside, after)) if after.starts_with('}') => Ok(self
                .braced(inside)?
                .map(|part| (part, opener + inside.len() + 1))),
            Some((inside, _)) if inside.ends_with('$') => Err("a reference cannot hold another"),
            _ => Ok(None),
        }
    }

    /// `$NAME` is Gemini's. Its files can look like anyone's, so elsewhere it counts where it can
    /// hardly be anything else.
    fn bare_variable(&self, after: &str, whole: &str) -> Option<(Part, usize)> {
        let name = after.split(|c| !is_name_letter(c)).next()?;
        let stands_alone = whole.strip_prefix("Bearer ").unwrap_or(whole).len() == name.len() + 1
            && !name.contains(char::is_lowercase);
        let counts = is_name(name) && (self.dialect == Dialect::Gemini || stands_alone);
        counts.then(|| (Part::variable(name, None), name.len() + 1))
    }

    fn braced(&self, inside: &str) -> Result<Option<Part>, &'static str> {
        let path = |path: &Path| Part::Literal(path.display().to_string());
        Ok(Some(match (inside, inside.split_once(':')) {
            ("userHome", _) => Part::variable(HOME, None),
            ("workspaceFolder" | "workspaceRoot", _) => path(self.project),
            ("workspaceFolderBasename", _) => {
                path(self.project.file_name().unwrap_or_default().as_ref())
            }
            ("pathSeparator" | "/", _) => Part::Literal(MAIN_SEPARATOR_STR.to_owned()),
            (_, Some(("file", file))) if file.starts_with("~/") => Part::File(file.to_owned()),
            (_, Some(("file", file))) => Part::File(self.folder.join(file).display().to_string()),
            (_, Some(("input", id))) => Part::Variable {
                name: format!("INPUT_{}", crate::clean_name(id).to_shouty_snake_case()),
                fallback: self.input_defaults.get(id).cloned(),
                is_input: true,
            },
            (_, Some(("command" | "config" | "workspaceFolder", _))) => {
                return Err("only the editor can fill in this reference; use `${env:NAME}`");
            }
            _ => {
                let variable = inside.strip_prefix("env:").unwrap_or(inside);
                match variable.split_once(":-") {
                    Some((name, fallback)) if is_name(name) => Part::variable(name, Some(fallback)),
                    None if is_name(variable) => Part::variable(variable, None),
                    _ => return Ok(None),
                }
            }
        }))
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
        let parts = vec![Part::Literal(text.to_owned())];
        Self { offset, parts }
    }

    pub(super) fn variable(offset: usize, prefix: &str, name: &str) -> Self {
        let mut template = Self::literal(offset, prefix);
        template.push(Part::variable(name, None));
        template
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

    /// Whether its [normalised](Self::normalised) text means the same. There, a `$` escapes the
    /// reference after it, and a reference ends at its first `}` and holds no other.
    pub(super) fn can_be_normalised(&self) -> bool {
        let mut parts = self.parts.iter().enumerate();
        parts.all(|(index, part)| match part {
            Part::Literal(text) => !text.ends_with('$') || index + 1 == self.parts.len(),
            Part::Variable { fallback: None, .. } => true,
            Part::Variable {
                fallback: Some(inside),
                ..
            }
            | Part::File(inside) => !inside.contains('}') && !inside.contains("${"),
        })
    }

    /// As `toolrack.toml` writes it.
    pub(super) fn normalised(&self) -> String {
        let parts = self.parts.iter().map(|part| match part {
            Part::Literal(text) => text.replace("${", "$${"),
            Part::Variable {
                name,
                fallback: Some(fallback),
                ..
            } => format!("${{{name}:-{fallback}}}"),
            Part::Variable { name, .. } => format!("${{{name}}}"),
            Part::File(path) => format!("${{file:{path}}}"),
        });
        parts.collect()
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
        let mut text = String::new();
        for part in &template.parts {
            let value = self
                .part(part)
                .map_err(|cause| Problem::at(template.offset, cause))?;
            self.bytes += value.len();
            if self.bytes > MAX_BYTES {
                return Err(Problem::at(template.offset, "the values grow past 16 MiB"));
            }
            text += &value;
        }
        Ok(text)
    }

    fn part(&mut self, part: &Part) -> Result<String, String> {
        let value = match part {
            Part::Literal(text) => return Ok(text.clone()),
            Part::Variable {
                name,
                fallback,
                is_input,
            } => match ((self.lookup)(name), fallback) {
                (Some(home), _) if name == HOME => return Ok(home),
                (Some(value), _) if !value.is_empty() || fallback.is_none() => value,
                (_, Some(fallback)) => return Ok(fallback.clone()),
                _ if *is_input => {
                    return Err(format!(
                        "nobody can be prompted for this input; set the variable `{name}`"
                    ));
                }
                _ => return Err(format!("the variable `{name}` is not set")),
            },
            Part::File(path) => {
                let path = match path.strip_prefix("~/") {
                    Some(rest) => Path::new(&self.part(&Part::variable(HOME, None))?).join(rest),
                    None => path.into(),
                };
                read_named(&path)?.trim_ascii_end().to_owned()
            }
        };
        self.given.push(value.as_str().into());
        Ok(value)
    }
}
