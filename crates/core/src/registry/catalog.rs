//! Keeps all that one agent has in step with its feeds and its policy.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arc_swap::ArcSwap;
use futures_util::future::join_all;
use parking_lot::Mutex;

use super::Server;
use super::feed::{Changes, Source};
use super::list::{Filter, Snapshot, ToolList};
use crate::policy::{Basis, Coverage, Gap, Listing, Policy};
use crate::tool::check_name;
use crate::{Error, ErrorKind, ListedTool, Origin, Result, RunKind, Tool, ToolFeed, ToolId};

pub(crate) struct Catalog {
    changes: Arc<Changes>,
    /// Also the lock for rebuilding.
    state: Mutex<State>,
    current: ArcSwap<Snapshot>,
    /// Set once every feed is found settled, so that later calls ask none of them.
    has_settled: AtomicBool,
    is_closed: AtomicBool,
}

#[derive(Default)]
struct State {
    policy: Policy,
    inputs: Vec<Input>,
}

/// A source, and the last good list that it gave.
#[derive(Clone)]
struct Input {
    source: Source,
    accepted: Option<Arc<Listing>>,
    /// That list, with its verdicts.
    entries: Vec<ListedTool>,
    /// What else that list offers, if it is a server's.
    server: Option<Arc<Server>>,
    /// Whether the policy has changed since those verdicts.
    is_stale: bool,
    /// The version of the last bad list that was reported.
    warned_of: Option<u64>,
    coverage: Coverage,
}

impl Default for Catalog {
    fn default() -> Self {
        Self {
            changes: Arc::default(),
            state: Mutex::default(),
            current: ArcSwap::from_pointee(Snapshot::empty()),
            has_settled: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
        }
    }
}

impl Catalog {
    /// Fails if the feeds are bad as they stand, since there is no good list to keep.
    pub(crate) fn new(sources: Vec<Source>, policy: Policy) -> Result<Self> {
        let catalog = Self::default();
        let problem = catalog.swap(sources, policy).into_iter().next();
        problem.map_or(Ok(catalog), Err)
    }

    /// Swaps the sources and the policy in one step. What is known about a feed that stays is kept.
    pub(crate) fn replace(&self, sources: Vec<Source>, policy: Policy) {
        self.swap(sources, policy).iter().for_each(warn_of_bad_list);
    }

    fn swap(&self, sources: Vec<Source>, policy: Policy) -> Vec<Error> {
        let mut state = self.state.lock();
        let input = |source: Source| {
            source.feed.watch(&self.changes);
            let known = state
                .inputs
                .iter()
                .find(|it| it.source.feed.is(&source.feed));
            known.map_or_else(|| Input::new(source), Input::to_judge_again)
        };
        let inputs = sources.into_iter().map(input).collect();
        *state = State { policy, inputs };
        self.has_settled.store(false, Ordering::Release);
        self.changes.announce();
        state.refresh()
    }

    pub(crate) fn set_policy(&self, policy: Policy) {
        let mut state = self.state.lock();
        state.policy = policy;
        for input in &mut state.inputs {
            input.is_stale = true;
        }
        self.changes.announce();
    }

    pub(super) fn policy(&self) -> Policy {
        self.state.lock().policy.clone()
    }

