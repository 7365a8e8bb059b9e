//! The settings of a search.

use std::fmt;
use std::sync::{Arc, Once};

use toolrack_core::{ListedTool, Selector, ToolList, ToolSet};

use crate::rank::Embeddings;
use crate::{Embedder, Index};

/// How tools are searched, and which are listed all the same. Clones share their embeddings.
///
/// ```
/// use toolrack_core::Selector;
/// use toolrack_search::Search;
///
/// let search = Search::new().pinned([Selector::parse("files__read_*")?]);
/// # Ok::<(), toolrack_core::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Search {
    pinned: Vec<Selector>,
    embeddings: Option<Arc<Embeddings>>,
    pins_checked: Arc<Once>,
}

impl Search {
    /// A search by words, with no tool pinned.
    pub fn new() -> Self {
        Self {
            pinned: Vec::new(),
            embeddings: None,
            pins_checked: Arc::new(Once::new()),
        }
    }

    /// Adds tools that are listed beside the search tools.
    pub fn pinned(mut self, selectors: impl IntoIterator<Item = Selector>) -> Self {
        self.pinned.extend(selectors);
        self
    }

    /// Searches by meaning too. `model` is sent each query, and each tool's name, description and
    /// parameter names once. While it fails, the search goes by words alone.
    pub fn model(mut self, model: impl Embedder) -> Self {
        self.embeddings = Some(Arc::new(Embeddings::new(Box::new(model))));
        self
    }

    /// Whether `tool` is [pinned](Self::pinned).
    pub fn is_pinned(&self, tool: &ListedTool) -> bool {
        self.pinned.iter().any(|it| it.matches(tool.id().as_str()))
    }

    /// Warns of the selectors that match nothing in `list`, if it is the first.
    pub(crate) fn check_pins(&self, list: &ToolList, agent: &str) {
        self.pins_checked.call_once(|| {
            for selector in self.pinned.iter().filter(|it| !it.is_optional()) {
                if !list.iter().any(|tool| selector.matches(tool.id().as_str())) {
                    tracing::warn!(
                        "`pinned` has `{selector}`, which matches no tool of agent `{agent}`"
                    );
                }
            }
        });
    }

    /// An index of `tools`, which follows their changes. The first search builds it.
    pub fn index(&self, tools: &ToolSet) -> Index {
        Index::new(tools.clone(), self.embeddings.clone())
    }
}

impl Default for Search {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Search {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Search")
            .field("pinned", &self.pinned)
            .finish_non_exhaustive()
    }
}
