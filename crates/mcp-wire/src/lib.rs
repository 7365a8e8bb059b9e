//! Internal to toolrack: the MCP framing that its client and server share.
//!
//! Nothing here is covered by semantic versioning. Use `toolrack-protocol-mcp-client` or
//! `toolrack-protocol-mcp-server`.
#![doc(hidden)]

pub mod encode;
pub mod headers;
mod lines;
mod message;
pub mod names;
mod outbox;

pub use lines::{Line, LineReader};
pub use message::{Message, RpcError, Undecodable};
pub use outbox::Outbox;

/// The default cap on one message.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;

/// The default cap on the nesting of one message.
pub const MAX_DEPTH: usize = 128;

/// The cap on the messages in one batch.
pub const MAX_BATCH: usize = 1024;