    /// Empties the catalog for good, and lets go of its feeds.
    pub(crate) fn close(&self) {
        self.is_closed.store(true, Ordering::Release);
        *self.state.lock() = State::default();
        self.changes.announce();
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Acquire)
    }

    pub(crate) fn sources(&self) -> Vec<Source> {
        let state = self.state.lock();
        state.inputs.iter().map(|it| it.source.clone()).collect()
    }

    /// The agent's tools. Its other entries are in the same snapshot.
    pub(super) fn list(&self) -> ToolList {
        let current = self.current.load_full();
        if current.built_at == self.changes.count() {
            ToolList(current)
        } else {
            self.rebuild()
        }
    }

    /// Waits for any change after `since`, even one that no list shows.
    pub(super) async fn touched(&self, since: &ToolList) {
        let woken = self.changes.wake.notified();
        if self.changes.count() == since.built_at() {
            woken.await;
        }
    }

    /// Waits until `list`, which follows this catalog, gives another version than `since`, or
    /// shows that the catalog has closed since.
    pub(super) async fn changed(&self, since: &ToolList, list: impl Fn() -> ToolList) -> ToolList {
        loop {
            let woken = self.changes.wake.notified();
            let list = list();
            let has_closed = self.is_closed() && list.built_at() != since.built_at();
            if list.version() != since.version() || has_closed {
                return list;
            }
            woken.await;
        }
    }

    pub(super) fn is_settled(&self) -> bool {
        if self.has_settled.load(Ordering::Acquire) {
            return true;
        }
        let state = self.state.lock();
        let is_settled = state.inputs.iter().all(|it| it.source.feed.is_settled());
        self.has_settled.store(is_settled, Ordering::Release);
        is_settled
    }

    pub(super) async fn settled(&self) {
        if !self.is_settled() {
            let feeds = Vec::from_iter(self.sources().into_iter().map(|it| it.feed));
            join_all(feeds.iter().map(ToolFeed::settled)).await;
        }
    }

    #[cold]
    fn rebuild(&self) -> ToolList {
        let mut state = self.state.lock();
        let (previous, built_at) = (self.current.load_full(), self.changes.count());
        if previous.built_at == built_at {
            return ToolList(previous);
        }
        state.refresh().iter().for_each(warn_of_bad_list);
        let entries = state.inputs.iter().flat_map(|input| &input.entries);
        let servers = state.inputs.iter().filter_map(|input| input.server.clone());
        let all = (entries.cloned().collect(), servers.collect());
        let next = previous.next(all, &Filter::TOOLS, built_at);
        self.current.store(Arc::clone(&next));
        ToolList(next)
    }
}

fn warn_of_bad_list(error: &Error) {
    tracing::warn!(?error, "keeping the last good tool list");
}

/// A name in one kind of list, and whether it is that of an offered agent.
type Name = (RunKind, bool, String);

/// For each name, the place of the input that has it, and the id.
type Owners = HashMap<Name, (usize, ToolId)>;

impl State {
    /// Takes each feed's new list if it is good, and returns the problems not yet told. Feeds are
    /// judged one by one, so that a bad one does not hold back the others.
    fn refresh(&mut self) -> Vec<Error> {
        let mut owners = Owners::new();
        for (index, input) in self.inputs.iter().enumerate() {
            owners.extend(input.claims(index));
        }
        let refused = loop {
            let (mut refused, mut has_moved) = (Vec::new(), false);
            for (index, input) in self.inputs.iter_mut().enumerate() {
                let accepted = input.accepted.as_ref().map(|listing| listing.version);
                if accepted == Some(input.source.feed.version()) {
                    continue;
                }
                let listing = input.source.listing();
                // The tools of a swapped server are no longer good, and say nothing of the new one.
                if input
                    .accepted
                    .as_ref()
                    .is_some_and(|it| it.term != listing.term)
                {
                    owners.retain(|_, (owner, _)| *owner != index);
                    (*input, has_moved) = (Input::new(input.source.clone()), true);
                }
                if let Err(error) = input.check_names(index, &listing, &owners) {
                    refused.push((index, listing.version, error));
                    continue;
                }
                for (name, _) in input.claims(index) {
                    owners.remove(&name);
                }
                input.accept(Arc::new(listing), &self.policy);
                owners.extend(input.claims(index));
                has_moved = true;
            }
            // A later feed may just have given up the name that an earlier one was refused for.
            if !has_moved || refused.is_empty() {
                break refused;
            }
        };
        for input in self.inputs.iter_mut().filter(|input| input.is_stale) {
            if let Some(listing) = input.accepted.clone() {
                input.accept(listing, &self.policy);
            }
        }
        refused
            .into_iter()
            .filter(|(index, version, _)| {
                self.inputs[*index].warned_of.replace(*version) != Some(*version)
            })
            .map(|(_, _, error)| error)
            .collect()
    }
}

impl Input {
    fn new(source: Source) -> Self {
        Self {
            source,
            accepted: None,
            entries: Vec::new(),
            server: None,
            is_stale: false,
            warned_of: None,
            coverage: Coverage::default(),
        }
    }

    fn to_judge_again(&self) -> Self {
        Self {
            is_stale: true,
            ..self.clone()
        }
    }

