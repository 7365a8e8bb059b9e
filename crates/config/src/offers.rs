//! Who may run which of the agents under `[serve] agents`.
//!
//! The MCP server shows a caller the tools of one agent, so each kind of caller gets a [`View`]:
//! an agent with the tools of the caller's own, and the offered agents that it may run.

use crate::scope::View;
use crate::{Names, Scope};

#[derive(Default)]
pub(crate) struct Offers {
    /// For callers who are given no agent.
    pub(crate) fallback: String,
    pub(crate) offered: Names,
    /// The agents that have routes of their own.
    pub(crate) routed: Names,
    /// Both of those, and the agents that they call.
    pub(crate) running: Names,
    /// The agents that call others.
    pub(crate) delegating: Names,
    pub(crate) defined: Names,
    pub(crate) views: Vec<View>,
}

impl Offers {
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
