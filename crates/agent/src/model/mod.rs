//! The contract between the run loop and a language model.

mod failure;
mod message;
mod request;

use std::ops::AddAssign;
use std::pin::Pin;
use std::sync::Arc;

use async_trait::async_trait;
use futures_core::Stream;
use serde::{Deserialize, Serialize};
use toolrack_core::Json;

pub use failure::ModelFailure;
pub use message::{AssistantMessage, Message, Part, ToolResult, ToolUse};
pub use request::{ModelRequest, ModelTool};

/// A model's answer as it comes. Dropping it ends the request.
pub type ModelStream = Pin<Box<dyn Stream<Item = Result<ModelEvent, ModelFailure>> + Send>>;

/// A language model that streams its answer.
///
/// # The contract
///
/// - One call of [`stream`](Self::stream) is one attempt. The loop retries, within its bounds,
///   what fails as [transient](ModelFailure::transient), so a model makes no retries of its own.
/// - A whole answer finishes with [`ModelEvent::End`], given only once the vendor has said that it
///   is done. A stream that stops without it counts as cut: nothing in it is acted on, and the
///   request is sent again.
/// - A [`ModelEvent::ToolUse`] is a whole call. While its pieces, or anything else that has no
///   event, are coming in, [`ModelEvent::Alive`] keeps the idle deadline away.
/// - A failure's message reaches logs and callers, so it holds no secret.
///
/// ```
/// use toolrack_agent::{Message, Model, ModelEvent, ModelFailure, ModelRequest, ModelStream, StopReason};
///
/// struct Parrot;
///
/// #[toolrack_core::async_trait]
/// impl Model for Parrot {
///     fn name(&self) -> &str {
///         "parrot"
///     }
///
///     async fn stream(&self, request: &ModelRequest) -> Result<ModelStream, ModelFailure> {
///         let Some(Message::User(text)) = request.messages().last() else {
///             return Err(ModelFailure::permanent("there is nothing to repeat"));
///         };
///         let events = [ModelEvent::Text(text.clone()), ModelEvent::End(StopReason::Finished)];
///         Ok(Box::pin(futures_util::stream::iter(events.map(Ok))))
///     }
/// }
/// ```
#[async_trait]
pub trait Model: Send + Sync + 'static {
    /// What to call the model in spans and errors, such as the vendor's name for it.
    fn name(&self) -> &str;

    /// How many tools one request may offer, where that is known. A run with more fails before it
    /// sends anything, and says which servers they come from.
    fn max_tools(&self) -> Option<usize> {
        None
    }

    /// Sends `request`, and gives the answer as it comes.
    async fn stream(&self, request: &ModelRequest) -> Result<ModelStream, ModelFailure>;
}

#[async_trait]
impl<M: Model + ?Sized> Model for Arc<M> {
    fn name(&self) -> &str {
        (**self).name()
    }

    fn max_tools(&self) -> Option<usize> {
        (**self).max_tools()
    }

    async fn stream(&self, request: &ModelRequest) -> Result<ModelStream, ModelFailure> {
        (**self).stream(request).await
    }
}

/// One piece of a model's answer.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModelEvent {
    /// More of the text.
    Text(String),
    /// One whole call of a tool.
    ToolUse(ToolUse),
    /// Whatever the vendor needs to see again with this message, such as signed reasoning. It is
    /// kept unread, and comes back as [`AssistantMessage::payload`]. A later one replaces it.
    Payload(Json),
    /// The tokens that this request has taken so far. A later one replaces it.
    Usage(Usage),
    /// The vendor sent something, and there is nothing to show for it yet.
    Alive,
    /// The answer is whole. Nothing after this is read.
    End(StopReason),
}

/// Why a model stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum StopReason {
    /// It said all it had to, which may be calls of tools.
    Finished,
    /// It ran out of output tokens. The run fails, and no call in the answer is made.
    Length,
    /// It, or the vendor's filter, refused. The run fails, and no call in the answer is made.
    Refused,
}

/// Tokens taken by one request, or by a run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    input_tokens: u64,
    output_tokens: u64,
}

impl Usage {
    /// The tokens read and written.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self {
            input_tokens,
            output_tokens,
        }
    }

    /// The tokens that the model read.
    pub fn input_tokens(&self) -> u64 {
        self.input_tokens
    }

    /// The tokens that the model wrote.
    pub fn output_tokens(&self) -> u64 {
        self.output_tokens
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
    }
}
