//! What the tools' definitions cost a model.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use toolrack_core::{ListedTool, ToolSet};
use toolrack_search::{Menu, Search, tokens};
use unicode_width::UnicodeWidthStr;

use super::count;
use crate::terminal::{FAINT, STRONG, Screen, escape_line, fit};

const HEAVIEST: usize = 10;
const BAR_COLUMNS: usize = 30;
/// All of a row but its name and its bar.
const OTHER_COLUMNS: usize = 27;

/// In estimated tokens, with the heaviest first.
#[derive(Serialize)]
pub(crate) struct Cost {
    tokens: usize,
    /// With `tools = "search"`.
    search_tokens: usize,
    servers: Vec<Row>,
    heaviest: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    /// None for the tools of no server.
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<usize>,
    tokens: usize,
}

impl Cost {
    pub(crate) fn of(tools: &ToolSet, search: &Search) -> Self {
        let is_shown = |tool: &&ListedTool| tool.definition().is_visible_to("model");
        let (list, mut heaviest) = (tools.list(), Vec::new());
        let mut servers = BTreeMap::<_, (usize, usize)>::new();
        for tool in list.iter().filter(is_shown) {
            let (tokens, server) = (tokens(tool), tool.definition().server());
            let totals = servers.entry(server).or_default();
            *totals = (totals.0 + 1, totals.1 + tokens);
            heaviest.push(Row::new(Some(tool.name()), None, tokens));
        }
        let servers = servers.into_iter();
        let mut servers =
            Vec::from_iter(servers.map(|(name, it)| Row::new(name, Some(it.0), it.1)));
        servers.sort_by_key(|row| Reverse(row.tokens));
        heaviest.sort_by_key(|row| Reverse(row.tokens));
        heaviest.truncate(HEAVIEST);
        let searching = Menu::new(tools, Some(Search::new()), None).list();
        let pinned = list.iter().filter(|tool| search.is_pinned(tool));
        Self {
            tokens: servers.iter().map(|row| row.tokens).sum(),
            search_tokens: pinned.chain(&searching).filter(is_shown).map(tokens).sum(),
            servers,
            heaviest,
        }
    }

    pub(crate) fn render(&self, screen: Screen) -> String {
        let rows = self.servers.iter().chain(&self.heaviest);
        let longest = rows.map(|row| row.label().width()).max().unwrap_or(0);
        let room = screen.width().unwrap_or(120).saturating_sub(OTHER_COLUMNS);
        let name_columns = longest.min(room.saturating_sub(10).max(24));
        let bar_columns = room.saturating_sub(name_columns).clamp(1, BAR_COLUMNS);
        let table = |title: &str, rows: &[Row]| {
            let Some(most) = rows.first().map(|row| row.tokens) else {
                return String::new();
            };
            let lines = rows.iter().map(|row| {
                let name = fit(&row.label(), name_columns);
                let gap = name_columns.saturating_sub(name.width());
                let bar = "█".repeat((row.tokens * bar_columns).div_ceil(most));
                let tools = row.tools.map(|it| format!("  {}", count(it, "tool")));
                let tools = tools.map(|it| screen.paint(FAINT, &it)).unwrap_or_default();
                format!("  {name}{:gap$}  {:>7}  {bar}{tools}\n", "", row.tokens)
            });
            let lines = String::from_iter(lines);
            format!("{}\n{lines}\n", screen.paint(STRONG, title))
        };
        let (all, searching) = (self.tokens, self.search_tokens);
        let tools = count(self.servers.iter().filter_map(|it| it.tools).sum(), "tool");
        let saving = match all.saturating_sub(searching) {
            0 => "which saves nothing".to_owned(),
            saved => format!("which saves {saved} ({}%)", saved * 100 / all),
        };
        format!(
            "{}{}About {all} tokens for {tools}.\n\
             With `tools = \"search\"` under [serve], about {searching}, {saving}.\n",
            table("Tokens by server", &self.servers),
            table("Heaviest tools", &self.heaviest),
        )
    }
}

impl Row {
    fn new(name: Option<&str>, tools: Option<usize>, tokens: usize) -> Self {
        let name = name.map(String::from);
        Self {
            name,
            tools,
            tokens,
        }
    }

    fn label(&self) -> String {
        escape_line(self.name.as_deref().unwrap_or("(no server)"))
    }
}
