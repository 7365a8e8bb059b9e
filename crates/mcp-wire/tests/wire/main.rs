//! The framing that the MCP client and server share.

mod headers;
mod lines;
mod messages;
mod outbox;
mod peer;
