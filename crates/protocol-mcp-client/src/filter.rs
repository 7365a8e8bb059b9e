//! Which of a server's tools are taken, and under what names.

use std::collections::{HashMap, HashSet};

use heck::ToSnakeCase;
use toolrack_core::text::{Patterns, nearest};
use toolrack_core::{Error, ErrorKind, Result};

use crate::clean_name;

#[derive(Clone, Default)]
pub(crate) struct FilterOptions {
    pub(crate) include: Option<Vec<String>>,
    pub(crate) exclude: Vec<Exclusion>,
    pub(crate) rename: Vec<(String, String)>,
    pub(crate) retry_safe: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct Exclusion {
    pattern: String,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// It must match, to the letter.
    Exact,
    /// It ended in `?`. Nothing would show a slip in it, so any spelling of a name matches.
    Optional,
    /// From another client's file, which spells names its own way and keeps stale ones.
    #[cfg_attr(not(feature = "import"), allow(dead_code))]
    Imported,
}

impl Exclusion {
    pub(crate) fn new(written: String) -> Self {
        let (pattern, kind) = match written.strip_suffix('?') {
            Some(pattern) => (pattern.to_owned(), Kind::Optional),
            None => (written, Kind::Exact),
        };
        Self { pattern, kind }
    }

    #[cfg(feature = "import")]
    pub(crate) fn imported(pattern: &str) -> Self {
        let (pattern, kind) = (pattern.to_owned(), Kind::Imported);
        Self { pattern, kind }
    }
}

pub(crate) struct Filter {
    options: FilterOptions,
    include: Option<Patterns>,
    retry_safe: Patterns,
    rename: HashMap<String, String>,
    /// These three are the exclusions, in their order: as written, in snake case, and with one
    /// more character at the end.
    written: Patterns,
    snake: Patterns,
    longer: Patterns,
}

/// What the exclusions make of one listing.
pub(crate) struct Excluded<'a> {
    /// The server's names for the tools that each matches.
    by_exclusion: Vec<Vec<&'a str>>,
    pub(crate) names: HashSet<&'a str>,
}

impl Filter {
    pub(crate) fn new(options: FilterOptions) -> Self {
        let excluded = || options.exclude.iter().map(|it| it.pattern.as_str());
        Self {
            include: options.include.as_ref().map(Patterns::new),
            retry_safe: Patterns::new(&options.retry_safe),
            rename: options.rename.iter().cloned().collect(),
            written: Patterns::new(excluded()),
            snake: Patterns::new(excluded().map(snake_pattern)),
            longer: Patterns::new(excluded().map(|pattern| format!("{pattern}?"))),
            options,
        }
    }

    /// Our name for the tool, without the server's prefix.
    pub(crate) fn name_for(&self, original: &str) -> String {
        clean_name(self.rename.get(original).map_or(original, String::as_str))
    }

    pub(crate) fn includes(&self, original: &str) -> bool {
        let include = self.include.as_ref();
        include.is_none_or(|include| !include.matching(original).is_empty())
    }

    pub(crate) fn is_retry_safe(&self, original: &str) -> bool {
        !self.retry_safe.matching(original).is_empty()
    }

