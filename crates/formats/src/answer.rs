//! What came of a model's calls.

use toolrack_core::{Error, Json, Output, Result};

use crate::ModelView;

/// What came of one reply's tool calls: messages for the model, and whole results for the program.
#[derive(Debug, Clone)]
#[must_use = "the model needs these messages"]
pub struct Answer {
    pub(crate) messages: Vec<Json>,
    pub(crate) calls: Vec<AnsweredCall>,
}

impl Answer {
    /// What to add to the conversation, after the model's own message.
    ///
    /// For OpenAI there is one for each call. For the others, one holds all results.
    pub fn messages(&self) -> &[Json] {
        &self.messages
    }

    /// The calls, in the order in which the model made them.
    pub fn calls(&self) -> &[AnsweredCall] {
        &self.calls
    }

    /// Whether the model called no tool, which is where a loop ends.
    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }
}

/// One call in an [`Answer`].
#[derive(Debug, Clone)]
pub struct AnsweredCall {
    pub(crate) id: Option<String>,
    pub(crate) name: String,
    pub(crate) tool: String,
    pub(crate) arguments: Option<Json>,
    pub(crate) outcome: Result<Output>,
    pub(crate) view: ModelView,
}

impl AnsweredCall {
    /// The id that the model gave the call. Only Gemini may give none.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// The name that the model called.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name that the tool set was called with.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// The arguments that the tool set was called with; none, if the model's were not an object.
    pub fn arguments(&self) -> Option<&Json> {
        self.arguments.as_ref()
    }

    /// The whole result or error, with nothing cut or hidden.
    pub fn outcome(&self) -> Result<&Output, &Error> {
        self.outcome.as_ref()
    }

    /// The id of the stored approval that the call waits for, or was denied by.
    pub fn approval_id(&self) -> Option<&str> {
        self.outcome().err()?.approval_id()
    }

    /// What the model is shown.
    pub fn view(&self) -> &ModelView {
        &self.view
    }
}
