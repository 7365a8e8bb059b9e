//! An agent's tools at one moment.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use super::Server;
use crate::policy::{Basis, Standing};
use crate::{CallContext, JsonObject, Result, RunKind, Tool, ToolDefinition, ToolId, Verdict};

/// The tools that an agent may call at one moment, sorted by name. Denied and withheld tools are
/// not in it.
///
/// It never changes, and cloning it is cheap. [`ToolSet::list`](crate::ToolSet::list) gives the
/// latest.
#[derive(Clone)]
pub struct ToolList(pub(super) Arc<Snapshot>);

pub(super) struct Snapshot {
    /// The count of the catalog's changes that this snapshot reflects.
    pub(super) built_at: u64,
    /// All that the agent has, selected or not.
    pub(super) entries: Arc<[ListedTool]>,
    servers: Arc<[Arc<Server>]>,
    kind: RunKind,
    /// Whether it has only entries that were named.
    is_narrowed: bool,
    version: u64,
    visible: Vec<ListedTool>,
    /// Denied tools too, so that a call to one is refused as such.
    by_name: HashMap<Box<str>, ListedTool, foldhash::fast::RandomState>,
}

pub(super) type Everything = (Arc<[ListedTool]>, Arc<[Arc<Server>]>);

type MayRun = dyn Fn(&str) -> bool + Send + Sync;

/// Which of an agent's entries a list has.
#[derive(Clone)]
pub(super) struct Filter {
    pub(super) kind: RunKind,
    /// For a caller's list, the offered agents that it may run. They replace the agent's own.
    pub(super) agents: Option<Arc<MayRun>>,
    pub(super) names: Option<HashSet<String>>,
}

impl Filter {
    pub(super) const TOOLS: Self = Self {
        kind: RunKind::Tool,
        agents: None,
        names: None,
    };

    pub(super) fn takes(&self, entry: &ListedTool) -> bool {
        let is_for_reader = match &self.agents {
            None => !entry.0.is_offered,
            Some(may_run) if entry.0.is_offered => may_run(entry.name()),
            Some(_) => !entry.id().is_agent() && !entry.id().is_task(),
        };
        let is_named = |names: &HashSet<String>| entry.names().any(|it| names.contains(it));
        is_for_reader && entry.id().kind() == self.kind && self.names.as_ref().is_none_or(is_named)
    }
}

impl Snapshot {
    /// What comes before the first list. A catalog has counted a change by the time it is read.
    pub(super) fn empty() -> Self {
        Self {
            built_at: 0,
            entries: Arc::default(),
            servers: Arc::default(),
            kind: RunKind::Tool,
            is_narrowed: false,
            version: 0,
            visible: Vec::new(),
            by_name: HashMap::default(),
        }
    }

    pub(super) fn everything(&self) -> Everything {
        (Arc::clone(&self.entries), Arc::clone(&self.servers))
    }

    pub(super) fn next(
        &self,
        (entries, servers): Everything,
        filter: &Filter,
        built_at: u64,
    ) -> Arc<Self> {
        let taken = Vec::from_iter(entries.iter().filter(|entry| filter.takes(entry)));
        let by_name = taken
            .iter()
            .flat_map(|&entry| entry.names().map(|name| (name.into(), entry.clone())))
            .collect();
        let mut visible: Vec<_> = taken
            .into_iter()
            .filter(|entry| entry.verdict() != Verdict::Deny)
            .cloned()
            .collect();
        visible.sort_unstable_by(|a, b| a.name().cmp(b.name()));
        let is_same = self.version > 0
            && visible.len() == self.visible.len()
            && std::iter::zip(&visible, &self.visible).all(|(a, b)| a.looks_like(b));
        Arc::new(Self {
            built_at,
            entries,
            servers,
            kind: filter.kind,
            is_narrowed: filter.names.is_some(),
            version: self.version + u64::from(!is_same),
            visible,
            by_name,
        })
    }
}

