//! Picking the agent for an input.

mod by_model;
mod classifier;

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use toolrack_core::{Error, ErrorKind, Handle, Result};

pub use self::by_model::ModelClassifier;
pub use self::classifier::{Candidate, Choice, Classifier, Exchange, Inquiry};
use crate::{Profile, RuntimeExt};

/// What makes an agent [a router](crate::AgentExt::router): the agents that it hands inputs to.
///
/// It picks by their descriptions and the thread so far, and only among those that
/// [the caller may run](toolrack_core::CallContext::with_may_run). In the router's thread, each
/// agent sees only its own turns.
///
/// ```
/// use toolrack_agent::{AgentExt, Router, RuntimeBuilderExt, RuntimeExt};
/// use toolrack_core::{Agent, Runtime};
/// use toolrack_testkit::model::{Reply, ScriptedModel};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> toolrack_core::Result<()> {
/// # let choice = Reply::text(r#"{"agent": "billing", "confidence": 0.9}"#);
/// # let model = ScriptedModel::new([choice, Reply::text("It is refunded.")]);
/// let router = Router::new(["billing", "support"]).default_agent("support");
/// let rack = Runtime::builder()
///     .model(model)
///     .agent(Agent::new("billing").description("Invoices and refunds."))
///     .agent(Agent::new("support").description("Faults, and how to do things."))
///     .agent(Agent::new("front").router(router))
///     .start()
///     .await?;
///
/// assert_eq!(rack.run("front", "I paid twice.").await?.text(), "It is refunded.");
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Router {
    agents: Vec<String>,
    default_agent: Option<String>,
    min_confidence: f64,
    pub(crate) classifier: Option<Arc<dyn Classifier>>,
}

impl Router {
    /// A router to these agents, none of which may be a router itself.
    pub fn new(agents: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let router = Self {
            agents: Vec::new(),
            default_agent: None,
            min_confidence: 0.0,
            classifier: None,
        };
        agents.into_iter().map(Into::into).fold(router, Self::with)
    }

    /// Sets the agent that answers when none fits, and adds it to the others. Without one, such a
    /// run fails with `NO_AGENT_FITS`.
    pub fn default_agent(mut self, agent: impl Into<String>) -> Self {
        let agent = self.default_agent.insert(agent.into()).clone();
        self.with(agent)
    }

    /// Sets the confidence, from 0 to 1, below which an agent does not count as fitting. The default
    /// is 0.
    pub fn min_confidence(mut self, confidence: f64) -> Self {
        self.min_confidence = confidence;
        self
    }

    /// Sets what chooses. The default is a [`ModelClassifier`] on the router's model.
    pub fn classifier(mut self, classifier: impl Classifier) -> Self {
        self.classifier = Some(Arc::new(classifier));
        self
    }

    fn with(mut self, agent: String) -> Self {
        if !self.agents.contains(&agent) {
            self.agents.push(agent);
        }
        self
    }

    /// Its agents, if each can run. `name` is the router's own.
    pub(crate) fn members(&self, handle: &Handle, name: &str) -> Result<Vec<Profile>> {
        let invalid = |problem: String| Error::new(ErrorKind::InvalidConfig, problem);
        let member = |agent: &String| {
            let profile = handle.profile(agent)?;
            match profile.router {
                Some(_) => Err(invalid(format!("`{agent}` is a router; list its agents"))),
                None => profile.require_model().map(|()| profile),
            }
        };
        let members = match self.agents.is_empty() {
            true => Err(invalid("it has no agents".to_owned())),
            false => self.agents.iter().map(member).collect(),
        };
        members.map_err(|error| error.context(format_args!("router `{name}`")))
    }

    /// A name that is not open, such as one that a model made up, counts as none.
    pub(crate) fn decide(&self, choice: Choice, is_open: impl Fn(&str) -> bool) -> Route {
        let named = choice.agent.filter(|name| is_open(name));
        let confidence = named.as_ref().map_or(0.0, |_| choice.confidence);
        let agent = named.filter(|_| confidence >= self.min_confidence);
        let default = self.default_agent.clone();
        Route {
            default: default.filter(|name| agent.is_none() && is_open(name)),
            agent,
            confidence,
        }
    }
}

impl fmt::Debug for Router {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Router")
            .field("agents", &self.agents)
            .field("default_agent", &self.default_agent)
            .finish_non_exhaustive()
    }
}

/// What a [`Router`] has decided. It serialises as `{"agent", "confidence", "default"}`.
// Suspended runs store this too.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Route {
    agent: Option<String>,
    confidence: f64,
    default: Option<String>,
}

impl Route {
    /// The agent that fits, if any does.
    pub fn agent(&self) -> Option<&str> {
        self.agent.as_deref()
    }

    /// How sure the classifier was of the agent that it named, from 0 to 1. It is 0 if it named none.
    pub fn confidence(&self) -> f64 {
        self.confidence
    }

    /// The default agent, if it answers because none fits.
    pub fn default_agent(&self) -> Option<&str> {
        self.default.as_deref()
    }

    /// Whichever of those two answers.
    pub fn answering(&self) -> Option<&str> {
        self.agent().or(self.default_agent())
    }
}
