//! Patterns over tool ids.

use crate::error::excerpt;
use crate::{Error, ErrorKind, Result, ToolId};

const SCOPES: [&str; 5] = ["tool", "plugin", "agent", "task", "core"];

/// A well-formed selector, such as `plugin:mcp_*/read_*`.
#[derive(Debug, Clone)]
pub(crate) struct Selector(String);

impl Selector {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        match problem(text) {
            None => Ok(Self(text.to_owned())),
            Some(problem) => Err(Error::new(
                ErrorKind::InvalidPermission,
                format!("the selector {:?} is malformed: {problem}", excerpt(text)),
            )),
        }
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn matches(&self, id: &ToolId) -> bool {
        // The scope is literal, and an id has the one `/` that a plugin selector has, so a `*`
        // cannot reach past its segment. The exception is `plugin:*`, which is meant to.
        glob(&self.0, id.as_str())
    }
}

fn problem(text: &str) -> Option<String> {
    let Some((scope, path)) = text.split_once(':').filter(|(s, _)| SCOPES.contains(s)) else {
        return Some(
            "start it with `tool:`, `plugin:`, `agent:`, `task:` or `core:`, as in `tool:*` or \
             `plugin:mcp_client/files__read_*`"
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
    let stray = |letter: &char| !matches!(letter, 'a'..='z' | '0'..='9' | '_' | '*' | '/');
    path.chars().find(stray).map(|letter| {
        format!("no name contains {letter:?}; names have lower-case letters, digits and `_`")
    })
}

/// Whether `text` fits `pattern`, in which `*` stands for any run of characters.
fn glob(pattern: &str, text: &str) -> bool {
    let mut parts = pattern.split('*');
    let Some(mut rest) = parts.next().and_then(|first| text.strip_prefix(first)) else {
        return false;
    };
    let Some(last) = parts.next_back() else {
        return rest.is_empty();
    };
    for part in parts {
        match rest.split_once(part) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    rest.ends_with(last)
}
