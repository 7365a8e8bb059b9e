//! What holds for any policy and any definition, tried on seeded random ones.

use fastrand::Rng;
use serde_json::{Value, json};
use toolrack_core::Verdict::{Allow, Ask, Deny};
use toolrack_core::*;

use crate::fixtures::*;
use crate::rules::verdict;

/// Selectors, and whether each matches `tool:t`.
const SELECTORS: [(&str, bool); 8] = [
    ("tool:t", true),
    ("tool:*", true),
    ("tool:t*", true),
    ("tool:*t*", true),
    ("tool:t*t", false),
    ("tool:u", false),
    ("plugin:*", false),
    ("task:t", false),
];

const KEYS: [&str; 3] = ["a", "b", "c"];

/// Random permissions, and the verdict that they must give for arguments with the keys `present`.
fn permissions(rng: &mut Rng, present: &[&str]) -> (Permissions, Verdict) {
    let mut permissions = Permissions::new();
    let (mut listed, mut ruled, mut has_allow_list) = (None, Allow, false);
    for _ in 0..rng.usize(..5) {
        let (selector, matches) = rng.choice(SELECTORS).unwrap();
        let effect = rng.choice([Allow, Ask, Deny]).unwrap();
        if effect == Allow || rng.u8(..3) == 0 {
            has_allow_list |= effect == Allow;
            listed = listed.max(matches.then_some(effect));
            permissions = match effect {
                Allow => permissions.allow(selector),
                Ask => permissions.ask(selector),
                _ => permissions.deny(selector),
            };
        } else {
            let (key, when) = (rng.choice(KEYS).unwrap(), rng.bool());
            if matches && present.contains(&key) == when {
                ruled = ruled.max(effect);
            }
            let rule = if effect == Ask { Rule::ask } else { Rule::deny }(selector);
            let schema = json!({"required": [key]});
            permissions = permissions.rule(if when {
                rule.when(schema)
            } else {
                rule.unless(schema)
            });
        }
    }
    let otherwise = if has_allow_list { Deny } else { Allow };
    (permissions, listed.unwrap_or(otherwise).max(ruled))
}

#[tokio::test]
async fn deny_always_wins_and_an_agent_never_widens_the_top_level() {
    let mut seen = std::collections::HashSet::new();
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let present: Vec<_> = KEYS.into_iter().filter(|_| rng.bool()).collect();
        let arguments: Value = present.iter().map(|&key| (key, 1)).collect();
        let ((top, of_top), (own, of_own)) =
            (permissions(rng, &present), permissions(rng, &present));
        let rack = Runtime::builder()
            .tool(Journal::default().tool("t"))
            .permissions(top)
            .agent(Agent::new("plain"))
            .agent(Agent::new("own").permissions(own.clone()))
            .agent(
                Agent::new("denied")
                    .permissions(own)
                    .deny("tool:t*")
                    .allow("tool:t"),
            );
        let rack = rack.start().await.unwrap();
        for (agent, expected) in [
            ("plain", of_top),
            ("own", of_top.max(of_own)),
            ("denied", Deny),
        ] {
            let tools = rack.tools(agent).await.unwrap();
            assert_eq!(
                verdict(&tools, &arguments).await,
                expected,
                "seed {seed}, {agent}"
            );
        }
        seen.insert((of_top, of_own));
    }
    assert_eq!(seen.len(), 9, "every pair of verdicts came up");
}

fn text(rng: &mut Rng) -> String {
    let letters = [
        'a',
        'B',
        ' ',
        '"',
        '\\',
        '/',
        '\n',
        '\r',
        '\0',
        'é',
        '\u{200b}',
        '🦀',
        '\u{e0041}',
    ];
    (0..rng.usize(..4))
        .map(|_| rng.choice(letters).unwrap())
        .collect()
}

fn value(rng: &mut Rng, depth: u8) -> Value {
    match rng.u8(..if depth == 0 { 4 } else { 8 }) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => rng.i8(..).into(),
        3 => text(rng).into(),
        4 => (0..rng.usize(..4)).map(|_| value(rng, depth - 1)).collect(),
        _ => (0..rng.usize(..4))
            .map(|_| (text(rng), value(rng, depth - 1)))
            .collect(),
    }
}

