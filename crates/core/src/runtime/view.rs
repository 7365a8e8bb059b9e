//! An agent once it has been checked.

use std::any::Any;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::agent::Agent;
use crate::policy::Layer;
use crate::registry::Source;
use crate::text::{excerpt, suggestion};
use crate::tool::check_name;
use crate::{Error, ErrorKind, Result, SkillSource};

/// An [`Agent`] as plugins and other crates read it. Cloning is cheap.
#[derive(Clone)]
pub struct AgentView(Arc<Checked>);

struct Checked {
    agent: Agent,
    layer: Arc<Layer>,
    tools: Source,
}

impl AgentView {
    /// Checks what needs nothing but the names of the `plugins`.
    pub(super) fn new(agent: Agent, plugins: &HashSet<String>) -> Result<Self> {
        check_name("agent", &agent.name)?;
        check_plugin_configs(&agent, plugins)?;
        let place = format!("agents.{}.permissions", agent.name);
        Ok(Self(Arc::new(Checked {
            layer: Arc::new(Layer::compile(&agent.permissions, &place)?),
            tools: Source::own(agent.tools.clone()),
            agent,
        })))
    }

    /// The agent's name.
    pub fn name(&self) -> &str {
        &self.0.agent.name
    }

    /// The agent's settings for `plugin`, if it has any.
    pub fn plugin_config<T: DeserializeOwned>(&self, plugin: &str) -> Result<Option<T>> {
        let mut configs = self.0.agent.plugin_configs.iter();
        let config = configs.find(|(name, _)| name == plugin);
        let parsed = config.map(|(_, json)| json.parse()).transpose();
        parsed.map_err(|error| {
            // A position in JSON that the user never saw would only mislead.
            let cause = error.to_string();
            let cause = cause.rsplit_once(" at line ").map_or(&*cause, |cut| cut.0);
            let (agent, cause) = (self.name(), without_quoted_string(cause));
            let message = format!("the `{plugin}` settings of agent `{agent}` are wrong: {cause}");
            Error::new(ErrorKind::InvalidConfig, message)
        })
    }

    /// The value of type `T` that was [set on the agent](Agent::extension).
    pub fn extension<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        self.0.agent.extensions.last()
    }

    pub(super) fn layer(&self) -> &Arc<Layer> {
        &self.0.layer
    }

    pub(super) fn tools(&self) -> &Source {
        &self.0.tools
    }

    pub(super) fn skills(&self) -> &[Arc<dyn SkillSource>] {
        &self.0.agent.skills
    }

    pub(super) fn blame(&self, error: Error) -> Error {
        error.context(format_args!("agent `{}`", self.name()))
    }
}

/// serde repeats a string that is in the wrong place, and in settings that may be a secret.
fn without_quoted_string(cause: &str) -> String {
    let parts = cause
        .split_once(": string \"")
        .and_then(|(before, rest)| Some((before, rest.rsplit_once("\", expected ")?.1)));
    match parts {
        Some((before, expected)) => format!("{before}: string, expected {expected}"),
        None => cause.to_owned(),
    }
}

fn check_plugin_configs(agent: &Agent, plugins: &HashSet<String>) -> Result<()> {
    let mut seen = HashSet::new();
    for (plugin, _) in &agent.plugin_configs {
        let problem = if !plugins.contains(plugin) {
            let hint = suggestion(plugin, plugins.iter().map(String::as_str));
            format!(", but there is no such plugin{hint}")
        } else if !seen.insert(plugin) {
            " twice; give them as one value".to_owned()
        } else {
            continue;
        };
        let (agent, plugin) = (&agent.name, excerpt(plugin));
        let message = format!("agent `{agent}` has settings for {plugin:?}{problem}");
        return Err(Error::new(ErrorKind::InvalidConfig, message));
    }
    Ok(())
}

impl fmt::Debug for AgentView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.agent.fmt(f)
    }
}
