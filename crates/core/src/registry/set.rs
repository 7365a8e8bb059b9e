//! The way to list and call tools.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use super::list::Filter;
use super::selection::Selection;
use super::{Catalog, Source};
use crate::policy::Policy;
use crate::resources::Links;
use crate::run::{self, Scope, Services, Target};
use crate::{
    CallContext, Events, Explanation, Json, JsonObject, Origin, Output, Propagator, Resources,
    Result, Run, RunKind, RunSpec, Store, ToolFeed, ToolList, Verdict,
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
    links: Arc<Links>,
}

impl ToolSet {
    pub(crate) fn new(agent: &str, services: Arc<Services>, catalog: Catalog) -> Self {
        let agent = agent.to_owned();
        Self {
            scope: Arc::new(Scope { agent, services }),
            catalog: Arc::new(catalog),
            selection: None,
            links: Arc::default(),
        }
    }

    pub(crate) fn scope(&self) -> &Arc<Scope> {
        &self.scope
    }

    pub(crate) fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub(crate) fn links(&self) -> &Links {
        &self.links
    }

    /// Waits for any change after `since`, even one that no list shows, and gives the new list.
    pub(crate) async fn rebuilt(&self, since: &ToolList) -> ToolList {
        self.catalog.touched(since).await;
        self.list()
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
        let target = Target::Listed(name);
        self.call_target(target, arguments.into(), context).await
    }

    pub(crate) async fn call_target(
        &self,
        target: Target<'_>,
        arguments: Json,
        context: CallContext,
    ) -> Result<Output> {
        let first = run::call(self, target, arguments.clone(), context.clone()).await;
        // The tool changed between the verdict and the sending. See `ToolCall::is_pinned`.
        if !first.is_outdated {
            return first.outcome;
        }
        let second = run::call(self, target, arguments, context);
        Box::pin(second).await.outcome
    }

    /// Suggests values for an argument of the prompt `name`. `request` has its `argument`, with a
    /// `name` and the `value` so far, and may have a `context`. The result has a `completion`.
    ///
    /// It is no call, so it has no hooks and no audit line. Where a call could need approval, there
    /// are no suggestions.
    pub async fn complete(
        &self,
        name: &str,
        request: &JsonObject,
        context: &CallContext,
    ) -> Result<JsonObject> {
        self.settled_for(name).await;
        let list = self.list();
        let entry = list.get(name).ok_or_else(|| run::not_found(&list, name))?;
        entry.complete(request, context).await
    }

    /// The verdict for a call and the rule that decides it, without making the call.
    ///
    /// No hook runs, so this is the verdict for the arguments before any hook. It fails only if
    /// there is no such tool, or the arguments are past `max_values` or not an object with distinct
    /// keys. It applies no flow, and counts no budget.
    pub fn explain(&self, name: &str, arguments: impl Into<Json>) -> Result<Explanation> {
        Ok(run::explain(self, Target::Listed(name), arguments.into())?.1)
    }

