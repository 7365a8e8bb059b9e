//! Reads a server's tool list, tool by tool, and its resources.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use toolrack_core::{Error, ErrorKind, Json, JsonObject, Result};
use toolrack_mcp_wire::headers::ParamHeaders;

use super::{List, Session};

/// The most JSON values in one tool's definition, whose schemas become trees.
const MAX_TOOL_VALUES: usize = 100_000;

const MAX_RESOURCES: usize = 100_000;
/// Each is compared with every other server's.
const MAX_TEMPLATES: usize = 1000;

/// The message, its `result` and the list.
const LEVELS_AROUND_A_TOOL: usize = 3;

/// One tool, as its server describes it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct RemoteDefinition {
    pub(crate) name: String,
    pub(crate) input_schema: Json,
    pub(crate) fields: JsonObject,
}

/// A server's tool list.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tools {
    pub(crate) usable: Vec<RemoteDefinition>,
    /// The others that have a name, and why each cannot work.
    pub(crate) unusable: Vec<(String, String)>,
}

#[derive(Default)]
struct Listing {
    tools: Tools,
    names: HashSet<String>,
    param_headers: HashMap<String, ParamHeaders>,
    malformed: usize,
    /// What is wrong with the first of those.
    skipped: Vec<String>,
}

impl Session {
    /// Lists the tools. A list that will not end within `limit` is cut short with a warning.
    pub(crate) async fn list_tools(&self, limit: Duration) -> Result<Tools> {
        let mut listing = Listing::default();
        let take = |page| {
            self.health.has_listed.store(true, Ordering::Relaxed);
            self.take_page(&page, &mut listing).map(|()| true)
        };
        // A server of only resources or prompts lacks the method.
        let may_lack = !self.has_listed();
        self.read_pages(List::TOOLS, may_lack, limit, take).await?;
        for problem in listing.skipped {
            let server = &self.settings().name;
            tracing::warn!(server, "skipping a malformed tool: {problem}");
        }
        *self.param_headers.write() = listing.param_headers;
        Ok(listing.tools)
    }

    /// The resources, and their templates.
    pub(crate) async fn list_resources(
        &self,
        limit: Duration,
    ) -> (Result<Vec<JsonObject>>, Result<Vec<JsonObject>>) {
        tokio::join!(
            self.list(List::RESOURCES, MAX_RESOURCES, limit),
            self.list(List::TEMPLATES, MAX_TEMPLATES, limit),
        )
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

    fn take_page(&self, tools: &Json, listing: &mut Listing) -> Result<()> {
        let settings = self.settings();
        for tool in tools.items().into_iter().flatten() {
            if let Err(problem) = self.take_tool(&tool, listing) {
                listing.malformed += 1;
                if listing.skipped.len() < 100 {
                    let sample = settings.redactor.excerpt(tool.as_str().as_bytes());
                    listing.skipped.push(format!("{problem}: {sample:.200}"));
                }
                let name = tool
                    .as_object()
                    .and_then(|it| Some(it.get_string("name")?.into()));
                listing
                    .tools
                    .unusable
                    .extend(name.map(|name| (name, problem)));
            }
            let max_tools = settings.common.max_tools;
            if listing.names.len().max(listing.malformed) > max_tools {
                let problem = format!("it lists more tools than `max_tools` ({max_tools})");
                return Err(Error::new(ErrorKind::LimitExceeded, problem));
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
        let execution = fields.get_object("execution").unwrap_or_default();
        if execution.get_string("taskSupport").as_deref() == Some("required") {
            let problem = "it runs only as an MCP task, which toolrack does not support";
            listing.tools.unusable.push((name, problem.to_owned()));
            return Ok(());
        }
        listing.tools.usable.push(RemoteDefinition {
            name,
            input_schema,
            fields,
        });
        Ok(())
    }
}

/// Whether `schema` is the one that takes anything, or an empty one as Go and PHP write it.
fn says_nothing(schema: &Json) -> bool {
    matches!(schema.as_str(), "true" | "null")
        || schema.items().is_some_and(|mut it| it.next().is_none())
}
