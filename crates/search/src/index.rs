//! Finds the tools of a live set.

use std::fmt;
use std::sync::Arc;

use tokio::sync::Mutex;
use toolrack_core::{Error, ErrorKind, ListedTool, Result, ToolSet};

use crate::rank::{Embeddings, Ranker};

const MAX_QUERY_BYTES: usize = 16 << 10;

/// The tools of a set that a model may call, ready to be searched. It comes from
/// [`Search::index`](crate::Search::index), and clones share it.
#[derive(Clone)]
pub struct Index {
    tools: ToolSet,
    embeddings: Option<Arc<Embeddings>>,
    /// With the version of the list that it was built from.
    ranker: Arc<Mutex<(u64, Arc<Ranker>)>>,
}

/// A tool that a search found.
#[derive(Debug, Clone)]
pub struct Hit {
    tool: ListedTool,
    score: f32,
}

impl Index {
    pub(crate) fn new(tools: ToolSet, embeddings: Option<Arc<Embeddings>>) -> Self {
        Self {
            tools,
            embeddings,
            ranker: Arc::default(),
        }
    }

    /// Up to `limit` tools for `query`, best first. One that it names exactly comes before all
    /// others. It waits for servers that are starting, and fails for a query over 16 KiB.
    pub async fn find(&self, query: &str, limit: usize) -> Result<Vec<Hit>> {
        if query.len() > MAX_QUERY_BYTES {
            let message = format!("the query is over {MAX_QUERY_BYTES} bytes; use a few words");
            return Err(Error::new(ErrorKind::InvalidArguments, message));
        }
        self.tools.settled().await;
        let ranker = self.ranker().await?;
        let likeness = match &self.embeddings {
            Some(embeddings) if !query.trim().is_empty() => {
                let store = self.tools.store();
                embeddings.likeness(query, ranker.texts(), store).await
            }
            _ => None,
        };
        // A tool may have been denied while the model answered.
        let list = self.tools.list();
        let hit = |(tool, score): (&ListedTool, f32)| {
            let tool = list.get(tool.name())?.clone();
            Some(Hit { tool, score })
        };
        let best = ranker.best(query, likeness, limit);
        Ok(best.filter_map(hit).collect())
    }

    async fn ranker(&self) -> Result<Arc<Ranker>> {
        let mut latest = self.ranker.lock().await;
        let list = self.tools.list();
        let version = list.version();
        if latest.0 != version {
            let built = tokio::task::spawn_blocking(move || Ranker::new(&list)).await;
            let unbuilt = |cause| Error::new(ErrorKind::Other, "no index").with_source(cause);
            *latest = (version, Arc::new(built.map_err(unbuilt)?));
        }
        Ok(Arc::clone(&latest.1))
    }
}

impl fmt::Debug for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Index")
            .field("agent", &self.tools.agent())
            .finish_non_exhaustive()
    }
}

impl Hit {
    /// The tool.
    pub fn tool(&self) -> &ListedTool {
        &self.tool
    }

    /// How well it fits. It can be compared only with the other scores of its search.
    pub fn score(&self) -> f32 {
        self.score
    }
}
