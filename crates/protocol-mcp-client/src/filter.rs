//! Which of a server's tools are taken, under what names, and which need approval.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;

use heck::ToSnakeCase;
use toolrack_core::text::{Patterns, nearest};
use toolrack_core::{Error, ErrorKind, Result};

use crate::clean_name;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct FilterOptions {
    pub(crate) include: Option<Vec<String>>,
    pub(crate) ask_except: Option<Vec<String>>,
    pub(crate) restrictions: Vec<Restriction>,
    pub(crate) rename: Vec<(String, String)>,
    pub(crate) retry_safe: Vec<String>,
    /// Whether `include` and `ask_except` are another client's, which more names must not widen.
    pub(crate) is_imported: bool,
    /// Those two, once more have been given.
    outer: Option<Box<Self>>,
}

impl FilterOptions {
    /// The options to add to `include` or `ask_except` in.
    pub(crate) fn own(&mut self) -> &mut Self {
        if std::mem::take(&mut self.is_imported) {
            self.outer = Some(Box::new(Self {
                include: self.include.take(),
                ask_except: self.ask_except.take(),
                ..Self::default()
            }));
        }
        self
    }

    /// One of its restrictions that `other` cannot be seen to have too, without a list of tools.
    pub(crate) fn beyond(&self, other: &Self) -> Option<String> {
        let levels = || [other].into_iter().chain(other.outer.as_deref());
        let includes = || levels().flat_map(|it| &it.include);
        let exceptions = || levels().flat_map(|it| &it.ask_except);
        let is_shared = |own: &Restriction| {
            let is_plain = |name: &str| !name.contains(['*', '?']);
            let differs = |name: &String| {
                is_plain(name)
                    && is_plain(&own.pattern)
                    && name.to_snake_case() != own.pattern.to_snake_case()
            };
            let mut alike = other
                .restrictions
                .iter()
                .filter(|it| it.pattern == own.pattern);
            let mut lists = includes().chain(exceptions().filter(|_| own.effect == Effect::Ask));
            alike.any(|it| it.effect == own.effect || it.effect == Effect::Exclude)
                || lists.any(|list| list.iter().all(differs))
        };
        let is_wider =
            |own: &&Vec<String>| !includes().any(|list| list.iter().all(|it| own.contains(it)));
        let include = self
            .include
            .as_ref()
            .filter(is_wider)
            .map(|it| ("include", it));
        let ask_except = self
            .ask_except
            .as_ref()
            .filter(|_| exceptions().next().is_none());
        let list = include.or(ask_except.map(|it| ("ask_except", it)));
        let missing = self.restrictions.iter().find(|it| !is_shared(it));
        missing
            .map(ToString::to_string)
            .or(list.map(|(key, it)| format!("{key}: [{}]", it.join(", "))))
    }
}

/// An entry of `exclude` or `ask`. It displays as that key and its pattern.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Restriction {
    pattern: String,
    effect: Effect,
    kind: Kind,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Effect {
    Exclude,
    Ask,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    /// It must match, to the letter.
    Exact,
    /// It ended in `?`. Nothing would show a slip in it, so any spelling of a name matches.
    Optional,
    /// From another client's file, which spells names its own way and keeps stale ones.
    #[cfg_attr(not(feature = "import"), allow(dead_code))]
    Imported,
}

impl Restriction {
    pub(crate) fn new(written: &str, effect: Effect) -> Self {
        Self::or_optional(written, effect, Kind::Exact)
    }

    #[cfg(feature = "import")]
    pub(crate) fn imported(written: &str, effect: Effect) -> Self {
        Self::or_optional(written, effect, Kind::Imported)
    }

    fn or_optional(written: &str, effect: Effect, kind: Kind) -> Self {
        let optional = written.strip_suffix('?');
        Self {
            pattern: optional.unwrap_or(written).to_owned(),
            effect,
            kind: optional.map_or(kind, |_| Kind::Optional),
        }
    }
}

impl fmt::Display for Restriction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.effect {
            Effect::Exclude => write!(f, "exclude: {}", self.pattern),
            Effect::Ask => write!(f, "ask: {}", self.pattern),
        }
    }
}

pub(crate) struct Filter {
    options: FilterOptions,
    outer: Option<Box<Self>>,
    include: Option<Patterns>,
    ask_except: Option<Patterns>,
    retry_safe: Patterns,
    rename: HashMap<String, String>,
    /// These three are the restrictions, in their order: as written, in snake case, and with one
    /// more character at the end.
    written: Patterns,
    snake: Patterns,
    longer: Patterns,
}

impl PartialEq for Filter {
    fn eq(&self, other: &Self) -> bool {
        self.options == other.options
    }
}

/// What the restrictions make of one listing.
pub(crate) struct Restricted<'a> {
    /// The server's names for the tools that each matches.
    by_restriction: Vec<Vec<&'a str>>,
    pub(crate) excluded: HashSet<&'a str>,
}

impl Filter {
    pub(crate) fn new(options: FilterOptions) -> Self {
        let patterns = || options.restrictions.iter().map(|it| it.pattern.as_str());
        Self {
            outer: options.outer.clone().map(|it| Box::new(Self::new(*it))),
            include: options.include.as_ref().map(Patterns::new),
            ask_except: options.ask_except.as_ref().map(Patterns::new),
            retry_safe: Patterns::new(&options.retry_safe),
            rename: options.rename.iter().cloned().collect(),
            written: Patterns::new(patterns()),
            snake: Patterns::new(patterns().map(snake_pattern)),
            longer: Patterns::new(patterns().map(|pattern| format!("{pattern}?"))),
            options,
        }
    }

