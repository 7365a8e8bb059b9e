//! Turns what a server has listed into its feed.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use toolrack_core::{
    Error, ErrorKind, JsonObject, Offering, Result, RunKind, Tool, ToolDefinition, ToolFeed,
};

use super::listed::Listed;
use super::resources::ServerResources;
use super::tool::RemoteTool;
use super::{Live, Shared};
use crate::digest::hex_digest;
use crate::filter::Filter;
use crate::session::{RemoteDefinition, Tools};
use crate::{Offer, clean_name};

pub(super) struct Publisher {
    shared: Arc<Shared>,
    feed: ToolFeed,
    resources: Arc<ServerResources>,
    /// What the feed holds, and what that was made from. `None` before the first listing.
    current: Option<Lists>,
    listed: Option<Listed>,
    /// The tools that each restriction has matched.
    restricted_before: Vec<Vec<String>>,
    /// What [`Connection::narrow`](super::Connection::narrow) has put on top of the settings.
    narrowings: Vec<Filter>,
}

/// By our names, without the server's prefix.
type Entries = HashMap<String, Arc<RemoteTool>>;

#[derive(PartialEq)]
struct Lists {
    tools: Entries,
    prompts: Entries,
    /// The full names of the other tools, and whether a setting leaves any of those out.
    left_out: Vec<String>,
    is_restricted: bool,
    instructions: Option<String>,
    has_resources: bool,
}

impl Publisher {
    pub(super) fn new(shared: Arc<Shared>, feed: ToolFeed) -> Self {
        Self {
            resources: Arc::new(ServerResources::new(&shared)),
            shared,
            feed,
            current: None,
            listed: None,
            restricted_before: Vec::new(),
            narrowings: Vec::new(),
        }
    }

    pub(super) fn listed(&self) -> Option<&Listed> {
        self.listed.as_ref()
    }

    pub(super) fn narrow(&mut self, filter: Filter) {
        if !self.narrowings.contains(&filter) {
            self.narrowings.push(filter);
            self.publish_again();
        }
    }

    pub(super) fn widen(&mut self) {
        if !std::mem::take(&mut self.narrowings).is_empty() {
            self.publish_again();
        }
    }

    /// It was good before, and a narrowing adds no way to fail.
    fn publish_again(&mut self) {
        if let Some(listed) = self.listed.clone() {
            let _ = self.publish(listed);
        }
    }

    /// Puts `listed` into the feed, and says whether that differs from before.
    pub(super) fn publish(&mut self, listed: Listed) -> Result<bool> {
        let (taken, left_out, is_restricted) = self.select(listed.tools.clone())?;
        let tools = self.name_tools(taken)?;
        let has_page = || tools.values().any(|it| it.definition().page().is_some());
        let next = Lists {
            has_resources: listed.has_resources || has_page(),
            instructions: listed.instructions.clone(),
            prompts: self.name_prompts(&listed.prompts),
            tools,
            left_out,
            is_restricted,
        };
        self.resources.recall(&listed.resources);
        let note_skills = |live: &mut Live| live.declares_skills = listed.has_skills;
        self.shared.live.send_modify(note_skills);
        self.listed = Some(listed);
        if self.current.as_ref() == Some(&next) {
            return Ok(false);
        }
        self.feed.offer(self.offering(&next));
        let count = |live: &mut Live| live.status.tool_count = next.tools.len();
        self.shared.live.send_modify(count);
        if let Some(old) = &self.current {
            for (old, new) in [(&old.tools, &next.tools), (&old.prompts, &next.prompts)] {
                let gone = old.iter().filter(|(name, it)| new.get(*name) != Some(it));
                gone.for_each(|(_, it)| it.supersede());
            }
        }
        self.current = Some(next);
        Ok(true)
    }

    fn offering(&self, lists: &Lists) -> Offering {
        let entries = lists.tools.values().chain(lists.prompts.values());
        let mut offering = Offering::new(entries.map(|it| Arc::clone(it) as Arc<dyn Tool>))
            .left_out(lists.left_out.clone(), lists.is_restricted)
            .own_names(Arc::clone(&self.shared.live.borrow().status.listed_names));
        if let Some(text) = &lists.instructions {
            offering = offering.instructions(text);
        }
        if lists.has_resources {
            offering = offering.resources(self.resources.clone());
        }
        match &self.shared.settings.common.offer {
            Some(chosen) => offering.choose(chosen.iter().map(|it| it.kind())),
            None => offering,
        }
    }

