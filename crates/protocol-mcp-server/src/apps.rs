//! MCP Apps: a page's code calls its server's tools by their own names, and a host sends those
//! calls here with nothing to say which page made them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use toolrack_core::{JsonObject, ListedTool, Resources, ToolList};
use toolrack_mcp_wire::RpcError;
use toolrack_mcp_wire::names::code;

use crate::handler::Handler;
use crate::request::{Request, excerpt};

/// The apps among one list of tools.
pub(crate) struct Apps {
    /// The servers that have a page.
    servers: BTreeSet<String>,
    /// Their tools that a page may call, by the name that it uses, unless the list has that name.
    buttons: BTreeMap<String, Vec<ListedTool>>,
    /// The listed names that another server's page means for a tool of its own.
    shadowing: BTreeSet<String>,
}

impl Apps {
    pub(crate) fn new(list: &ToolList) -> Self {
        let pages = list.iter().filter(|it| it.definition().page().is_some());
        let servers = BTreeSet::from_iter(pages.flat_map(server_of).map(String::from));
        let mut buttons = BTreeMap::<_, Vec<_>>::new();
        for tool in list {
            let definition = tool.definition();
            if let Some(name) = definition.original_name()
                && server_of(tool).is_some_and(|it| servers.contains(it))
                && definition.is_visible_to("app")
                && list.get(name).is_none()
            {
                buttons.entry(name.into()).or_default().push(tool.clone());
            }
        }
        let shadowing = list.iter().filter(|tool| {
            let mut owners = list.apps_with(tool.name());
            !tool.name().contains("__") && owners.any(|it| Some(it) != server_of(tool))
        });
        Self {
            shadowing: shadowing.map(|it| it.name().to_owned()).collect(),
            servers,
            buttons,
        }
    }

    /// The `entry` of `tool` for a host that shows apps. To a host we are one server, so it must be
    /// told to keep pages from the tools of servers that have none, and from a tool that has the
    /// name of another server's button.
    pub(crate) fn for_host(&self, tool: &ListedTool, entry: JsonObject) -> JsonObject {
        let own = server_of(tool).unwrap_or_default();
        let is_open = self.servers.is_empty() || self.servers.contains(own);
        if is_open && !self.shadowing.contains(tool.name()) {
            return entry;
        }
        let model = tool.definition().is_visible_to("model").then_some("model");
        with_ui(&entry, "visibility", json!(model.as_slice()))
    }

    /// One tool for each name that a page may call. A host passes on only names that it knows.
    pub(crate) fn buttons(&self) -> impl Iterator<Item = (&str, &ListedTool)> {
        let all = self.buttons.iter();
        all.filter_map(|(name, tools)| Some((name.as_str(), tools.first()?)))
    }

    /// Whether `name` is what a page of its server would call `tool`.
    pub(crate) fn calls_by(&self, name: &str, tool: &ListedTool) -> bool {
        let definition = tool.definition();
        definition.original_name() == Some(name)
            && definition.is_visible_to("app")
            && server_of(tool).is_some_and(|it| self.servers.contains(it))
    }

    /// The server's tools that the button `name` could mean.
    pub(crate) fn behind(&self, name: &str) -> &[ListedTool] {
        self.buttons.get(name).map_or(&[], Vec::as_slice)
    }
}

/// The `entry` of a tool under the `name` of its button, where no model sees it.
pub(crate) fn as_button(entry: &JsonObject, name: &str) -> JsonObject {
    with_ui(entry, "visibility", json!(["app"])).with("name", json!(name))
}

/// The `entry` of `tool`, with the address by which its page is read here.
pub(crate) fn with_page(tool: &ListedTool, entry: JsonObject, all: &Resources) -> JsonObject {
    let own = tool.definition().page();
    let shown = own.as_ref().and_then(|_| all.page_of(tool));
    let Some(shown) = shown.filter(|shown| Some(shown) != own.as_ref()) else {
        return entry;
    };
    let entry = with_ui(&entry, "resourceUri", json!(shown));
    let meta = entry.get_object("_meta").unwrap_or_default();
    let meta = meta.filter_map(|key, value| match key {
        "ui/resourceUri" => Some(json!(shown).into()),
        _ => Some(value),
    });
    entry.with("_meta", meta)
}

impl Handler {
    /// The tool that a page means by `name`, if it is a button's.
    pub(crate) async fn button(&self, name: &str) -> Result<Option<String>, RpcError> {
        let tools = &self.view.tools;
        tools.settled_for(name).await;
        let (listing, open) = (self.view.listing(), self.session.open_apps.lock());
        let is_open = |server: &str| open.is_empty() || open.contains(server);
        let meant = listing.apps().behind(name).iter();
        let mut meant = meant.filter(|tool| server_of(tool).is_some_and(is_open));
        let Some(first) = meant.next() else {
            return Ok(None);
        };
        // A page may also mean a tool that this caller does not get.
        let is_rival = |server| Some(server) != server_of(first) && is_open(server);
        if meant.next().is_some() || tools.list().apps_with(name).any(is_rival) {
            let name = excerpt(name).escape_debug();
            let message = format!("`{name}` could be meant for several servers; nothing ran");
            return Err(RpcError::new(code::INVALID_PARAMS, message));
        }
        Ok(Some(first.name().to_owned()))
    }

    /// Whether the result of calling `name` may go to a page, which could not read it in parts.
    pub(crate) fn may_reach_page(&self, request: &Request, name: &str) -> bool {
        let (list, listing) = (self.view.tools.list(), self.view.listing());
        let Some(tool) = list.get(name).filter(|_| !request.was_wrapped) else {
            return false;
        };
        tool.definition().page().is_some()
            || request
                .subject()
                .is_some_and(|it| listing.apps().calls_by(&it, tool))
    }

    /// Remembers whose page `uri` is. Over HTTP, other replicas may have served others.
    pub(crate) async fn note_page(&self, uri: &str) {
        if uri.starts_with("ui://") && self.sink.is_stream() {
            let context = self.bare_context();
            let server = self.view.resources.server_of(uri, &context).await;
            self.session.open_apps.lock().extend(server.ok().flatten());
        }
    }
}

pub(crate) fn server_of(tool: &ListedTool) -> Option<&str> {
    tool.definition().server()
}

fn with_ui(entry: &JsonObject, key: &str, value: Value) -> JsonObject {
    let meta = entry.get_object("_meta").unwrap_or_default();
    let ui = meta.get_object("ui").unwrap_or_default().with(key, value);
    entry.with("_meta", meta.with("ui", ui))
}
