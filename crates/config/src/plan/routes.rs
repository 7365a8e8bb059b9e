//! The routes of `ag_ui` and `a2a` under `[serve]`.

use toolrack_core::Result;

use crate::{Config, Plan};

#[cfg_attr(
    not(any(feature = "a2a", feature = "ag-ui")),
    allow(unused_mut, unused_variables)
)]
pub(super) async fn add(mut plan: Plan, config: &Config) -> Result<Plan> {
    let (serve, expand) = (&config.document.serve, &config.expander);
    #[cfg(feature = "ag-ui")]
    if !serve.ag_ui.is_empty() {
        let plugin = toolrack_protocol_ag_ui::AgUi::new(expand.list(&serve.ag_ui).await?);
        let plugin = plugin.allow_self_approval(serve.allow_self_approval);
        plan = plan.with(|builder| builder.plugin(plugin));
    }
    #[cfg(feature = "a2a")]
    if let Some(agent) = expand.optional(&serve.a2a).await? {
        let mut plugin = toolrack_protocol_a2a_server::A2aServer::new(agent)
            .allow_self_approval(serve.allow_self_approval);
        if let Some(url) = expand.optional(&serve.a2a_url).await? {
            plugin = plugin.url(url);
        }
        if let Some(is_public) = serve.a2a_public_card {
            plugin = plugin.public_card(is_public);
        }
        let plugin = serve.a2a_limits.apply(plugin, expand).await?;
        plan = plan.with(|builder| builder.plugin(plugin));
    }
    Ok(plan)
}
