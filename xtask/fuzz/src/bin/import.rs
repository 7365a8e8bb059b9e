//! Another client's server list. No server is started or reached.
#![no_main]

#[path = "../../../../crates/protocol-mcp-client/src/import/file.rs"]
#[allow(dead_code)]
mod file;
#[path = "../../../../crates/protocol-mcp-client/src/import/tree.rs"]
#[allow(dead_code)]
mod tree;
#[path = "../../../../crates/protocol-mcp-client/src/import/yaml.rs"]
mod yaml;

use std::collections::BTreeSet;

use toolrack_config::Config;
use toolrack_core::ErrorKind;
use toolrack_core::text::read;
use toolrack_fuzz::is_tool_name;
use toolrack_protocol_mcp_client::import::{Draft, Entry, ServerList, env_variables, masked};

const PATH: &str = "project/mcp.json";

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Ok(text) = read(data) else {
        return;
    };
    let utf16 = "\u{feff}".encode_utf16().chain(text.encode_utf16());
    let saved = Vec::from_iter(utf16.flat_map(u16::to_be_bytes));
    assert_eq!(read(&saved[..]).unwrap(), text);
    for (name, value) in env_variables(&text) {
        assert!(!name.is_empty() && text.contains(&name) && value.len() < text.len());
    }

    assert_eq!(masked(&text).lines().count(), text.lines().count());
    check_yaml(&text);
    match ServerList::parse(&text, PATH) {
        Ok(list) => {
            check_entries(&list);
            if !may_read_a_file(&text) {
                check_toml(&list);
                check_draft(list);
            }
        }
        Err(error) => {
            assert_eq!(error.kind(), ErrorKind::InvalidConfig);
            check_message(&error.to_string());
        }
    }
});

/// As a file of rules. Each value has a place in the text, and an error has one too.
fn check_yaml(text: &str) {
    let file = file::File::new(PATH.as_ref(), text).unwrap();
    match yaml::parse(file.text()) {
        Ok(root) => {
            let mut nodes = Vec::from_iter(&root);
            while let Some(node) = nodes.pop() {
                assert!(file.text().is_char_boundary(node.offset));
                nodes.extend(node.children());
            }
        }
        Err(problem) => check_message(&file.error(&problem).to_string()),
    }
}

fn check_entries(list: &ServerList) {
    let names = BTreeSet::from_iter(list.entries().iter().map(Entry::name));
    assert_eq!(names.len(), list.entries().len());
    assert!(names.into_iter().all(is_tool_name));
    for problem in list.entries().iter().filter_map(Entry::problem) {
        check_message(&problem.to_string());
    }
    for warning in list.warnings() {
        check_message(warning);
    }
}

/// It gives a place, and is one line that a terminal can show.
fn check_message(message: &str) {
    assert!(message.starts_with(PATH), "{message:?}");
    assert!(!message.contains(char::is_control), "{message:?}");
}

/// Printing a list reads some of the files that it names, and a fuzzer must not choose those. This
/// errs towards yes: an escape or a quote could hide `file:`.
fn may_read_a_file(text: &str) -> bool {
    let bare = text.replace(
        |c: char| matches!(c, '\\' | '"' | '\'') || c.is_whitespace(),
        "",
    );
    let escapes = [r"\x", r"\U", r"\u002", r"\u003", r"\u005", r"\u006"];
    bare.contains("file:") || escapes.iter().any(|escape| text.contains(escape))
}

/// The TOML loads, and has each sound server or says why not.
fn check_toml(list: &ServerList) {
    let text = list.to_toml();
    if let Err(error) = Config::parse(&text, "project/toolrack.toml") {
        panic!("{error}\n{text}");
    }
    let table: toml::Table = text.parse().unwrap();
    assert!(table.keys().all(|key| key == "servers"), "{text}");
    let mut printed = 0;
    for entry in list.entries() {
        match table.get("servers").and_then(|all| all.get(entry.name())) {
            Some(_) if entry.problem().is_none() => printed += 1,
            Some(_) => panic!("{} is broken, and printed", entry.name()),
            None => assert!(
                text.contains(&format!("server `{}`", entry.name())),
                "{text}"
            ),
        }
    }
    let servers = table.get("servers").and_then(toml::Value::as_table);
    assert_eq!(servers.map_or(0, toml::Table::len), printed, "{text}");
}

/// What `init` would write loads. A list that is given twice yields each of its servers.
fn check_draft(list: ServerList) {
    let (config, secrets) = ("/no/project/toolrack.toml", "/no/project/secrets");
    let draft = |lists: &[ServerList]| Draft::new(lists, config.as_ref(), secrets.as_ref());
    let (once, twice) = (
        draft(std::slice::from_ref(&list)),
        draft(&[list.clone(), list]),
    );
    assert_eq!(once.entries().len(), twice.entries().len());
    let table = |entry| once.table(entry, Some(&["read".into()]));
    let text = String::from_iter(once.entries().iter().map(table));
    if let Err(error) = Config::parse(&text, config) {
        panic!("{error}\n{text}");
    }
    let files = BTreeSet::from_iter(once.secrets().iter().map(|it| &it.0));
    assert_eq!(files.len(), once.secrets().len());
    assert!(files.iter().all(|it| it.parent() == Some(secrets.as_ref())));
}
