//! Carries messages and frames over byte streams and HTTP.

mod legacy_sse;
mod listener;
mod response;
mod stream;
mod streamable;

pub(super) use listener::serve_http;
pub(super) use stream::serve_stream;

/// The longest line or body that the server reads.
const MAX_MESSAGE_BYTES: usize = 64 * 1024 * 1024;
