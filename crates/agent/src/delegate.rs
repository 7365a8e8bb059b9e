//! Agents and tasks as tools.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::json;
use toolrack_core::{Handle, Json, Output, PluginConfig, Result, Tool, ToolCall, ToolDefinition};

use crate::run::{Handover, Launch, Opening, Start};
use crate::signature::Signature;
use crate::{AgentSkills, PLUGIN_NAME, Profile, RuntimeExt, Task};

/// The agents and tasks that an agent may call as tools. It needs the plugin
/// [`Agents`](crate::Agents), which has an example.
///
/// Each runs with its own tools and permissions, for the same caller. As JSON, under the plugin
/// name `agents`, it is `{"agents": [NAME], "skills": {AGENT: [SKILL]}, "tasks": [NAME]}`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Delegates {
    agents: BTreeSet<String>,
    skills: BTreeMap<String, BTreeSet<String>>,
    tasks: BTreeSet<String>,
}

impl Delegates {
    /// None.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the agent `name`, as the tool `agent:NAME`.
    pub fn agent(mut self, name: impl Into<String>) -> Self {
        self.agents.insert(name.into());
        self
    }

    /// Adds `agent` limited to one skill, as the tool `agent:AGENT__SKILL`, with `_` for each `-`.
    pub fn skill(mut self, agent: impl Into<String>, skill: impl Into<String>) -> Self {
        self.skills
            .entry(agent.into())
            .or_default()
            .insert(skill.into());
        self
    }

    /// Adds a task of the [plugin's](crate::Agents::task), as the tool `task:NAME`.
    pub fn task(mut self, name: impl Into<String>) -> Self {
        self.tasks.insert(name.into());
        self
    }

    /// The tools themselves, for a plugin that decides on its own who gets them. It works from
    /// [`Plugin::ready`](toolrack_core::Plugin::ready) on, and lists the skills that are named.
    pub async fn tools(&self, handle: &Handle) -> Result<Vec<Arc<dyn Tool>>> {
        let mut tools = Vec::new();
        for name in &self.agents {
            tools.push(Delegate::tool(
                handle,
                runnable(handle, name)?,
                Target::Agent(name.clone()),
            ));
        }
        for (agent, names) in &self.skills {
            let skills = AgentSkills::of(handle, agent).await?;
            for name in names {
                let place = format!("agent `{agent}`");
                let skill = skills.get(name).map_err(|error| error.context(place))?;
                let profile = Profile {
                    name: format!("{agent}__{}", name.replace('-', "_")),
                    description: Some(skill.description().to_owned()),
                    ..runnable(handle, agent)?
                };
                let target = Target::Skill(agent.clone(), name.clone());
                tools.push(Delegate::tool(handle, profile, target));
            }
        }
        for name in &self.tasks {
            let task = handle.task(name)?;
            tools.push(Delegate::tool(
                handle,
                task.0.clone(),
                Target::Task(Box::new(task)),
            ));
        }
        Ok(tools)
    }

    /// Checks what can be checked without reading a skill source.
    pub(crate) fn check(&self, handle: &Handle) -> Result<()> {
        for agent in self.agents.iter().chain(self.skills.keys()) {
            runnable(handle, agent)?;
        }
        self.tasks
            .iter()
            .try_for_each(|name| handle.task(name).map(drop))
    }
}

impl PluginConfig for Delegates {
    fn plugin(&self) -> &str {
        PLUGIN_NAME
    }

    fn to_json(&self) -> Json {
        json!(self).into()
    }
}

fn runnable(handle: &Handle, agent: &str) -> Result<Profile> {
    let profile = handle.profile(agent)?;
    profile.require_model()?;
    Ok(profile)
}

enum Target {
    Agent(String),
    Skill(String, String),
    Task(Box<Task>),
}

struct Delegate {
    handle: Handle,
    signature: Signature,
    target: Target,
}

impl Delegate {
    fn tool(handle: &Handle, profile: Profile, target: Target) -> Arc<dyn Tool> {
        let mut signature = Signature::of(&profile);
        if let Some(schema) = profile.output_schema() {
            signature.definition = signature.definition.with_output_schema(schema);
        }
        Arc::new(Self {
            handle: handle.clone(),
            signature,
            target,
        })
    }

    fn start(&self, call: &ToolCall) -> Start {
        let input = self.signature.input_in(call.arguments());
        match &self.target {
            Target::Agent(agent) => Start::Agent(Opening::new(agent, input)),
            Target::Skill(agent, skill) => Start::Agent(Opening {
                skill: Some(skill.clone()),
                ..Opening::new(agent, input)
            }),
            Target::Task(task) => {
                Start::Task(Opening::new(call.run().agent(), input), task.clone())
            }
        }
    }
}

#[async_trait]
impl Tool for Delegate {
    fn definition(&self) -> &ToolDefinition {
        &self.signature.definition
    }

    async fn call(&self, call: ToolCall) -> Result<Output> {
        let parent = Handover::of(call.run());
        let context = match &parent {
            Some(parent) => parent
                .context
                .clone()
                .with_cancellation(call.run().cancellation()),
            None => call.run().nested_context(),
        };
        let resumed = parent.as_ref().and_then(|parent| parent.resumed.clone());
        let start = resumed.map_or_else(|| self.start(&call), Start::Continue);
        let mut launch = Launch::new(self.handle.clone(), start, context);
        (launch.parent, launch.called_by) = (parent, Some(call.run().agent().to_owned()));
        Box::pin(launch.run(None)).await
    }
}
