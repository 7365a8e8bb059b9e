//! Asking whoever made a call.

use async_trait::async_trait;

use crate::{Json, JsonObject, Result};

/// A form for the person behind a call to fill in. A tool [asks](crate::ToolCall::ask) it.
///
/// ```
/// use serde_json::json;
/// use toolrack_core::{Answer, CallContext, FnTool, Question, ToolSet};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> toolrack_core::Result<()> {
/// let deploy = FnTool::new("deploy", "Deploys.", |(), call| async move {
///     let fields = json!({"type": "object", "properties": {}});
///     Ok(match call.ask(Question::form("Really deploy?", fields)).await? {
///         Answer::Accepted(_) => "deployed",
///         _ => "left as it was",
///     })
/// });
/// let tools = ToolSet::builder().tool(deploy).build()?;
///
/// let yes = CallContext::new().with_answerer(|_: &Question| Answer::Accepted(Default::default()));
/// assert_eq!(tools.call_with("deploy", json!({}), yes).await?.text(), "deployed");
/// assert_eq!(tools.call("deploy", json!({})).await?.text(), "left as it was");
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Question {
    message: String,
    schema: Json,
}

impl Question {
    /// `schema` is the JSON Schema of a flat object, whose properties are the form's fields. A form
    /// is not for secrets.
    pub fn form(message: impl Into<String>, schema: impl Into<Json>) -> Self {
        Self {
            message: message.into(),
            schema: schema.into(),
        }
    }

    /// What the person is asked.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The schema of the answer.
    pub fn schema(&self) -> &Json {
        &self.schema
    }

    /// Rewrites the message and every string of the schema.
    #[must_use]
    pub fn map_strings(self, rewrite: impl Fn(&str) -> String) -> Self {
        Self::form(rewrite(&self.message), self.schema.map_strings(&rewrite))
    }
}

/// What came of a [`Question`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Answer {
    /// The person filled in these fields.
    Accepted(JsonObject),
    /// The person said no, or there is nobody to ask.
    Declined,
    /// The person closed the form without choosing.
    Dismissed,
}

/// Gets a [`Question`] its answer. Any `Fn(&Question) -> Answer` is one.
#[async_trait]
pub trait Answerer: Send + Sync + 'static {
    /// Answers one question. The future is dropped if the call ends first.
    async fn answer(&self, question: &Question) -> Result<Answer>;
}

#[async_trait]
impl<F> Answerer for F
where
    F: Fn(&Question) -> Answer + Send + Sync + 'static,
{
    async fn answer(&self, question: &Question) -> Result<Answer> {
        Ok(self(question))
    }
}
