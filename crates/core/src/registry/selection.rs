//! Some of a catalog's tools, chosen by name.

use std::collections::HashSet;
use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use super::Catalog;
use super::list::{Snapshot, ToolList};

/// It reads the catalog's list, not its feeds, so the two agree on the last good list and on who
/// owns each name.
pub(super) struct Selection {
    names: HashSet<String>,
    current: ArcSwap<Snapshot>,
    rebuilding: Mutex<()>,
}

impl Selection {
    /// The tools with one of `names`, of those that `outer` has.
    pub(super) fn new(catalog: &Catalog, mut names: HashSet<String>, outer: Option<&Self>) -> Self {
        if let Some(outer) = outer {
            names.retain(|name| outer.names.contains(name));
        }
        Self {
            current: ArcSwap::from_pointee(select(&catalog.list(), &names, None)),
            names,
            rebuilding: Mutex::new(()),
        }
    }

    pub(super) fn list(&self, catalog: &Catalog) -> ToolList {
        let current = self.current.load_full();
        if current.built_at == catalog.list().0.built_at {
            return ToolList(current);
        }
        let _rebuilding = self.rebuilding.lock();
        let previous = self.current.load_full();
        let next = Arc::new(select(&catalog.list(), &self.names, Some(&previous)));
        self.current.store(Arc::clone(&next));
        ToolList(next)
    }
}

fn select(all: &ToolList, names: &HashSet<String>, previous: Option<&Snapshot>) -> Snapshot {
    let tools = names.iter().filter_map(|name| all.find(name)).cloned();
    Snapshot::new(tools.collect(), all.0.built_at, previous)
}
