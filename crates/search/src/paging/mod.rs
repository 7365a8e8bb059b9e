//! Results that are too long for a model, in pages.

mod kept;
mod reading;
mod splitting;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use toolrack_core::{CallContext, Error, ErrorKind, MemoryStore, Output, Result, Store, ToolSet};

use self::kept::{Kept, Shelf};
pub(crate) use self::reading::is_note;
use self::reading::{NOTE_BYTES, Reader};
use self::splitting::Split;
use crate::digest;

/// Ends the id under which a result is read as JSON.
const AS_JSON: &str = "-json";

/// When a result comes in pages, and how the rest of it is kept. Clones share what they keep.
///
/// ```
/// use std::time::Duration;
/// use toolrack_search::Paging;
///
/// let paging = Paging::new(50_000).result_lifetime(Duration::from_secs(600));
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Paging {
    max_result_bytes: usize,
    max_kept_bytes: usize,
    result_lifetime: Duration,
    pool: Option<&'static str>,
    memory: MemoryStore,
}

impl Paging {
    /// Pages a result whose text and structured content are over `max_result_bytes`. Images, sounds
    /// and other binary blocks do not count, and come with the first page.
    pub fn new(max_result_bytes: usize) -> Self {
        Self {
            max_result_bytes,
            max_kept_bytes: 128 << 20,
            result_lifetime: Duration::from_secs(60 * 60),
            pool: None,
            memory: MemoryStore::new(),
        }
    }

    /// Caps all kept results together. The oldest of the caller who has most make room. The default
    /// is 128 MiB.
    pub fn max_kept_bytes(mut self, bytes: usize) -> Self {
        self.max_kept_bytes = bytes;
        self
    }

    /// Sets how long a result is kept. The default is an hour.
    pub fn result_lifetime(mut self, lifetime: Duration) -> Self {
        self.result_lifetime = lifetime;
        self
    }

    /// Keeps results in the tools' store, if they have one, so that their caller can read them on
    /// any connection and replica. By default they stay in memory, for one
    /// [client](CallContext::with_client). Each `pool` has a cap of its own.
    pub fn shared(mut self, pool: &'static str) -> Self {
        self.pool = Some(pool);
        self
    }
}

/// The paging of one set's results.
pub(crate) struct Pages {
    settings: Paging,
    tools: ToolSet,
}

impl Pages {
    pub(crate) fn new(settings: Paging, tools: ToolSet) -> Self {
        Self { settings, tools }
    }

    pub(crate) fn surely_fits(&self, output: &Output) -> bool {
        output.as_object().as_json().as_str().len() <= self.settings.max_result_bytes
    }

    /// `output` itself, or its first page with a note that names `tool` as the way to the others.
    pub(crate) async fn first(&self, output: Output, tool: &str, context: &CallContext) -> Output {
        let Some(split) = Split::of(&output, self.settings.max_result_bytes) else {
            return output;
        };
        let id = uuid::Uuid::new_v4().simple().to_string();
        let (mut shelves, owner) = (self.shelves().peekable(), self.owner(context));
        let (key, split) = (id.clone(), Arc::new(split));
        let sections = Arc::clone(&split);
        // A task of its own, since a caller that gave up halfway would leave parts uncounted.
        let keeping = tokio::spawn(async move {
            while let Some(shelf) = shelves.next() {
                match shelf
                    .put(&key, &owner, [&sections.text, &sections.json])
                    .await
                {
                    Ok(()) => return true,
                    Err(error) if shelves.peek().is_some() => {
                        tracing::warn!("a long result is not kept in the store: {error:#}");
                    }
                    Err(error) => tracing::warn!("a long result is not paged: {error:#}"),
                }
            }
            false
        });
        if !keeping.await.unwrap_or(false) {
            // The tool has run, and this is the only copy.
            return output;
        }
        let reader = self.reader(&id, tool, split.text.len());
        let mut page = reader.page(&split.text, 0, split.inline_bytes);
        if !split.json.is_empty() {
            page.tell_of_json(tool, &format!("{id}{AS_JSON}"), split.json.len());
        }
        split.join(&output, page)
    }

    /// The page of the result `id` at `offset`, or the lines from there on that have `find`.
    pub(crate) async fn read(
        &self,
        id: &str,
        offset: usize,
        find: Option<&str>,
        tool: &str,
        context: &CallContext,
    ) -> Result<Output> {
        let (key, section) = id.strip_suffix(AS_JSON).map_or((id, 0), |key| (key, 1));
        let kept = self.kept(key, section, context).await?;
        let (total, reader) = (kept.len(), self.reader(id, tool, kept.len()));
        if offset > total {
            let message = format!("the `offset` is past the result's end, at {total}");
            return Err(Error::new(ErrorKind::InvalidArguments, message));
        }
        let page = match find.filter(|it| !it.is_empty()) {
            Some(wanted) => reader.matches(&kept.text(0..total).await?.1, wanted, offset)?,
            None => {
                let end = offset.saturating_add(reader.page_bytes).min(total);
                let (start, text) = kept.text(offset..end).await?;
                let within = text.floor_char_boundary(offset - start);
                reader.page(&text[within..], start + within, 0)
            }
        };
        Ok(page.into_output(&Output::empty(), []))
    }

    async fn kept(&self, key: &str, section: usize, context: &CallContext) -> Result<Kept> {
        let owner = self.owner(context);
        // Memory first: it has what the store could not take.
        for shelf in self.shelves().rev() {
            if uuid::Uuid::try_parse(key).is_ok()
                && let Some(kept) = shelf.get(key, &owner, section).await?
            {
                return Ok(kept);
            }
        }
        Err(kept::gone())
    }

    fn reader<'a>(&self, id: &'a str, tool: &'a str, total: usize) -> Reader<'a> {
        let limit = self.settings.max_result_bytes;
        Reader {
            id,
            tool,
            total,
            page_bytes: limit.saturating_sub(NOTE_BYTES).max(limit / 2).max(4),
        }
    }

    fn owner(&self, context: &CallContext) -> String {
        let client = context.client().filter(|_| self.settings.pool.is_none());
        digest(json!([self.tools.agent(), context.caller(), client]))
    }

    /// Where results are kept, in the order to try.
    fn shelves(&self) -> impl DoubleEndedIterator<Item = Shelf> + use<> {
        let settings = &self.settings;
        let (pool, max_bytes, lifetime) = (
            settings.pool,
            settings.max_kept_bytes,
            settings.result_lifetime,
        );
        let shared = self.tools.store().filter(|_| pool.is_some());
        let memory: Arc<dyn Store> = Arc::new(settings.memory.clone());
        shared.into_iter().chain([memory]).map(move |store| Shelf {
            store,
            collection: format!("results.{}", pool.unwrap_or_default()),
            max_bytes,
            lifetime,
        })
    }
}

impl fmt::Debug for Pages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.settings.fmt(f)
    }
}
