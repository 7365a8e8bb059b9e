use toolrack_config::{Config, Scope};
use toolrack_core::ErrorKind;

#[track_caller]
fn refusal(text: &str) -> String {
    let error = Config::parse(text, "rack.toml").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidConfig);
    format!("{error:#}")
}

#[test]
fn an_unknown_key_gives_file_line_and_the_nearest_key() {
    let cases = [
        (
            "[server.a]",
            "1:2: unknown key `server`; did you mean `servers`?",
        ),
        (
            "[mcpServers.a]",
            "1:2: unknown key `mcpServers`; did you mean `servers`?",
        ),
        (
            "[servers.a]\n\ncomand = 'x'",
            "3:1: servers.a: unknown key `comand`; did you mean `command`?",
        ),
        (
            "[permissions]\ndeni = []",
            "2:1: permissions: unknown key `deni`; did you mean `deny`?",
        ),
        (
            "[permissions]\nblock = []",
            "2:1: permissions: unknown key `block`; expected `allow`, `ask`, `deny`, `rules`, `flows`, `budgets`",
        ),
        (
            "[agents.a]\npermissions = { alow = [] }",
            "2:17: agents.a.permissions: unknown key `alow`; did you mean `allow`?",
        ),
        (
            "[agents.a.plugins.mcp_client]\nserver = []",
            "2:1: agents.a.plugins.mcp_client: unknown key `server`; did you mean `servers`?",
        ),
        (
            "[serve]\nallowed-hosts = []",
            "2:1: serve: unknown key `allowed-hosts`; did you mean `allowed_hosts`?",
        ),
        (
            "[limits]\ndrain = '1s'",
            "2:1: limits: unknown key `drain`; did you mean `drain_timeout`?",
        ),
    ];
    for (text, message) in cases {
        assert_eq!(refusal(text), format!("rack.toml:{message}"));
    }
}

#[test]
fn a_wrong_value_says_what_was_expected() {
    let cases = [
        (
            "args = '-y'",
            "servers.a.args: expected a list, found a string",
        ),
        (
            "env = ['A=b']",
            "servers.a.env: expected a table, found a list",
        ),
        ("required = 'no'", "expected true or false"),
        (
            "timeout = 30",
            "servers.a.timeout: expected a duration with a unit",
        ),
        ("timeout = '0s'", "above zero"),
        ("max_tools = -1", "a whole number above 0"),
        ("protocol = 'newest'", "\"2026-07-28\""),
        ("url = 'http://127.0.0.1'", "not both"),
        (
            "headers = { a = 'b' }",
            "`headers` is only for a server with a `url`",
        ),
        ("cwd =\u{a0}'.'", "U+00A0"),
        ("cwd = “.”", "curly quotes"),
        ("```", "Markdown code fence"),
        ("cwd = '${HOME'", "no closing `}`"),
        ("cwd = '${A${B}}'", "only a fallback can hold another"),
        ("cwd = '${A:-${file:b}}'", "a fallback cannot read a file"),
        ("cwd = '${env:HOME}'", "a reference is `${NAME}`"),
        (r#"cwd = "C:\Users""#, "single quotes"),
    ];
    for (line, part) in cases {
        let message = refusal(&format!("[servers.a]\ncommand = 'x'\n{line}"));
        assert!(message.contains(part), "{line}: {message}");
    }
    assert!(refusal("[servers.a]").contains("give a `command`"));
}

#[test]
fn a_list_of_selectors_is_not_taken_for_the_permissions_table() {
    let message = refusal("permissions = [[], [], ['tool:a']]");
    assert!(
        message.ends_with("permissions: expected a table, found a list"),
        "{message}"
    );
}

#[test]
fn no_error_quotes_a_value() {
    for line in [
        "env = { KEY = \"canary }",
        "env = { KEY = canary }",
        "env = { KEY = 'canary', KEY = 'canary' }",
        "env = 'canary'",
        "env = { KEY = ['canary'] }",
        "env = { KEY = 'a${canary' }",
        "env = { KEY = 'a${canary!}' }",
        "evn = { KEY = 'canary' }",
        "required = 'canary'",
        "timeout = 'canary'",
        "protocol = 'canary'",
        "max_depth = 'canary'",
    ] {
        let message = refusal(&format!("[servers.a]\ncommand = 'x'\n{line}"));
        assert!(message.starts_with("rack.toml:3:"), "{message}");
        assert!(!message.contains("canary"), "{message}");
    }
}

#[tokio::test]
async fn debug_output_holds_no_value() {
    let text = "[servers.a]\nurl = 'http://127.0.0.1/?canary'\nheaders = { key = 'canary' }";
    let config = Config::parse(text, "rack.toml").unwrap();
    let plan = config.plan(&Scope::all()).await.unwrap();
    let shown = format!("{config:?} {plan:?}");
    assert!(
        shown.contains("\"a\"") && !shown.contains("canary"),
        "{shown}"
    );
}

#[test]
fn an_external_server_with_a_command_is_refused() {
    let text =
        "[agents.a.plugins.mcp_client]\nexternal = [{ name = 'x', command = 'sh', args = [] }]";
    let message = refusal(text);
    assert!(
        message.starts_with("rack.toml:2:") && message.contains("HTTP only"),
        "{message}"
    );
}

#[test]
fn an_agent_cannot_name_a_server_that_is_not_there() {
    let text = "[servers.files]\ncommand = 'x'\n[agents.a.plugins.mcp_client]\nservers = ['file']";
    assert_eq!(
        refusal(text),
        "rack.toml:4:12: there is no server `file`; did you mean `files`?"
    );
}

#[test]
fn servers_whose_names_come_out_alike_are_refused() {
    let message = refusal("[servers.a-b]\ncommand = 'x'\n[servers.a_b]\ncommand = 'y'");
    assert!(
        message.contains("`a-b` both come out as `a_b`"),
        "{message}"
    );
}

#[tokio::test]
async fn settings_for_a_plugin_that_is_not_there_fail_the_start() {
    let config = Config::parse("[agents.a.plugins.mcp_clent]", "rack.toml").unwrap();
    let error = config.start().await.unwrap_err();
    assert!(
        error.to_string().contains("did you mean `mcp_client`"),
        "{error}"
    );
}

#[tokio::test]
async fn an_external_server_cannot_take_a_config_level_servers_name() {
    let text = "[servers.a]\ncommand = 'x'\n[agents.b.plugins.mcp_client]\n\
                external = [{ name = 'A', url = 'http://127.0.0.1' }]";
    let config = Config::parse(text, "rack.toml").unwrap();
    let error = config.plan(&Scope::agent("b")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::ToolNameCollision);
}
