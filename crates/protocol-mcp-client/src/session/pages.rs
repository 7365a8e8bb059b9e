//! Reads any of a server's lists, page by page.

use std::collections::HashSet;
use std::time::Duration;

use humantime::format_duration;
use tokio::time::Instant;
use toolrack_core::{Error, ErrorKind, Json, JsonObject, Result};
use toolrack_mcp_wire::names::code;

use super::{Request, Session};
use crate::link::Failure;

const MAX_PAGES: usize = 1000;

/// All pages together may be this many times `max_message_bytes`.
const LIST_SIZE_FACTOR: usize = 4;

/// One of a server's lists.
#[derive(Clone, Copy)]
pub(crate) struct List {
    method: &'static str,
    /// The member of a page that has the entries.
    key: &'static str,
    noun: &'static str,
}

impl List {
    pub(super) const TOOLS: Self = Self::new("tools/list", "tools", "tool");
    pub(crate) const PROMPTS: Self = Self::new("prompts/list", "prompts", "prompt");
    pub(crate) const RESOURCES: Self = Self::new("resources/list", "resources", "resource");
    pub(crate) const TEMPLATES: Self =
        Self::new("resources/templates/list", "resourceTemplates", "template");

    const fn new(method: &'static str, key: &'static str, noun: &'static str) -> Self {
        Self { method, key, noun }
    }

    pub(super) fn entries(self, page: &JsonObject) -> Result<Json, Failure> {
        // Go writes an empty list as `null`.
        page.get(self.key)
            .filter(|entries| entries.is_null() || entries.items().is_some())
            .ok_or_else(|| Failure::Garbled(format!("its answer has no `{}` list", self.key)))
    }
}

impl Session {
    /// The entries of `list` that are objects. One that has more than `max`, or will not end within
    /// `limit`, is cut short with a warning.
    pub(crate) async fn list(
        &self,
        list: List,
        max: usize,
        limit: Duration,
    ) -> Result<Vec<JsonObject>> {
        let mut all = Vec::new();
        let take = |page: Json| {
            all.extend(
                page.items()
                    .into_iter()
                    .flatten()
                    .flat_map(|it| it.as_object()),
            );
            Ok(all.len() <= max)
        };
        self.read_pages(list, true, limit, take).await?;
        all.truncate(max);
        Ok(all)
    }

    /// Gives each page's entries to `take`, which says whether there is room for more. A server
    /// that `may_lack` the method then has an empty list.
    pub(super) async fn read_pages(
        &self,
        list: List,
        may_lack: bool,
        limit: Duration,
        mut take: impl FnMut(Json) -> Result<bool>,
    ) -> Result<()> {
        let (started, settings, noun) = (Instant::now(), self.settings(), list.noun);
        let mut room = (settings.common.max_message_bytes).saturating_mul(LIST_SIZE_FACTOR);
        let (mut cursors, mut cursor) = (HashSet::new(), None::<Json>);
        let reason = loop {
            let left = limit.saturating_sub(started.elapsed());
            let params = cursor
                .as_ref()
                .map(|it| JsonObject::new().with("cursor", it));
            let request = Request {
                extra: params.as_ref(),
                ..Request::new(list.method)
            };
            // An empty cursor means "more" to some servers and "done" to others.
            let may_be_done = cursor.as_ref().is_some_and(|it| it.as_str() == r#""""#);
            let page = tokio::time::timeout(left, self.send(&request, left)).await;
            let page = match page.unwrap_or(Err(Failure::Silent(left))) {
                Ok(page) => page,
                Err(Failure::Rpc(..)) if may_be_done => return Ok(()),
                Err(Failure::Rpc(_, error))
                    if error.code == code::METHOD_NOT_FOUND && may_lack && cursor.is_none() =>
                {
                    return Ok(());
                }
                Err(Failure::Silent(_)) if cursor.is_some() => break "time ran out",
                Err(failure) => return Err(self.listing_failed(list, &failure)),
            };
            room = room.checked_sub(page.as_json().as_str().len()).ok_or_else(|| {
                let problem = format!(
                    "its {noun} list is larger than {LIST_SIZE_FACTOR} times `max_message_bytes`"
                );
                Error::new(ErrorKind::LimitExceeded, problem)
            })?;
            let entries = list.entries(&page);
            if !take(entries.map_err(|failure| self.listing_failed(list, &failure))?)? {
                break "it has too many entries";
            }
            cursor = page.get("nextCursor").filter(|next| !next.is_null());
            match &cursor {
                None => return Ok(()),
                Some(next) if !cursors.insert(next.clone()) => match may_be_done {
                    true => return Ok(()),
                    false => break "its cursor repeats",
                },
                Some(_) if cursors.len() >= MAX_PAGES => break "it has over 1,000 pages",
                Some(_) => {}
            }
        };
        let server = &settings.name;
        tracing::warn!(server, "the {noun} list may be incomplete: {reason}");
        Ok(())
    }

    fn listing_failed(&self, List { method, .. }: List, failure: &Failure) -> Error {
        let problem = match failure {
            Failure::Silent(_) if method == List::TOOLS.method => {
                let limit = format_duration(self.settings().common.startup_timeout);
                format!("`{method}` got no answer within its `startup_timeout` of {limit}")
            }
            Failure::Silent(_) => format!("`{method}` got no answer in time"),
            _ => format!("`{method}` failed: {failure}"),
        };
        Error::new(failure.setup_kind(), problem)
    }
}
