//! The MCP server, at the wire.

mod batches;
mod callers;
mod calls;
mod endpoint;
mod limits;
mod lists;
mod peer;
#[cfg(unix)]
mod process;
mod shelf;
mod stream;
mod subscriptions;
mod tenants;
