//! Properties of `${…}`, on seeded random strings, as a server's environment shows them.

use fastrand::Rng;
use serde_json::{Map, Value, json};
use toolrack_config::Scope;
use toolrack_protocol_mcp_client::import::ServerList;

use crate::setup::{config, mock, surroundings, table};

const VARIABLES: &[(&str, &str)] = &[("A", "${B}"), ("B", "b"), ("EMPTY", "")];

fn string(rng: &mut Rng, pieces: &[&str]) -> String {
    let count = rng.usize(..7);
    (0..count).map(|_| *rng.choice(pieces).unwrap()).collect()
}

#[tokio::test]
async fn escaped_text_and_references_give_their_values_in_any_order() {
    let (folder, a, rng) = (tempfile::tempdir().unwrap(), mock(), &mut Rng::with_seed(1));
    let references = [("${A}", "${B}"), ("${EMPTY:-$:-}", "$:-"), ("${C:-{}", "{")];
    let (mut text, mut expected) = (table("a", &a), Vec::new());
    for index in 0..300 {
        let (mut written, mut value) = (String::new(), String::new());
        for _ in 0..rng.usize(..4) {
            let (reference, given) = rng.choice(references).unwrap();
            // A `$` just before the next reference would escape it.
            let literal = string(rng, &["$", "{", "}", "${", "A", ":-", "é"]) + ".";
            written.extend([reference, &literal.replace("${", "$${")]);
            value.extend([given, &literal]);
        }
        text += &format!("env.V{index} = '{written}'\n");
        expected.push((format!("V{index}"), written, value));
    }

    let seen = surroundings(&config(folder.path(), &text, VARIABLES)).await;
    for (name, written, value) in expected {
        assert_eq!(seen["env"][name], value, "{written}");
    }
}

#[tokio::test]
async fn the_toml_of_an_imported_list_loads_and_gives_the_same_values() {
    let (folder, a, rng) = (tempfile::tempdir().unwrap(), mock(), &mut Rng::with_seed(2));
    let pieces = [
        "$", "{ ", "}", "$${", "${A}", "{env:B}", "${C:-c}", "${/}", "\"", "\\", "\n",
    ];
    let list = |env: Value| {
        let server = json!({"command": a.program(), "args": a.args(), "env": env});
        json!({"mcpServers": {"a": server}}).to_string()
    };
    let toml = |text: &str| {
        let list = ServerList::parse(text, folder.path().join("mcp.json"));
        list.unwrap().to_toml()
    };
    let mut env = Map::new();
    for index in 0..300 {
        let value = json!(string(rng, &pieces));
        // Some cannot be read, and some cannot be written; either leaves the server out.
        if toml(&list(json!({"V": value}))).starts_with("[servers.a]") {
            env.insert(format!("V{index}"), value);
        }
    }
    assert!(env.len() > 250, "only {} were printed", env.len());

    let text = list(env.clone().into());
    // An imported server is not required, so a plain start would not wait for it.
    let started = async |text: &str| {
        let config = config(folder.path(), text, VARIABLES);
        let plan = config.plan(&Scope::all()).await.unwrap();
        let rack = plan.wait_for_optional(true).start().await.unwrap();
        let tools = rack.tools("default").await.unwrap();
        let output = tools.call("a__env", json!({})).await.unwrap();
        rack.stop().await.unwrap();
        output.parse::<Value>().unwrap()
    };
    let (direct, converted) = (started(&text).await, started(&toml(&text)).await);
    for (name, written) in &env {
        assert!(direct["env"][name].is_string(), "{written}");
        assert_eq!(converted["env"][name], direct["env"][name], "{written}");
    }
}
