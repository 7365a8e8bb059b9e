//! A model that answers from a script, and records what it was asked.
//!
//! ```
//! use serde_json::json;
//! use toolrack_agent::ModelFailure;
//! use toolrack_testkit::model::{Reply, ScriptedModel};
//!
//! let model = ScriptedModel::new([
//!     Reply::fail(ModelFailure::transient("429")),
//!     Reply::text("Let me look.").and_call("search", json!({"query": "lamps"})),
//!     Reply::text("There are").cut(),
//!     Reply::text("There are 12.").usage(120, 5),
//! ]);
//! assert!(model.requests().is_empty());
//! ```

use std::fmt;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use toolrack_agent::{
    Model, ModelEvent, ModelFailure, ModelRequest, ModelStream, StopReason, ToolUse, Usage,
};
use toolrack_core::{Json, async_trait};

type Script = dyn Fn(usize, &ModelRequest) -> Reply + Send + Sync;

/// A [`Model`] that answers from a script. Clones share the script and the record.
#[derive(Clone)]
pub struct ScriptedModel {
    script: Arc<Script>,
    requests: Arc<Mutex<Vec<ModelRequest>>>,
}

impl ScriptedModel {
    /// Gives `replies` in order, one to each request, and fails after the last.
    pub fn new(replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies = Vec::from_iter(replies);
        Self::from_script(move |index, _| {
            let ended =
                || ModelFailure::permanent(format!("the script has no reply {}", index + 1));
            (replies.get(index).cloned()).unwrap_or_else(|| Reply::fail(ended()))
        })
    }

    /// Gives what `reply` makes of each request, for runs whose order is not fixed.
    pub fn from_fn(reply: impl Fn(&ModelRequest) -> Reply + Send + Sync + 'static) -> Self {
        Self::from_script(move |_, request| reply(request))
    }

    fn from_script(script: impl Fn(usize, &ModelRequest) -> Reply + Send + Sync + 'static) -> Self {
        Self {
            script: Arc::new(script),
            requests: Arc::default(),
        }
    }

    /// Every request so far, oldest first.
    pub fn requests(&self) -> Vec<ModelRequest> {
        self.requests.lock().clone()
    }
}

#[async_trait]
impl Model for ScriptedModel {
    fn name(&self) -> &str {
        "scripted"
    }

    async fn stream(&self, request: &ModelRequest) -> Result<ModelStream, ModelFailure> {
        let index = {
            let mut requests = self.requests.lock();
            requests.push(request.clone());
            requests.len() - 1
        };
        let Reply { events, ending } = (self.script)(index, request);
        let ending: ModelStream = match ending {
            Ending::Fail(failure) if events.is_empty() => return Err(failure),
            Ending::Fail(failure) => stream::iter([Err(failure)]).boxed(),
            Ending::Stop(reason) => stream::iter([Ok(ModelEvent::End(reason))]).boxed(),
            Ending::Cut => stream::empty().boxed(),
            Ending::Stall => stream::pending().boxed(),
        };
        Ok(stream::iter(events).map(Ok).chain(ending).boxed())
    }
}

impl fmt::Debug for ScriptedModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScriptedModel").finish_non_exhaustive()
    }
}

/// One answer of a [`ScriptedModel`].
#[derive(Debug, Clone)]
#[must_use]
pub struct Reply {
    events: Vec<ModelEvent>,
    ending: Ending,
}

#[derive(Debug, Clone)]
enum Ending {
    Stop(StopReason),
    Fail(ModelFailure),
    Cut,
    Stall,
}

impl Reply {
    /// An answer with nothing in it.
    pub fn empty() -> Self {
        Self {
            events: Vec::new(),
            ending: Ending::Stop(StopReason::Finished),
        }
    }

    /// Text, streamed word by word.
    pub fn text(text: impl AsRef<str>) -> Self {
        let words = text.as_ref().split_inclusive(' ');
        words.fold(Self::empty(), |reply, word| {
            reply.and(ModelEvent::Text(word.to_owned()))
        })
    }

    /// A call of `tool`.
    pub fn call(tool: &str, arguments: impl Into<Json>) -> Self {
        Self::empty().and_call(tool, arguments)
    }

    /// A request that fails before anything comes.
    pub fn fail(failure: ModelFailure) -> Self {
        Self::empty().then_fail(failure)
    }

    /// Adds a call of `tool`. It has no id, so the loop gives it one.
    pub fn and_call(self, tool: &str, arguments: impl Into<Json>) -> Self {
        self.and(ModelEvent::ToolUse(ToolUse::new(
            "",
            tool,
            arguments.into().as_str(),
        )))
    }

    /// Adds any event.
    pub fn and(mut self, event: ModelEvent) -> Self {
        self.events.push(event);
        self
    }

    /// Reports the tokens taken.
    pub fn usage(self, input_tokens: u64, output_tokens: u64) -> Self {
        self.and(ModelEvent::Usage(Usage::new(input_tokens, output_tokens)))
    }

    /// Ends for `reason`.
    pub fn stop(self, reason: StopReason) -> Self {
        self.ending(Ending::Stop(reason))
    }

    /// Fails in place of its end.
    pub fn then_fail(self, failure: ModelFailure) -> Self {
        self.ending(Ending::Fail(failure))
    }

    /// Breaks off in place of its end.
    pub fn cut(self) -> Self {
        self.ending(Ending::Cut)
    }

    /// Falls silent for ever in place of its end.
    pub fn stall(self) -> Self {
        self.ending(Ending::Stall)
    }

    fn ending(self, ending: Ending) -> Self {
        Self { ending, ..self }
    }
}
