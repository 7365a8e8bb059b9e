//! Parts that many messages share.

use std::cmp::Reverse;

/// How many names are compared in full, which takes the product of two lengths for each.
const SHORTLIST: usize = 16;

/// The start of `text`, so that a huge value does not make a huge message.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(120) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// `word` as it is written for a POSIX shell, in a command that a message suggests.
pub fn shell_word(word: &str) -> String {
    let is_plain = |letter: char| letter.is_alphanumeric() || "/._-:".contains(letter);
    match word.chars().all(is_plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

/// The one of `names` that is closest to `wanted`, which may end in a wildcard.
///
/// ```
/// use toolrack_core::text::nearest;
///
/// assert_eq!(nearest("mvoe_*", ["read_file", "move_file"]), Some("move_file"));
/// ```
pub fn nearest<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // A name may be a slip for the start of a longer one.
    let names = Vec::from_iter(names);
    let start = format!("{}*", wanted.trim_end_matches('*'));
    let as_start = closest(&start, names.iter().copied()).map(|(score, name)| (score - 0.1, name));
    let best = as_start
        .into_iter()
        .chain(closest(wanted, names.into_iter()));
    best.max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

/// A sentence that offers the name closest to `wanted`, or nothing if none is close.
pub(crate) fn suggestion<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> String {
    closest(wanted, names)
        .filter(|(closeness, _)| *closeness >= 0.6)
        .map(|(_, name)| format!("; did you mean `{name}`?"))
        .unwrap_or_default()
}

fn closest<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> Option<(f64, &'a str)> {
    let folded = |text: &str| excerpt(text).to_lowercase().replace(['-', '.'], "_");
    let wanted = folded(wanted);
    let start = wanted.strip_suffix('*');
    let wanted_pairs = pairs(&wanted);
    let mut names = Vec::from_iter(names.map(|name| {
        let own = pairs(name);
        let shared = (own & wanted_pairs).count_ones();
        (Reverse(shared), own.count_ones(), name)
    }));
    if names.len() > SHORTLIST {
        names.select_nth_unstable(SHORTLIST);
        names.truncate(SHORTLIST);
    }
    let score = |name: &str| match start {
        Some(start) => {
            let name = &name[..name.floor_char_boundary(start.len())];
            strsim::normalized_damerau_levenshtein(start, name)
        }
        None => strsim::normalized_damerau_levenshtein(&wanted, name),
    };
    // A name that lacks only its server's prefix is the likeliest slip.
    let closeness = |name: &str| {
        let unprefixed = name.split_once("__").map_or(name, |(_, rest)| rest);
        score(name).max(score(unprefixed))
    };
    names
        .into_iter()
        .map(|(_, _, name)| (closeness(&folded(name)), name))
        .max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(a.1)))
}

/// A bit for each two neighbouring letters, in either order and case. Alike names share most bits.
fn pairs(name: &str) -> u128 {
    let bit = |pair: &[u8]| {
        let (a, b) = (u32::from(pair[0] | 0x20), u32::from(pair[1] | 0x20));
        1 << ((a.min(b) << 8 | a.max(b)).wrapping_mul(0x9e37_79b1) >> 25)
    };
    let pairs = name.as_bytes().windows(2).take(120);
    pairs.map(bit).fold(0, |all, bit: u128| all | bit)
}
