//! Decides which tools a request sees, and in whose name they are called. Nothing else does.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::FutureExt;
use parking_lot::RwLock;
use tokio::sync::OnceCell;
use toolrack_core::{Handle, Result};
use toolrack_http::Identity;

use crate::McpServer;
use crate::offer::{Closing, Offer};

pub(super) struct Offers {
    server: Arc<McpServer>,
    runtime: Handle,
    closing: Closing,
    /// For callers whose identity names no agent, or who have none.
    fallback: OnceCell<Arc<Offer>>,
    /// Holds only agents that exist, so names from tokens cannot make it grow.
    by_agent: RwLock<HashMap<String, Arc<Offer>>>,
}

impl Offers {
    pub(super) fn new(server: Arc<McpServer>, runtime: Handle) -> Self {
        let stopping = runtime.clone();
        Self {
            server,
            runtime,
            closing: async move { stopping.stopping().await }.boxed().shared(),
            fallback: OnceCell::new(),
            by_agent: RwLock::default(),
        }
    }

    pub(super) async fn admit(&self, identity: Option<&Identity>) -> Result<Arc<Offer>> {
        let offer = |tools| Offer::new(Arc::clone(&self.server), tools, self.closing.clone());
        let Some(agent) = identity.and_then(Identity::agent) else {
            let resolve = || async { Box::pin(self.server.resolve()).await.map(offer) };
            return self.fallback.get_or_try_init(resolve).await.cloned();
        };
        if let Some(known) = self.by_agent.read().get(agent) {
            return Ok(Arc::clone(known));
        }
        let tools = self
            .server
            .narrow(Box::pin(self.runtime.tools(agent)).await?);
        let mut offers = self.by_agent.write();
        Ok(Arc::clone(
            offers
                .entry(agent.to_owned())
                .or_insert_with(|| offer(tools)),
        ))
    }
}
