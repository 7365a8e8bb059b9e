//! Which of a server's tools are listed, and which of those need approval.

use std::collections::BTreeSet;

use toolrack_core::text::Patterns;
use wildmatch::WildMatch;

use super::tree::folded;

/// What a rule does to the tools that it matches. A stricter one is the greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Effect {
    Allow,
    Ask,
    Deny,
}

impl Effect {
    /// A word that we don't know denies.
    pub(super) fn named(word: &str) -> Self {
        match folded(word).trim_start_matches("always") {
            "allow" | "true" => Self::Allow,
            "ask" | "askuser" | "confirm" => Self::Ask,
            _ => Self::Deny,
        }
    }
}

/// A rule of a client that has no wildcards, where a `*` therefore allows nothing.
pub(super) fn exact(name: &str, effect: Effect) -> Option<(String, Effect)> {
    (effect == Effect::Deny || !name.contains(['*', '?'])).then(|| (name.to_owned(), effect))
}

pub(super) fn fits(pattern: &str, text: &str) -> bool {
    WildMatch::new(pattern).matches(text)
}

#[derive(Clone, Default)]
pub(super) struct Access {
    pub(super) listed: Selection,
    pub(super) unasked: Selection,
    /// Whether the client keeps its model from resources.
    pub(super) is_tools_only: bool,
}

/// Tools, by patterns over the server's own names. The default is all.
#[derive(Clone, Default)]
pub(super) struct Selection {
    pub(super) only: Option<BTreeSet<String>>,
    /// As in `exclude`, one that ends in `?` is not expected to match.
    pub(super) except: BTreeSet<String>,
}

/// A rule on one server's own names for its tools.
pub(super) struct Rule {
    pub(super) pattern: String,
    pub(super) effect: Effect,
    /// False if it was written for any server, and so may well match nothing here.
    pub(super) names_server: bool,
}

impl Access {
    pub(super) fn is_open(&self) -> bool {
        let is_all = |tools: &Selection| tools.only.is_none() && tools.except.is_empty();
        is_all(&self.listed) && is_all(&self.unasked) && !self.is_tools_only
    }

    /// Adds a list in which the last rule that matches holds. No list loosens another.
    pub(super) fn restrict(&mut self, rules: impl IntoIterator<Item = Rule>) {
        let mut access = Self::default();
        for rule in rules {
            access.listed.set(&rule, rule.effect != Effect::Deny);
            if rule.effect != Effect::Deny {
                access.unasked.set(&rule, rule.effect == Effect::Allow);
            }
        }
        self.narrow_to(access);
    }

    pub(super) fn narrow_to(&mut self, other: Self) {
        self.listed.narrow_to(other.listed);
        self.unasked.narrow_to(other.unasked);
        self.is_tools_only |= other.is_tools_only;
    }
}

impl Selection {
    /// An exception to a pattern other than `*` is lost, which can only select fewer.
    fn set(&mut self, rule: &Rule, is_selected: bool) {
        let pattern = &rule.pattern;
        if is_all(pattern) {
            (self.only, self.except) = ((!is_selected).then(BTreeSet::new), BTreeSet::new());
        } else if is_selected {
            self.except.remove(pattern);
            if let Some(only) = &mut self.only {
                only.insert(pattern.clone());
            }
        } else if rule.names_server && !pattern.ends_with('?') {
            self.except.insert(pattern.clone());
        } else {
            self.except.insert(format!("{pattern}?"));
        }
    }

    fn narrow_to(&mut self, other: Self) {
        self.except.extend(other.except);
        self.only = match (self.only.take(), other.only) {
            (Some(ours), Some(theirs)) => Some(&covered(&ours, &theirs) | &covered(&theirs, &ours)),
            (ours, theirs) => ours.or(theirs),
        };
    }
}

pub(super) fn is_all(pattern: &str) -> bool {
    !pattern.is_empty() && pattern.bytes().all(|byte| byte == b'*')
}

/// Those of `patterns` that match nothing beyond what one of `by` does.
fn covered(patterns: &BTreeSet<String>, by: &BTreeSet<String>) -> BTreeSet<String> {
    // A `?` would match a `*`, which stands for more than it does.
    let wider = Patterns::new(by.iter().filter(|pattern| !pattern.contains('?')));
    let is_covered = |it: &&String| by.contains(*it) || !wider.matching(it).is_empty();
    patterns.iter().filter(is_covered).cloned().collect()
}
