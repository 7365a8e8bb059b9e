//! What this crate adds to an agent and to the runtime, in their type-keyed slots.

use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use toolrack_core::{
    Agent, AgentView, Error, ErrorKind, Handle, Hook, Json, Result, RuntimeBuilder, Schema,
};
use toolrack_search::Search;

use crate::{Model, Router, RunLimits};

struct ChosenModel(Arc<dyn Model>);
struct Prompt(String);
struct Description(String);
struct InputShape(Shape);
struct OutputShape(Shape);
struct MaxSteps(u32);
struct OwnHook(Arc<dyn Hook>);

mod sealed {
    pub trait Sealed {}
    impl Sealed for toolrack_core::Agent {}
    impl Sealed for toolrack_core::RuntimeBuilder {}
}

/// Sets what all of a runtime's agents and tasks have unless they say otherwise.
pub trait RuntimeBuilderExt: sealed::Sealed {
    /// Sets the model.
    fn model(self, model: impl Model) -> Self;

    /// Sets the deadlines and caps of runs.
    fn run_limits(self, limits: RunLimits) -> Self;
}

impl RuntimeBuilderExt for RuntimeBuilder {
    fn model(self, model: impl Model) -> Self {
        self.extension(ChosenModel(Arc::new(model)))
    }

    fn run_limits(self, limits: RunLimits) -> Self {
        self.extension(limits)
    }
}

/// Makes an [`Agent`] one that can [run](crate::RuntimeExt::run).
///
/// ```
/// use toolrack_agent::AgentExt;
/// use toolrack_core::Agent;
///
/// #[derive(schemars::JsonSchema)]
/// struct Verdict {
///     refund: bool,
/// }
///
/// let agent = Agent::new("judge").prompt("Decide the claim.").output::<Verdict>().max_steps(5);
/// ```
pub trait AgentExt: sealed::Sealed + Sized {
    /// Sets the agent's model, in place of the runtime's.
    fn model(self, model: impl Model) -> Self;

    /// Sets the system prompt.
    fn prompt(self, prompt: impl Into<String>) -> Self;

    /// Says what the agent is for, to those who may call it as a tool.
    fn description(self, description: impl Into<String>) -> Self;

    /// Sets the JSON Schema that a run's input must fit.
    fn input_schema(self, schema: impl Into<Json>) -> Self;

    /// Sets the JSON Schema that a run's answer must fit. The output is then structured.
    fn output_schema(self, schema: impl Into<Json>) -> Self;

    /// Sets the input schema to that of `T`.
    fn input<T: JsonSchema>(self) -> Self {
        self.input_schema(schema_of::<T>())
    }

    /// Sets the output schema to that of `T`.
    fn output<T: JsonSchema>(self) -> Self {
        self.output_schema(schema_of::<T>())
    }

    /// Sets the [step limit](RunLimits::max_steps), whatever the other limits are.
    fn max_steps(self, steps: u32) -> Self;

    /// Offers the model `search_tools` and `call_tool` in place of the tools that are not pinned.
    fn search(self, search: Search) -> Self;

    /// Makes the agent a router, which hands each input to one of some other agents. Its model and
    /// prompt are then for choosing.
    fn router(self, router: Router) -> Self;

    /// Sets the agent's deadlines and caps, in place of the runtime's.
    fn run_limits(self, limits: RunLimits) -> Self;

    /// Sets a hook around the agent's runs, which goes before all others. It does not see the
    /// runs' tool calls.
    fn hook(self, hook: impl Hook) -> Self;
}

impl AgentExt for Agent {
    fn model(self, model: impl Model) -> Self {
        self.extension(ChosenModel(Arc::new(model)))
    }

    fn prompt(self, prompt: impl Into<String>) -> Self {
        self.extension(Prompt(prompt.into()))
    }

    fn description(self, description: impl Into<String>) -> Self {
        self.extension(Description(description.into()))
    }

    fn input_schema(self, schema: impl Into<Json>) -> Self {
        self.extension(InputShape(Shape::new(schema.into())))
    }

    fn output_schema(self, schema: impl Into<Json>) -> Self {
        self.extension(OutputShape(Shape::new(schema.into())))
    }

    fn max_steps(self, steps: u32) -> Self {
        self.extension(MaxSteps(steps))
    }

    fn search(self, search: Search) -> Self {
        self.extension(search)
    }

    fn router(self, router: Router) -> Self {
        self.extension(router)
    }

    fn run_limits(self, limits: RunLimits) -> Self {
        self.extension(limits)
    }