    /// As [`explain`](Self::explain), with the flows that apply in the conversation of `context`,
    /// and what its caller has left of the budgets. That may need the store.
    pub async fn explain_with(
        &self,
        name: &str,
        arguments: impl Into<Json>,
        context: &CallContext,
    ) -> Result<Explanation> {
        run::explain_with(self, Target::Listed(name), arguments.into(), context).await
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

    /// The resources of the agent's servers.
    pub fn resources(&self) -> Resources {
        Resources(match self.filter().kind {
            RunKind::Tool => self.clone(),
            _ => self.select(|filter| filter.kind = RunKind::Tool),
        })
    }

    /// The advice of the servers that this set has anything of, each under its server's name.
    pub fn instructions(&self) -> Option<String> {
        let (list, mut filter) = (self.list(), self.filter());
        let mut in_use = HashSet::new();
        for entry in list.0.entries.iter() {
            filter.kind = entry.id().kind();
            if entry.verdict() != Verdict::Deny && filter.takes(entry) {
                in_use.extend(entry.definition().server());
            }
        }
        let servers = list.servers().iter();
        let servers = servers.filter(|it| in_use.contains(&*it.name) || it.lists_resources(&list));
        let is_transparent = self.is_transparent();
        let texts = servers.filter_map(|server| match (&server.name, &server.instructions) {
            (_, Some(text)) if is_transparent => Some(text.clone()),
            (name, text) => Some(format!("# {name}\n\n{}", text.as_ref()?.trim())),
        });
        texts.reduce(|all, text| all + "\n\n" + &text)
    }

    /// Whether it has one server, under that server's own names. Then nothing needs to say which
    /// server it comes from.
    pub fn is_transparent(&self) -> bool {
        matches!(self.list().servers(), [only] if only.is_unprefixed)
    }

    /// The servers whose prompts or resources are held back because some of their tools are
    /// restricted, each with words that say what and why.
    pub fn held_back(&self) -> Vec<(String, String)> {
        let list = self.list();
        let servers = list.servers().iter();
        servers
            .filter_map(|it| Some((it.name.to_string(), it.held_back()?)))
            .collect()
    }

    /// The set as one remote caller sees it. Where the runtime
    /// [offers agents](crate::Setup::offer_agents), those for which `may_run` holds take the place
    /// of the agents and tasks that this agent's model may call. It knows none of the links that
    /// this set's calls have returned.
    #[must_use]
    pub fn for_caller(&self, may_run: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        let set = Self {
            links: Arc::default(),
            ..self.clone()
        };
        if !self.catalog.sources().iter().any(|source| source.is_offer) {
            return set;
        }
        set.select(|filter| {
            let outer = filter.agents.take();
            let both = move |name: &str| may_run(name) && outer.as_ref().is_none_or(|it| it(name));
            filter.agents = Some(Arc::new(both));
        })
    }

    /// A set of only the `tools` that a caller has brought, as `plugin:caller/NAME`. It has this
    /// set's hooks and audit trail, and its policy as that is now.
    pub fn of_caller(&self, tools: &ToolFeed) -> Result<Self> {
        self.beside(
            Source::new(tools.clone(), Origin::caller()),
            self.catalog.policy(),
        )
    }

    /// Likewise for the `agents` that this set's agent hands work on to. They need no entry in an
    /// agent's own `allow`. The permissions of `called_by`, which has called this agent, hold too.
    pub fn of_agents(&self, agents: &ToolFeed, called_by: Option<&Self>) -> Result<Self> {
        let (mut source, mut policy) = (
            Source::new(agents.clone(), Origin::Agent),
            self.catalog.policy(),
        );
        source.is_offer = true;
        if let Some(outer) = called_by {
            policy = policy.and_own_of(&outer.catalog.policy());
        }
        Ok(self.beside(source, policy)?.for_caller(|_| true))
    }

    fn beside(&self, source: Source, policy: Policy) -> Result<Self> {
        let services = Arc::clone(&self.scope.services);
        Ok(Self::new(
            self.agent(),
            services,
            Catalog::new(vec![source], policy)?,
        ))
    }

    /// The same set, but the links that its calls return are kept in the store too, so that their
    /// caller can read them on any replica.
    #[must_use]
    pub fn with_shared_links(&self) -> Self {
        Self {
            links: Arc::new(Links::shared_through(self.store())),
            ..self.clone()
        }
    }

    fn filter(&self) -> Filter {
        let selection = self.selection.as_ref();
        selection.map_or(Filter::TOOLS, |it| it.filter.clone())
    }

    fn select(&self, change: impl FnOnce(&mut Filter)) -> Self {
        let mut filter = self.filter();
        change(&mut filter);
        Self {
            selection: Some(Arc::new(Selection::new(filter))),
            ..self.clone()
        }
    }

    /// Where its approvals are kept, if anywhere. Each use of it ends within `store_timeout`.
    pub fn store(&self) -> Option<Arc<dyn Store>> {
        self.scope.services.settings.store.clone()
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
