//! Gets one whole answer out of a model.

use futures_util::StreamExt;
use humantime::format_duration;
use tokio::time::timeout;
use toolrack_core::{Error, ErrorKind, Result};
use tracing::Instrument;
use tracing::field::Empty;

use super::reporter::Reporter;
use crate::{
    AssistantMessage, Model, ModelEvent, ModelFailure, ModelRequest, RunEventKind, RunLimits,
    StopReason, Usage,
};

/// The step of a router's question, whose answer is not for the caller.
pub(crate) const ROUTING_STEP: u32 = 0;

pub(crate) struct Question<'a> {
    pub(crate) model: &'a dyn Model,
    pub(crate) request: &'a ModelRequest,
    pub(crate) step: u32,
    pub(crate) limits: &'a RunLimits,
    pub(crate) reporter: &'a Reporter,
}

impl Question<'_> {
    /// Retries what may pass. No call is made before an answer is whole, so none is repeated.
    pub(crate) async fn ask(&self) -> Result<AssistantMessage, ModelFailure> {
        let mut retries = 0;
        loop {
            let failure = match self.attempt(retries + 1).await {
                Ok(answer) => return Ok(answer),
                Err(failure) => failure,
            };
            let (model, reason) = (self.model.name(), failure.error().clone());
            if !failure.is_transient() {
                return Err(failure.context(format_args!("the model `{model}` failed")));
            }
            let asked = failure.retry_after().unwrap_or_default();
            if asked > self.limits.max_retry_after {
                return Err(failure.context(format_args!(
                    "the model `{model}` asks for a wait of {}, past `max_retry_after`",
                    format_duration(asked)
                )));
            }
            let Some(delay) = self.limits.retries.delay(retries) else {
                let gave_up = format!(
                    "the model `{model}` still failed on attempt {}",
                    retries + 1
                );
                return Err(failure.context(gave_up));
            };
            let (step, delay) = (self.step, delay.max(asked));
            self.reporter.retry(step, reason, delay).await;
            tokio::time::sleep(delay).await;
            retries += 1;
        }
    }

    async fn attempt(&self, attempt: u32) -> Result<AssistantMessage, ModelFailure> {
        let span = tracing::info_span!(
            "model_call",
            model = self.model.name(),
            step = self.step,
            attempt,
            input_tokens = Empty,
            output_tokens = Empty,
            error = Empty,
        );
        let (mut usage, limit) = (None, self.limits.answer_timeout);
        let answer = timeout(limit, self.read(&mut usage).instrument(span.clone())).await;
        let answer = answer.unwrap_or_else(|_| {
            let limit = format_duration(limit);
            let message = format!("its answer outlasted the `answer_timeout` of {limit}");
            Err(ModelFailure::permanent(message))
        });
        if let Err(failure) = &answer {
            span.record("error", failure.error().code());
        }
        // A failed attempt is paid for too.
        if let Some(usage) = usage {
            span.record("input_tokens", usage.input_tokens());
            span.record("output_tokens", usage.output_tokens());
            *self.reporter.usage.lock() += usage;
            self.reporter.tell(RunEventKind::Usage(usage)).await;
        }
        answer
    }

    async fn read(&self, usage: &mut Option<Usage>) -> Result<AssistantMessage, ModelFailure> {
        let mut stream = self.unless_idle(self.model.stream(self.request)).await??;
        let (mut answer, mut size) = (AssistantMessage::default(), 0);
        loop {
            // A stream that is always ready must not keep out cancellation and the deadline.
            tokio::task::coop::consume_budget().await;
            let event = self.unless_idle(stream.next()).await?;
            let event =
                event.ok_or_else(|| ModelFailure::transient("its answer was cut short"))??;
            match &event {
                ModelEvent::Text(text) => size += text.len(),
                ModelEvent::ToolUse(call) => {
                    size += call.id().len() + call.name().len() + call.arguments().len();
                    let calls = answer.tool_uses.len() + 1;
                    within("max_calls_per_step", calls, self.limits.max_calls_per_step)?;
                }
                ModelEvent::Payload(payload) => {
                    let size = size + payload.as_str().len();
                    within("max_answer_bytes", size, self.limits.max_answer_bytes)?;
                }
                _ => {}
            }
            within("max_answer_bytes", size, self.limits.max_answer_bytes)?;
            match event {
                ModelEvent::Text(text) if !text.is_empty() => {
                    answer.text.push_str(&text);
                    let step = self.step;
                    if step != ROUTING_STEP {
                        let delta = RunEventKind::TextDelta { step, text };
                        self.reporter.tell(delta).await;
                    }
                }
                ModelEvent::Text(_) | ModelEvent::Alive => {}
                ModelEvent::ToolUse(call) => answer.tool_uses.push(call),
                ModelEvent::Payload(payload) => answer.payload = Some(payload),
                ModelEvent::Usage(so_far) => *usage = Some(so_far),
                ModelEvent::End(StopReason::Finished) => return Ok(answer),
                ModelEvent::End(StopReason::Length) => {
                    let message = "it ran out of output tokens; allow it more, or ask for less";
                    return Err(ModelFailure::permanent(message));
                }
                ModelEvent::End(StopReason::Refused) => {
                    return Err(ModelFailure::permanent("it refused to answer"));
                }
            }
        }
    }

    async fn unless_idle<T>(&self, work: impl Future<Output = T>) -> Result<T, ModelFailure> {
        let limit = self.limits.idle_timeout;
        timeout(limit, work).await.map_err(|_| {
            let limit = format_duration(limit);
            ModelFailure::transient(format!("it was silent for the `idle_timeout` of {limit}"))
        })
    }
}

fn within(setting: &str, amount: usize, limit: usize) -> Result<()> {
    if amount <= limit {
        return Ok(());
    }
    let message = format!("its answer is past the `{setting}` of {limit}");
    Err(Error::new(ErrorKind::LimitExceeded, message))
}
