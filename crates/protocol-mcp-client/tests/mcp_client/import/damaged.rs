//! Properties of reading, on real lists with seeded random damage.

use std::collections::BTreeSet;

use fastrand::Rng;
use toolrack_protocol_mcp_client::import::{Entry, ServerList};

use super::{FIXTURES, fixture};

const PIECES: &[&str] = &[
    "", "\"", "\\n", "\\u001b", "é", "{", "]", ",", "$", "${", "0", " ", "\n",
];

fn damaged(rng: &mut Rng, mut text: String) -> String {
    for _ in 0..rng.usize(1..3) {
        let start = text.floor_char_boundary(rng.usize(..text.len()));
        let end = text.floor_char_boundary(start + rng.usize(..3));
        text.replace_range(start..end, rng.choice(PIECES).unwrap());
    }
    text
}

#[test]
fn each_message_is_one_line_with_a_place_and_the_toml_has_only_sound_servers() {
    let (rng, mut read) = (&mut Rng::with_seed(1), 0);
    for (name, _) in FIXTURES.iter().cycle().take(1300) {
        let text = damaged(rng, fixture(name));
        let messages = match ServerList::parse(&text, "list") {
            Err(error) => vec![error.to_string()],
            Ok(list) => {
                read += 1;
                let toml: toml::Table = list.to_toml().parse().unwrap();
                let servers = toml.get("servers").and_then(toml::Value::as_table);
                let printed = servers.into_iter().flatten().map(|(name, _)| name.as_str());
                let sound = list.entries().iter().filter(|it| it.problem().is_none());
                let sound = BTreeSet::from_iter(sound.map(Entry::name));
                assert_eq!(BTreeSet::from_iter(printed), sound, "{text}");

                let problems = list.entries().iter().filter_map(Entry::problem);
                let problems = problems.map(|problem| problem.to_string());
                problems.chain(list.warnings().to_vec()).collect()
            }
        };
        for message in messages {
            let is_plain = message.starts_with("list:") && !message.contains(char::is_control);
            assert!(is_plain, "{message:?} for {text}");
        }
    }
    assert!((200..1100).contains(&read), "{read} were read");
}
