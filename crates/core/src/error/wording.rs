//! Parts that many messages share.

/// The start of `text`, so that a huge value does not make a huge message.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(120) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// A sentence that offers the name closest to `wanted`, or nothing if none is close.
pub(crate) fn suggestion<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> String {
    let wanted = excerpt(wanted).to_lowercase().replace(['-', '.'], "_");
    // A name that lacks only its server's prefix is the likeliest slip.
    let closeness = |name: &str| {
        let unprefixed = name.split_once("__").map_or(name, |(_, rest)| rest);
        let score = |name| strsim::normalized_damerau_levenshtein(&wanted, name);
        score(name).max(score(unprefixed))
    };
    names
        .map(|name| (closeness(name), name))
        .filter(|(score, _)| *score >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| format!("; did you mean `{name}`?"))
        .unwrap_or_default()
}
