//! Names as servers write them, one to a line, on their way to a model and back.
#![no_main]

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};
use toolrack_core::{ToolDefinition, ToolSet};
use toolrack_formats::ToolTable;
use toolrack_fuzz::{is_portable, is_tool_name, tool};
use toolrack_protocol_mcp_client::clean_name;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let text = String::from_utf8_lossy(data);
    let written = BTreeSet::from_iter(text.split('\n').take(6));
    check_tool_names(&written);
    check_property_keys(&written);
});

fn check_tool_names(written: &BTreeSet<&str>) {
    let mut names = BTreeSet::new();
    for &name in written {
        let clean = clean_name(name);
        assert!(is_tool_name(&clean) && !clean.contains("__"), "{clean}");
        assert!(!clean.ends_with('_'), "{clean} blurs the `__` after it");
        assert_eq!(clean_name(&clean), clean);
        assert_eq!(table([name]).is_some(), is_tool_name(name));
        names.insert(clean);
    }
    let shown = shown_names(&names);
    // A server can take another tool's stand-in as the name of its own.
    names.extend(shown.into_values());
    shown_names(&names);
}

fn table<'a>(names: impl IntoIterator<Item = &'a str>) -> Option<ToolTable> {
    let tools = (names.into_iter()).map(|name| tool(ToolDefinition::new(name, "Does nothing.")));
    let set = tools.fold(ToolSet::builder(), |set, tool| set.tool(tool));
    Some(ToolTable::new(&set.build().ok()?.list()))
}

fn shown_names(names: &BTreeSet<String>) -> BTreeMap<String, String> {
    let table = table(names.iter().map(String::as_str)).unwrap();
    assert_eq!(table.len(), names.len());
    let pairs = table.iter().map(|tool| {
        let (own, shown) = (tool.listed().name(), tool.name());
        assert!(is_portable(shown), "{shown}");
        assert_eq!(shown == own, own.len() <= 64);
        assert_eq!(table.route(shown), own);
        (own.to_owned(), shown.to_owned())
    });
    pairs.collect()
}

/// Each property's schema holds its own key, so the arguments say where they belong.
fn check_property_keys(keys: &BTreeSet<&str>) {
    let properties = keys.iter().map(|&key| (key.into(), json!({"const": key})));
    let schema = json!({"type": "object", "properties": Map::from_iter(properties)});
    let definition = ToolDefinition::new("tool", "Does nothing.").with_input_schema(schema);
    let set = ToolSet::builder().tool(tool(definition)).build().unwrap();
    let table = ToolTable::portable(&set.list());
    let tool = table.get("tool").unwrap();

    let shown = tool.input_schema().as_object().unwrap();
    let mut arguments = Map::new();
    for (key, rule) in shown.get_object("properties").unwrap().iter() {
        assert!(is_portable(&key), "{key}");
        arguments.insert(key.into(), rule.parse::<Value>().unwrap()["const"].take());
    }
    let sent = tool.arguments(&Value::from(arguments).to_string()).unwrap();
    let expected = keys.iter().map(|&key| (key.to_owned(), key.to_owned()));
    assert_eq!(
        sent.parse::<BTreeMap<_, _>>().unwrap(),
        BTreeMap::from_iter(expected)
    );
}
