//! The plugin, and its settings.

use std::collections::BTreeSet;
use std::sync::Arc;

use toolrack_agent::RuntimeExt;
use toolrack_core::{Error, ErrorKind, Handle, Plugin, Result, Setup, async_trait};
use toolrack_http::{Route, require_host};

use crate::endpoint::Endpoint;

/// The plugin `ag_ui`, which answers `POST /ag-ui/AGENT` under the action `ag_ui`.
///
/// It needs a host, and a store for the threads. With auth on, a caller reaches only the agents
/// that its identity [may run](toolrack_http::Identity::may_run), and only its own threads.
#[derive(Debug)]
#[must_use]
pub struct AgUi {
    agents: BTreeSet<String>,
    prefix: String,
    allow_self_approval: bool,
    runtime: Option<Handle>,
}

impl AgUi {
    /// Offers these agents or routers, each of which needs a model.
    pub fn new(agents: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            agents: agents.into_iter().map(Into::into).collect(),
            prefix: "/ag-ui".to_owned(),
            allow_self_approval: false,
            runtime: None,
        }
    }

    /// Sets what comes before `/AGENT` in each route. The default is `/ag-ui`.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = prefix.into();
        self
    }

    /// Lets a caller approve the calls of its own runs. One whose identity is limited to some
    /// actions also needs the action `approve`. By default only the operator can approve.
    pub fn allow_self_approval(mut self, allow: bool) -> Self {
        self.allow_self_approval = allow;
        self
    }
}

#[async_trait]
impl Plugin for AgUi {
    fn name(&self) -> &str {
        "ag_ui"
    }

    async fn init(&mut self, setup: &mut Setup) -> Result<()> {
        for agent in &self.agents {
            let endpoint = Arc::new(Endpoint {
                runtime: setup.handle(),
                agent: agent.clone(),
                allow_self_approval: self.allow_self_approval,
            });
            let path = format!("{}/{agent}", self.prefix.trim_end_matches('/'));
            let answer = move |request| Arc::clone(&endpoint).answer(request);
            setup.contribute(Route::from_fn(path, answer).action("ag_ui"));
        }
        self.runtime = Some(setup.handle());
        Ok(())
    }

    async fn ready(&self) -> Result<()> {
        let Some(runtime) = &self.runtime else {
            return Ok(());
        };
        require_host(runtime)?;
        if runtime.store().is_none() {
            let message = "its threads are kept in the store, and the runtime has none; set one";
            return Err(Error::new(ErrorKind::InvalidConfig, message));
        }
        (self.agents.iter()).try_for_each(|agent| runtime.profile(agent)?.require_model())
    }
}
