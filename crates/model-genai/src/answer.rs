//! genai's events as ours. Text passes as it comes; calls wait until the answer is known to be whole.

use std::mem;
use std::sync::Arc;

use futures_util::stream::{self, BoxStream, StreamExt};
use genai::chat::{ChatStreamEvent, StopReason as VendorReason, StreamEnd};
use toolrack_agent::{ModelEvent, ModelFailure, ModelStream, StopReason, ToolUse, Usage};
use toolrack_core::{ErrorKind, Json};

use crate::builder::Settings;
use crate::failure::Failures;
use crate::frames::FrameReader;
use crate::payload::Payload;

type VendorEvents = BoxStream<'static, genai::Result<ChatStreamEvent>>;
type Outcome = Result<ModelEvent, ModelFailure>;

pub(crate) struct Answer {
    events: VendorEvents,
    frames: Arc<FrameReader>,
    failures: Failures,
    settings: Settings,
}

impl Answer {
    pub(crate) fn new(
        events: VendorEvents,
        frames: Arc<FrameReader>,
        failures: Failures,
        settings: Settings,
    ) -> Self {
        Self {
            events,
            frames,
            failures,
            settings,
        }
    }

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
        let event = self.events.next().await;
        let max_bytes = self.settings.max_answer_bytes;
        if self.frames.written().bytes > max_bytes {
            return vec![Err(self.failures.too_large(max_bytes))];
        }
        match event {
            // genai says this before it has sent anything.
            Some(Ok(ChatStreamEvent::Start)) => Vec::new(),
            Some(Ok(ChatStreamEvent::Chunk(chunk))) => vec![Ok(ModelEvent::Text(chunk.content))],
            Some(Ok(ChatStreamEvent::End(end))) => self.finish(end),
            Some(Ok(_)) => vec![Ok(ModelEvent::Alive)],
            None => self.finish(StreamEnd::default()),
            // genai takes Gemini's refusal of a prompt for an error with no cause.
            Some(Err(_)) if self.frames.written().refused => self.finish(StreamEnd::default()),
            Some(Err(error)) => {
                let failure = self.failures.of(error);
                if failure.error().kind() == ErrorKind::AuthFailed {
                    self.settings.key.invalidate().await;
                }
                vec![Err(failure)]
            }
        }
    }

    fn finish(&self, end: StreamEnd) -> Vec<Outcome> {
        let mut written = mem::take(&mut *self.frames.written());
        let mut outcomes = Vec::new();
        if let Some(usage) = end.captured_usage {
            let count = |tokens: Option<i32>| u64::try_from(tokens.unwrap_or(0)).unwrap_or(0);
            let usage = Usage::new(count(usage.prompt_tokens), count(usage.completion_tokens));
            outcomes.push(Ok(ModelEvent::Usage(usage)));
        }
        // Some compatible servers give a reason, but not the `[DONE]` that genai waits for.
        let reason = (written.finish_reason.take().map(Into::into)).or(end.captured_stop_reason);
        let stop = match (&written.error, reason) {
            (Some(error), _) => Err(self.failures.event(error)),
            _ if written.refused => Ok(StopReason::Refused),
            (_, None) => Err(self.failures.ended_early(written.bytes)),
            (_, Some(VendorReason::MaxTokens(_))) if !written.calls.is_empty() => {
                Err(self.failures.length_in_call())
            }
            (_, Some(reason)) => self.stop_reason(reason),
        };
        if matches!(stop, Ok(StopReason::Finished)) {
            if let Some(payload) = Payload::of(end.captured_content, &written, &self.settings) {
                match Json::new(&payload) {
                    Ok(payload) => outcomes.push(Ok(ModelEvent::Payload(payload))),
                    Err(error) => return vec![Err(error.into())],
                }
            }
            let calls = (written.calls.into_iter())
                .map(|call| ToolUse::new(call.id, call.name, call.arguments));
            outcomes.extend(calls.map(ModelEvent::ToolUse).map(Ok));
        }
        outcomes.push(stop.map(ModelEvent::End));
        outcomes
    }

    fn stop_reason(&self, reason: VendorReason) -> Result<StopReason, ModelFailure> {
        match reason {
            VendorReason::Completed(_)
            | VendorReason::ToolCall(_)
            | VendorReason::StopSequence(_) => Ok(StopReason::Finished),
            VendorReason::MaxTokens(_) => Ok(StopReason::Length),
            VendorReason::ContentFilter(_) => Ok(StopReason::Refused),
            VendorReason::Other(reason) => match reason.as_str() {
                "eos" | "eos_token" => Ok(StopReason::Finished),
                "content_filtered" | "guardrail_intervened" => Ok(StopReason::Refused),
                _ => Err(self.failures.stopped(&reason)),
            },
        }
    }
}