    fn name_prompts(&self, listed: &[JsonObject]) -> Entries {
        let (settings, none) = (&self.shared.settings, Entries::new());
        let old = self.current.as_ref().map_or(&none, |it| &it.prompts);
        let named = listed
            .iter()
            .rev()
            .filter_map(|it| Some((it.get_string("name")?, it)));
        let mut prompts = Entries::new();
        for (original, fields) in BTreeMap::from_iter(named) {
            // No setting renames a prompt, so two that come out alike must both get a name.
            let mut name = clean_name(&original);
            if prompts.contains_key(&name) {
                name = format!("{name}_{:.8}", hex_digest(&*original));
            }
            let definition = settings.prompt(&name, &original, fields);
            let entry = self.entry(RunKind::Prompt, definition, old.get(&name));
            prompts.insert(name, entry);
        }
        prompts
    }

    /// An entry that has not changed keeps its compiled schema.
    fn entry(
        &self,
        kind: RunKind,
        definition: ToolDefinition,
        old: Option<&Arc<RemoteTool>>,
    ) -> Arc<RemoteTool> {
        let old = old.filter(|old| *old.definition() == definition).cloned();
        old.unwrap_or_else(|| Arc::new(RemoteTool::new(&self.shared, kind, definition)))
    }

    /// The tools to take, the full names of the others, and whether a setting left any out. While a
    /// restriction has lost a tool, a new one may be that tool under another name, and is not taken.
    fn select(&mut self, listed: Tools) -> Result<(Vec<RemoteDefinition>, Vec<String>, bool)> {
        let (server, filter) = (&self.shared.settings.name, &self.shared.settings.filter);
        let Tools { usable, unusable } = listed;
        let names = usable.iter().map(|tool| &tool.name);
        let names: Arc<[_]> = names
            .chain(unusable.iter().map(|it| &it.0))
            .cloned()
            .collect();
        self.shared.live.send_modify(|live| {
            live.status.listed_names = Arc::clone(&names);
            live.status.unusable = unusable.into();
        });
        let restricted = filter.restricted(&names);
        if self.current.is_none() {
            for setting in filter.check(&names, &restricted)? {
                tracing::warn!(server, "a setting matches no tool: {setting}");
            }
        }
        let lost = filter.lost_match(&restricted, &mut self.restricted_before);
        let (mut taken, mut left_out, mut withheld) = (Vec::new(), Vec::new(), 0);
        let (mut usable, mut is_restricted) = (usable.into_iter(), false);
        let takes_tools = self.shared.settings.common.may_offer(Offer::Tools);
        let narrowed = self.narrowings.iter().map(|it| (it, it.restricted(&names)));
        let filters = Vec::from_iter([(filter, restricted)].into_iter().chain(narrowed));
        for original in names.iter() {
            let (tool, name) = (usable.next(), filter.name_for(original));
            let is_wanted = takes_tools
                && filters.iter().all(|(filter, restricted)| {
                    filter.includes(original) && !restricted.excluded.contains(&**original)
                });
            let is_known = || self.current.iter().any(|it| it.tools.contains_key(&name));
            match tool {
                Some(tool) if is_wanted && (lost.is_none() || is_known()) => {
                    taken.push(tool);
                    continue;
                }
                Some(_) if is_wanted => withheld += 1,
                _ => is_restricted |= !is_wanted,
            }
            left_out.extend([name, clean_name(original)].map(|name| format!("{server}__{name}")));
        }
        left_out.sort_unstable();
        left_out.dedup();
        let is_news = || self.current.iter().all(|it| it.left_out != left_out);
        if let Some(restriction) = lost.filter(|_| withheld > 0 && is_news()) {
            tracing::warn!(
                server,
                "{withheld} new tool(s) are withheld: a tool that `{restriction}` matched has \
                 gone, and may be back under another name; review the server's tools, and restart"
            );
        }
        Ok((taken, left_out, is_restricted || withheld > 0))
    }

    fn name_tools(&self, listed: Vec<RemoteDefinition>) -> Result<Entries> {
        let settings = &self.shared.settings;
        let mut tools = Entries::with_capacity(listed.len());
        for remote in listed {
            let name = settings.filter.name_for(&remote.name);
            if let Some(first) = tools.get(&name) {
                let (first, second, server) = (first.original_name(), &remote.name, &settings.name);
                let problem = format!(
                    "its tools {first:?} and {second:?} both come out as `{server}__{name}`; \
                     leave one out with `exclude`, or give it another name with `rename`"
                );
                return Err(Error::new(ErrorKind::ToolNameCollision, problem));
            }
            let old = self.current.as_ref().and_then(|it| it.tools.get(&name));
            let definition = settings.tool(&name, remote, &self.narrowings);
            let tool = self.entry(RunKind::Tool, definition, old);
            tools.insert(name, tool);
        }
        Ok(tools)
    }
}
