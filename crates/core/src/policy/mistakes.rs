//! Finds the restrictions that miss the tools they were written for, and so would leave them open.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use wildmatch::WildMatch;

use super::layer::{Entry, Layer, Role};
use crate::text::nearest;
use crate::{Error, ErrorKind, Offering, Result, RunKind, Tool, ToolDefinition, ToolId, Verdict};

/// One list of a feed.
pub(crate) struct Listing {
    /// Counts the feed's lists.
    pub(crate) version: u64,
    /// Counts the feed's leaders.
    pub(crate) term: u64,
    /// The server whose list this is, once it has given one.
    pub(crate) server: Option<Arc<str>>,
    pub(crate) tools: Vec<(ToolId, Arc<dyn Tool>)>,
    /// What else the server has.
    pub(crate) left_out: Vec<ToolId>,
    pub(crate) offering: Arc<Offering>,
}

impl Listing {
    fn server(&self) -> Option<&str> {
        self.server.as_deref()
    }

    fn all(&self) -> impl Iterator<Item = (&ToolId, Option<&ToolDefinition>)> {
        let tools = self.tools.iter();
        let tools = tools.map(|(id, tool)| (id, Some(tool.definition())));
        tools.chain(self.left_out.iter().map(|id| (id, None)))
    }

    fn ids_of(&self, kind: RunKind) -> impl Iterator<Item = &ToolId> {
        let ids = self.all().map(|(id, _)| id);
        ids.filter(move |id| id.kind() == kind)
    }
}

/// The tools that each entry of a layer matches. One that was left out has no definition.
struct Matches<'a>(HashMap<usize, Vec<(&'a ToolId, Option<&'a ToolDefinition>)>>);

impl<'a> Matches<'a> {
    fn new(layer: &Layer, listings: &'a [Listing]) -> Self {
        let mut matches = HashMap::<_, Vec<_>>::new();
        for (id, definition) in listings.iter().flat_map(Listing::all) {
            for place in layer.matching(id, definition) {
                matches.entry(place).or_default().push((id, definition));
            }
        }
        Self(matches)
    }

    fn of(&self, place: usize) -> &[(&'a ToolId, Option<&'a ToolDefinition>)] {
        self.0.get(&place).map_or(&[], Vec::as_slice)
    }

    /// The mistake of a rule on an argument that its tools lack. `is_complete` says that they are
    /// all the tools that it can be meant for.
    fn unknown_argument(
        &self,
        (place, entry): (usize, &Entry),
        is_complete: bool,
    ) -> Option<Error> {
        let (Role::Rule(rule), matched) = (&entry.role, self.of(place)) else {
            return None;
        };
        let tools = Vec::from_iter(matched.iter().filter_map(|(_, definition)| *definition));
        let problem = rule.unknown_argument(&tools, is_complete && tools.len() == matched.len())?;
        let message = format!("{}: {problem}", entry.source());
        Some(Error::new(ErrorKind::InvalidPermission, message))
    }
}

/// The mistake of naming a server's tool under another scope, as in `tool:move_file`.
fn misplaced(entry: &Entry, server: &str, listing: &Listing) -> Option<Error> {
    if !entry.must_match() || entry.has_own_tool.load(Ordering::Relaxed) {
        return None;
    }
    let meant = entry.selector.as_meant_for(server)?;
    let pattern = WildMatch::new(&meant);
    let mut tools = listing.ids_of(RunKind::Tool);
    let id = tools.find(|id| pattern.matches(id.name()))?;
    let problem = format!(
        "it matches no tool; the nearest is `{}`, as in `{meant}`",
        id.name()
    );
    Some(refusal(entry, &problem))
}

fn unmatched(entry: &Entry, listing: &Listing) -> Error {
    let kind = entry.selector.kind();
    let hint = nearest(
        entry.selector.name(),
        listing.ids_of(kind).map(ToolId::name),
    )
    .map(|name| format!("; the nearest is `{name}`"))
    .unwrap_or_default();
    refusal(entry, &format!("it matches no {}{hint}", kind.noun()))
}

fn refusal(entry: &Entry, problem: &str) -> Error {
    let source = entry.source();
    let selector = source.rsplit(' ').next().unwrap_or_default();
    let message =
        format!("{source}: {problem}\nCorrect it or, if it is meant, write \"{selector}?\".");
    Error::new(ErrorKind::InvalidPermission, message)
}

impl Layer {
    fn restrictions(&self) -> impl Iterator<Item = (usize, &Entry)> {
        let entries = self.entries.iter().enumerate();
        entries.filter(|(_, entry)| entry.decision.verdict != Verdict::Allow)
    }

    /// Fails if a restriction is for a server that is none of `servers`. Where there are none at
    /// all, no server's tool can be left open.
    pub(crate) fn check_server_names(&self, servers: &BTreeSet<String>) -> Result<()> {
        for (_, entry) in self
            .restrictions()
            .filter(|(_, it)| it.must_match() && !servers.is_empty())
        {
            if let Some(problem) = entry.selector.unknown_server(servers) {
                return Err(refusal(entry, &problem));
            }
        }
        Ok(())
    }

    /// Whether a restriction is written for `server` by name.
    pub(crate) fn names_server(&self, server: &str) -> bool {
        self.restrictions()
            .any(|(_, entry)| entry.selector.server() == Some(server))
    }

