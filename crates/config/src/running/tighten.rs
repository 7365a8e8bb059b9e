//! Applying what a saved file restricts.
//!
//! The saved policy is put on top of the one in force, and the stricter verdict holds. So no edit
//! can loosen anything, and none has to be judged for whether it would.

use std::sync::atomic::Ordering;

use toolrack_core::{Permissions, Result, Runtime};
use toolrack_protocol_mcp_client::{Connection, Server, clean_name};

use super::{Loaded, Running};
use crate::Config;
use crate::sections::AgentSection;

const FILTER_KEYS: [&str; 4] = ["ask", "ask_except", "exclude", "include"];
/// The tools that an agent gets by its own keys.
const LENT: [&str; 3] = ["agent:*", "task:*", "plugin:a2ui/*"];

pub(super) async fn tighten(running: &Running, runtime: &Runtime, saved: &Config) -> Result<()> {
    let Loaded {
        config,
        agents,
        is_restricted,
        ..
    } = &*running.loaded();
    let (document, expand) = (&saved.document, &saved.expander);
    let has_changed = |path: &[&str]| config.written(path) != saved.written(path);
    if !has_changed(&[]) {
        return Ok(());
    }
    is_restricted.store(true, Ordering::Relaxed);
    let changed_agents = document.agents.iter().filter(|(name, _)| {
        agents.contains(*name) && has_changed(&["agents", name, "permissions"])
    });
    let own = changed_agents.map(|(name, it)| (Some(name.as_str()), &it.permissions));
    let top_level = has_changed(&["permissions"]).then_some((None, &document.permissions));
    for (agent, section) in top_level.into_iter().chain(own) {
        let section = section.without_references();
        let mut permissions = section.build(agent, expand).await?;
        // These are allowed without the list's naming them.
        match agent {
            _ if !section.has_allow_list() => {}
            Some(_) => permissions = LENT.into_iter().fold(permissions, Permissions::allow),
            None => permissions.merge(running.added_permissions.clone()),
        }
        runtime.restrict(agent, permissions)?;
    }
    for (name, section) in &document.servers {
        if FILTER_KEYS
            .iter()
            .any(|key| has_changed(&["servers", name, key]))
            && let Some(connection) = running.connections.get(name)
        {
            connection.narrow(section.value.literal_filters(name));
        }
    }
    let connections = running.connections.all();
    for connection in connections
        .iter()
        .filter(|it| document.asks_for_all_of(it.name()))
    {
        connection.narrow(Server::stdio(connection.name(), "").ask_except([""; 0]));
    }
    let regranted = document.agents.iter().filter(|(name, _)| {
        agents.contains(*name) && has_changed(&["agents", name, "plugins", "mcp_client", "servers"])
    });
    let withdrawn = regranted.map(|(name, it)| (Some(name.as_str()), not_named(it, &connections)));
    let withdrawn = withdrawn.chain([(None, no_longer_offered(config, saved))]);
    for (agent, selectors) in withdrawn.filter(|it| !it.1.is_empty()) {
        let denials = selectors
            .into_iter()
            .fold(Permissions::new(), Permissions::deny);
        runtime.restrict(agent, denials)?;
    }
    #[cfg(feature = "mcp-server")]
    if has_changed(&["serve", "ask"]) && !document.serve.surely_asks_caller() {
        config.approving.set_ask(Default::default());
    }
    let name = expand.source.name();
    tracing::info!("{name} was saved: what it restricts holds now, and the rest after a reload");
    Ok(())
}

/// Selectors for what a changed `offer` leaves out.
fn no_longer_offered(config: &Config, saved: &Config) -> Vec<String> {
    let selectors = saved.document.servers.keys().filter_map(|key| {
        let path = ["servers", key, "offer"];
        let changed = saved
            .written(&path)
            .filter(|it| config.written(&path) != Some(it));
        let words = changed?.as_array()?.iter().filter_map(|it| it.as_str());
        let is_gone = move |kind| words.clone().all(|it| it != kind && !it.contains("${"));
        Some(
            selectors_of(key)
                .into_iter()
                .filter(move |it| is_gone(it.0)),
        )
    });
    selectors.flatten().map(|it| it.1).collect()
}

/// Selectors for those of `servers` that `agent` does not name.
fn not_named(agent: &AgentSection, servers: &[Connection]) -> Vec<String> {
    let named = agent
        .servers()
        .iter()
        .map(|it| it.as_literal().map(clean_name));
    let Some(named) = Option::<Vec<_>>::from_iter(named) else {
        return Vec::new();
    };
    let gone = servers
        .iter()
        .filter(|it| named.iter().all(|name| name != it.name()));
    gone.flat_map(|it| selectors_of(it.name()))
        .map(|it| it.1)
        .collect()
}

/// For all that `server` may offer, by the words of `offer`.
fn selectors_of(server: &str) -> [(&'static str, String); 3] {
    let name = clean_name(server);
    [
        ("tools", format!("{name}__*?")),
        ("prompts", format!("prompt:{name}__*?")),
        ("resources", format!("resource:{name}/*?")),
    ]
}
