//! Applying what a saved file restricts.
//!
//! The saved policy is put on top of the one in force, and the stricter verdict holds. So no edit
//! can loosen anything, and none has to be judged for whether it would.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::sleep;
use toolrack_core::{Result, Runtime};

use super::{Loaded, Running};
use crate::Config;
use crate::file::in_time;

const POLL: Duration = Duration::from_millis(200);
/// An editor may save in several writes.
const SETTLING: Duration = Duration::from_millis(30);

const FILTER_KEYS: [&str; 4] = ["ask", "ask_except", "exclude", "include"];

impl Config {
    /// Watches the file for as long as it is polled, and applies to `runtime` whatever a save
    /// restricts. That holds until the next [`reload`](Self::reload), which all else waits for. So
    /// an agent that can edit the file gains nothing by it.
    ///
    /// It fails only if this config has not started `runtime`. A bad file is logged.
    pub async fn watch(&self, runtime: &Runtime) -> Result<Infallible> {
        let running = self.running(runtime)?;
        let stamp = async || {
            let path = self.expander.source.path();
            let found = in_time(move || path.metadata()).await.ok()?;
            found
                .is_file()
                .then_some((found.modified().ok()?, found.len()))
        };
        let mut seen = None;
        loop {
            let mut now = stamp().await;
            while now != seen {
                sleep(SETTLING).await;
                seen = std::mem::replace(&mut now, stamp().await);
                if now == seen
                    && now.is_some()
                    && let Err(error) = tighten(&running, runtime).await
                {
                    tracing::warn!("the saved config is not applied: {error:#}");
                }
            }
            sleep(POLL).await;
        }
    }
}

async fn tighten(running: &Running, runtime: &Runtime) -> Result<()> {
    let Loaded { config, agents, .. } = &*running.loaded.lock().await;
    let saved = config.saved().await?;
    let (document, expand) = (&saved.document, &saved.expander);
    let has_changed = |path: &[&str]| config.written(path) != saved.written(path);
    if !has_changed(&[]) {
        return Ok(());
    }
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
            Some(_) => permissions = permissions.allow("agent:*"),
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
    #[cfg(feature = "mcp-server")]
    if has_changed(&["serve", "ask"]) && !document.serve.surely_asks_caller() {
        config.approving.set_ask(Default::default());
    }
    let name = expand.source.name();
    tracing::info!("{name} was saved: what it restricts holds now, and the rest after a reload");
    Ok(())
}
