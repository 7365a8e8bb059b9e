//! What a file is taken to mean, without starting anything.

use toml::{Table, Value};
use toolrack_core::ErrorKind::InvalidConfig;
use toolrack_protocol_mcp_client::import::ServerList;

use super::{FIXTURES, fixture, list, with_server};
use crate::rig::fails;

/// The servers of the equivalent `toolrack.toml`.
fn printed(text: &str) -> Value {
    list(text).to_toml().parse::<Table>().unwrap()["servers"].clone()
}

fn strings(value: &Value) -> Vec<&str> {
    value
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item.as_str().unwrap())
        .collect()
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("mes réglages");
    for (name, client) in FIXTURES {
        let clean = fixture(name);
        assert!(ServerList::recognises(&clean), "{name}");
        let wanted = ServerList::parse(&clean, &path).unwrap().to_toml();
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let little = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big = windows.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [windows.into_bytes(), little, big] {
            std::fs::write(&path, &bytes).unwrap();
            let list = ServerList::load(&path).unwrap();
            assert_eq!(
                (list.client(), list.to_toml()),
                (*client, wanted.clone()),
                "{name}"
            );
            assert_eq!(list.warnings(), [""; 0], "{name}");
            assert_eq!(std::fs::read(&path).unwrap(), bytes);
        }
    }
}

#[test]
fn our_own_config_is_not_taken_for_a_clients() {
    assert!(!ServerList::recognises("[servers.a]\ncommand = 'a'"));
    assert!(!ServerList::recognises(
        "[agents.a]\nprompt = '''\n[mcp_servers.x]\n'''"
    ));
}

#[test]
fn loose_spellings_mean_what_the_strict_ones_do() {
    let loose = r#""Type": "STDIO", /* note */ "command": "a", "args": [1.10, true, "http://a//b",],
        "env": {"PORT": 8080, "ON": false, "NONE": null}, "url": "", // note
    "#;
    let strict = r#""command": "a", "args": ["1.10", "true", "http://a//b"], "env": {"PORT": "8080", "ON": "false"}"#;
    assert_eq!(printed(&with_server(loose)), printed(&with_server(strict)));
}

