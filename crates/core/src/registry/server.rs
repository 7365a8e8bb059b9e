//! What one agent gets of a server, beside its tools.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::policy::{Basis, Policy};
use crate::{
    ListedTool, Offering, Origin, ResourceSource, RunKind, ToolDefinition, ToolId, ToolList,
    Verdict,
};

pub(crate) struct Server {
    pub(crate) name: Arc<str>,
    pub(crate) resources: Option<Arc<dyn ResourceSource>>,
    /// Absent also if the lock withholds them.
    pub(super) instructions: Option<String>,
    /// Whether callers see its own names.
    pub(super) is_unprefixed: bool,
    policy: Policy,
    chosen: Option<Vec<RunKind>>,
    /// How the policy falls short of leaving all of its tools open, if it does.
    restriction: Option<String>,
    has_prompts: bool,
    /// The tools that each app's page belongs to.
    pages: HashMap<String, Vec<ToolId>>,
    /// Its own names for its tools, if it has a page.
    buttons: HashSet<String>,
}

impl Server {
    /// `tools` are those of `offering`, with their verdicts.
    pub(super) fn new(
        name: Arc<str>,
        offering: &Offering,
        tools: &[ListedTool],
        policy: &Policy,
    ) -> Self {
        let mut pages = HashMap::<_, Vec<_>>::new();
        for tool in tools {
            if let Some(page) = tool.definition().page() {
                pages.entry(page).or_default().push(tool.id().clone());
            }
        }
        let is_pinned = |text: &&String| policy.lock.iter().all(|it| it.pins(&name, text));
        let instructions = offering.instructions.as_ref().filter(is_pinned).cloned();
        if instructions != offering.instructions {
            tracing::warn!("the instructions of `{name}` are withheld: the lock file lacks them");
        }
        let definitions = || offering.entries.iter().map(|entry| entry.definition());
        Self {
            restriction: restriction(&name, offering, tools, policy),
            resources: offering.resources.clone(),
            is_unprefixed: definitions().any(|it| it.alias().is_some()),
            has_prompts: definitions().any(|it| it.origin() == Some(&Origin::Prompt)),
            policy: policy.clone(),
            chosen: offering.chosen.clone(),
            buttons: match pages.is_empty() {
                true => HashSet::new(),
                false => offering.own_names.iter().cloned().collect(),
            },
            name,
            instructions,
            pages,
        }
    }

    /// On what ground its prompts, or its resources, are judged. An agent that is kept from some of
    /// the tools must not reach the same data another way, unless the user says so.
    pub(super) fn basis(&self, kind: RunKind) -> Basis {
        let name = &self.name;
        let is_chosen = self.chosen.as_ref().map(|kinds| kinds.contains(&kind));
        match (is_chosen, &self.restriction) {
            (Some(false), _) => Basis::HeldBack(format!("servers.{name}.offer does not list it")),
            (_, None) => Basis::OpenServer,
            (Some(true), _) => Basis::Selectors,
            (None, Some(restriction)) => {
                Basis::HeldBack(format!("{restriction}, and servers.{name} has no `offer`"))
            }
        }
    }

    /// What the policy holds back though the user has not said so, and why.
    pub(super) fn held_back(&self) -> Option<String> {
        let restriction = self
            .restriction
            .as_ref()
            .filter(|_| self.chosen.is_none())?;
        let what = match (self.has_prompts, self.resources.is_some()) {
            (true, true) => "prompts and resources",
            (true, false) => "prompts",
            (false, true) => "resources",
            (false, false) => return None,
        };
        Some(format!("{what}, since {restriction}"))
    }

    /// Whether `tools`, a list with this server, has any resources but the caller's own.
    pub(crate) fn lists_resources(&self, tools: &ToolList) -> bool {
        let is_held_back = || matches!(self.basis(RunKind::Resource), Basis::HeldBack(_));
        self.resources.is_some() && !tools.is_narrowed() && !is_held_back()
    }

    /// Whether the same resources are judged by the same permissions.
    pub(crate) fn has_resources_of(&self, other: &Self) -> bool {
        let source = |it: &Self| it.resources.as_ref().map(|it| Arc::as_ptr(it).cast::<()>());
        let layers = |it: &Self| Vec::from_iter(it.policy.layers().map(std::ptr::from_ref));
        source(self) == source(other)
            && layers(self) == layers(other)
            && self.restriction.is_some() == other.restriction.is_some()
    }

    /// Whether `uri` is the page of one of `tools`.
    pub(crate) fn has_page(&self, uri: &str, tools: &ToolList) -> bool {
        let mut owners = self.pages.get(uri).into_iter().flatten();
        owners.any(|id| tools.get(id.name()).is_some())
    }

    /// Whether a page of one of `tools` could mean a tool of this server by `name`.
    pub(super) fn has_button(&self, name: &str, tools: &ToolList) -> bool {
        self.buttons.contains(name) && self.pages.keys().any(|uri| self.has_page(uri, tools))
    }

    /// The entry that reads `uri`, with its verdict.
    pub(crate) fn resource(&self, uri: &str, is_own: bool, tools: &ToolList) -> Option<ListedTool> {
        let reader = self.resources.as_ref()?.reader(uri);
        let id = ToolId::new(&Origin::Resource, &[&self.name, uri].join("/"));
        let basis = match tools.is_narrowed() {
            _ if is_own => Basis::OwnLink,
            true => Basis::HeldBack("the set has only some tools".to_owned()),
            false => self.basis(RunKind::Resource),
        };
        let standing = self.policy.standing(&id, reader.definition(), &basis, None);
        Some(ListedTool::new(reader, id, standing, &basis, true))
    }
}

fn restriction(
    server: &str,
    offering: &Offering,
    tools: &[ListedTool],
    policy: &Policy,
) -> Option<String> {
    let restricted = tools.iter().filter(|it| !it.standing().is_open());
    if let Some(first) = restricted.map(|it| it.id().name()).min() {
        return Some(format!("`{first}` is restricted"));
    } else if offering.is_restricted {
        return Some("some of its tools are left out".to_owned());
    }
    // A server with no tools is open only to an agent that would get one.
    let any_tool = ToolDefinition::new(format!("{server}__"), "");
    let id = ToolId::of_server_tool(any_tool.name());
    let standing = || policy.standing(&id, &any_tool, &Basis::Selectors, None);
    (tools.is_empty() && standing().decision.verdict != Verdict::Allow)
        .then(|| format!("`{server}__*` is restricted"))
}
