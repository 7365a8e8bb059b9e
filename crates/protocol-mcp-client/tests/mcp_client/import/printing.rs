//! Lists that are hard to write as `toolrack.toml`.

use serde_json::json;

use super::list;

#[test]
fn a_value_that_would_change_its_meaning_leaves_its_server_out() {
    for (value, default) in [
        ("${input:id}", r#"{"a": 1}"#),
        ("${input:id}", "${"),
        ("$$PRICE", ""),
    ] {
        // `trust` makes it Gemini's, where `$PRICE` is a reference.
        let odd = json!({"command": "run", "trust": true, "env": {"V": value}});
        let text = json!({
            "mcpServers": {"odd": odd, "plain": {"command": "run", "args": ["${A}$"]}},
            "inputs": [{"id": "id", "default": default}],
        });
        let list = list(&text.to_string());
        let toml = list.to_toml();

        assert!(list.entries()[0].server_with(|_| Some("1".into())).is_ok());
        assert!(toml.starts_with("# Left out: list:1:"), "{toml}");
        assert!(!toml.contains("[servers.odd]"), "{toml}");
        assert!(toml.contains("[servers.plain]"), "{toml}");
    }
}
