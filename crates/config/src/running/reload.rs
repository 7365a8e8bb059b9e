//! Applying the whole file to a runtime.

use std::collections::BTreeSet;

use toolrack_core::{Result, Runtime, ToolFeed, Update};
use toolrack_protocol_mcp_client::ServerChanges;

use super::{Loaded, Running};
use crate::file::invalid;
use crate::plan::Job;
use crate::{Config, Plan, UsedVariables};

/// What is set up once, at the start.
const FIXED_TABLES: [&str; 5] = ["limits", "login", "store", "tasks", "vault"];
/// Those of an agent's keys that others' tools are made from, or that need a plugin.
const FIXED_AGENT_KEYS: [&str; 6] = [
    "a2ui",
    "agents",
    "description",
    "input_schema",
    "output_schema",
    "tasks",
];
const FIXED_ON_STDIO: [&str; 7] = [
    "agents",
    "max_kept_bytes",
    "max_result_bytes",
    "mcp_limits",
    "pinned",
    "result_lifetime",
    "tools",
];
const LIVE_OVER_HTTP: [&str; 4] = ["api_keys", "approval_wait", "ask", "optional_wait"];

impl Config {
    /// Reads the file and `toolrack.lock` again, and applies them to `runtime`, which this config
    /// has started. Untouched servers keep their connections, calls in flight finish, and what the
    /// program added [`with`](Plan::with) the plan stays.
    ///
    /// It fails and changes nothing if a start would fail, or if a setting has changed that only a
    /// start can apply, such as `[store]`.
    ///
    /// ```
    /// use toolrack_config::Config;
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> toolrack_core::Result<()> {
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("toolrack.toml");
    /// std::fs::write(&path, "")?;
    /// let config = Config::load(&path)?;
    /// let rack = config.start().await?;
    ///
    /// std::fs::write(&path, "[agents.clerk]")?;
    /// config.reload(&rack).await?;
    /// assert!(rack.agent("clerk").is_ok());
    /// rack.stop().await
    /// # }
    /// ```
    pub async fn reload(&self, runtime: &Runtime) -> Result<ServerChanges> {
        self.reload_if(runtime, |_| Ok(())).await
    }

    /// As [`reload`](Self::reload), unless `check` refuses the variables that the file now uses.
    pub async fn reload_if(
        &self,
        runtime: &Runtime,
        check: impl FnOnce(UsedVariables) -> Result<()>,
    ) -> Result<ServerChanges> {
        let running = self.running(runtime)?;
        let _turn = running.reloading.lock().await;
        let loaded = running.loaded();
        let mut saved = loaded.config.saved().await?;
        check(saved.used_variables().await?)?;
        saved.open_store = runtime.store();
        let mut plan = saved.plan_job(&running.job).await?;
        let next = plan.loaded();
        refuse_fixed_changes(&running.job, &loaded, &next)?;
        let was_running = |name: &str| running.connections.get(name).is_some();
        if let Some((_, error)) = next.left_out.iter().find(|it| was_running(&it.0)) {
            return Err(error.clone());
        }
        let client = plan.client()?;
        let update = update(&mut plan, &running, &loaded, &next).await?;
        let changes = running.connections.reload(client, update).await?;
        #[cfg(feature = "api-key")]
        if let Some((live, keys)) = running.api_keys.as_ref().zip(plan.api_keys.as_ref()) {
            live.take_over(keys);
        }
        plan.set_approving();
        running.loaded.send_replace(next.into());
        Ok(changes)
    }
}

/// The lock and the audit sink may be the program's own, which stay unless the file's change.
async fn update(plan: &mut Plan, running: &Running, old: &Loaded, new: &Loaded) -> Result<Update> {
    let mut permissions = std::mem::take(&mut plan.permissions);
    permissions.merge(running.added_permissions.clone());
    let mut update = Update::new().permissions(permissions);
    if old.lock != new.lock {
        update = update.lock(new.lock.clone());
    }
    if old.config.written(&["audit"]) != new.config.written(&["audit"]) {
        update = update.audit(plan.open_audit().await?);
    }
    let gone = old.agents.difference(&new.agents);
    update = gone.fold(update, Update::remove_agent);
    update = plan
        .agents
        .drain(..)
        .fold(update, |it, (_, agent)| it.agent(agent));
    update = plan.protected.drain(..).fold(update, Update::protect);
    update = old
        .declared_servers
        .iter()
        .fold(update, Update::withdraw_server);
    let declared = new
        .declared_servers
        .iter()
        .map(|it| ToolFeed::of_server(it));
    Ok(declared.fold(update, Update::announce_feed))
}

fn refuse_fixed_changes(job: &Job, old: &Loaded, new: &Loaded) -> Result<()> {
    let mut fixed = BTreeSet::from(FIXED_TABLES.map(|table| vec![table]));
    for agent in &new.agents {
        fixed.extend(FIXED_AGENT_KEYS.map(|key| vec!["agents", agent, key]));
        fixed.insert(vec!["routers", agent, "description"]);
    }
    let (old, new) = (&old.config, &new.config);
    let model_at = |key: &[&str]| Some(vec!["models", old.written(key)?.as_str()?]);
    for task in old.document.tasks.keys() {
        fixed.extend(model_at(&["tasks", task, "model"]));
    }
    if let Some((Some(_), _)) = old.search_and_paging.get() {
        fixed.extend(model_at(&["search", "model"]));
        fixed.insert(vec!["search"]);
    }
    match job {
        Job::Part(_) => {}
        Job::Stdio(_) | Job::Shared(_) => {
            fixed.extend(FIXED_ON_STDIO.map(|key| vec!["serve", key]))
        }
        Job::Http(_) => {
            let has_keys = |config: &Config| config.written(&["serve", "api_keys"]).is_some();
            let is_live = |key: &str| {
                LIVE_OVER_HTTP.contains(&key)
                    && (key != "api_keys" || has_keys(old) == has_keys(new))
            };
            let tables = [old, new].map(|it| it.written(&["serve"])?.as_table());
            let keys = tables.into_iter().flatten().flat_map(|it| it.keys());
            fixed.extend(
                keys.filter(|key| !is_live(key))
                    .map(|key| vec!["serve", key]),
            );
        }
    }
    fixed.retain(|path| old.written(path) != new.written(path));
    if fixed.is_empty() {
        return Ok(());
    }
    let names = Vec::from_iter(fixed.iter().map(|path| path.join("."))).join("`, `");
    Err(invalid(format!(
        "{}: a change to `{names}` needs a restart",
        new.expander.source.name()
    )))
}
