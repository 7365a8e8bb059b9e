//! A named set of tools, permissions and plugin settings.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use crate::extensions::Extensions;
use crate::{Json, Permissions, SkillSource, Tool};

/// Describes an agent: the tools that it has, and what it may do with them.
///
/// ```
/// use toolrack_core::{Agent, FnTool};
///
/// let agent = Agent::new("support")
///     .tool(FnTool::new("refund", "Refunds the order.", |(), _call| async { Ok(()) }))
///     .ask("tool:refund")
///     .deny("*__delete_*");
/// ```
#[derive(Clone)]
#[must_use]
pub struct Agent {
    pub(super) name: String,
    pub(super) tools: Vec<Arc<dyn Tool>>,
    pub(super) skills: Vec<Arc<dyn SkillSource>>,
    pub(super) permissions: Permissions,
    pub(super) plugin_configs: Vec<(String, Json)>,
    pub(super) extensions: Extensions,
}

/// A plugin's typed settings for one agent, as [`Agent::with`] takes them.
pub trait PluginConfig {
    /// The [name](crate::Plugin::name) of the plugin that reads them.
    fn plugin(&self) -> &str;

    /// The JSON that the plugin will read back with [`AgentView::plugin_config`](crate::AgentView::plugin_config).
    fn to_json(&self) -> Json;
}

impl Agent {
    /// An agent with only the global tools. The name must match `^[a-z][a-z0-9_]*$`.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            tools: Vec::new(),
            skills: Vec::new(),
            permissions: Permissions::new(),
            plugin_configs: Vec::new(),
            extensions: Extensions::default(),
        }
    }

    /// Gives the agent a tool of its own.
    pub fn tool(mut self, tool: impl Tool) -> Self {
        self.tools.push(Arc::new(tool));
        self
    }

    /// Gives the agent the skills of `source`.
    pub fn skills(mut self, source: impl SkillSource) -> Self {
        self.skills.push(Arc::new(source));
        self
    }

    /// Adds to the agent's permissions. They can only tighten the runtime's.
    pub fn permissions(mut self, permissions: Permissions) -> Self {
        self.permissions.merge(permissions);
        self
    }

    /// Adds to the agent's [allow list](Permissions::allow).
    pub fn allow(self, selector: impl Into<String>) -> Self {
        self.permissions(Permissions::new().allow(selector))
    }

    /// Adds to the agent's [ask list](Permissions::ask).
    pub fn ask(self, selector: impl Into<String>) -> Self {
        self.permissions(Permissions::new().ask(selector))
    }

    /// Adds to the agent's [deny list](Permissions::deny).
    pub fn deny(self, selector: impl Into<String>) -> Self {
        self.permissions(Permissions::new().deny(selector))
    }

    /// Sets a plugin's settings for this agent, from the plugin's own type.
    pub fn with(self, config: impl PluginConfig) -> Self {
        self.plugin_config(config.plugin(), config.to_json())
    }

    /// Sets a plugin's settings for this agent, as JSON. The start fails if no plugin has that
    /// name, or if its settings are set twice.
    pub fn plugin_config(mut self, plugin: impl Into<String>, config: impl Into<Json>) -> Self {
        self.plugin_configs.push((plugin.into(), config.into()));
        self
    }

    /// Sets a value that another crate finds by its type.
    pub fn extension<T: Any + Send + Sync>(mut self, value: T) -> Self {
        self.extensions.push(value);
        self
    }
}

/// Leaves out the plugin settings, which may hold secrets.
impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent")
            .field("name", &self.name)
            .field("permissions", &self.permissions)
            .finish_non_exhaustive()
    }
}