/// `value`, with a random key order, white space and escapes.
fn spelling(rng: &mut Rng, value: &Value) -> String {
    let text = match value {
        Value::Object(members) => {
            let member = |(key, value)| spelling(rng, &json!(key)) + ":" + &spelling(rng, value);
            let mut members: Vec<_> = members.iter().map(member).collect();
            rng.shuffle(&mut members);
            format!("{{{} }}", members.join(","))
        }
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(|item| spelling(rng, item)).collect();
            format!("[ {}]", items.join(","))
        }
        Value::String(text) => {
            let letter = |letter: char| {
                let (quoted, mut units) = (json!(letter).to_string(), [0; 2]);
                let units = letter.encode_utf16(&mut units).iter();
                match rng.u8(..3) {
                    0 => units.map(|unit| format!("\\u{unit:04x}")).collect(),
                    1 => units.map(|unit| format!("\\u{unit:04X}")).collect(),
                    _ => quoted[1..quoted.len() - 1].replace('/', "\\/"),
                }
            };
            format!("\"{}\"", text.chars().map(letter).collect::<String>())
        }
        other => other.to_string(),
    };
    let mut space = || rng.choice(["", "", " ", "\t", "\r\n"]).unwrap();
    format!("{}{text}{}", space(), space())
}

/// Makes one small change somewhere in `value`.
fn edit(rng: &mut Rng, value: &mut Value) {
    let descend = rng.u8(..4) > 0;
    match value {
        Value::Object(members) if !members.is_empty() => {
            let key = rng.choice(members.keys()).unwrap().clone();
            if descend {
                return edit(rng, &mut members[&key]);
            }
            let moved = members.remove(&key).unwrap();
            if rng.bool() {
                members.insert(key + "x", moved);
            }
        }
        Value::Array(items) if descend && !items.is_empty() => {
            let index = rng.usize(..items.len());
            edit(rng, &mut items[index]);
        }
        Value::Array(items) if items.first() != items.last() => items.reverse(),
        Value::String(text) => text.push(rng.choice([' ', '\u{200b}', '\n']).unwrap()),
        other => *other = other.to_string().into(),
    }
}

/// A server's tool from its description, title, annotations and two schemas.
fn definition(rng: &mut Rng, parts: &[Value; 5]) -> ToolDefinition {
    let mut spelt = |index: usize| raw(&spelling(rng, &parts[index]));
    let details = JsonObject::from_iter([("title", spelt(1)), ("annotations", spelt(2))]);
    ToolDefinition::new("t", parts[0].as_str().unwrap())
        .with_server("s", "t")
        .with_details(details)
        .with_input_schema(JsonObject::from_iter([("default", spelt(3))]))
        .with_output_schema(spelt(4))
}

#[tokio::test]
async fn a_pin_and_an_approval_survive_any_respelling_and_no_other_edit() {
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let parts = [
            text(rng).into(),
            text(rng).into(),
            value(rng, 2),
            value(rng, 4),
            value(rng, 3),
        ];
        let (mut edited, part) = (parts.clone(), rng.usize(..parts.len()));
        edit(rng, &mut edited[part]);
        let [first, respelt, edited] =
            [&parts, &parts, &edited].map(|parts| definition(rng, parts));

        let mut lock = Lock::new();
        lock.add(&first);
        let (lock, store): (Lock, _) = (lock.to_string().parse().unwrap(), MemoryStore::new());
        let look = async |definition: ToolDefinition| {
            let set = || ToolSet::builder().tool(Journal::default().tool_for(definition.clone()));
            let asking = set()
                .permissions(Permissions::new().ask("tool:t"))
                .store(store.clone());
            let waiting = asking
                .build()
                .unwrap()
                .call("t", no_arguments())
                .await
                .unwrap_err();
            let is_listed = !set().lock(lock.clone()).build().unwrap().list().is_empty();
            (is_listed, waiting.approval_id().unwrap().to_owned())
        };
        let (first, respelt, edited) = (look(first).await, look(respelt).await, look(edited).await);
        assert!(first.0 && first == respelt, "seed {seed}");
        assert!(!edited.0 && first.1 != edited.1, "seed {seed}");
    }
}