impl ToolList {
    /// The tools, sorted by name.
    pub fn iter(&self) -> std::slice::Iter<'_, ListedTool> {
        self.0.visible.iter()
    }

    /// The tool called `name`.
    pub fn get(&self, name: &str) -> Option<&ListedTool> {
        self.find(name)
            .filter(|tool| tool.verdict() != Verdict::Deny)
    }

    /// How many tools there are.
    pub fn len(&self) -> usize {
        self.0.visible.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.visible.is_empty()
    }

    /// A number that grows when, and only when, what the set lists has changed.
    pub fn version(&self) -> u64 {
        self.0.version
    }

    /// The servers with an app's page that have a tool which they call `name`, listed or not.
    pub fn apps_with(&self, name: &str) -> impl Iterator<Item = &str> {
        let servers = self.0.servers.iter();
        let having = servers.filter(move |it| it.has_button(name, self));
        having.map(|it| &*it.name)
    }

    /// A number that grows with each change, even one that the list does not show.
    pub(crate) fn built_at(&self) -> u64 {
        self.0.built_at
    }

    pub(crate) fn kind(&self) -> RunKind {
        self.0.kind
    }

    pub(crate) fn is_narrowed(&self) -> bool {
        self.0.is_narrowed
    }

    pub(crate) fn servers(&self) -> &[Arc<Server>] {
        &self.0.servers
    }

    pub(crate) fn server(&self, name: &str) -> Option<&Arc<Server>> {
        self.0.servers.iter().find(|server| &*server.name == name)
    }

    /// The tool called `name`, even if it is denied.
    pub(crate) fn find(&self, name: &str) -> Option<&ListedTool> {
        self.0.by_name.get(name)
    }
}

impl<'a> IntoIterator for &'a ToolList {
    type Item = &'a ListedTool;
    type IntoIter = std::slice::Iter<'a, ListedTool>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl fmt::Debug for ToolList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self).finish()
    }
}

/// One tool in a [`ToolList`]. To call it, pass its name to the [`ToolSet`](crate::ToolSet).
#[derive(Clone)]
pub struct ListedTool(Arc<Entry>);

struct Entry {
    tool: Arc<dyn Tool>,
    id: ToolId,
    standing: Standing,
    /// Whether it is an agent that is offered to callers.
    is_offered: bool,
    /// Whether its server has resources, which its results may link to.
    may_link: bool,
}

impl ListedTool {
    pub(super) fn new(
        tool: Arc<dyn Tool>,
        id: ToolId,
        standing: Standing,
        basis: &Basis,
        may_link: bool,
    ) -> Self {
        Self(Arc::new(Entry {
            tool,
            id,
            standing,
            is_offered: *basis == Basis::OfferedAgent,
            may_link,
        }))
    }

    /// The name that a model calls: its [alias](ToolDefinition::with_alias), if it has one.
    pub fn name(&self) -> &str {
        self.definition().alias().unwrap_or(self.0.id.name())
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.0.id.name()).chain(self.definition().alias())
    }

    /// The name with its origin, as permissions see it.
    pub fn id(&self) -> &ToolId {
        &self.0.id
    }

    /// The description and schemas.
    pub fn definition(&self) -> &ToolDefinition {
        self.0.tool.definition()
    }

    /// Whether calls run at once or need approval. A [`Rule`](crate::Rule) may tighten it for some.
    pub fn verdict(&self) -> Verdict {
        self.0.standing.decision.verdict
    }

    pub(crate) fn standing(&self) -> &Standing {
        &self.0.standing
    }

    pub(crate) fn tool(&self) -> &dyn Tool {
        &*self.0.tool
    }

    /// The server whose resources its results may link to.
    pub(crate) fn linking_server(&self) -> Option<&str> {
        self.0.may_link.then(|| self.definition().server())?
    }

    /// Suggestions reach the server and bring back its data, so what needs approval has none.
    pub(crate) async fn complete(
        &self,
        request: &JsonObject,
        context: &CallContext,
    ) -> Result<JsonObject> {
        match self.0.standing.is_always_open() {
            true => self.0.tool.complete(request, context).await,
            false => Ok(crate::tool::no_suggestions()),
        }
    }

    fn looks_like(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
            || (self.id() == other.id() && self.definition() == other.definition())
    }
}

impl fmt::Debug for ListedTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.id(), self.verdict())
    }
}
