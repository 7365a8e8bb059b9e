//! How a request's span ends, by OpenTelemetry's conventions.

use std::fmt::Display;

use tracing::Span;
use tracing::field::display;

/// A span with the fields `otel.status_code` and `error.type`. If it is dropped before it has
/// [ended](Self::end), the request was cancelled.
#[derive(Debug)]
pub struct RequestSpan(pub Span);

impl RequestSpan {
    /// Records the type of the error, if there was one. A message may quote arguments or a result,
    /// so none is recorded.
    pub fn end(&mut self, error_type: Option<impl Display>) {
        let span = std::mem::replace(&mut self.0, Span::none());
        if let Some(error_type) = error_type {
            span.record("otel.status_code", "error");
            span.record("error.type", display(error_type));
        }
    }
}

impl Drop for RequestSpan {
    fn drop(&mut self) {
        self.end(Some("cancelled"));
    }
}
