//! The contract between a router and what chooses for it.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Serialize;
use toolrack_core::{CallContext, Result};

use crate::run::Reporter;
use crate::{Message, Profile};

/// Picks the agent for an input, on behalf of a [`Router`](crate::Router).
///
/// ```
/// use toolrack_agent::{Choice, Classifier, Inquiry};
///
/// /// Takes "@billing ..." to `billing`, and anything else to whoever spoke last.
/// struct Mentions;
///
/// #[toolrack_core::async_trait]
/// impl Classifier for Mentions {
///     async fn classify(&self, inquiry: &Inquiry) -> toolrack_core::Result<Choice> {
///         let mentioned = inquiry.input().strip_prefix('@').and_then(|it| it.split(' ').next());
///         Ok(match (mentioned, inquiry.history().last()) {
///             (Some(agent), _) => Choice::agent(agent, 1.0),
///             (None, Some(last)) => Choice::agent(last.agent(), 0.5),
///             (None, None) => Choice::none(),
///         })
///     }
/// }
/// ```
#[async_trait]
pub trait Classifier: Send + Sync + 'static {
    /// Chooses among the inquiry's agents. Any other name counts as none. An error fails the run.
    async fn classify(&self, inquiry: &Inquiry) -> Result<Choice>;
}

/// What a [`Classifier`] goes by.
pub struct Inquiry {
    pub(crate) input: String,
    pub(crate) agents: Vec<Candidate>,
    pub(crate) history: Vec<Exchange>,
    pub(crate) context: CallContext,
    pub(crate) router: Profile,
    pub(crate) reporter: Arc<Reporter>,
}

impl Inquiry {
    /// The input, as the hooks left it.
    pub fn input(&self) -> &str {
        &self.input
    }

    /// The agents that this caller can be routed to.
    pub fn agents(&self) -> &[Candidate] {
        &self.agents
    }

    /// The thread's turns with all agents, oldest first.
    pub fn history(&self) -> &[Exchange] {
        &self.history
    }

    /// The run's context, with its caller.
    pub fn context(&self) -> &CallContext {
        &self.context
    }
}

/// Leaves out the conversation.
impl fmt::Debug for Inquiry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inquiry")
            .field("agents", &self.agents)
            .finish_non_exhaustive()
    }
}

/// An agent that can be chosen.
#[derive(Debug, Clone, Serialize)]
pub struct Candidate {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
}

impl Candidate {
    pub(crate) fn of(agent: &Profile) -> Self {
        Self {
            name: agent.name.clone(),
            description: agent.description.clone(),
        }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it [is for](crate::AgentExt::description).
    pub fn description(&self) -> Option<&str> {
        self.description.as_deref()
    }
}

/// One turn of a thread, without its tool calls.
#[derive(Debug, Clone)]
pub struct Exchange {
    agent: String,
    input: String,
    answer: String,
}

impl Exchange {
    pub(crate) fn new(agent: &str, messages: Vec<Message>) -> Self {
        let (mut input, mut answer) = (None, String::new());
        for message in messages {
            match message {
                Message::User(text) => input = input.or(Some(text)),
                Message::Assistant(said) if !said.text.is_empty() => answer = said.text,
                _ => {}
            }
        }
        Self {
            agent: agent.to_owned(),
            input: input.unwrap_or_default(),
            answer,
        }
    }

    /// The agent that took the turn.
    pub fn agent(&self) -> &str {
        &self.agent
    }

    /// What the caller said.
    pub fn input(&self) -> &str {
        &self.input
    }

    /// The last that the agent said, which may be nothing.
    pub fn answer(&self) -> &str {
        &self.answer
    }
}

/// A [`Classifier`]'s answer.
#[derive(Debug, Clone, PartialEq)]
pub struct Choice {
    pub(super) agent: Option<String>,
    pub(super) confidence: f64,
}

impl Choice {
    /// The agent `name` fits, with a `confidence` that is brought within 0 to 1.
    pub fn agent(name: impl Into<String>, confidence: f64) -> Self {
        Self {
            agent: Some(name.into()),
            confidence: if confidence > 0.0 {
                confidence.min(1.0)
            } else {
                0.0
            },
        }
    }

    /// No agent fits.
    pub fn none() -> Self {
        Self {
            agent: None,
            confidence: 0.0,
        }
    }
}