    /// Fails if a restriction misses the program's own tools, which are in `listings`, by a slip.
    /// One that is like none of them may be for tools that this program does not have.
    pub(crate) fn check_own_tools(&self, listings: &[Listing]) -> Result<()> {
        let matches = Matches::new(self, listings);
        let ids = || listings.iter().flat_map(Listing::all).map(|(id, _)| id);
        for (place, entry) in self.restrictions() {
            let selector = &entry.selector;
            let is_missing = matches.of(place).is_empty();
            entry.has_own_tool.store(!is_missing, Ordering::Relaxed);
            if is_missing && entry.must_match() && !selector.is_for_servers() {
                let mut corrections = selector.corrections();
                let meant = corrections.find_map(|it| ids().find(|id| it.matches(id.as_str())));
                if let Some(meant) = meant {
                    let problem = format!("it matches no tool; the nearest is `{meant}`");
                    return Err(refusal(entry, &problem));
                }
            } else if let Some(mistake) = matches.unknown_argument(
                (place, entry),
                entry.must_match() && selector.is_for_own_tools(),
            ) {
                return Err(mistake);
            }
        }
        Ok(())
    }

    /// Fails if a restriction misses the tools of the server that gave `listing`.
    pub(crate) fn check_server_tools(&self, listing: &Listing) -> Result<()> {
        let gap = Coverage::default().gaps(self, listing).pop();
        gap.map_or(Ok(()), |gap| Err(gap.error))
    }

    /// Warns of each selector that matches none of `listings`, unless it may be for one of the
    /// `servers` that have not listed their tools.
    pub(crate) fn warn_unmatched(&self, listings: &[Listing], servers: &BTreeSet<String>) {
        let listed: HashSet<_> = listings.iter().filter_map(Listing::server).collect();
        let is_silent = |server: &str| servers.contains(server) && !listed.contains(server);
        let is_any_silent = servers.iter().any(|server| is_silent(server));
        let matches = Matches::new(self, listings);
        for (place, entry) in self.entries.iter().enumerate() {
            let selector = &entry.selector;
            let is_excused = || match selector.server() {
                _ if selector.is_for_resources() => true,
                _ if !selector.is_for_servers() => false,
                // A restriction has failed its server, which is said there.
                Some(server) => is_silent(server) || entry.must_match() && listed.contains(server),
                None => is_any_silent,
            };
            if matches.of(place).is_empty() && !selector.is_optional && !is_excused() {
                let warning = format_args!("a selector matches no tool: {}", entry.source());
                if selector.is_for_runs() {
                    // A program that starts no run can filter these out.
                    tracing::warn!(target: "toolrack_core::selectors::runs", "{warning}");
                } else {
                    tracing::warn!(target: "toolrack_core::selectors", "{warning}");
                }
            }
        }
    }
}

/// Follows restrictions through one feed's lists.
#[derive(Clone, Default)]
pub(crate) struct Coverage {
    /// Each restriction's tools, as they were when it had lost none. The key is its text, so a
    /// restriction that a new policy keeps does not forget a loss.
    known: HashMap<String, HashSet<ToolId>>,
}

/// A restriction that misses tools.
pub(crate) struct Gap {
    pub(crate) error: Error,
    /// The tools that it still holds for.
    covered: HashSet<ToolId>,
}

impl Gap {
    pub(crate) fn covers(&self, id: &ToolId) -> bool {
        self.covered.contains(id)
    }
}

impl Coverage {
    /// The gaps that `layer` has over the feed's newest list.
    pub(crate) fn gaps(&mut self, layer: &Layer, listing: &Listing) -> Vec<Gap> {
        let Some(server) = listing.server() else {
            return Vec::new();
        };
        let matches = Matches::new(layer, std::slice::from_ref(listing));
        let mut gaps = Vec::new();
        // Resources come and go, so a pattern on URIs need match none.
        for (place, entry) in layer
            .restrictions()
            .filter(|(_, it)| !it.selector.is_for_resources())
        {
            let (selector, matched) = (&entry.selector, matches.of(place));
            let is_named = entry.must_match()
                && selector.is_for_servers()
                && selector.server() == Some(server);
            let mistake = match matched {
                [] if is_named => Some(unmatched(entry, listing)),
                [] => misplaced(entry, server, listing),
                _ => matches.unknown_argument((place, entry), is_named),
            };
            if let Some(error) = mistake {
                let error = error.context(format_args!("server `{server}`"));
                // It covers nothing, so the other gaps would withhold no more.
                let covered = HashSet::new();
                return vec![Gap { error, covered }];
            }
            let covered = HashSet::from_iter(matched.iter().map(|&(id, _)| id.clone()));
            let known = self.known.entry(entry.source().to_owned()).or_default();
            match known
                .difference(&covered)
                .min()
                .filter(|_| entry.must_match())
            {
                None => *known = covered,
                Some(lost) => {
                    let (source, lost) = (entry.source(), lost.name());
                    let message = format!(
                        "server `{server}`: {source}: `{lost}` has gone, and may be back under \
                         another name\nReview the server's tools, and restart."
                    );
                    let error = Error::new(ErrorKind::InvalidPermission, message);
                    gaps.push(Gap { error, covered });
                }
            }
        }
        gaps
    }
}
