//! Waiting for the servers that are not `required`.

use std::time::Duration;

use futures_util::future::join_all;
use toolrack_core::{Plugin, Result, Setup, async_trait};
use toolrack_protocol_mcp_client::{Connection, Connections};

/// Holds up the start until each server has made its first attempt, or for `limit`. It is a plugin
/// so that the wait comes before a host listens.
pub(super) struct OptionalWait {
    pub(super) connections: Connections,
    pub(super) limit: Duration,
}

#[async_trait]
impl Plugin for OptionalWait {
    fn name(&self) -> &str {
        "optional_wait"
    }

    async fn init(&mut self, _: &mut Setup) -> Result<()> {
        let connections = self.connections.all();
        let settled = join_all(connections.iter().map(Connection::settled));
        let _ = tokio::time::timeout(self.limit, settled).await;
        Ok(())
    }
}
