//! Decides which tools a request sees. Nothing else does.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::RwLock;
use toolrack_core::{Cancellation, Handle, Result, ToolSet};
use toolrack_http::Identity;

use crate::settings::Settings;
use crate::view::View;

/// Identities may name agents without end, so past this many views they are made afresh.
const MAX_VIEWS: usize = 10_000;

/// What is served to a caller whose identity names no agent, or who has none.
#[derive(Debug, Clone)]
pub enum Fallback {
    Agent(String),
    Tools(ToolSet),
}

/// Whether a caller has an agent of its own, and the agents that it may run.
type Rights = Option<(bool, Vec<String>)>;

pub(super) struct Views {
    settings: Arc<Settings>,
    fallback: Fallback,
    runtime: Handle,
    closing: Cancellation,
    /// Callers with the same rights share a view, and so its written list.
    known: RwLock<HashMap<Rights, Arc<View>>>,
}

impl Views {
    pub(super) fn new(settings: Arc<Settings>, fallback: Fallback, runtime: Handle) -> Self {
        let closing = Cancellation::new();
        let (signal, handle) = (closing.clone(), runtime.clone());
        tokio::spawn(async move {
            handle.stopping().await;
            signal.cancel();
        });
        Self {
            settings,
            fallback,
            runtime,
            closing,
            known: RwLock::default(),
        }
    }

    pub(super) async fn of(&self, caller: Option<&Identity>) -> Result<Arc<View>> {
        let rights = caller.map(|it| {
            (
                it.agent().is_some(),
                it.agents().map(String::from).collect(),
            )
        });
        if let Some(view) = self.known.read().get(&rights)
            && !view.tools.is_removed()
        {
            return Ok(Arc::clone(view));
        }
        let tools = match (caller.and_then(Identity::agent), &self.fallback) {
            (Some(agent), _) => Box::pin(self.runtime.tools(agent)).await?,
            (None, Fallback::Agent(agent)) => Box::pin(self.runtime.tools(agent)).await?,
            (None, Fallback::Tools(tools)) => tools.clone(),
        };
        let view = View::new(
            &self.settings,
            &tools,
            caller.cloned(),
            self.closing.clone(),
        );
        let mut known = self.known.write();
        let has_room = known.len() < MAX_VIEWS;
        known.retain(|_, view| has_room && !view.tools.is_removed());
        known.insert(rights, Arc::clone(&view));
        Ok(view)
    }
}
