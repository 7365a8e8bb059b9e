//! Giving the agents of a plan what they need to run, and to run each other.

use std::sync::Arc;

use toolrack_agent::{AgentExt, Agents, Delegates, Model};
use toolrack_core::{Agent, Error, ErrorKind, Result, RuntimeBuilder, Selector};
use toolrack_protocol_a2ui::A2ui;

use crate::sections::AgentSection;
use crate::text::Text;
use crate::{Config, Names, Scope};

/// Adds the plugins that the `running` agents need, with their tasks.
pub(super) async fn enable(
    mut builder: RuntimeBuilder,
    config: &Config,
    scope: &Scope,
    running: &Names,
) -> Result<RuntimeBuilder> {
    let (document, expand) = (&config.document, &config.expander);
    if document.agents.values().any(|agent| agent.a2ui) {
        builder = builder.plugin(A2ui);
    }
    let has_all =
        scope.agent.is_none() && !(document.models.is_empty() && document.tasks.is_empty());
    if !has_all && running.is_empty() && scope.task.is_none() {
        return Ok(builder);
    }
    let mut tasks = Names::from_iter(scope.task.clone());
    tasks.extend(document.tasks.keys().filter(|_| has_all).cloned());
    for name in running {
        tasks.extend(
            document
                .tasks_in(&document.runnable(name)?.tasks, expand)
                .await?,
        );
    }
    let mut plugin = scope.offered.iter().fold(Agents::new(), Agents::offer);
    for name in tasks {
        let section = document.task(&name)?;
        let mut task = section.build(&name, expand).await?;
        if let Some(text) = &section.model {
            task = task.model(model(text, config, scope).await?);
        } else if scope.task.as_ref() == Some(&name) {
            let message = format!(
                "task `{name}` has no model; to run it alone, set `model` under `[tasks.{name}]`"
            );
            return Err(Error::new(ErrorKind::InvalidConfig, message));
        }
        plugin = plugin.task(task);
    }
    Ok(builder.plugin(plugin))
}

pub(super) async fn equip(
    agent: Agent,
    section: &AgentSection,
    config: &Config,
    scope: &Scope,
) -> Result<Agent> {
    let (document, expand) = (&config.document, &config.expander);
    let mut agent = section.describe(agent, expand).await?;
    if let Some(text) = &section.model {
        agent = agent.model(model(text, config, scope).await?);
    }
    let agents = document.runnables(&section.agents, expand).await?;
    let tasks = document.tasks_in(&section.tasks, expand).await?;
    let mut lent = Vec::from_iter(agents.iter().map(|name| format!("agent:{name}")));
    lent.extend(tasks.iter().map(|name| format!("task:{name}")));
    if !lent.is_empty() {
        let delegates = agents.iter().fold(Delegates::new(), Delegates::agent);
        agent = agent.with(tasks.iter().fold(delegates, Delegates::task));
    }
    let mut search = config.search_if(&section.tools, &section.pinned).await?;
    if section.a2ui {
        // No search for what a task needs would find it.
        let selector = Selector::parse(&format!("{}?", A2ui::TOOL_ID))?;
        search = search.map(|search| search.pinned([selector]));
        lent.push(A2ui::TOOL_ID.to_owned());
        agent = agent.with(A2ui);
    }
    // Naming them is consent enough for the agent's own `allow`.
    if section.permissions.has_allow_list() {
        agent = lent.into_iter().fold(agent, Agent::allow);
    }
    Ok(search.into_iter().fold(agent, AgentExt::search))
}

async fn model(text: &Text, config: &Config, scope: &Scope) -> Result<Arc<dyn Model>> {
    let (name, section) = config.document.model(text, &config.expander).await?;
    Ok(match scope.reads_keys() {
        true => Arc::new(section.build(&name, &config.expander).await?),
        false => Arc::new(section.on_demand(&name, &config.expander)),
    })
}
