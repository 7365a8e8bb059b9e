//! Who may run which of the agents under `[serve] agents`.
//!
//! The MCP server shows a caller the tools of one agent, so each kind of caller gets a [`View`]:
//! an agent with the tools of the caller's own, and the offered agents that it may run.

use toolrack_core::Result;

use crate::sections::Names;
use crate::{Config, Scope};

#[derive(Debug, Clone)]
pub(crate) struct View {
    /// It depends on the order of the callers, so nothing may store it.
    pub(crate) name: String,
    /// Whose servers and permissions it has.
    pub(crate) agent: String,
    pub(crate) runs: Names,
}

pub(crate) struct Offers {
    /// For callers who are given no agent.
    pub(crate) fallback: String,
    offered: Names,
    /// The agents that have routes of their own.
    routed: Names,
    /// Both of those, and the agents that they call.
    running: Names,
    /// The agents that call others.
    delegating: Names,
    defined: Names,
    views: Vec<View>,
}

impl Offers {
    pub(crate) async fn of(config: &Config, fallback: &str) -> Result<Self> {
        let (document, expand) = (&config.document, &config.expander);
        let offered = document.runnables(&document.serve.agents, expand).await?;
        let agents = document.agents.iter();
        let delegating = agents.filter(|(_, section)| !section.agents.is_empty());
        Ok(Self {
            routed: Names::new(),
            delegating: delegating.map(|(name, _)| name.clone()).collect(),
            fallback: fallback.to_owned(),
            running: document.with_delegates(offered.clone(), expand).await?,
            offered,
            defined: document.agent_names().map(str::to_owned).collect(),
            views: Vec::new(),
        })
    }

    /// Adds the agents of `ag_ui` and `a2a`, before any caller is admitted.
    #[cfg(feature = "serve")]
    pub(crate) async fn with_routes(mut self, config: &Config) -> Result<Self> {
        let (document, expand) = (&config.document, &config.expander);
        self.routed = document
            .runnables(&document.serve.routed_agents(), expand)
            .await?;
        self.running
            .extend(document.with_delegates(self.routed.clone(), expand).await?);
        Ok(self)
    }

    /// The agent to show the one caller of a server without auth, who may run all that is offered.
    pub(crate) fn admit_local(&mut self) -> String {
        self.view(self.fallback.clone(), self.offered.clone())
    }

    /// The agent to show a caller with a credential, or `None` for the server's own.
    #[cfg(any(feature = "api-key", feature = "jwt"))]
    pub(crate) fn admit(&mut self, own: Option<&str>, may_run: &[String]) -> Option<String> {
        let runs = may_run.iter().filter(|name| self.offered.contains(*name));
        let runs = runs.cloned().collect();
        let name = self.view(own.unwrap_or(&self.fallback).to_owned(), runs);
        (own.is_some() || name != self.fallback).then_some(name)
    }

    fn view(&mut self, agent: String, runs: Names) -> String {
        let is_same = |view: &&View| view.agent == agent && view.runs == runs;
        if let Some(view) = self.views.iter().find(is_same) {
            return view.name.clone();
        }
        if runs.is_empty() && self.running.contains(&agent) && !self.delegating.contains(&agent) {
            return agent;
        }
        // Any other agent that runs cannot double as a view: its model would get the caller's agents as
        // tools, and the caller would get the agent's.
        let is_taken = |name: &String| {
            self.running.contains(name)
                || self.views.iter().any(|view| view.name == *name)
                || (*name != agent && self.defined.contains(name))
        };
        let (mut name, mut number) = (agent.clone(), 0);
        while is_taken(&name) {
            number += 1;
            name = format!("{agent}_caller{number}");
        }
        self.views.push(View {
            name: name.clone(),
            agent,
            runs,
        });
        name
    }

    /// Adds the views to `scope`, with the agents that some caller may run.
    pub(crate) fn widen(self, scope: &mut Scope) {
        let runs = self.views.iter().flat_map(|view| &view.runs);
        scope.runs.extend(runs.cloned().chain(self.routed));
        scope.views = self.views;
    }
}
