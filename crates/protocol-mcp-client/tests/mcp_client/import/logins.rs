//! Each client's settings for a browser log-in.

use toolrack_protocol_mcp_client::import::{Entry, ServerList};

use super::{list, with_server};

const URL: &str = r#""url": "https://a.example/mcp""#;

fn settings(entry: &Entry) -> String {
    let settings = entry.login_with(|name| Some(format!("<{name}>"))).unwrap();
    let pairs = settings.iter();
    Vec::from_iter(pairs.map(|(key, value)| format!("{key}={}", value.expose()))).join("; ")
}

#[test]
fn they_carry_over_with_the_address_that_the_client_comes_back_to() {
    let json = |keys: &str| with_server(&format!("{URL}, {keys}"));
    for (path, text, expected) in [
        (
            ".mcp.json",
            json(r#""oauth": {"clientId": "a", "callbackPort": 8080, "scopes": "x y"}"#),
            "client_id=a; scope=x y; redirect_port=8080; redirect_uri=http://localhost/callback",
        ),
        (
            ".cursor/mcp.json",
            json(
                r#""auth": {"CLIENT_ID": "a", "CLIENT_SECRET": "${env:S}", "scopes": ["x", "y"]}"#,
            ),
            "client_id=a; client_secret=<S>; scope=x y; redirect_uri=http://localhost:8787/callback",
        ),
        (
            ".gemini/settings.json",
            json(
                r#""authProviderType": "dynamic_discovery",
                   "oauth": {"enabled": true, "clientId": "a", "redirectUri": "http://localhost:7/b"}"#,
            ),
            "client_id=a; redirect_uri=http://localhost:7/b",
        ),
        (
            ".codex/config.toml",
            "[mcp_servers.s]\nurl = 'https://a.example/mcp'\nscopes = ['x']\noauth_resource = 'r'"
                .into(),
            "scope=x; resource=r",
        ),
        (".mcp.json", json(r#""oauth": {}"#), ""),
        (".mcp.json", json(r#""oauth": false"#), ""),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let list = ServerList::parse(&text, folder.path().join(path)).unwrap();
        assert_eq!(settings(&list.entries()[0]), expected);
        assert!(list.warnings().is_empty(), "{:?}", list.warnings());
    }
}

#[test]
fn they_are_printed_and_a_secret_among_them_is_pointed_out() {
    let oauth = r#""oauth": {"clientSecret": "hush", "callbackPort": 8080}"#;
    let toml = list(&with_server(&format!("{URL}, {oauth}"))).to_toml();
    let line = r#"login = { client_secret = "hush", redirect_port = 8080 }"#;
    assert!(toml.contains(line), "{toml}");
    assert!(toml.contains("`login.client_secret` seems to hold a secret"));
}

#[test]
fn a_mistake_in_them_costs_the_server_nothing() {
    let list = list(&with_server(&format!(
        r#"{URL}, "oauth": {{"callbackPort": "x"}}"#
    )));
    assert!(list.warnings()[0].contains("must be the number of a port"));
    assert!(list.entries()[0].server().is_ok());
}

#[test]
fn two_files_may_differ_in_them_and_still_name_one_server() {
    let entry = |more: &str| list(&with_server(&format!("{URL}{more}"))).entries()[0].clone();
    let mut merged = entry("");
    for scope in ["first", "second"] {
        assert!(merged.merge(&entry(&format!(r#", "oauth": {{"scope": "{scope}"}}"#))));
        assert_eq!(settings(&merged), "scope=first");
    }
}
