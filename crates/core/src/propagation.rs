//! Carrying a trace from one process to the next.

use tracing::Span;

use crate::JsonObject;

/// Joins `tracing` spans to a distributed trace, so that core and the protocol crates need no
/// tracing vendor of their own. A plugin sets it with
/// [`Setup::set_propagator`](crate::Setup::set_propagator).
///
/// The carrier is a message's `_meta`. Both methods run on the call's own task, and must not block.
pub trait Propagator: Send + Sync + 'static {
    /// `meta` with the keys, such as `traceparent`, that make the receiver's work a child of `span`.
    fn inject(&self, span: &Span, meta: &JsonObject) -> JsonObject;

    /// Makes `span`, which has not been entered yet, a child of the span that `meta` names, if any.
    fn extract(&self, meta: &JsonObject, span: &Span);
}
