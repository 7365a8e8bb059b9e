//! Keeps one agent's list in step with its feeds.

use std::collections::HashMap;
use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use super::feed::{Changes, Tools};
use super::list::{Snapshot, ToolList};
use crate::policy::Policy;
use crate::tool::check_name;
use crate::{Error, ErrorKind, ListedTool, Origin, Result, Tool, ToolFeed, ToolId};

/// A feed, and who supplied it.
#[derive(Clone)]
pub(crate) struct Source {
    pub(crate) feed: ToolFeed,
    pub(crate) origin: Origin,
}

impl Source {
    pub(crate) fn fixed(tools: impl IntoIterator<Item = Arc<dyn Tool>>, origin: Origin) -> Self {
        let feed = tools.into_iter().collect();
        Self { feed, origin }
    }

    pub(crate) fn ids(&self) -> Vec<ToolId> {
        let (_, tools) = self.feed.current();
        tools.iter().map(|tool| self.id_of(&**tool)).collect()
    }

    fn id_of(&self, tool: &dyn Tool) -> ToolId {
        let definition = tool.definition();
        let origin = definition.origin().unwrap_or(&self.origin);
        ToolId::new(origin, definition.name())
    }
}

pub(crate) struct Catalog {
    recipe: Recipe,
    changes: Arc<Changes>,
    /// For each source, the last list that was good. Also the lock for rebuilding.
    accepted: Mutex<Vec<Accepted>>,
    current: ArcSwap<Snapshot>,
}

struct Recipe {
    sources: Vec<Source>,
    policy: Policy,
}

#[derive(Default)]
struct Accepted {
    version: Option<u64>,
    warned_of: Option<u64>,
    tools: Vec<ListedTool>,
}

impl Catalog {
    /// Fails if the feeds are bad as they stand, since there is no good list to keep.
    pub(crate) fn new(sources: Vec<Source>, policy: Policy) -> Result<Self> {
        let recipe = Recipe { sources, policy };
        let changes = Arc::<Changes>::default();
        let mut accepted = Vec::new();
        for source in &recipe.sources {
            source.feed.watch(&changes);
            accepted.push(Accepted::default());
        }
        let built_at = changes.count();
        if let Some(error) = recipe.refresh(&mut accepted).into_iter().next() {
            return Err(error);
        }
        Ok(Self {
            current: ArcSwap::from_pointee(snapshot(&accepted, built_at, None)),
            accepted: Mutex::new(accepted),
            changes,
            recipe,
        })
    }

    pub(crate) fn list(&self) -> ToolList {
        let current = self.current.load_full();
        if current.built_at == self.changes.count() {
            ToolList(current)
        } else {
            self.rebuild()
        }
    }

    /// Waits until `list`, which follows this catalog, gives another version than `since`.
    pub(super) async fn changed(&self, since: u64, list: impl Fn() -> ToolList) -> ToolList {
        loop {
            let woken = self.changes.wake.notified();
            let list = list();
            if list.version() != since {
                return list;
            }
            woken.await;
        }
    }

    #[cold]
    fn rebuild(&self) -> ToolList {
        let mut accepted = self.accepted.lock();
        let (previous, built_at) = (self.current.load_full(), self.changes.count());
        if previous.built_at == built_at {
            return ToolList(previous);
        }
        for error in self.recipe.refresh(&mut accepted) {
            tracing::warn!(?error, "keeping the last good tool list");
        }
        let next = Arc::new(snapshot(&accepted, built_at, Some(&previous)));
        self.current.store(Arc::clone(&next));
        ToolList(next)
    }
}

fn snapshot(accepted: &[Accepted], built_at: u64, previous: Option<&Snapshot>) -> Snapshot {
    let tools = accepted.iter().flat_map(|source| &source.tools);
    Snapshot::new(tools.cloned().collect(), built_at, previous)
}

/// For each name, the source that has it and the tool's id.
type Owners = HashMap<String, (usize, ToolId)>;

impl Recipe {
    /// Takes each feed's new list if it is good, and returns the problems not yet told. Feeds are
    /// judged one by one, so that a bad one does not hold back the others.
    fn refresh(&self, accepted: &mut [Accepted]) -> Vec<Error> {
        let mut owners = Owners::new();
        for (index, source) in accepted.iter().enumerate() {
            claim(&mut owners, index, &source.tools);
        }
        loop {
            let mut refused = Vec::new();
            let mut moved = false;
            for (index, slot) in accepted.iter_mut().enumerate() {
                let (version, tools) = self.sources[index].feed.current();
                if slot.version == Some(version) {
                    continue;
                }
                match self.admit(index, &tools, &owners) {
                    Ok(tools) => {
                        for old in std::mem::replace(&mut slot.tools, tools) {
                            owners.remove(old.name());
                        }
                        claim(&mut owners, index, &slot.tools);
                        slot.version = Some(version);
                        moved = true;
                    }
                    Err(error) => refused.push((index, version, error)),
                }
            }
            // A later feed may just have given up the name that an earlier one was refused for.
            if !moved || refused.is_empty() {
                let untold = refused.into_iter().filter(|(index, version, _)| {
                    accepted[*index].warned_of.replace(*version) != Some(*version)
                });
                return untold.map(|(_, _, error)| error).collect();
            }
        }
    }

    fn admit(&self, index: usize, tools: &Tools, owners: &Owners) -> Result<Vec<ListedTool>> {
        let mut seen = HashMap::<&str, ToolId>::new();
        let mut listed = Vec::with_capacity(tools.len());
        for tool in tools.iter() {
            let name = tool.definition().name();
            check_name("tool", name)?;
            if let Some(Origin::Plugin(plugin)) = tool.definition().origin() {
                check_name("plugin", plugin)?;
            }
            let id = self.sources[index].id_of(&**tool);
            let elsewhere = owners.get(name).filter(|(owner, _)| *owner != index);
            if let Some(first) = elsewhere.map(|(_, id)| id).or(seen.get(name)) {
                let message = format!(
                    "two tools are called `{name}`: {first} and {id}; rename or leave out one"
                );
                return Err(Error::new(ErrorKind::ToolNameCollision, message));
            }
            seen.insert(name, id.clone());
            let standing = self.policy.standing(&id, tool.definition());
            listed.push(ListedTool::new(Arc::clone(tool), id, standing));
        }
        Ok(listed)
    }
}

fn claim(owners: &mut Owners, index: usize, tools: &[ListedTool]) {
    let claims = (tools.iter()).map(|tool| (tool.name().to_owned(), (index, tool.id().clone())));
    owners.extend(claims);
}
