//! The way to list and call tools.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use super::Catalog;
use super::list::Filter;
use super::selection::Selection;
use crate::run::{self, Scope, Services};
use crate::{
    CallContext, Events, Explanation, Json, Output, Propagator, Result, Run, RunKind, RunSpec,
    ToolList,
};

/// One agent's tools, under its policy. Clones share the set.
///
/// It is live: it follows its servers' tools, and the runtime's policy. Get one from
/// [`Runtime::tools`](crate::Runtime::tools), or build one on its own for a script or a test.
/// Either way a call takes the same path: permission, arguments, hooks, approval, the tool.
///
/// ```
/// use serde_json::json;
/// use toolrack_core::{ErrorKind, FnTool, Permissions, ToolSet};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> toolrack_core::Result<()> {
/// let tools = ToolSet::builder()
///     .tool(FnTool::new("status", "Reports.", |(), _call| async { Ok("fine") }))
///     .tool(FnTool::new("wipe", "Erases everything.", |(), _call| async { Ok(()) }))
///     .permissions(Permissions::new().deny("tool:wipe"))
///     .build()?;
///
/// assert_eq!(tools.list().len(), 1);
/// assert_eq!(tools.call("status", json!({})).await?.text(), "fine");
/// let refused = tools.call("wipe", json!({})).await.unwrap_err();
/// assert_eq!(refused.kind(), ErrorKind::PermissionDenied);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct ToolSet {
    scope: Arc<Scope>,
    catalog: Arc<Catalog>,
    selection: Option<Arc<Selection>>,
}

impl ToolSet {
    pub(crate) fn new(agent: &str, services: Arc<Services>, catalog: Catalog) -> Self {
        let agent = agent.to_owned();
        Self {
            scope: Arc::new(Scope { agent, services }),
            catalog: Arc::new(catalog),
            selection: None,
        }
    }

    pub(crate) fn scope(&self) -> &Arc<Scope> {
        &self.scope
    }

    pub(crate) fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// Whether its agent has been [removed](crate::Runtime::remove_agent), which leaves it empty.
    pub fn is_removed(&self) -> bool {
        self.catalog.is_closed()
    }

    /// The agent whose tools these are. For a set without a runtime, that is `default`.
    pub fn agent(&self) -> &str {
        &self.scope.agent
    }

    /// The tools as they are now.
    pub fn list(&self) -> ToolList {
        match &self.selection {
            Some(selection) => selection.list(&self.catalog),
            None => self.catalog.list(),
        }
    }

    /// Waits until the tools differ from `since`, a list that this set gave, and gives the new one.
    /// The removal of its agent counts as a change.
    pub async fn changed(&self, since: &ToolList) -> ToolList {
        self.catalog.changed(since, || self.list()).await
    }

    /// Whether the wait for [servers that are starting](crate::ToolFeed::unsettle) is over.
    pub fn is_settled(&self) -> bool {
        self.catalog.is_settled()
    }

    /// Waits until the set [is settled](Self::is_settled). Whoever lists only once does this first.
    pub async fn settled(&self) {
        self.catalog.settled().await;
    }

    /// Waits until the set has the tool `name`, or [is settled](Self::is_settled). Each call does.
    pub async fn settled_for(&self, name: &str) {
        // A denied tool waits too, or the speed of the refusal would show that it exists.
        let listed = async {
            let mut list = self.list();
            while list.get(name).is_none() {
                list = self.changed(&list).await;
            }
        };
        tokio::select! {
            () = listed => {}
            () = self.settled() => {}
        }
    }

    /// Calls a tool. Dropping the future cancels the call.
    ///
    /// A tool that ran and reported a failure gives `Ok`, with [`Output::is_error`] set.
    pub async fn call(&self, name: &str, arguments: impl Into<Json>) -> Result<Output> {
        self.call_with(name, arguments, CallContext::new()).await
    }

