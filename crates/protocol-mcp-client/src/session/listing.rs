//! Reads a server's tool list, page by page and tool by tool.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering;
use std::time::Duration;

use humantime::format_duration;
use serde_json::json;
use tokio::time::Instant;
use toolrack_core::{Error, ErrorKind, Json, JsonObject, Result};
use toolrack_mcp_wire::headers::ParamHeaders;
use toolrack_mcp_wire::names::code;

use super::{Request, Session};
use crate::link::Failure;

const MAX_PAGES: usize = 1000;

/// The most JSON values in one tool's definition, whose schemas become trees.
const MAX_TOOL_VALUES: usize = 100_000;

/// The message, its `result` and the list.
const LEVELS_AROUND_A_TOOL: usize = 3;

/// All pages together may be this many times `max_message_bytes`.
const LIST_SIZE_FACTOR: usize = 4;

/// One tool, as its server describes it.
pub(crate) struct RemoteDefinition {
    pub(crate) name: String,
    pub(crate) input_schema: Json,
    pub(crate) fields: JsonObject,
}

#[derive(Default)]
struct Listing {
    tools: Vec<RemoteDefinition>,
    names: HashSet<String>,
    param_headers: HashMap<String, ParamHeaders>,
    malformed: usize,
    /// What is wrong with the first of those.
    skipped: Vec<String>,
    bytes: usize,
}

