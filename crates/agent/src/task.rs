//! One model call with a fixed shape.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use toolrack_core::{Error, ErrorKind, Handle, Hook, Json, Result};

use crate::profile::{Shape, schema_of};
use crate::{Model, Profile, RunLimits};

/// One model call with input and output schemas, and no tools.
///
/// [Run it](crate::RuntimeExt::run_task), or [make it a tool](crate::Agents::task). Either way it
/// runs on behalf of an agent, whose model and limits it takes unless it has a model of its own.
///
/// ```
/// use serde_json::json;
/// use toolrack_agent::Task;
///
/// let triage = Task::new("triage", "Says how urgent a ticket is.")
///     .prompt("Outages are high. Everything else is low.")
///     .output_schema(json!({"enum": ["low", "high"]}));
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Task(pub(crate) Profile);

impl Task {
    /// A task that takes and gives text. `description` is for those who call it as a tool.
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self(Profile {
            name: name.into(),
            is_task: true,
            description: Some(description.into()),
            prompt: None,
            input: None,
            output: None,
            model: None,
            hook: None,
            search: None,
            router: None,
            limits: RunLimits::new(),
        })
    }

    /// Sets the system prompt.
    pub fn prompt(mut self, prompt: impl Into<String>) -> Self {
        self.0.prompt = Some(prompt.into());
        self
    }

    /// Sets the task's own model.
    pub fn model(mut self, model: impl Model) -> Self {
        self.0.model = Some(Arc::new(model));
        self
    }

    /// Sets the JSON Schema that the input must fit.
    pub fn input_schema(mut self, schema: impl Into<Json>) -> Self {
        self.0.input = Some(Shape::new(schema.into()));
        self
    }

    /// Sets the JSON Schema that the answer must fit. The output is then structured.
    pub fn output_schema(mut self, schema: impl Into<Json>) -> Self {
        self.0.output = Some(Shape::new(schema.into()));
        self
    }

    /// Sets the input schema to that of `T`.
    pub fn input<T: JsonSchema>(self) -> Self {
        self.input_schema(schema_of::<T>())
    }

    /// Sets the output schema to that of `T`.
    pub fn output<T: JsonSchema>(self) -> Self {
        self.output_schema(schema_of::<T>())
    }

    /// Sets a hook around the task's runs, which goes before all others.
    pub fn hook(mut self, hook: impl Hook) -> Self {
        self.0.hook = Some(Arc::new(hook));
        self
    }

    /// What it is for, takes and gives.
    pub fn profile(&self) -> &Profile {
        &self.0
    }

    pub(crate) fn on_behalf_of(&self, agent: Profile) -> Profile {
        Profile {
            model: self.0.model.clone().or(agent.model),
            limits: agent.limits,
            ..self.0.clone()
        }
    }
}

/// The tasks of the plugin `Agents`, by name. A runtime has one only if it has that plugin.
pub(crate) struct Registry(pub(crate) BTreeMap<String, Task>);

impl Registry {
    pub(crate) fn of(handle: &Handle) -> Option<Arc<Self>> {
        handle.contributions().pop()
    }

    pub(crate) fn find(handle: &Handle, name: &str) -> Result<Task> {
        let found = Self::of(handle).and_then(|tasks| tasks.0.get(name).cloned());
        found.ok_or_else(|| {
            let message = format!("there is no task {name:?}; add it with `Agents::task`");
            Error::new(ErrorKind::InvalidConfig, message)
        })
    }
}