    /// A renamed tool is excluded under either name.
    pub(crate) fn excluded<'a>(&self, originals: &'a [String]) -> Excluded<'a> {
        let exclusions = &self.options.exclude;
        let mut by_exclusion = vec![Vec::new(); exclusions.len()];
        let mut by_longer = by_exclusion.clone();
        for original in originals.iter().filter(|_| !exclusions.is_empty()) {
            let mut places = HashSet::new();
            for name in [original].into_iter().chain(self.rename.get(original)) {
                let respelt = self.snake.matching(&name.to_snake_case()).into_iter();
                places.extend(respelt.filter(|&place| exclusions[place].kind != Kind::Exact));
                places.extend(self.written.matching(name));
            }
            for place in places {
                by_exclusion[place].push(original.as_str());
            }
            for place in self.longer.matching(original) {
                by_longer[place].push(original.as_str());
            }
        }
        // Elsewhere a `?` is one character, and whoever meant that must not have opened those tools.
        for (place, longer) in by_longer.into_iter().enumerate() {
            if exclusions[place].kind == Kind::Optional && by_exclusion[place].is_empty() {
                by_exclusion[place] = longer;
            }
        }
        let names = by_exclusion.iter().flatten().copied().collect();
        Excluded {
            by_exclusion,
            names,
        }
    }

    /// Checks a server's first listing. It fails for an exclusion that would leave its tool open,
    /// and gives the other settings that match nothing.
    pub(crate) fn check(
        &self,
        originals: &[String],
        excluded: &Excluded<'_>,
    ) -> Result<Vec<String>> {
        let mut stale = Vec::new();
        for (exclusion, matched) in self.options.exclude.iter().zip(&excluded.by_exclusion) {
            let pattern = &exclusion.pattern;
            match exclusion.kind {
                Kind::Exact if matched.is_empty() => return Err(misses(pattern, originals)),
                Kind::Imported if matched.is_empty() => stale.push(format!("exclude: {pattern}")),
                _ => {}
            }
        }
        let include = self.options.include.as_ref().zip(self.include.as_ref());
        let retry_safe = Some((&self.options.retry_safe, &self.retry_safe));
        for (key, list) in [("include", include), ("retry_safe", retry_safe)] {
            let Some((written, patterns)) = list else {
                continue;
            };
            let matched =
                HashSet::<_>::from_iter(originals.iter().flat_map(|it| patterns.matching(it)));
            let unmatched = written
                .iter()
                .enumerate()
                .filter(|(place, _)| !matched.contains(place));
            stale.extend(unmatched.map(|(_, pattern)| format!("{key}: {pattern}")));
        }
        let known = HashSet::<_>::from_iter(originals);
        let renames = self.rename.keys().filter(|old| !known.contains(old));
        stale.extend(renames.map(|old| format!("rename: {old}")));
        Ok(stale)
    }

    /// An exclusion that has lost a tool. `known` keeps each one's tools, as they were when it had
    /// lost none.
    pub(crate) fn lost_match(
        &self,
        excluded: &Excluded<'_>,
        known: &mut Vec<Vec<String>>,
    ) -> Option<&str> {
        known.resize(self.options.exclude.len(), Vec::new());
        let mut lost = None;
        for (place, exclusion) in self.options.exclude.iter().enumerate() {
            if known[place]
                .iter()
                .all(|name| excluded.names.contains(name.as_str()))
            {
                known[place] = excluded.by_exclusion[place]
                    .iter()
                    .map(|&it| it.into())
                    .collect();
            } else if exclusion.kind != Kind::Optional {
                lost = Some(exclusion.pattern.as_str());
            }
        }
        lost
    }
}

fn misses(pattern: &str, originals: &[String]) -> Error {
    let hint = nearest(pattern, originals.iter().map(String::as_str))
        .map(|name| format!("; the nearest is {name:.120?}"))
        .unwrap_or_default();
    let message = format!(
        "exclude: {pattern}: it matches no tool{hint}\n\
         Correct it or, if it is meant, write \"{pattern}?\"."
    );
    Error::new(ErrorKind::InvalidPermission, message)
}

/// `pattern` in snake case, with its wildcards and the word breaks beside them kept.
fn snake_pattern(pattern: &str) -> String {
    const STAND_INS: [(&str, &str); 2] = [("*", "0any0"), ("?", "0one0")];
    let plain = STAND_INS
        .iter()
        .fold(pattern.to_owned(), |text, (sign, word)| {
            text.replace(sign, word)
        });
    STAND_INS
        .iter()
        .fold(plain.to_snake_case(), |text, (sign, word)| {
            text.replace(word, sign)
        })
}
