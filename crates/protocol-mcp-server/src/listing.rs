//! `tools/list`: one version of the list, written out once.

use std::collections::HashMap;
use std::sync::OnceLock;

use serde_json::json;
use toolrack_core::{Json, JsonObject, ListedTool, ToolList};
use toolrack_mcp_wire::headers::ParamHeaders;
use toolrack_mcp_wire::names::{Era, meta};

use crate::definition;
use crate::settings::Settings;

pub(crate) struct Listing {
    list: ToolList,
    legacy: OnceLock<Json>,
    modern: OnceLock<Json>,
    param_headers: OnceLock<HashMap<String, ParamHeaders>>,
}

impl Listing {
    pub(crate) fn new(list: ToolList) -> Self {
        Self {
            list,
            legacy: OnceLock::new(),
            modern: OnceLock::new(),
            param_headers: OnceLock::new(),
        }
    }

    pub(crate) fn version(&self) -> u64 {
        self.list.version()
    }

    pub(crate) fn result(&self, era: Era, settings: &Settings) -> Json {
        let cached = match era {
            Era::Legacy => &self.legacy,
            Era::Modern => &self.modern,
        };
        cached.get_or_init(|| self.write(era, settings)).clone()
    }

    /// The arguments of `tool` that a client must repeat in headers.
    pub(crate) fn param_headers(&self, tool: &str) -> Option<&ParamHeaders> {
        let marked = |tool: &ListedTool| {
            let headers = ParamHeaders::from_schema(tool.definition().input_schema())
                .inspect_err(|problem| {
                    tracing::warn!(tool = tool.name(), ?problem, "clients will skip this tool");
                })
                .ok()?;
            (!headers.is_empty()).then(|| (tool.name().to_owned(), headers))
        };
        let all = || self.list.iter().filter_map(marked).collect();
        self.param_headers.get_or_init(all).get(tool)
    }

    fn write(&self, era: Era, settings: &Settings) -> Json {
        let tools = self.list.iter().map(ListedTool::definition);
        let tools = tools.filter_map(|tool| definition::describe(tool, era));
        let mut members = vec![("tools", Json::array(tools))];
        if era == Era::Modern {
            // The list can change at any moment, and depends on who asks.
            members.extend([
                ("resultType", json!("complete").into()),
                ("ttlMs", json!(0).into()),
                ("cacheScope", json!("private").into()),
                (
                    "_meta",
                    json!({meta::SERVER_INFO: settings.identity}).into(),
                ),
            ]);
        }
        JsonObject::from_iter(members).into()
    }
}
