//! Tells the runtime of the servers that a plan leaves out.

use std::collections::BTreeMap;

use toolrack_core::{AgentView, Plugin, Result, Setup, ToolFeed, async_trait};

/// Without these names, a selector for a server that is not started would look like a typo.
pub(super) struct DeclaredServers {
    pub(super) all: Vec<String>,
    pub(super) by_agent: BTreeMap<String, Vec<String>>,
}

#[async_trait]
impl Plugin for DeclaredServers {
    fn name(&self) -> &str {
        "declared_servers"
    }

    async fn init(&mut self, setup: &mut Setup) -> Result<()> {
        for name in &self.all {
            setup.announce_feed(ToolFeed::of_server(name));
        }
        Ok(())
    }

    fn server_names(&self, agent: &AgentView) -> Vec<String> {
        self.by_agent.get(agent.name()).cloned().unwrap_or_default()
    }
}
