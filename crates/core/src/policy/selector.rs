//! Patterns over tool ids.

use std::collections::BTreeSet;
use std::fmt;

use wildmatch::WildMatch;

use super::uri;
use crate::text::{excerpt, suggestion};
use crate::{Error, ErrorKind, Result, RunKind};

const SCOPES: [&str; 6] = ["tool", "plugin", "agent", "task", "core", "prompt"];

/// What comes before a server's name, a `/` and a pattern on URIs.
const RESOURCES: &str = "resource:";

/// What the short form, `SERVER__TOOL`, leaves out.
pub(super) const SERVER_TOOLS: &str = "plugin:mcp_client/";

/// A well-formed selector, such as `files__write_*` or `plugin:mcp_*/read_*`.
///
/// ```
/// let writes = toolrack_core::Selector::parse("files__write_*")?;
/// assert!(writes.matches("plugin:mcp_client/files__write_file"));
/// # Ok::<(), toolrack_core::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Selector {
    /// The long form. The scope is literal, and an id has the one `/` that a plugin selector has,
    /// so a `*` cannot reach past its segment. Only `plugin:*` and a pattern on URIs are meant to.
    pub(super) pattern: String,
    /// Whether it ended in `?`, and so may match nothing.
    pub(super) is_optional: bool,
}

impl Selector {
    /// Reads a selector as [`Permissions`](crate::Permissions) do.
    pub fn parse(text: &str) -> Result<Self> {
        let bare = text.strip_suffix('?').unwrap_or(text);
        let pattern = match bare.contains("__") && !bare.contains([':', '/']) {
            true => format!("{SERVER_TOOLS}{bare}"),
            false => bare.to_owned(),
        };
        if let Some(problem) = problem(&pattern) {
            let message = format!("the selector {:?} is malformed: {problem}", excerpt(text));
            return Err(Error::new(ErrorKind::InvalidPermission, message));
        }
        Ok(Self {
            pattern,
            is_optional: bare.len() < text.len(),
        })
    }

    /// Whether it selects the tool with this [id](crate::ToolId).
    pub fn matches(&self, id: &str) -> bool {
        WildMatch::new(&self.pattern).matches(id)
    }

    /// Whether it ends in `?`, which says that it may match nothing.
    pub fn is_optional(&self) -> bool {
        self.is_optional
    }

    /// The pattern on a tool's name, without the scope.
    pub(super) fn name(&self) -> &str {
        self.pattern.rsplit([':', '/']).next().unwrap_or_default()
    }

    /// The one server that its name starts with.
    pub(super) fn server(&self) -> Option<&str> {
        let (server, _) = match self.pattern.strip_prefix(RESOURCES) {
            Some(path) => path.split_once('/')?,
            None => self.name().split_once("__")?,
        };
        (!server.contains('*')).then_some(server)
    }

    /// A pattern on the servers whose tools it can select.
    pub(super) fn servers_of_tools(&self) -> Option<&str> {
        let name = self.name();
        let servers = name.split_once("__").map_or(name, |(servers, _)| servers);
        (self.kind() == RunKind::Tool && self.is_for_servers()).then_some(servers)
    }

    /// If it selects all the tools of some servers, the selectors for their prompts and resources.
    pub(super) fn rest_of_servers(&self) -> Vec<Self> {
        let is_whole =
            |servers: &&str| self.name() == "*" || self.name().strip_prefix(servers) == Some("__*");
        let servers = self.servers_of_tools().filter(is_whole).into_iter();
        let patterns =
            servers.flat_map(|it| [format!("prompt:{it}__*"), format!("{RESOURCES}{it}/*")]);
        let is_optional = true;
        patterns
            .map(|pattern| Self {
                pattern,
                is_optional,
            })
            .collect()
    }

    /// Its pattern for ids, or for the [likenesses](uri::likenesses) of a resource's.
    pub(super) fn restricting_pattern(&self) -> String {
        match self.is_for_resources() {
            true => uri::plain(&self.pattern).to_lowercase(),
            false => self.pattern.clone(),
        }
    }

    /// The short selector that it would be, if it were meant for `server` and has the wrong scope.
    pub(super) fn as_meant_for(&self, server: &str) -> Option<String> {
        let name = self.name();
        let scope = self.pattern.strip_suffix(name)?;
        let is_plugins = scope.starts_with("plugin:") && !self.is_for_servers();
        if self.server() == Some(server) && (is_plugins || self.is_for_own_tools()) {
            return Some(name.to_owned());
        }
        let lacks_server = self.is_for_own_tools() && self.is_telling();
        (lacks_server || scope == format!("plugin:{server}/")).then(|| format!("{server}__{name}"))
    }

