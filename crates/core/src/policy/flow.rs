//! Rules on what came before in a conversation.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arc_swap::ArcSwap;
use wildmatch::WildMatch;

use super::conversation::Earlier;
use super::{Decision, Layer, Selector, uri};
use crate::{Error, ErrorKind, Result, Verdict};

/// Tightens the verdict for some tools once certain others have been called in the same
/// [`Conversation`](crate::Conversation). One for all of a server's tools holds for its prompts and
/// resources too.
///
/// ```
/// use toolrack_core::{Flow, Permissions};
///
/// let leak = Flow::ask("*__send_*").after("mail__read_*").after("web__fetch");
/// let permissions = Permissions::new().flow(leak);
/// ```
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct Flow {
    verdict: Verdict,
    selector: String,
    after: Vec<String>,
}

impl Flow {
    /// A flow that makes the tools that `selector` matches need approval.
    pub fn ask(selector: impl Into<String>) -> Self {
        Self::new(Verdict::Ask, selector.into())
    }

    /// A flow that refuses calls to the tools that `selector` matches. They stay listed.
    pub fn deny(selector: impl Into<String>) -> Self {
        Self::new(Verdict::Deny, selector.into())
    }

    fn new(verdict: Verdict, selector: String) -> Self {
        Self {
            verdict,
            selector,
            after: Vec::new(),
        }
    }

    /// Adds a selector that an earlier call must match. The flow applies once each has been matched.
    /// One for a server's tools is also matched by that server's prompts and resources, which may
    /// give the same data.
    pub fn after(mut self, selector: impl Into<String>) -> Self {
        self.after.push(selector.into());
        self
    }
}

/// A [`Flow`], checked.
#[derive(Debug)]
pub(crate) struct FlowRule {
    pub(crate) verdict: Verdict,
    /// Where and how it is written.
    pub(super) source: String,
    pub(super) after: Vec<Arc<After>>,
}

/// One of a flow's selectors for earlier calls.
#[derive(Debug)]
pub(crate) struct After {
    pub(super) written: String,
    pub(super) selector: Selector,
    pattern: WildMatch,
    /// The servers whose tools it is for.
    servers: Option<WildMatch>,
}

impl FlowRule {
    /// `place` names the flow in messages, as in `permissions.flows[0]`.
    pub(super) fn compile(flow: &Flow, place: &str) -> Result<(Selector, Self)> {
        let verdict = flow.verdict;
        if flow.after.is_empty() {
            let message = format!(
                "{place}: a flow needs a selector in `after`; for every call, use the `{verdict}` list"
            );
            return Err(Error::new(ErrorKind::InvalidPermission, message));
        }
        let after = flow.after.iter().map(|text| After::parse(text));
        let after = after.collect::<Result<_>>();
        let rule = Self {
            after: after.map_err(|error| error.context(format_args!("{place}.after")))?,
            source: format!("{place}: {verdict} {}", flow.selector),
            verdict,
        };
        let selector = Selector::parse(&flow.selector).map_err(|error| error.context(place))?;
        Ok((selector, rule))
    }

    /// Its decision, which names the calls that it follows, if all of them are among `earlier`.
    pub(super) fn decide(&self, earlier: &[Earlier]) -> Option<Decision> {
        let mut names = Vec::new();
        for after in &self.after {
            let name = earlier.iter().find(|call| after.counts(call))?.name();
            if !names.contains(&name) {
                names.push(name);
            }
        }
        let rule = format!("{}, after {}", self.source, names.join(" and "));
        Some(Decision {
            is_flow: true,
            ..Decision::new(self.verdict, rule)
        })
    }

    /// What it will do, for a conversation in which it does not apply yet.
    pub(crate) fn describe(&self) -> String {
        let after = Vec::from_iter(self.after.iter().map(|it| &*it.written));
        format!("{}, after {}", self.source, after.join(" and "))
    }
}

impl After {
    fn parse(text: &str) -> Result<Arc<Self>> {
        let selector = Selector::parse(text)?;
        Ok(Arc::new(Self {
            written: text.to_owned(),
            pattern: WildMatch::new(&selector.restricting_pattern()),
            servers: selector.servers_of_tools().map(WildMatch::new),
            selector,
        }))
    }

    pub(super) fn counts(&self, call: &Earlier) -> bool {
        if self.selector.is_for_resources() {
            let spellings = uri::likenesses(&uri::plain(&call.id));
            return spellings.iter().any(|it| self.pattern.matches(it));
        }
        let mut ids = std::iter::once(&call.id).chain(&call.former_id);
        let server = self.servers.as_ref().zip(call.server_beside_tools());
        ids.any(|id| self.pattern.matches(id))
            || server.is_some_and(|(servers, server)| servers.matches(server))
    }
}

/// What any flow of a runtime waits for. One agent's flow must hear of another's calls, since they
/// can be in one conversation.
#[derive(Default)]
pub(crate) struct Watchlist {
    all: ArcSwap<Vec<Arc<After>>>,
    /// Every call asks this, and most runtimes have no flow.
    has_any: AtomicBool,
}

impl Watchlist {
    pub(crate) fn set<'a>(&self, layers: impl Iterator<Item = &'a Layer>) {
        let flows = layers.flat_map(Layer::flows);
        let mut all = Vec::from_iter(flows.flat_map(|flow| &flow.after).cloned());
        all.sort_unstable_by(|a, b| a.selector.pattern.cmp(&b.selector.pattern));
        all.dedup_by(|a, b| a.selector.pattern == b.selector.pattern);
        self.has_any.store(!all.is_empty(), Ordering::Release);
        self.all.store(Arc::new(all));
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.has_any.load(Ordering::Acquire)
    }

    /// The patterns that `call` counts for.
    pub(super) fn waiting_for(&self, call: &Earlier) -> Vec<String> {
        let all = self.all.load();
        let waiting = all.iter().filter(|after| after.counts(call));
        waiting.map(|it| it.selector.pattern.clone()).collect()
    }
}
