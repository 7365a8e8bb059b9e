//! What a server says about itself, and its limits.

use rmcp::model::Implementation;
use toolrack_core::{Cancellation, Conversation};
use toolrack_mcp_wire::{MAX_DEPTH, MAX_MESSAGE_BYTES};
use toolrack_search::{Paging, Search};

use crate::Approving;

/// [`McpServer`](crate::McpServer) documents each.
#[derive(Debug, Clone)]
pub(crate) struct Settings {
    pub(crate) identity: Implementation,
    pub(crate) instructions: Option<String>,
    pub(crate) only: Option<Vec<String>>,
    pub(crate) search: Option<Search>,
    pub(crate) paging: Option<Paging>,
    pub(crate) max_message_bytes: usize,
    pub(crate) max_depth: usize,
    pub(crate) max_metadata_values: usize,
    pub(crate) max_in_flight: usize,
    pub(crate) max_buffered_bytes: usize,
    pub(crate) max_subscriptions: usize,
    pub(crate) max_sessions: usize,
    pub(crate) max_batch: usize,
    pub(crate) approving: Approving,
    pub(crate) until: Cancellation,
    pub(crate) conversation: Option<Conversation>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            identity: Implementation::new("toolrack", env!("CARGO_PKG_VERSION")),
            instructions: None,
            only: None,
            search: None,
            paging: None,
            max_message_bytes: MAX_MESSAGE_BYTES,
            max_depth: MAX_DEPTH,
            max_metadata_values: 10_000,
            max_in_flight: 1024,
            max_buffered_bytes: 256 << 20,
            max_subscriptions: 1024,
            max_sessions: 4096,
            max_batch: 64,
            approving: Approving::default(),
            until: Cancellation::new(),
            conversation: None,
        }
    }
}
