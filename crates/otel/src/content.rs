//! Puts arguments and results on the call's span, for a program that asked for them.

use toolrack_core::{BeforeRun, Hook, Json, Output, Result, Run, RunKind, async_trait};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

const MAX_BYTES: usize = 8 * 1024;

pub(crate) struct ContentRecorder;

#[async_trait]
impl Hook for ContentRecorder {
    async fn before_run(&self, run: &Run, input: &Json) -> Result<BeforeRun> {
        record(run, "gen_ai.tool.call.arguments", input);
        Ok(BeforeRun::Continue)
    }

    async fn after_run(&self, run: &Run, _: &Json, output: Output) -> Result<Output> {
        record(run, "gen_ai.tool.call.result", output.as_object().as_json());
        Ok(output)
    }
}

/// As an attribute and not a `tracing` field, so that no log layer ever sees it.
fn record(run: &Run, key: &'static str, content: &Json) {
    if run.kind() == RunKind::Tool {
        let text = content.as_str();
        let kept = &text[..text.floor_char_boundary(MAX_BYTES)];
        let mark = if kept.len() < text.len() { "…" } else { "" };
        Span::current().set_attribute(key, [kept, mark].concat());
    }
}
