//! The terms by which a word is indexed and looked up.

use std::hash::{BuildHasher, Hash};
use std::sync::LazyLock;

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};
use frostem::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;

use super::words::{Word, is_unspaced};

/// Anything longer is data, such as a hash, and its start is enough to find it by.
const MAX_WORD_BYTES: usize = 40;

// What a term of a query counts for, where a stem counts for 1. Two stems in a row are a term too,
// written as one, so that `git hub` and `github` find each other.
const FILLER_WEIGHT: f32 = 0.1;
const KIN_WEIGHT: f32 = 0.3;
const PAIR_WEIGHT: f32 = 0.3;
/// For all of a stem's runs of four letters, which find it in a compound or past a typing error.
const PIECES_WEIGHT: f32 = 0.5;

/// Words that say how someone asks, and not for what.
static FILLERS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    "a about after all also am an and any are as at be because been before being both but by can \
     could d did do does doing each for from give had has have having he help her here him his \
     how i if in into is it its just know like ll m me might must my need of on or our please \
     provide re s shall she should so some specific such t tell than that the their them then \
     there these they this those to us use using ve very want was we were what when where which \
     while who whom whose why will with would you your"
        .split(' ')
        .collect()
});

/// From a stem to the first of the words that tools use for the same thing.
static KIN: LazyLock<HashMap<String, &str>> = LazyLock::new(|| {
    let groups: [&[&str]; 10] = [
        &["create", "add", "make", "new", "insert"],
        &["delete", "remove", "erase", "drop"],
        &["get", "fetch", "retrieve", "read", "show", "view", "obtain"],
        &["update", "edit", "modify", "change"],
        &["search", "find", "lookup", "query"],
        &["write", "save"],
        &["run", "execute"],
        &["directory", "folder"],
        &["image", "picture", "photo"],
        &["repository", "repo"],
    ];
    let members = |group: &'static [&str]| group.iter().map(|word| (stem(word), group[0]));
    groups.into_iter().flat_map(members).collect()
});

fn stem(word: &str) -> String {
    Stemmer::new(Algorithm::English).stem(word).into_owned()
}

/// A hash of 34 bits. One search in some thousands may gain a stray hit from a collision.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Term(pub(super) u64);

impl Term {
    /// Equal values of another `kind` are other terms.
    fn of(kind: char, value: impl Hash) -> Self {
        Self(FixedState::with_seed(kind.into()).hash_one(value) >> 30)
    }
}

/// A word's stem, as a polynomial hash. Those of two stems give that of both written as one.
#[derive(Clone, Copy)]
pub(super) struct Stem {
    hash: u64,
    /// The base, to the power of its length.
    shift: u64,
    is_filler: bool,
    is_unspaced: bool,
}

impl Stem {
    /// The stem of `word`. `loose` gets the terms that it shares with words like it, each with its
    /// weight in a query.
    pub(super) fn of(word: &str, mut loose: impl FnMut(Term, f32)) -> Self {
        const BASE: u64 = 0x9e37_79b9_7f4a_7c15;
        let mut word = word[..word.floor_char_boundary(MAX_WORD_BYTES)].to_lowercase();
        if !word.is_ascii() {
            let is_accent = |letter: &char| matches!(letter, '\u{300}'..='\u{36f}');
            word = word.nfkd().filter(|it| !is_accent(it)).collect();
        }
        let (stem, is_filler) = (stem(&word), FILLERS.contains(word.as_str()));
        if !is_filler {
            let letters = Vec::from_iter(stem.chars());
            let share = PIECES_WEIGHT / letters.windows(4).len() as f32;
            for piece in letters.windows(4) {
                loose(Term::of('p', piece), share);
            }
            if let Some(kin) = KIN.get(&stem) {
                loose(Term::of('k', kin), KIN_WEIGHT);
            }
        }
        let step = |hash: u64, byte: u8| hash.wrapping_mul(BASE).wrapping_add(byte.into());
        Self {
            hash: stem.bytes().fold(0, step),
            shift: BASE.wrapping_pow(stem.len() as u32),
            is_filler,
            is_unspaced: stem.starts_with(is_unspaced),
        }
    }

    /// Whether `word`, which has this stem, says next to nothing.
    pub(super) fn is_filler(self, word: &Word) -> bool {
        self.is_filler && !word.is_part
    }

    /// Its own term, and that one's weight in a query.
    pub(super) fn term(self) -> (Term, f32) {
        let weight = if self.is_filler { FILLER_WEIGHT } else { 1.0 };
        (Term::of('w', self.hash), weight)
    }

    /// The same for `previous` and this as one. Where there are no spaces, that is likely a word.
    pub(super) fn term_after(self, previous: Self) -> (Term, f32) {
        let both = previous
            .hash
            .wrapping_mul(self.shift)
            .wrapping_add(self.hash);
        let weight = if self.is_unspaced { 1.0 } else { PAIR_WEIGHT };
        (Term::of('w', both), weight)
    }
}
