//! Waiting for the servers that are not `required`.

use futures_util::future::join_all;
use toolrack_core::{Plugin, Result, Setup, async_trait};
use toolrack_protocol_mcp_client::{Connection, Connections};

/// Holds up the start until each server has made its first attempt. It is a plugin so that the
/// wait comes before a host listens.
pub(super) struct FirstAttempts(pub(super) Connections);

#[async_trait]
impl Plugin for FirstAttempts {
    fn name(&self) -> &str {
        "optional_wait"
    }

    async fn init(&mut self, _: &mut Setup) -> Result<()> {
        join_all(self.0.all().iter().map(Connection::settled)).await;
        Ok(())
    }
}
