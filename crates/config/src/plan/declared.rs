//! Tells the runtime of the servers that a plan leaves out.

use toolrack_core::{AgentView, Plugin, Result, Setup, ToolFeed, async_trait};

/// Without these names, a selector for a server that is not started would look like a typo.
pub(super) struct DeclaredServers(pub(super) Vec<String>);

/// On an agent: the servers that it could have.
pub(super) struct AgentsServers(pub(super) Vec<String>);

#[async_trait]
impl Plugin for DeclaredServers {
    fn name(&self) -> &str {
        "declared_servers"
    }

    async fn init(&mut self, setup: &mut Setup) -> Result<()> {
        for name in &self.0 {
            setup.announce_feed(ToolFeed::of_server(name));
        }
        Ok(())
    }

    fn server_names(&self, agent: &AgentView) -> Vec<String> {
        let servers = agent.extension::<AgentsServers>();
        servers.map_or_else(Vec::new, |it| it.0.clone())
    }
}