#[test]
fn timeouts_are_read_in_each_clients_unit() {
    for name in [
        "claude-code.json",
        "cline.json",
        "codex.toml",
        "gemini.json",
        "opencode.json",
        "zed.json",
    ] {
        assert_eq!(
            printed(&fixture(name))["demo"]["timeout"].as_str(),
            Some("1m 30s"),
            "{name}"
        );
    }
    assert_eq!(
        printed(&fixture("codex.toml"))["demo"]["startup_timeout"].as_str(),
        Some("2m")
    );
    let unsure = with_server(r#""command": "a", "timeout": 60"#);
    assert_eq!(printed(&unsure)["s"]["timeout"].as_str(), Some("1m"));
    assert!(list(&unsure).warnings()[0].contains("read as seconds"));
}

#[test]
fn disabled_servers_stay_off() {
    for name in ["cline.json", "codex.toml", "gemini.json", "opencode.json"] {
        let list = list(&fixture(name));
        assert_eq!(
            (list.entries().len(), list.disabled()),
            (1, &["old".to_owned()][..]),
            "{name}"
        );
        assert!(!list.to_toml().contains("servers.old"));
    }
}

#[test]
fn a_misspelt_exclusion_is_pointed_out() {
    let list = list(&fixture("gemini.json").replace(r#"["old"]"#, r#"["odl"]"#));
    assert_eq!(
        list.warnings(),
        ["list:2:12: `excluded` has a name that no server has"]
    );
}

#[test]
fn a_no_break_space_in_a_header_is_a_space() {
    let clean = fixture("gemini.json");
    assert_eq!(
        printed(&clean.replace("Bearer ", "Bearer\u{a0}")),
        printed(&clean)
    );
}

#[test]
fn denials_outside_the_list_reach_their_server() {
    let opencode = r#"{"mcp": {"s": {"command": ["a"]}}, "tools": {"*_drop": false, "t_*": false, "bash": false}}"#;
    assert_eq!(
        strings(&printed(opencode)["s"]["exclude"]),
        ["*_drop?", "drop?"]
    );
    let claude = r#"{"mcpServers": {"s": {"command": "a"}}, "permissions": {"deny": ["mcp__s__drop", "mcp__t"]}}"#;
    assert_eq!(strings(&printed(claude)["s"]["exclude"]), ["drop?"]);
}

#[test]
fn references_are_printed_unexpanded_in_one_form() {
    let args = r#""command": "a", "args": ["${env:A}", "{env:A}", "$A", "${A:-x}", "${input:my-key}", "pa$sword", "$${A}", "${1}"]"#;
    let wanted = [
        "${A}",
        "${A}",
        "${A}",
        "${A:-x}",
        "${INPUT_MY_KEY}",
        "pa$sword",
        "$${A}",
        "$${1}",
    ];
    assert_eq!(strings(&printed(&with_server(args))["s"]["args"]), wanted);
}

#[test]
fn a_reference_that_its_client_leaves_as_text_is_pointed_out() {
    let list = list("[mcp_servers.s]\ncommand = 'sh'\nargs = ['-c', 'a ${B}']\nenv.A = '${A}'");
    let warning =
        "list:4:5: server `s`: `A` has no reference that Codex fills in, and is passed on as text";
    assert_eq!(list.warnings(), [warning]);
}

#[test]
fn literal_secrets_are_pointed_out_and_kept_from_debug() {
    let list = list(&with_server(
        r#""command": "a", "args": ["--api-key", "canary", "postgres://u:canary@db/x", "--port", "1"],
        "env": {"GITHUB_TOKEN": "canary", "OTHER_TOKEN": "${T}", "DEBUG": "1"}"#,
    ));
    assert_eq!(
        list.entries()[0].literal_secrets(),
        ["args[1]", "args[2]", "env.GITHUB_TOKEN"]
    );
    assert!(
        list.to_toml()
            .contains("# `env.GITHUB_TOKEN` seems to hold a secret")
    );
    assert!(!format!("{list:?}").contains("canary"));
}

#[test]
fn a_setting_that_is_not_honoured_gets_one_warning() {
    let list = list(&with_server(
        "\"url\": \"https://a.example\",\n\"oauth\": {\"tokenUrl\": \"canary\"},\n\"colour\": \"canary\"",
    ));
    let [log_in, colour] = list.warnings() else {
        panic!("{list:?}")
    };
    assert_eq!(log_in, "list:2:11: server `s`: `tokenUrl` is ignored");
    assert_eq!(colour, "list:3:1: server `s`: `colour` is ignored");
}

#[test]
fn a_broken_entry_costs_only_itself_and_quotes_no_value() {
    let cases = [
        (
            r#""command": "a", "command": "canary""#,
            "list:2:17: server `s`: `command` is given twice",
        ),
        (
            r#""command": "a", "env": {"K": "canary", "K": "b"}"#,
            "`K` is given twice",
        ),
        (r#""command": "a", "url": "canary""#, "both given"),
        (
            r#""command": "a", "args": "--key canary""#,
            "must be a list",
        ),
        (
            r#""command": "a", "blockedTools": ["canary"]"#,
            "widen access",
        ),
        (
            r#""command": "a", "excludeTools": {"canary": 1}"#,
            "must be a list",
        ),
        (r#""command": "a", "disabled": "canary""#, "true or false"),
        (r#""command": "a", "envFile": "absent.env""#, "absent.env"),
        (r#""command": "${T}""#, "`T` is not set"),
        (
            r#""url": "http://a.example", "headers": {"k": "canary ${env:T}"}"#,
            "`T` is not set",
        ),
        (r#""url": "${input:t}""#, "set the variable `INPUT_T`"),
        (r#""url": "canary""#, "must be an http"),
        (
            r#""type": "canary", "url": "http://a.example""#,
            "must be `stdio`",
        ),
    ];
    for (keys, cause) in cases {
        let list = list(&format!(
            "{{\"servers\": {{\"s\": {{\n{keys}}}, \"good\": {{\"command\": \"a\"}}}}}}"
        ));
        let error = fails(
            list.entries()[0].server_with(|_| None),
            InvalidConfig,
            &["list:", "`s`", cause],
        );
        assert!(!format!("{error:?}").contains("canary"), "{error}");
        assert_eq!(list.entries()[1].server().unwrap().name(), "good");
        assert!(
            list.to_toml().parse::<Table>().unwrap()["servers"]
                .get("good")
                .is_some()
        );
    }
}

#[test]
fn a_broken_file_is_refused_with_place_and_cause() {
    let cases = [
        (
            "{\"servers\": {\"my-db\": {},\n \"myDb\": {}}}",
            "list:2:2: the servers `myDb` and `my-db`",
        ),
        (
            "{\"servers\": {},\n\"servers\": {}}",
            "list:2:1: `servers` is given twice",
        ),
        (
            "{\"servers\": {\"a\": [\"canary\" \"b\"]}}",
            "expected comma",
        ),
        ("{\"servers\": \"C:\\canary\"}", "backslash twice"),
        (
            "[mcp_servers.a]\ncommand = 'canary'\ncommand = 'b'",
            "list:3:1: duplicate key",
        ),
        (" \n", "the file is empty"),
        ("```json\n{}\n```", "code fence"),
        ("{\"theme\": \"canary\"}", "no server list"),
    ];
    for (text, cause) in cases {
        let error = fails(ServerList::parse(text, "list"), InvalidConfig, &[cause]);
        assert!(!format!("{error:?}").contains("canary"), "{error}");
    }
}

#[test]
fn a_huge_or_absurdly_nested_file_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(17 << 20).unwrap();
    fails(ServerList::load(file.path()), InvalidConfig, &["16 MiB"]);
    for text in [
        "{\"a\":".repeat(100_000),
        format!("a = {}", "[".repeat(100_000)),
        format!("{}a = 1", "a.".repeat(100_000)),
    ] {
        fails(
            ServerList::parse(&text, "list"),
            InvalidConfig,
            &["nested too deeply"],
        );
    }
}

#[test]
fn codexs_settings_for_single_tools_keep_the_server() {
    let text = "[mcp_servers.s]\ncommand = 'a'\nenabled_tools = ['read', 'wipe']\n\
        tools.read.approval_mode = 'approve'\ntools.wipe.enabled = false";
    assert_eq!(strings(&printed(text)["s"]["include"]), ["read", "wipe"]);
    assert_eq!(strings(&printed(text)["s"]["exclude"]), ["wipe?"]);
    assert_eq!(list(text).warnings(), [""; 0]);
}

#[test]
fn a_map_of_tools_that_may_be_a_filter_fails_its_server() {
    for tools in [r#"{"read": true}"#, r#"{"include": ["read"]}"#] {
        let list = list(&with_server(&format!(
            r#""command": "a", "tools": {tools}"#
        )));
        assert!(list.entries()[0].problem().is_some(), "{tools}");
    }
}

#[test]
fn servers_need_no_key_around_them() {
    let wrapped = with_server(r#""command": "a""#);
    assert_eq!(printed(r#"{"s": {"command": "a"}}"#), printed(&wrapped));
    let package = r#"{"name": "a", "repository": {"url": "https://example.com"}}"#;
    assert!(ServerList::parse(package, "list").is_err());
}

#[test]
fn servers_anywhere_in_a_file_are_read_or_pointed_out() {
    let servers = r#"{"servers": {"t": {"command": "a"}}}"#;
    let workspace = list(&format!(
        r#"{{"folders": [], "settings": {{"mcp": {servers}}}}}"#
    ));
    assert_eq!(
        (workspace.entries()[0].name(), workspace.warnings()),
        ("t", &[][..])
    );
    for others in [
        format!(r#""projects": {{"/a": {}}}"#, with_server(r#""url": "a""#)),
        format!(r#""customizations": {{"vscode": {{"mcp": {servers}}}}}"#),
        r#""linux": {"context_servers": {"t": {"command": "a"}}}"#.to_owned(),
        r#""agents": [{"mcpServers": [{"command": "a"}]}]"#.to_owned(),
    ] {
        fails(
            ServerList::parse(&format!("{{{others}}}"), "list"),
            InvalidConfig,
            &["not read here"],
        );
        let beside = list(&format!(r#"{{"mcpServers": {{}}, {others}}}"#));
        assert!(
            matches!(beside.warnings(), [only] if only.contains("not read here")),
            "{others}"
        );
    }
}

#[test]
fn a_list_of_addresses_admits_and_refuses_servers() {
    let is_on = |key: &str, pattern: &str, url: &str| {
        let servers = format!(r#""mcpServers": {{"s": {{"url": "{url}"}}}}"#);
        let list = list(&format!(
            r#"{{{servers}, "{key}McpServers": [{{"serverUrl": "{pattern}"}}]}}"#
        ));
        list.entries().iter().any(|entry| entry.problem().is_none())
    };
    let pattern = "https://*.example.com/*";
    for (url, matches) in [
        ("https://A.example.com/mcp", true),
        ("https://other.test/.example.com/", false),
    ] {
        assert_eq!(
            [
                is_on("allowed", pattern, url),
                is_on("denied", pattern, url)
            ],
            [matches, !matches]
        );
    }
    assert_eq!(
        ["allowed", "denied"].map(|key| is_on(key, pattern, "${URL}")),
        [false; 2]
    );
}

#[test]
fn clines_nested_transport_reads_like_its_flat_one() {
    let nested = with_server(
        r#""transport": {"type": "sse", "url": "http://a.example"}, "disabled": false, "timeout": 5"#,
    );
    let flat = with_server(r#""transportType": "sse", "url": "http://a.example", "timeout": 5"#);
    assert_eq!(
        (printed(&nested), list(&nested).warnings()),
        (printed(&flat), &[][..])
    );
}

#[test]
fn a_path_copied_with_its_quotes_keeps_its_args() {
    let quoted = with_server(r#""command": "\"/My Tools/a\"", "args": ["b c"]"#);
    assert_eq!(printed(&quoted), printed(&quoted.replace(r#"\""#, "")));
}
