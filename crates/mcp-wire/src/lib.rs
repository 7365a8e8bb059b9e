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
mod outline;
mod pace;

pub use lines::{Line, LineReader};
pub use message::{Message, RpcError, Undecodable};
pub use outbox::Outbox;
pub use outline::Outline;
pub use pace::Pace;

/// The default cap on one message.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;

/// The default cap on the nesting of one message.
pub const MAX_DEPTH: usize = 128;