    /// Gives each entry its verdict. While a restriction misses tools, one that was not there as it
    /// is now may be what it was meant for, and is withheld.
    fn accept(&mut self, listing: Arc<Listing>, policy: &Policy) {
        let gaps: Vec<Gap> = policy
            .checked_layers()
            .flat_map(|layer| self.coverage.gaps(layer, &listing))
            .collect();
        let known: HashMap<_, _> = self
            .entries
            .iter()
            .filter(|tool| !gaps.is_empty() && tool.standing().withheld.is_none())
            .map(|tool| (tool.id(), tool.definition().input_schema()))
            .collect();
        let (has_resources, mut first_mistake) = (listing.offering.resources.is_some(), None);
        let mut judge = |(id, tool): &(ToolId, Arc<dyn Tool>), basis: &Basis| {
            let is_new = known.get(id) != Some(&tool.definition().input_schema());
            let gap = gaps.iter().find(|gap| is_new && !gap.covers(id));
            let mistake = gap.map(|gap| &gap.error);
            first_mistake = first_mistake.or(mistake);
            let standing = policy.standing(id, tool.definition(), basis, mistake);
            ListedTool::new(Arc::clone(tool), id.clone(), standing, basis, has_resources)
        };
        let of_kind = |kind| {
            listing
                .tools
                .iter()
                .filter(move |(id, _)| id.kind() == kind)
        };
        let basis = match self.source.is_offer {
            true => Basis::OfferedAgent,
            false => Basis::Selectors,
        };
        let mut entries = Vec::from_iter(of_kind(RunKind::Tool).map(|it| judge(it, &basis)));
        // The verdicts on a server's tools decide what else of it is offered.
        let server = self.source.feed.server();
        let server = server.map(|it| Server::new(it.into(), &listing.offering, &entries, policy));
        let basis = server
            .as_ref()
            .map_or(basis, |it| it.basis(RunKind::Prompt));
        entries.extend(of_kind(RunKind::Prompt).map(|it| judge(it, &basis)));
        (self.entries, self.server) = (entries, server.map(Arc::new));
        if let Some(mistake) = first_mistake {
            tracing::warn!("tools are withheld: {}: {mistake}", mistake.code());
        }
        (self.accepted, self.is_stale) = (Some(listing), false);
    }

    /// The names that reach an entry: its own, and the one that callers see if that differs.
    fn names_of(&self, id: &ToolId, tool: &dyn Tool) -> impl Iterator<Item = Name> + use<> {
        let (kind, is_offer) = (id.kind(), self.source.is_offer);
        let names = [Some(id.name()), tool.definition().alias()].map(|it| it.map(str::to_owned));
        names
            .into_iter()
            .flatten()
            .map(move |name| (kind, is_offer, name))
    }

    fn claims(&self, index: usize) -> impl Iterator<Item = (Name, (usize, ToolId))> {
        self.entries.iter().flat_map(move |entry| {
            let names = self.names_of(entry.id(), entry.tool());
            names.map(move |name| (name, (index, entry.id().clone())))
        })
    }

    fn check_names(&self, index: usize, listing: &Listing, owners: &Owners) -> Result<()> {
        let mut seen = HashMap::new();
        for (id, tool) in &listing.tools {
            check_name(id.kind().noun(), id.name())?;
            if let Some(Origin::Plugin(plugin)) = tool.definition().origin() {
                check_name("plugin", plugin)?;
            }
        }
        let names = listing.tools.iter().flat_map(|(id, tool)| {
            let names = self.names_of(id, &**tool);
            names.map(move |key| (id, key))
        });
        for (id, key) in names {
            let elsewhere = owners.get(&key).filter(|(owner, _)| *owner != index);
            // No list has both the offered agents and the model's own, so those may share a name.
            let across = owners
                .get(&(key.0, !key.1, key.2.clone()))
                .filter(|(_, other)| !(id.is_agent() && other.is_agent()));
            if let Some(first) = elsewhere
                .or(across)
                .map(|(_, id)| id)
                .or(seen.insert(key.clone(), id))
            {
                let (noun, name) = (id.kind().noun(), key.2.escape_debug());
                let advice = match (id.kind(), key.2 == id.name()) {
                    (_, true) => "rename or leave out one",
                    (RunKind::Tool, _) => "rename or exclude one, or give its server its `prefix`",
                    _ => "give one's server its `prefix`, or an `offer` without prompts",
                };
                let message =
                    format!("two {noun}s are called `{name}`: {first} and {id}; {advice}");
                return Err(Error::new(ErrorKind::ToolNameCollision, message));
            }
        }
        Ok(())
    }
}
