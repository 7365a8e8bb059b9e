//! `tools/list`: one version of the list, written out once for each kind of caller.

use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;

use serde_json::json;
use toolrack_core::{Json, JsonObject, ListedTool, ToolList};
use toolrack_mcp_wire::headers::ParamHeaders;
use toolrack_mcp_wire::names::{Era, meta};
use toolrack_search::Menu;

use crate::apps::{self, Apps, server_of};
use crate::definition;
use crate::settings::Settings;
use crate::view::View;

pub(crate) struct Listing {
    list: ToolList,
    /// By whether the caller is on 2026-07-28, and whether it shows apps.
    results: [[OnceLock<Json>; 2]; 2],
    apps: OnceLock<Apps>,
    param_headers: OnceLock<HashMap<String, ParamHeaders>>,
}

impl Listing {
    pub(crate) fn new(list: ToolList) -> Self {
        Self {
            list,
            results: Default::default(),
            apps: OnceLock::new(),
            param_headers: OnceLock::new(),
        }
    }

    pub(crate) fn version(&self) -> u64 {
        self.list.version()
    }

    pub(crate) fn apps(&self) -> &Apps {
        self.apps.get_or_init(|| Apps::new(&self.list))
    }

    pub(crate) fn result(&self, era: Era, shows_apps: bool, view: &View) -> Json {
        let cached = &self.results[usize::from(era == Era::Modern)][usize::from(shows_apps)];
        let write = || {
            let entries = self.entries(era, shows_apps, view);
            let tools = Json::array(entries.into_iter().map(Json::from));
            list_result([("tools", tools)], era, view.settings())
        };
        cached.get_or_init(write).clone()
    }

    /// The arguments of `tool` that a client must repeat in headers.
    pub(crate) fn param_headers(&self, tool: &str) -> Option<&ParamHeaders> {
        let marked = |tool: &ListedTool| {
            let headers = ParamHeaders::from_schema(tool.definition().input_schema())
                .inspect_err(|problem| {
                    tracing::warn!(tool = tool.name(), ?problem, "clients will skip this tool");
                })
                .ok()?;
            (!headers.is_empty()).then(|| (tool.id().name().to_owned(), headers))
        };
        let all = || self.list.iter().filter_map(marked).collect();
        let all = Some(self.param_headers.get_or_init(all)).filter(|all| !all.is_empty())?;
        let tool = self
            .list
            .get(tool)
            .or_else(|| self.apps().behind(tool).first())?;
        all.get(tool.id().name())
    }

    /// A caller that shows no apps would hand their tools to its model, so it gets none of those.
    fn entries(&self, era: Era, shows_apps: bool, view: &View) -> Vec<JsonObject> {
        let entry = |tool: &ListedTool| {
            let mut entry = definition::tool(tool, era)
                .inspect_err(|why| tracing::warn!(tool = tool.name(), "not listing a tool: {why}"))
                .ok()?;
            // A strict client would refuse a page for lacking the structured content.
            if view.settings().paging.is_some() {
                entry = entry.without("outputSchema");
            }
            Some(apps::with_page(tool, entry, &view.resources))
        };
        let all = || self.list.iter().cloned().collect();
        let shown: Vec<_> = view.menu.as_ref().map_or_else(all, Menu::list);
        if !shows_apps {
            let is_for_models = |tool: &&ListedTool| tool.definition().is_visible_to("model");
            return shown
                .iter()
                .filter(is_for_models)
                .filter_map(entry)
                .collect();
        }
        // The page of a tool that is shown needs its buttons, also those that a search hides.
        let apps = self.apps();
        let pages = shown.iter().filter(|it| it.definition().page().is_some());
        let open = HashSet::<_>::from_iter(pages.map(server_of));
        let is_hidden = |tool| view.menu.as_ref().is_some_and(|menu| !menu.shows(tool));
        let named = self.list.iter().map(|tool| (tool.name(), tool));
        let buttons = named
            .filter(|(name, tool)| apps.calls_by(name, tool) && is_hidden(tool))
            .chain(apps.buttons())
            .filter(|(name, _)| {
                let mut meant = self.list.get(name).into_iter().chain(apps.behind(name));
                meant.any(|tool| open.contains(&server_of(tool)))
            })
            .filter_map(|(name, tool)| Some(apps::as_button(&entry(tool)?, name)));
        let tools = shown
            .iter()
            .filter_map(|it| Some(apps.for_host(it, entry(it)?)));
        tools.chain(buttons).collect()
    }
}

/// The result of any listing, with these `members`.
pub(crate) fn list_result(
    members: impl IntoIterator<Item = (&'static str, Json)>,
    era: Era,
    settings: &Settings,
) -> Json {
    // A list can change at any moment, and depends on who asks.
    let modern = [
        ("resultType", json!("complete")),
        ("ttlMs", json!(0)),
        ("cacheScope", json!("private")),
        ("_meta", json!({meta::SERVER_INFO: settings.identity})),
    ];
    let modern = modern.into_iter().filter(|_| era == Era::Modern);
    let modern = modern.map(|(key, value)| (key, value.into()));
    JsonObject::from_iter(members.into_iter().chain(modern)).into()
}
