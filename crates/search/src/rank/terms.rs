//! The terms by which a word is indexed and looked up.

use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use frostem::{Algorithm, Stemmer};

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

/// One spelling of a word, analysed.
pub(super) struct Form {
    pub(super) stem: String,
    is_filler: bool,
}

impl Form {
    pub(super) fn of(word: &str) -> Self {
        let word = word[..word.floor_char_boundary(MAX_WORD_BYTES)].to_lowercase();
        Self {
            is_filler: FILLERS.contains(word.as_str()),
            stem: stem(&word),
        }
    }

    /// Whether `word`, which has this form, says next to nothing.
    pub(super) fn is_filler(&self, word: &Word) -> bool {
        self.is_filler && !word.is_part
    }

    /// Its terms, each with its weight in a query.
    pub(super) fn terms(&self) -> Vec<(String, f32)> {
        if self.is_filler {
            return vec![(self.stem.clone(), FILLER_WEIGHT)];
        }
        let letters = Vec::from_iter(self.stem.chars());
        let share = PIECES_WEIGHT / letters.windows(4).len() as f32;
        let piece = |piece: &[char]| (String::from_iter(['#'].iter().chain(piece)), share);
        let kin = KIN.get(&self.stem).map(|it| (format!("={it}"), KIN_WEIGHT));
        let pieces = letters.windows(4).map(piece);
        pieces
            .chain(kin)
            .chain([(self.stem.clone(), 1.0)])
            .collect()
    }

    /// The weight in a query of its stem behind the one before. In a script with no spaces, such a
    /// pair is most likely a word.
    pub(super) fn pair_weight(&self) -> f32 {
        let is_word = self.stem.starts_with(is_unspaced);
        if is_word { 1.0 } else { PAIR_WEIGHT }
    }
}