    /// Calls a tool, passing `context` to its hooks, its approver and the tool.
    pub async fn call_with(
        &self,
        name: &str,
        arguments: impl Into<Json>,
        context: CallContext,
    ) -> Result<Output> {
        if !self.is_settled() {
            Box::pin(context.unless_cancelled(self.settled_for(name))).await;
        }
        let arguments = arguments.into();
        let first = run::call(self, name, arguments.clone(), context.clone()).await;
        // The tool changed between the verdict and the sending. See `ToolCall::is_pinned`.
        if !first.is_outdated {
            return first.outcome;
        }
        let second = run::call(self, name, arguments, context);
        Box::pin(second).await.outcome
    }

    /// The verdict for a call and the rule that decides it, without making the call.
    ///
    /// No hook runs, so this is the verdict for the arguments before any hook. It fails only if
    /// there is no such tool, or the arguments are past `max_values` or not an object with distinct
    /// keys.
    pub fn explain(&self, name: &str, arguments: impl Into<Json>) -> Result<Explanation> {
        run::explain(self, name, arguments.into())
    }

    /// Runs `body` as a task or an agent, inside the same hooks as this set's calls.
    ///
    /// This is for crates that define such runs. `body` gets the input as the hooks left it, and
    /// is called again for each retry. The run first waits until the set has [`settled`](Self::settled).
    pub async fn run<F: Future<Output = Result<Output>>>(
        &self,
        spec: RunSpec,
        input: impl Into<Json>,
        body: impl FnMut(Run, Json) -> F,
    ) -> Result<Output> {
        spec.run(&self.scope, self.settled(), input.into(), body)
            .await
    }

    /// A live set of just the tools with these names, under the same policy. A name that no tool
    /// has yet is kept for one that may come.
    #[must_use]
    pub fn only(&self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut names: HashSet<String> = names.into_iter().map(Into::into).collect();
        self.select(|filter| {
            if let Some(outer) = &filter.names {
                names.retain(|name| outer.contains(name));
            }
            filter.names = Some(names);
        })
    }

    /// The agent's [prompts](crate::Origin::Prompt), as a live set of their own. Getting one is a
    /// call, with the same permissions, hooks, approval and audit.
    #[must_use]
    pub fn prompts(&self) -> Self {
        self.select(|filter| filter.kind = RunKind::Prompt)
    }

    /// The agent's [resources](crate::Origin::Resource), as [`prompts`](Self::prompts) are.
    #[must_use]
    pub fn resources(&self) -> Self {
        self.select(|filter| filter.kind = RunKind::Resource)
    }

    /// The set as one remote caller sees it. Where the runtime
    /// [offers agents](crate::Setup::offer_agents), those for which `may_run` holds take the place
    /// of the agents that this agent's model may call. Elsewhere it is this set.
    #[must_use]
    pub fn for_caller(&self, may_run: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        if !self.catalog.sources().iter().any(|source| source.is_offer) {
            return self.clone();
        }
        self.select(|filter| {
            let outer = filter.agents.take();
            let both = move |name: &str| may_run(name) && outer.as_ref().is_none_or(|it| it(name));
            filter.agents = Some(Arc::new(both));
        })
    }

    fn select(&self, change: impl FnOnce(&mut Filter)) -> Self {
        let outer = self.selection.as_ref();
        let mut filter = outer.map_or(Filter::TOOLS, |outer| outer.filter.clone());
        change(&mut filter);
        Self {
            selection: Some(Arc::new(Selection::new(filter))),
            ..self.clone()
        }
    }

    /// What joins calls from another process to their trace, if a plugin has set one.
    pub fn propagator(&self) -> Option<&dyn Propagator> {
        self.scope.services.settings.propagator.as_deref()
    }

    /// Subscribes to events: those of the whole runtime, if the set came from one.
    pub fn subscribe(&self) -> Events {
        self.scope.services.lifecycle.events.subscribe()
    }
}

impl fmt::Debug for ToolSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolSet")
            .field("agent", &self.agent())
            .field("tools", &self.list())
            .finish()
    }
}
