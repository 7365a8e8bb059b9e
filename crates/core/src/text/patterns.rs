//! Many wildcard patterns, matched at once.

use std::collections::HashMap;

use aho_corasick::AhoCorasick;
use wildmatch::WildMatch;

/// Patterns in which `*` is any text and `?` any one character.
///
/// Only the patterns whose rarest literal part occurs in a name are tried on it, so a list with an
/// entry for each tool costs no more than the tools do.
///
/// ```
/// use toolrack_core::text::Patterns;
///
/// let patterns = Patterns::new(["get_*", "list_files", "*_file?"]);
/// assert_eq!(patterns.matching("list_files"), [1, 2]);
/// ```
#[derive(Debug)]
pub struct Patterns {
    patterns: Vec<WildMatch>,
    parts: Option<AhoCorasick>,
}

impl Patterns {
    /// Indexes `patterns`.
    pub fn new(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let patterns = Vec::from_iter(patterns);
        let texts = || patterns.iter().map(AsRef::as_ref);
        let mut uses = HashMap::<_, usize>::new();
        for part in texts().flat_map(literal_parts) {
            *uses.entry(part).or_default() += 1;
        }
        let rarest = |text| literal_parts(text).min_by_key(|part| uses[part]);
        let parts = texts().map(|text| rarest(text).unwrap_or_default());
        Self {
            parts: AhoCorasick::new(parts).ok(),
            patterns: texts().map(WildMatch::new).collect(),
        }
    }

    /// The places, in order, of the patterns that `name` fits.
    pub fn matching(&self, name: &str) -> Vec<usize> {
        let mut places: Vec<_> = match &self.parts {
            Some(parts) => parts
                .find_overlapping_iter(name)
                .map(|found| found.pattern().as_usize())
                .collect(),
            None => (0..self.patterns.len()).collect(),
        };
        places.sort_unstable();
        places.dedup();
        places.retain(|&place| self.patterns[place].matches(name));
        places
    }
}

fn literal_parts(pattern: &str) -> impl Iterator<Item = &str> {
    pattern.split(['*', '?']).filter(|part| !part.is_empty())
}
