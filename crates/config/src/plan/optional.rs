//! Waiting for the servers that are not `required`.

use std::time::Duration;

use futures_util::future::join_all;
use toolrack_core::{Plugin, Result, Setup, async_trait};
use toolrack_protocol_mcp_client::{Connection, Connections};

use crate::Config;
use crate::text::MayBeZero;

/// Imported servers are optional without anyone having chosen that, and some clients list tools only
/// once. A broken one must not hold up the others for long.
const WAIT_FOR_IMPORTED: Duration = Duration::from_secs(3);

pub(super) async fn wait_to_serve(config: &Config) -> Result<Duration> {
    let written = &config.document.serve.optional_wait;
    Ok(match config.expander.setting(written).await? {
        Some(MayBeZero(wait)) => wait,
        None if config.imports.read(config).await?.entries.is_empty() => Duration::ZERO,
        None => WAIT_FOR_IMPORTED,
    })
}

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