    fn hook(self, hook: impl Hook) -> Self {
        self.extension(OwnHook(Arc::new(hook)))
    }
}

pub(crate) fn schema_of<T: JsonSchema>() -> Json {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.meta_schema = None);
    let schema = settings.into_generator().into_root_schema_for::<T>();
    schema.to_value().into()
}

/// A schema, compiled once. A setter cannot fail, so a mistake is told later.
#[derive(Clone)]
pub(crate) struct Shape {
    pub(crate) json: Json,
    compiled: Result<Schema>,
}

impl Shape {
    pub(crate) fn new(json: Json) -> Self {
        let compiled = Schema::compile(&json);
        Self { json, compiled }
    }

    pub(crate) fn validate(&self, value: &Json) -> Result<()> {
        self.compiled.clone()?.validate(value)
    }
}

/// What an agent is for, takes and gives, for those who offer it to others.
#[derive(Clone)]
pub struct Profile {
    pub(crate) name: String,
    pub(crate) is_task: bool,
    pub(crate) description: Option<String>,
    pub(crate) prompt: Option<String>,
    pub(crate) input: Option<Shape>,
    pub(crate) output: Option<Shape>,
    pub(crate) model: Option<Arc<dyn Model>>,
    pub(crate) hook: Option<Arc<dyn Hook>>,
    pub(crate) search: Option<Search>,
    pub(crate) router: Option<Arc<Router>>,
    pub(crate) limits: RunLimits,
}

impl Profile {
    pub(crate) fn of_agent(handle: &Handle, agent: &AgentView) -> Self {
        let model = agent
            .extension::<ChosenModel>()
            .or_else(|| handle.extension());
        let limits = agent
            .extension::<RunLimits>()
            .or_else(|| handle.extension());
        let mut limits = limits.map(Arc::unwrap_or_clone).unwrap_or_default();
        if let Some(steps) = agent.extension::<MaxSteps>() {
            limits.max_steps = steps.0;
        }
        Self {
            name: agent.name().to_owned(),
            is_task: false,
            description: agent.extension::<Description>().map(|set| set.0.clone()),
            prompt: agent.extension::<Prompt>().map(|set| set.0.clone()),
            input: agent.extension::<InputShape>().map(|set| set.0.clone()),
            output: agent.extension::<OutputShape>().map(|set| set.0.clone()),
            model: model.map(|set| Arc::clone(&set.0)),
            hook: agent.extension::<OwnHook>().map(|set| Arc::clone(&set.0)),
            search: agent.extension().map(Arc::unwrap_or_clone),
            router: agent.extension(),
            limits,
        }
    }

    /// What the agent [is for](AgentExt::description).
    pub fn description(&self) -> Option<&str> {
        self.description.as_deref()
    }

    /// Whether it is a [router](AgentExt::router).
    pub fn is_router(&self) -> bool {
        self.router.is_some()
    }

    /// The schema of its input. Without one it takes text.
    pub fn input_schema(&self) -> Option<&Json> {
        self.input.as_ref().map(|shape| &shape.json)
    }

    /// The schema of its output. Without one it gives text.
    pub fn output_schema(&self) -> Option<&Json> {
        self.output.as_ref().map(|shape| &shape.json)
    }

    /// Fails unless it has a model, its own or the runtime's, or is a router with a classifier.
    /// Otherwise it cannot run.
    pub fn require_model(&self) -> Result<()> {
        match &self.router {
            Some(router) if router.classifier.is_some() => Ok(()),
            _ => self.model().map(drop),
        }
    }

    pub(crate) fn model(&self) -> Result<&Arc<dyn Model>> {
        self.model.as_ref().ok_or_else(|| {
            let message = format!(
                "{} has no model; set one on it or on the runtime",
                self.title()
            );
            Error::new(ErrorKind::InvalidConfig, message)
        })
    }

    /// Fails if a schema does not compile.
    pub(crate) fn check(&self) -> Result<()> {
        for (which, shape) in [("input", &self.input), ("output", &self.output)] {
            if let Some(Err(error)) = shape.as_ref().map(|shape| &shape.compiled) {
                let place = format!("the {which} schema of {}", self.title());
                return Err(error.clone().context(place));
            }
        }
        Ok(())
    }

    /// What to call it in a message.
    pub(crate) fn title(&self) -> String {
        let kind = match self.router {
            Some(_) => "router",
            None if self.is_task => "task",
            None => "agent",
        };
        format!("{kind} `{}`", self.name)
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profile")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
