//! Giving the agents of a plan what they need to run, and to run each other.

use toolrack_agent::{AgentExt, Agents, Delegates};
use toolrack_core::{Agent, Result, RuntimeBuilder};

use crate::sections::AgentSection;
use crate::{Config, Names};

pub(super) fn enable(builder: RuntimeBuilder, offered: Option<&Names>) -> RuntimeBuilder {
    builder.plugin(offered.into_iter().fold(Agents::new(), Agents::offer))
}

/// With `read_now`, a model's reference that gives nothing fails here and not in a run.
pub(super) async fn equip(
    agent: Agent,
    section: &AgentSection,
    config: &Config,
    read_now: bool,
) -> Result<Agent> {
    let (document, expand) = (&config.document, &config.expander);
    let mut agent = section.describe(agent, expand).await?;
    if let Some(text) = &section.model {
        let (name, model) = document.model(text, expand).await?;
        agent = if read_now {
            agent.model(model.build(&name, expand).await?)
        } else {
            agent.model(model.on_demand(&name, expand))
        };
    }
    let search = config.search_if(&section.tools, &section.pinned).await?;
    agent = search.into_iter().fold(agent, AgentExt::search);
    let others = document.runnables(&section.agents, expand).await?;
    Ok(lend(agent, section, &others))
}

/// Gives `agent` the agents `others` as tools. Naming them is consent enough for its own `allow`.
fn lend(mut agent: Agent, section: &AgentSection, others: &Names) -> Agent {
    if others.is_empty() {
        return agent;
    }
    if section.permissions.has_allow_list() {
        for name in others {
            agent = agent.allow(format!("agent:{name}"));
        }
    }
    agent.with(others.iter().fold(Delegates::new(), Delegates::agent))
}