    pub(crate) fn renames(&self) -> &[(String, String)] {
        &self.options.rename
    }

    /// Our name for the tool, without the server's prefix.
    pub(crate) fn name_for(&self, original: &str) -> String {
        clean_name(self.written_name(original))
    }

    /// The tool's name as the user, or else its server, wrote it.
    pub(crate) fn written_name<'a>(&'a self, original: &'a str) -> &'a str {
        self.rename.get(original).map_or(original, String::as_str)
    }

    pub(crate) fn includes(&self, original: &str) -> bool {
        let include = self.include.as_ref();
        include.is_none_or(|include| !include.matching(original).is_empty())
            && self.outer.iter().all(|it| it.includes(original))
    }

    pub(crate) fn is_retry_safe(&self, original: &str) -> bool {
        !self.retry_safe.matching(original).is_empty()
    }

    /// The setting that makes the tool need approval, if there is one.
    pub(crate) fn asked_by(&self, original: &str) -> Option<String> {
        let places = self.matching(original).into_iter();
        let mut restrictions = places.map(|place| &self.options.restrictions[place]);
        let listed = restrictions.find(|it| it.effect == Effect::Ask);
        let exceptions = self.ask_except.as_ref();
        let unlisted = exceptions.filter(|it| it.matching(original).is_empty());
        let unlisted = unlisted.map(|_| "ask_except does not list it".to_owned());
        let own = listed.map(ToString::to_string).or(unlisted);
        own.or_else(|| self.outer.as_ref()?.asked_by(original))
    }

    /// The places of the restrictions that match a tool. A renamed one counts under either name.
    fn matching(&self, original: &str) -> BTreeSet<usize> {
        let (restrictions, mut places) = (&self.options.restrictions, BTreeSet::new());
        let names = [
            Some(original),
            self.rename.get(original).map(String::as_str),
        ];
        for name in names
            .into_iter()
            .flatten()
            .filter(|_| !restrictions.is_empty())
        {
            let spellings = [name.to_snake_case(), clean_name(name)];
            let respelt = spellings.iter().flat_map(|it| self.snake.matching(it));
            places.extend(respelt.filter(|&place| restrictions[place].kind != Kind::Exact));
            places.extend(self.written.matching(name));
        }
        places
    }

    pub(crate) fn restricted<'a>(&self, originals: &'a [String]) -> Restricted<'a> {
        let restrictions = &self.options.restrictions;
        let mut by_restriction = vec![Vec::new(); restrictions.len()];
        let mut by_longer = by_restriction.clone();
        for original in originals.iter().filter(|_| !restrictions.is_empty()) {
            for place in self.matching(original) {
                by_restriction[place].push(original.as_str());
            }
            for place in self.longer.matching(original) {
                by_longer[place].push(original.as_str());
            }
        }
        let mut excluded = HashSet::new();
        for ((it, matched), longer) in restrictions.iter().zip(&mut by_restriction).zip(by_longer) {
            if it.effect == Effect::Exclude {
                // Elsewhere a `?` is one character, and whoever meant that must not open those
                // tools. An imported one is printed with a `?`, and must mean the same.
                if it.kind != Kind::Exact && matched.is_empty() {
                    *matched = longer;
                }
                excluded.extend(matched.iter().copied());
            }
        }
        Restricted {
            by_restriction,
            excluded,
        }
    }

    /// Checks a server's first listing. It fails for a restriction that would leave its tool open,
    /// and gives the other settings that match nothing.
    pub(crate) fn check(
        &self,
        originals: &[String],
        restricted: &Restricted<'_>,
    ) -> Result<Vec<String>> {
        let mut stale = Vec::new();
        for (it, matched) in self
            .options
            .restrictions
            .iter()
            .zip(&restricted.by_restriction)
        {
            match it.kind {
                Kind::Exact if matched.is_empty() => return Err(misses(it, originals)),
                Kind::Imported if matched.is_empty() => stale.push(it.to_string()),
                _ => {}
            }
        }
        let ask_except = self
            .options
            .ask_except
            .as_ref()
            .zip(self.ask_except.as_ref());
        let include = self.options.include.as_ref().zip(self.include.as_ref());
        let retry_safe = Some((&self.options.retry_safe, &self.retry_safe));
        for (key, list) in [
            ("include", include),
            ("ask_except", ask_except),
            ("retry_safe", retry_safe),
        ] {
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

    /// A restriction that has lost a tool. `known` keeps each one's tools, as they were when it had
    /// lost none.
    pub(crate) fn lost_match(
        &self,
        restricted: &Restricted<'_>,
        known: &mut Vec<Vec<String>>,
    ) -> Option<&Restriction> {
        known.resize(self.options.restrictions.len(), Vec::new());
        let names = HashSet::<_>::from_iter(restricted.by_restriction.iter().flatten().copied());
        let mut lost = None;
        for (place, restriction) in self.options.restrictions.iter().enumerate() {
            if known[place].iter().all(|it| names.contains(it.as_str())) {
                let matched = restricted.by_restriction[place].iter();
                known[place] = matched.map(|&it| it.into()).collect();
            } else if restriction.kind != Kind::Optional {
                lost = Some(restriction);
            }
        }
        lost
    }
}

fn misses(restriction: &Restriction, originals: &[String]) -> Error {
    let pattern = &restriction.pattern;
    let hint = nearest(pattern, originals.iter().map(String::as_str))
        .map(|name| format!("; the nearest is {name:.120?}"))
        .unwrap_or_default();
    let message = format!(
        "{restriction}: it matches no tool{hint}\n\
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