    /// Whether its name is long enough that a likeness to another is no accident.
    fn is_telling(&self) -> bool {
        self.name().replace('*', "").len() > 3
    }

    pub(super) fn is_for_servers(&self) -> bool {
        let scope = self.pattern.strip_suffix(self.name()).unwrap_or_default();
        self.pattern == "plugin:*"
            || scope == "prompt:"
            || self.is_for_resources()
            || WildMatch::new(scope).matches(SERVER_TOOLS)
    }

    /// Which of a set's lists it is for.
    pub(super) fn kind(&self) -> RunKind {
        match self.pattern.split_once(':') {
            Some(("prompt", _)) => RunKind::Prompt,
            Some(("resource", _)) => RunKind::Resource,
            _ => RunKind::Tool,
        }
    }

    pub(super) fn is_for_resources(&self) -> bool {
        self.pattern.starts_with(RESOURCES)
    }

    pub(super) fn is_for_own_tools(&self) -> bool {
        self.pattern.starts_with("tool:")
    }

    /// Whether it is for other agents or for skill tools, which only a run's set has.
    pub(super) fn is_for_runs(&self) -> bool {
        matches!(self.pattern.split_once(':'), Some(("agent" | "core", _)))
    }

    /// The patterns that one slip of the hand would turn into this one.
    pub(super) fn corrections(&self) -> impl Iterator<Item = WildMatch> {
        let text = &self.pattern;
        let start = text
            .find(':')
            .filter(|_| self.is_telling())
            .map_or(text.len(), |colon| colon + 1);
        let at = move |at: usize| {
            let (before, (letter, after)) = (&text[..at], text[at..].split_at(1));
            let (next, rest) = after.split_at(after.len().min(1));
            [
                [before, after].concat(),
                [before, "?", after].concat(),
                [before, "?", letter, after].concat(),
                [before, letter, "?", after].concat(),
                [before, next, letter, rest].concat(),
            ]
        };
        (start..text.len())
            .flat_map(at)
            .map(|pattern| WildMatch::new(&pattern))
    }

    /// Why no tool of any of `servers` could match, if that is so.
    pub(super) fn unknown_server(&self, servers: &BTreeSet<String>) -> Option<String> {
        if let Some(server) = self.server() {
            return (!servers.contains(server) && self.is_for_servers()).then(|| {
                let hint = suggestion(server, servers.iter().map(String::as_str));
                format!("there is no server `{server}`{hint}")
            });
        }
        let name = self.pattern.strip_prefix(SERVER_TOOLS)?;
        let could_match = |server: &String| match name.split_once('*') {
            Some((start, _)) => format!("{server}__").starts_with(start),
            None => false,
        };
        (!name.contains("__") && !servers.iter().any(could_match))
            .then(|| "a server's tool is called `SERVER__TOOL`, with two underscores".to_owned())
    }
}

/// The short form, without any `?`.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let short = self.pattern.strip_prefix(SERVER_TOOLS);
        f.pad(
            short
                .filter(|it| it.contains("__"))
                .unwrap_or(&self.pattern),
        )
    }
}

fn problem(text: &str) -> Option<String> {
    if let Some(path) = text.strip_prefix(RESOURCES) {
        return match path.split_once('/') {
            Some((server, uri))
                if !server.is_empty() && !server.contains(':') && !uri.is_empty() =>
            {
                stray_letter(server)
            }
            _ if path == "*" => None,
            _ => Some("write it as `resource:SERVER/URI` or `resource:*`".to_owned()),
        };
    }
    let Some((scope, path)) = text.split_once(':').filter(|(s, _)| SCOPES.contains(s)) else {
        return Some(
            "write a server's tools as `SERVER__TOOL`, as in `files__read_*` or `*__*`, and start \
             others with `tool:`, `plugin:`, `agent:`, `task:`, `core:`, `prompt:` or `resource:`"
                .to_owned(),
        );
    };
    let (segments, shape) = match (scope, path) {
        ("plugin", "*") => (1, String::new()),
        ("plugin", _) => (2, "`plugin:PLUGIN/NAME` or `plugin:*`".to_owned()),
        _ => (1, format!("`{scope}:NAME`")),
    };
    if path.split('/').count() != segments || path.split('/').any(str::is_empty) {
        return Some(format!("write it as {shape}"));
    }
    stray_letter(path)
}

fn stray_letter(path: &str) -> Option<String> {
    let stray = |letter: &char| !matches!(letter, 'a'..='z' | '0'..='9' | '_' | '*' | '/');
    path.chars().find(stray).map(|letter| {
        format!("no name contains {letter:?}; names have lower-case letters, digits and `_`")
    })
}
