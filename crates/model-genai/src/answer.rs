//! An answer as our events. Text passes as it comes; calls wait until the answer is known to be whole.

use std::mem;
use std::sync::Arc;

use futures_util::stream::{self, BoxStream, StreamExt};
use genai::chat::StopReason as VendorReason;
use toolrack_agent::{ModelEvent, ModelFailure, ModelStream, StopReason, ToolUse, Usage};
use toolrack_core::{ErrorKind, Json};

use crate::builder::Settings;
use crate::failure::Failures;
use crate::payload::Payload;
use crate::written::{FrameReader, Written};

/// Gives an item whenever more of the answer has been read into its [`FrameReader`].
pub(crate) type Progress = BoxStream<'static, Result<(), ModelFailure>>;
type Outcome = Result<ModelEvent, ModelFailure>;

pub(crate) struct Answer {
    pub(crate) progress: Progress,
    pub(crate) frames: Arc<FrameReader>,
    pub(crate) failures: Failures,
    pub(crate) settings: Settings,
}

impl Answer {
    pub(crate) fn into_stream(self) -> ModelStream {
        let batches = stream::unfold(Some(self), |answer| async {
            let mut answer = answer?;
            let batch = answer.next().await;
            let is_over = matches!(batch.last(), Some(Err(_) | Ok(ModelEvent::End(_))));
            Some((stream::iter(batch), (!is_over).then_some(answer)))
        });
        Box::pin(batches.flatten())
    }

    async fn next(&mut self) -> Vec<Outcome> {
        let step = self.progress.next().await;
        if let Some(Err(failure)) = &step
            && failure.error().kind() == ErrorKind::AuthFailed
        {
            self.settings.key.invalidate().await;
        }
        let mut written = self.frames.written();
        let max_bytes = self.settings.max_answer_bytes;
        if written.bytes > max_bytes {
            return vec![Err(self.failures.too_large(max_bytes))];
        }
        let texts = written.fresh_text.drain(..).map(ModelEvent::Text);
        let mut outcomes = Vec::from_iter(texts.map(Ok));
        match step {
            // genai takes Gemini's refusal of a prompt for an error with no cause.
            Some(Err(failure)) if !written.refused => outcomes.push(Err(failure)),
            Some(Ok(())) if written.usage.is_none() && written.error.is_none() => {
                // genai has an event before it has sent anything.
                if outcomes.is_empty() && written.bytes > 0 {
                    outcomes.push(Ok(ModelEvent::Alive));
                }
            }
            _ => {
                outcomes.extend(written.usage.map(ModelEvent::Usage).map(Ok));
                match self.finish(mem::take(&mut *written)) {
                    Ok(events) => outcomes.extend(events.into_iter().map(Ok)),
                    Err(failure) => outcomes.push(Err(failure)),
                }
            }
        }
        outcomes
    }

    fn finish(&self, written: Written) -> Result<Vec<ModelEvent>, ModelFailure> {
        let stop = self.stop_reason(&written)?;
        let mut events = Vec::new();
        if stop == StopReason::Finished {
            let calls = written.calls();
            let calls = calls.map(|call| ToolUse::new(&call.id, &call.name, &call.arguments));
            events.extend(calls.map(ModelEvent::ToolUse));
            if let Some(payload) = Payload::of(written, &self.settings) {
                events.push(ModelEvent::Payload(Json::new(&payload)?));
            }
        }
        events.push(ModelEvent::End(stop));
        Ok(events)
    }

    /// Whether it was the context that ran out, and not the tokens that one answer may have.
    fn is_context_full(&self, reason: &str, written: &Written) -> bool {
        if matches!(reason, "model_context_window_exceeded" | "model_length") {
            return true;
        }
        // A compatible server has one word for both. Less of the conversation helps only if that
        // took more room than the answer.
        let limit = self.settings.max_tokens.map_or(u64::MAX, u64::from);
        let is_crowded = |usage: Usage| usage.output_tokens() < limit.min(usage.input_tokens());
        self.settings.is_compatible_server() && written.usage.is_some_and(is_crowded)
    }

    fn stop_reason(&self, written: &Written) -> Result<StopReason, ModelFailure> {
        if let Some(error) = &written.error {
            return Err(self.failures.event(error));
        }
        if written.refused {
            return Ok(StopReason::Refused);
        }
        let reason = written.finish_reason.clone();
        match reason
            .ok_or_else(|| self.failures.ended_early(written.bytes))?
            .into()
        {
            VendorReason::Completed(_)
            | VendorReason::ToolCall(_)
            | VendorReason::StopSequence(_) => Ok(StopReason::Finished),
            VendorReason::MaxTokens(reason) if self.is_context_full(&reason, written) => {
                Err(self.failures.context_full())
            }
            VendorReason::MaxTokens(_) if written.calls().next().is_some() => {
                Err(self.failures.length_in_call())
            }
            VendorReason::MaxTokens(_) => Ok(StopReason::Length),
            VendorReason::ContentFilter(_) => Ok(StopReason::Refused),
            VendorReason::Other(reason) => match reason.as_str() {
                "eos" | "eos_token" => Ok(StopReason::Finished),
                "CONTINUATION" => Ok(StopReason::Length),
                "content_filtered" | "guardrail_intervened" | "ESCALATION" | "MODEL_ARMOR" => {
                    Ok(StopReason::Refused)
                }
                _ => Err(self.failures.stopped(&reason)),
            },
        }
    }
}
