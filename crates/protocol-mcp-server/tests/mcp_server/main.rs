//! The MCP server, at the wire.

mod approving;
mod batches;
mod callers;
mod calls;
mod definitions;
mod endpoint;
mod limits;
mod lists;
mod peer;
#[cfg(unix)]
mod process;
mod questions;
mod resources;
mod results;
mod search;
mod sessions;
mod shelf;
mod stream;
mod subscriptions;
mod tenants;
mod waiting;