impl Session {
    /// Lists the tools. A list that will not end within `limit` is cut short with a warning.
    pub(crate) async fn list_tools(&self, limit: Duration) -> Result<Vec<RemoteDefinition>> {
        let server = &self.settings().name;
        let started = Instant::now();
        let mut listing = Listing::default();
        let mut cursors = HashSet::new();
        let mut cursor = None;
        let cut_short = loop {
            let left = limit.saturating_sub(started.elapsed());
            let request = Request {
                extra: cursor.as_ref().map(|cursor| ("cursor", cursor)),
                ..Request::new("tools/list")
            };
            // An empty cursor means "more" to some servers and "done" to others.
            let may_be_done = cursor
                .as_ref()
                .is_some_and(|cursor| cursor.as_str() == r#""""#);
            let page = tokio::time::timeout(left, self.send(request, left)).await;
            let page = match page.unwrap_or(Err(Failure::Silent(left))) {
                Ok(page) => page,
                Err(Failure::Rpc(..)) if may_be_done => break None,
                // A server of only resources or prompts.
                Err(Failure::Rpc(_, error))
                    if error.code == code::METHOD_NOT_FOUND && !self.has_listed() =>
                {
                    break None;
                }
                Err(Failure::Silent(_)) if cursor.is_some() => break Some("time ran out"),
                Err(failure) => return Err(self.listing_failed(&failure)),
            };
            self.health.has_listed.store(true, Ordering::Relaxed);
            self.take_page(&page, &mut listing)?;
            cursor = page.get("nextCursor").filter(|next| !next.is_null());
            match &cursor {
                None => break None,
                Some(next) if !cursors.insert(next.clone()) => {
                    break (!may_be_done).then_some("its cursor repeats");
                }
                Some(_) if cursors.len() >= MAX_PAGES => break Some("it has over 1,000 pages"),
                Some(_) => {}
            }
        };
        if let Some(reason) = cut_short {
            let tools = listing.tools.len();
            tracing::warn!(server, tools, "the tool list may be incomplete: {reason}");
        }
        for problem in listing.skipped {
            tracing::warn!(server, "skipping a malformed tool: {problem}");
        }
        *self.param_headers.write() = listing.param_headers;
        Ok(listing.tools)
    }

    /// Lists again after the server said that our `Mcp-Param-*` headers are wrong. Callers who
    /// hear that together share one listing.
    pub(crate) async fn repair_headers(&self) -> Result<()> {
        let Ok(_repairing) = self.repairing_headers.try_lock() else {
            drop(self.repairing_headers.lock().await);
            return Ok(());
        };
        let state = self.state();
        self.list_tools(state.settings.common.startup_timeout)
            .await?;
        state.freshness.mark_stale();
        Ok(())
    }

    fn take_page(&self, page: &JsonObject, listing: &mut Listing) -> Result<()> {
        let settings = self.settings();
        let past_limit = |problem| Err(Error::new(ErrorKind::LimitExceeded, problem));
        let max_bytes = settings
            .common
            .max_message_bytes
            .saturating_mul(LIST_SIZE_FACTOR);
        listing.bytes += page.as_json().as_str().len();
        if listing.bytes > max_bytes {
            return past_limit(format!(
                "its tool list is larger than {LIST_SIZE_FACTOR} times `max_message_bytes`"
            ));
        }
        let tools = tools_in(page).map_err(|failure| self.listing_failed(&failure))?;
        for tool in tools.items().into_iter().flatten() {
            if let Err(problem) = self.take_tool(&tool, listing) {
                listing.malformed += 1;
                if listing.skipped.len() < 100 {
                    let sample = settings.redactor.excerpt(tool.as_str().as_bytes());
                    listing.skipped.push(format!("{problem}: {sample:.200}"));
                }
            }
            let max_tools = settings.common.max_tools;
            if listing.tools.len().max(listing.malformed) > max_tools {
                return past_limit(format!(
                    "it lists more tools than `max_tools` ({max_tools})"
                ));
            }
        }
        Ok(())
    }

    fn take_tool(&self, tool: &Json, listing: &mut Listing) -> Result<(), String> {
        if tool.has_more_values_than(MAX_TOOL_VALUES) {
            return Err(format!("it holds more than {MAX_TOOL_VALUES} values"));
        }
        let max_depth = self.settings().common.max_depth;
        let levels_left = max_depth.saturating_sub(LEVELS_AROUND_A_TOOL);
        let fields = JsonObject::from_bytes(tool.as_str().to_owned(), levels_left);
        let fields = fields.map_err(|error| match error.kind() {
            ErrorKind::LimitExceeded => format!("it is nested past `max_depth` ({max_depth})"),
            _ => "it is not an object".to_owned(),
        })?;
        let name = fields.get_string("name").filter(|name| !name.is_empty());
        let name = name.ok_or("it has no name")?.into_owned();
        if listing.names.contains(&name) {
            return Ok(());
        }
        let input_schema = match fields.get("inputSchema") {
            Some(schema) if schema.as_str().starts_with('{') => schema,
            Some(schema) if says_nothing(&schema) => json!({"type": "object"}).into(),
            _ => return Err("its `inputSchema` is not an object".to_owned()),
        };
        if self.mirrors_headers() {
            let marked = ParamHeaders::from_schema(&input_schema)?;
            if !marked.is_empty() {
                listing.param_headers.insert(name.clone(), marked);
            }
        }
        listing.names.insert(name.clone());
        listing.tools.push(RemoteDefinition {
            name,
            input_schema,
            fields,
        });
        Ok(())
    }

    fn listing_failed(&self, failure: &Failure) -> Error {
        let problem = match failure {
            Failure::Silent(_) => {
                let limit = format_duration(self.settings().common.startup_timeout);
                format!("`tools/list` got no answer within its `startup_timeout` of {limit}")
            }
            _ => format!("`tools/list` failed: {failure}"),
        };
        Error::new(failure.setup_kind(), problem)
    }
}

pub(super) fn tools_in(page: &JsonObject) -> Result<Json, Failure> {
    // Go writes an empty list as `null`.
    page.get("tools")
        .filter(|tools| tools.is_null() || tools.items().is_some())
        .ok_or_else(|| Failure::Garbled("its answer has no `tools` list".to_owned()))
}

/// Whether `schema` is the one that takes anything, or an empty one as Go and PHP write it.
fn says_nothing(schema: &Json) -> bool {
    matches!(schema.as_str(), "true" | "null")
        || schema.items().is_some_and(|mut it| it.next().is_none())
}
