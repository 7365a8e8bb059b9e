//! Names, and ids that say where a tool came from.

use std::fmt;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use crate::text::excerpt;
use crate::{Error, ErrorKind, Result};

/// Where a tool came from, which is the first part of its [`ToolId`].
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Origin {
    /// `tool:NAME`: the program added it.
    Tool,
    /// `plugin:PLUGIN/NAME`: the plugin of this name added it.
    Plugin(String),
    /// `agent:NAME`: an agent, offered as a tool.
    Agent,
    /// `task:NAME`: a task, offered as a tool.
    Task,
    /// `core:NAME`: one of toolrack's own.
    Core,
    /// `prompt:NAME`: no tool, but one of a set's [prompts](crate::ToolSet::prompts).
    Prompt,
    /// `resource:SERVER/URI`: no tool, but one of a set's [resources](crate::ToolSet::resources).
    Resource,
}

impl Origin {
    pub(crate) fn caller() -> Self {
        Self::Plugin("caller".to_owned())
    }
}

/// What is running.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RunKind {
    /// A tool call.
    Tool,
    /// One model call with a fixed shape.
    Task,
    /// An agent's loop.
    Agent,
    /// Getting a prompt.
    Prompt,
    /// Reading a resource.
    Resource,
}

impl RunKind {
    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Tool => "tool",
            Self::Task => "task",
            Self::Agent => "agent",
            Self::Prompt => "prompt",
            Self::Resource => "resource",
        }
    }

    /// The `kind` of an event or an audit line, which only those that are not about a tool have.
    pub(crate) fn label(self) -> Option<&'static str> {
        matches!(self, Self::Prompt | Self::Resource).then(|| self.noun())
    }
}

/// A tool's name with its origin, such as `plugin:mcp_client/files__read_file`.
///
/// Models call tools by name. [`Permissions`](crate::Permissions) select them by id, so a tool
/// cannot take over another's rights by taking its name.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ToolId {
    text: Arc<str>,
    name_start: usize,
}

impl ToolId {
    pub(crate) fn new(origin: &Origin, name: &str) -> Self {
        let scope = match origin {
            Origin::Tool => "tool:",
            Origin::Plugin(plugin) => &format!("plugin:{plugin}/"),
            Origin::Agent => "agent:",
            Origin::Task => "task:",
            Origin::Core => "core:",
            Origin::Prompt => "prompt:",
            Origin::Resource => "resource:",
        };
        Self {
            name_start: scope.len(),
            text: [scope, name].concat().into(),
        }
    }

    /// The id that a server's tool called `name` has.
    pub(crate) fn of_server_tool(name: &str) -> Self {
        Self::new(&Origin::Plugin("mcp_client".to_owned()), name)
    }

    pub(crate) fn with_name(&self, name: &str) -> Self {
        Self {
            text: [&self.text[..self.name_start], name].concat().into(),
            name_start: self.name_start,
        }
    }

    /// Which of a set's lists it belongs in. An agent or a task is there as a tool.
    pub(crate) fn kind(&self) -> RunKind {
        match &self.text[..self.name_start] {
            "prompt:" => RunKind::Prompt,
            "resource:" => RunKind::Resource,
            _ => RunKind::Tool,
        }
    }

    pub(crate) fn is_agent(&self) -> bool {
        self.text.starts_with("agent:")
    }

    pub(crate) fn is_task(&self) -> bool {
        self.text.starts_with("task:")
    }

    /// The whole id.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The name that a model calls.
    pub fn name(&self) -> &str {
        &self.text[self.name_start..]
    }
}

impl fmt::Display for ToolId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl fmt::Debug for ToolId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl Serialize for ToolId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

/// Checks the name of a tool, agent or plugin; `what` says which.
pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    let allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
    if name.starts_with(|first: char| first.is_ascii_lowercase()) && name.bytes().all(allowed) {
        return Ok(());
    }
    let message = format!(
        "{:?} is not a valid {what} name: start with a lower-case letter, then use only \
         lower-case letters, digits and `_`",
        excerpt(name)
    );
    Err(Error::new(ErrorKind::InvalidName, message))
}
