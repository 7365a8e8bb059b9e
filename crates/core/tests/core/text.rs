//! Matching and showing names and text.

use toolrack_core::text::{Patterns, is_invisible, nearest};

/// Stored approvals hold digests of text in which these are escaped. If a new Unicode version adds
/// to them, the digests have to go on using these.
#[test]
fn the_invisible_characters_are_those_that_stored_digests_assume() {
    let mut ranges = Vec::<(u32, u32)>::new();
    for letter in ('\0'..=char::MAX)
        .filter(|&letter| is_invisible(letter))
        .map(u32::from)
    {
        match ranges.last_mut() {
            Some((_, end)) if *end + 1 == letter => *end = letter,
            _ => ranges.push((letter, letter)),
        }
    }
    let ranges = Vec::from_iter(
        ranges
            .iter()
            .map(|(start, end)| format!("{start:x}-{end:x}")),
    );
    assert_eq!(
        ranges.join(" "),
        "0-1f 7f-9f ad-ad 34f-34f 61c-61c 115f-1160 17b4-17b5 180b-180f 200b-200f 2028-202e \
         2060-206f 3164-3164 fe00-fe0f feff-feff ffa0-ffa0 fff0-fffb 1bca0-1bca3 1d173-1d17a e0000-e0fff"
    );
}

#[test]
fn many_patterns_at_once_match_as_each_does_alone() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut word = |letters: &str| {
        let length = random.usize(..5);
        let letters = Vec::from_iter(letters.chars());
        String::from_iter((0..length).map(|_| letters[random.usize(..letters.len())]))
    };
    let written = Vec::from_iter((0..200).map(|_| word("abé*?")));
    let patterns = Patterns::new(&written);
    for _ in 0..200 {
        let name = word("abé");
        let fits = |&place: &usize| wildmatch::WildMatch::new(&written[place]).matches(&name);
        assert_eq!(
            patterns.matching(&name),
            Vec::from_iter((0..200).filter(fits)),
            "{name}"
        );
    }
}

#[test]
fn the_nearest_name_is_found_among_thousands() {
    let verbs = ["create", "delete", "list", "update", "search"];
    let names = (0..2000).flat_map(|server| verbs.map(|verb| format!("s{server}__{verb}_issue")));
    let names = Vec::from_iter(names.chain(["files__move_file".to_owned()]));
    for (wanted, found) in [
        ("files__mvoe_*", "files__move_file"),
        ("files__mve", "files__move_file"),
        ("moveFile", "files__move_file"),
        ("s1234__delte_issue", "s1234__delete_issue"),
    ] {
        assert_eq!(
            nearest(wanted, names.iter().map(String::as_str)),
            Some(found)
        );
    }
}

/// The error holds the list until its message is read, and so shows that it has not searched it.
#[tokio::test]
async fn no_name_is_suggested_until_the_message_is_read() {
    let journal = crate::fixtures::Journal::default();
    let note = journal.on_drop("dropped");
    let tool = toolrack_core::FnTool::new("read", "", move |(), _call| {
        let _ = &note;
        async { Ok(()) }
    });
    let error = crate::fixtures::set_of(tool)
        .call("raed", serde_json::json!({}))
        .await
        .unwrap_err();
    assert_eq!((error.code(), journal.take().len()), ("TOOL_NOT_FOUND", 0));
    assert_eq!(
        error.to_string(),
        "there is no tool `raed`; did you mean `read`?"
    );
    assert_eq!(journal.take(), ["dropped"]);
}
