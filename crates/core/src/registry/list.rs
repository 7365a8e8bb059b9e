//! An agent's tools at one moment.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use crate::policy::Standing;
use crate::{Tool, ToolDefinition, ToolId, Verdict};

/// The tools that an agent may call at one moment, sorted by name. Denied and withheld tools are
/// not in it.
///
/// It never changes, and cloning it is cheap. [`ToolSet::list`](crate::ToolSet::list) gives the
/// latest.
#[derive(Clone)]
pub struct ToolList(pub(super) Arc<Snapshot>);

pub(super) struct Snapshot {
    /// The count of feed changes that this snapshot reflects.
    pub(super) built_at: u64,
    version: u64,
    visible: Vec<ListedTool>,
    /// Denied tools too, so that a call to one is refused as such.
    by_name: HashMap<Box<str>, ListedTool>,
}

impl Snapshot {
    pub(super) fn new(tools: Vec<ListedTool>, built_at: u64, previous: Option<&Self>) -> Self {
        let allowed = tools.iter().filter(|tool| tool.verdict() != Verdict::Deny);
        let mut visible: Vec<_> = allowed.cloned().collect();
        visible.sort_by(|a, b| a.name().cmp(b.name()));
        let version = previous.map_or(1, |previous| {
            let same = visible.len() == previous.visible.len()
                && (visible.iter().zip(&previous.visible)).all(|(a, b)| a.looks_like(b));
            previous.version + u64::from(!same)
        });
        let by_name = tools.into_iter().map(|tool| (tool.name().into(), tool));
        Self {
            built_at,
            version,
            visible,
            by_name: by_name.collect(),
        }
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
}

impl ListedTool {
    pub(super) fn new(tool: Arc<dyn Tool>, id: ToolId, standing: Standing) -> Self {
        Self(Arc::new(Entry { tool, id, standing }))
    }

    /// The name that a model calls.
    pub fn name(&self) -> &str {
        self.0.id.name()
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
