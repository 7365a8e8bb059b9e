//! `ag_ui` and `a2a` under `[serve]`

use super::ServeSection;
use crate::text::Text;
#[cfg(feature = "serve")]
use crate::{Plan, text::Expander};

impl ServeSection {
    /// The agents that have routes of their own.
    pub(crate) fn routed_agents(&self) -> Vec<Text> {
        self.ag_ui.iter().chain(&self.a2a).cloned().collect()
    }

    #[cfg(feature = "serve")]
    #[cfg_attr(
        not(any(feature = "a2a", feature = "ag-ui")),
        allow(unused_mut, unused_variables)
    )]
    pub(crate) async fn add_routes(
        &self,
        mut plan: Plan,
        expand: &Expander,
    ) -> toolrack_core::Result<Plan> {
        #[cfg(feature = "ag-ui")]
        if !self.ag_ui.is_empty() {
            let plugin = toolrack_protocol_ag_ui::AgUi::new(expand.list(&self.ag_ui).await?);
            let plugin = plugin.allow_self_approval(self.allow_self_approval);
            plan = plan.with(|builder| builder.plugin(plugin));
        }
        #[cfg(feature = "a2a")]
        if let Some(agent) = expand.optional(&self.a2a).await? {
            let mut plugin = toolrack_protocol_a2a_server::A2aServer::new(agent)
                .allow_self_approval(self.allow_self_approval);
            if let Some(url) = expand.optional(&self.a2a_url).await? {
                plugin = plugin.url(url);
            }
            if let Some(is_public) = self.a2a_public_card {
                plugin = plugin.public_card(is_public);
            }
            let plugin = self.a2a_limits.apply(plugin, expand).await?;
            plan = plan.with(|builder| builder.plugin(plugin));
        }
        Ok(plan)
    }
}
