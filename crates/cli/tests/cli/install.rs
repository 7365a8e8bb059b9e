//! `toolrack install` and `toolrack uninstall`

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use toolrack_testkit::mcp::MockProgram;

use crate::client::reader_and_writer;
use crate::init::entry;
use crate::project::{Project, TOOLRACK, finish, mock, table};

const VS_CODE: &str = ".vscode/mcp.json";

fn commented(server: &MockProgram) -> String {
    let entry = entry(
        server,
        json!({"env": {"A": "${input:my-key}", "B": "${env:B}", "KEY": "sk-secret"}}),
    );
    let inside = entry.to_string().replacen('{', "{ /* inside */ ", 1);
    format!(
        "// top\n{{\n  \"inputs\": [{{\"id\": \"my-key\"}}],\n  \"servers\": {{\n    // above\n    \
         \"My Server\": {inside}, // beside\n    \"off\": {{\"command\": \"x\", \"disabled\": true}},\n  }}\n}}\n"
    )
}

async fn set_up(file: &str, text: impl AsRef<[u8]>) -> Project {
    let project = Project::empty();
    project.write(file, text);
    project.run(&["init", file]).await.exits(0);
    project
}

fn parsed(text: &str) -> Value {
    let value = jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default());
    fn convert(value: &jsonc_parser::ast::Value<'_>) -> Value {
        use jsonc_parser::ast::Value::{Array, Object, StringLit};
        match value {
            StringLit(text) => json!(text.value),
            Array(list) => list.elements.iter().map(convert).collect(),
            Object(map) => map
                .properties
                .iter()
                .map(|it| (it.name.as_str(), convert(&it.value)))
                .collect(),
            _ => Value::Null,
        }
    }
    convert(&value.unwrap().value.unwrap())
}

fn keys(servers: &Value) -> Vec<&str> {
    let mut keys = Vec::from_iter(servers.as_object().unwrap().keys().map(String::as_str));
    keys.sort_unstable();
    keys
}

#[tokio::test]
async fn it_replaces_the_entries_keeps_the_rest_and_is_undone_to_the_byte() {
    let server = mock(reader_and_writer("done"));
    let clean = commented(&server);
    let utf16 = Vec::from_iter(
        format!("\u{feff}{clean}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes),
    );
    for original in [
        clean.clone().into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(),
        utf16,
    ] {
        let project = set_up(VS_CODE, &original).await;
        let (path, on_disk) = (project.folder().join(VS_CODE), |path: &_| {
            std::fs::read(path).unwrap()
        });
        std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o640)).unwrap();
        let dry = project
            .run(&["install", "vscode", "--dry-run"])
            .await
            .exits(0);
        assert_eq!(on_disk(&path), original);
        let run = project
            .run(&["install", "vscode"])
            .await
            .exits(0)
            .says(".toolrack/backups/vscode.1.bak");
        assert_eq!(run.stdout, dry.stdout);
        assert!(
            run.stdout.contains("-\"My Server\"") && !run.stdout.contains("sk-secret"),
            "{run:?}"
        );

        let text = project.read(VS_CODE);
        assert!(
            ["// top", "// above", "// beside"]
                .iter()
                .all(|it| text.contains(it)),
            "{text}"
        );
        assert_eq!(text.contains('\r'), original.contains(&b'\r'));
        assert_eq!(
            text.matches('\r').count() % text.matches('\n').count(),
            0,
            "{text:?}"
        );
        let servers = &parsed(text.trim_start_matches('\u{feff}'))["servers"];
        assert_eq!(keys(servers), ["off", "toolrack"]);
        let own = json!({
            "type": "stdio", "command": TOOLRACK,
            "args": ["serve", "--shared", "-c", "${workspaceFolder}/toolrack.toml"],
            "env": {"B": "${env:B}", "INPUT_MY_KEY": "${input:my-key}"},
        });
        assert_eq!(servers["toolrack"], own);
        let backup = project.folder().join(".toolrack/backups/vscode.1.bak");
        let modes = [&path, &backup].map(|it| it.metadata().unwrap().permissions().mode() & 0o777);
        assert_eq!(
            (on_disk(&backup), modes),
            (original.clone(), [0o640, 0o600])
        );

        project
            .run(&["install", "vscode"])
            .await
            .exits(0)
            .says("needs no change");
        assert_eq!(project.read(VS_CODE), text);
        for _ in 0..2 {
            let run = project.run(&["uninstall", "vscode"]).await.exits(0);
            assert!(
                on_disk(&path) == original && !run.stdout.contains("sk-secret"),
                "{run:?}"
            );
        }
    }
}

#[tokio::test]
async fn later_edits_survive_a_second_install_and_the_uninstall() {
    let (server, later) = (
        mock(reader_and_writer("one")),
        mock(reader_and_writer("later")),
    );
    let project = set_up(VS_CODE, commented(&server)).await;
    project.run(&["install", "vscode"]).await.exits(0);
    let added = format!("\"later\": {},\n    \"off\"", entry(&later, json!({})));
    project.write(
        VS_CODE,
        project
            .read(VS_CODE)
            .replace("\"off\"", &added)
            .replace("// top", "// edited"),
    );
    project
        .run(&["install", "vscode"])
        .await
        .exits(0)
        .says("`later` is not in the config");

    project.write(
        "toolrack.toml",
        project.read("toolrack.toml") + &table("renamed", &later),
    );
    project.run(&["install", "vscode"]).await.exits(0);
    assert_eq!(
        keys(&parsed(&project.read(VS_CODE))["servers"]),
        ["off", "toolrack"]
    );

    project.run(&["uninstall", "vscode"]).await.exits(0);
    let text = project.read(VS_CODE);
    assert!(
        text.contains("// edited") && text.contains("/* inside */"),
        "{text}"
    );
    let servers = &parsed(&text)["servers"];
    assert_eq!(keys(servers), ["My Server", "later", "off"]);
    assert_eq!(
        servers["My Server"],
        parsed(&commented(&server))["servers"]["My Server"]
    );
}

#[tokio::test]
async fn each_editor_gets_its_own_spelling_in_its_own_file() {
    let project = Project::new("[servers.a]\ncommand = 'x'\nenv.T = '${TOKEN:-}'");
    let whole = project
        .folder()
        .canonicalize()
        .unwrap()
        .join("toolrack.toml");
    let whole = whole.to_str().unwrap();
    for (words, file, list, config, token) in [
        (
            "cursor",
            ".cursor/mcp.json",
            "mcpServers",
            "${workspaceFolder}/toolrack.toml",
            json!("${env:TOKEN}"),
        ),
        (
            "claude-code",
            ".mcp.json",
            "mcpServers",
            "toolrack.toml",
            json!("${TOKEN:-}"),
        ),
        (
            "gemini",
            ".gemini/settings.json",
            "mcpServers",
            "toolrack.toml",
            json!("${TOKEN}"),
        ),
        (
            "zed",
            ".zed/settings.json",
            "context_servers",
            "toolrack.toml",
            Value::Null,
        ),
        (
            "vscode --user",
            "home/.config/Code/User/mcp.json",
            "servers",
            whole,
            json!("${env:TOKEN}"),
        ),
        (
            "cursor --user",
            "home/.cursor/mcp.json",
            "mcpServers",
            whole,
            json!("${env:TOKEN}"),
        ),
        (
            "claude-code --user",
            "home/.claude.json",
            "mcpServers",
            whole,
            json!("${TOKEN:-}"),
        ),
        (
            "claude-desktop",
            "home/.config/Claude/claude_desktop_config.json",
            "mcpServers",
            whole,
            Value::Null,
        ),
        (
            "gemini --user",
            "home/.gemini/settings.json",
            "mcpServers",
            whole,
            json!("${TOKEN}"),
        ),
        (
            "zed --user",
            "home/.config/zed/settings.json",
            "context_servers",
            whole,
            Value::Null,
        ),
    ] {
        let command = |verb| Vec::from_iter([verb].into_iter().chain(words.split(' ')));
        project.run(&command("install")).await.exits(0);
        project
            .run(&command("install"))
            .await
            .exits(0)
            .says("needs no change");
        let own = &serde_json::from_str::<Value>(&project.read(file)).unwrap()[list]["toolrack"];
        assert_eq!(
            (&own["args"][3], &own["env"]["TOKEN"]),
            (&json!(config), &token),
            "{words}"
        );
        project.run(&command("uninstall")).await.exits(0);
        assert!(!project.folder().join(file).exists(), "{words}");
    }
}

#[tokio::test]
async fn codex_keeps_its_comments_and_settings_however_its_servers_are_written() {
    let (server, file) = (mock(reader_and_writer("done")), ".codex/config.toml");
    let (command, args) = (json!(server.program()), json!(server.args()));
    let fields = format!("command = {command}, args = {args}, env_vars = ['TOKEN']");
    for servers in [
        format!(
            "# mine\n[mcp_servers.a]\n{}\n[mcp_servers.a.env]\nA = 'b'\n",
            fields.replace(", ", "\n")
        ),
        format!("[mcp_servers]\n# mine\na = {{ {fields} }}\n"),
        format!("[mcp_servers]\na = {{ {fields} }} # mine\n"),
        format!("# mine\nmcp_servers = {{ a = {{ {fields} }} }}\n"),
        format!(
            "# mine\nmcp_servers.a.{}\n",
            fields.replace(", ", "\nmcp_servers.a.")
        ),
    ] {
        let original = format!("model = 'm' # why\n{servers}\n[tui]\ntheme = 'dark'\n");
        let project = set_up(file, &original).await;
        project.run(&["install", "codex"]).await.exits(0);
        project
            .run(&["install", "codex"])
            .await
            .exits(0)
            .says("needs no change");
        let text = project.read(file);
        let table = json!(text.parse::<toml::Table>().unwrap());
        assert!(
            text.contains("# mine") && text.contains("model = 'm' # why"),
            "{text}"
        );
        assert_eq!(keys(&table["mcp_servers"]), ["toolrack"], "{text}");
        assert_eq!(table["mcp_servers"]["toolrack"]["env_vars"][0], "TOKEN");

        project.write(file, text.replace("dark", "light"));
        project.run(&["uninstall", "codex"]).await.exits(0);
        let (now, then) = (project.read(file), original.replace("dark", "light"));
        assert_eq!(
            now.parse::<toml::Table>(),
            then.parse::<toml::Table>(),
            "{now}"
        );
        assert_eq!(now.matches("# mine").count(), 1, "{now}");
    }
}

#[tokio::test]
async fn an_entry_that_only_looks_like_a_server_of_the_config_stays() {
    let (server, other) = (
        mock(reader_and_writer("done")),
        mock(reader_and_writer("other")),
    );
    let project = Project::new(
        table("work", &server) + "env.TOKEN = 'w'\n" + &table("b", &server) + "cwd = '/'",
    );
    let account = |token| entry(&server, json!({"env": {"TOKEN": token}}));
    let servers =
        json!({"home": account("h"), "work": account("w"), "b": entry(&other, json!({}))});
    project.write(".mcp.json", json!({"mcpServers": servers}).to_string());
    project
        .run(&["install", "claude-code"])
        .await
        .exits(0)
        .says("`home` is not")
        .says("`b` is not");
    assert_eq!(
        keys(&parsed(&project.read(".mcp.json"))["mcpServers"]),
        ["b", "home", "toolrack"]
    );
}

#[tokio::test]
async fn a_file_that_cannot_be_changed_safely_is_left_as_it_is() {
    for (config, text, cause) in [
        ("", r#"{"mcpServers": {"a": "#, "line 1"),
        ("", r#"{"mcpServers": []}"#, "`mcpServers` is not an object"),
        (
            "",
            r#"{"mcpServers": {"toolrack": {"command": "other"}}}"#,
            "not for this config",
        ),
        (
            "[servers.a]\ncommand = 'x'",
            r#"{"mcpServers": {"a": {"command": "x", "disabledTools": ["drop"]}}}"#,
            "restricts `a` (exclude: drop), which [servers.a] does not",
        ),
        (
            "import = ['.mcp.json']",
            r#"{"mcpServers": {"a": {"command": "x"}}}"#,
            "where the config gets its servers",
        ),
    ] {
        let project = Project::new(config);
        project.write(".mcp.json", text);
        project
            .run(&["install", "claude-code"])
            .await
            .exits(2)
            .says(cause);
        assert_eq!(
            (project.read(".mcp.json").as_str(), project.files().len()),
            (text, 2)
        );
    }
    Project::empty()
        .run(&["install", "vscode"])
        .await
        .exits(2)
        .says("there is no toolrack.toml");
}

/// The record is as a release wrote it, and never changes.
#[tokio::test]
async fn a_backup_in_format_1_is_still_put_back() {
    let steps = r#"[{"backup":"cursor.1.bak","written":"{\"mcpServers\":{\"toolrack\":{\"command\":\"t\"}}}",
        "added":"toolrack","taken":[["a","{\"command\":\"a\"}"]]}]"#;
    let original = r#"{"mcpServers":{"a":{"command":"a"}}} // as it was"#;
    for (more, is_exact) in [("", true), (" // edited", false)] {
        let project = Project::empty();
        project.write(".toolrack/backups/cursor.steps", steps);
        project.write(".toolrack/backups/cursor.1.bak", original);
        let installed = r#"{"mcpServers":{"toolrack":{"command":"t"}}}"#;
        project.write(".cursor/mcp.json", [installed, more].concat());
        project.run(&["uninstall", "cursor"]).await.exits(0);
        let text = project.read(".cursor/mcp.json");
        assert_eq!(
            (parsed(&text), text == original),
            (parsed(original), is_exact)
        );
    }
}

#[tokio::test]
async fn the_change_shows_no_secret_of_any_entry_or_setting_on_the_same_line() {
    let env = json!({"PGPASSWORD": "secret-1", "B_TOKEN": "${B:-secret-2}"});
    let off = json!({"command": "y", "disabled": true, "env": {"ANY": "secret-3"}});
    let servers = json!({"a": entry(&mock(reader_and_writer("done")), json!({"env": env, "settings": {"api_token": "secret-5"}})), "off": off});
    let file = json!({"apiKey": "secret-4", "mcpServers": servers}).to_string();
    let project = Project::empty();
    project.write(".gemini/settings.json", file);
    project
        .run(&["init", "--yes"])
        .await
        .exits(0)
        .says("the fallback of `B` in server `a`");
    for (command, sign) in [("install", '-'), ("uninstall", '+')] {
        let mut command = project.command(&[command, "gemini"]);
        let shown = finish(command.env("B", "b").spawn().unwrap())
            .await
            .exits(0)
            .stdout;
        assert!(
            shown.contains(&format!("{sign}\"a\":")) && !shown.contains("secret-"),
            "{shown}"
        );
    }
}

#[tokio::test]
async fn it_tells_of_the_editors_other_ways_to_a_server_and_of_settings_that_keep_toolrack_out() {
    let server = entry(&mock(reader_and_writer("done")), json!({}));
    let servers = json!({"mcpServers": {"a": server}});
    let project = set_up(".mcp.json", servers.to_string()).await;
    let folder = project.folder().canonicalize().unwrap();
    let own = json!({"projects": {folder.to_str().unwrap(): servers}});
    project.write("home/.claude.json", own.to_string());
    project.write("home/.cursor/mcp.json", servers.to_string());
    for editor in ["claude-code", "cursor"] {
        project
            .run(&["install", editor])
            .await
            .exits(0)
            .says("`a` is listed here too");
    }

    let strict = json!({"mcp": {"allowed": ["a"]}, "mcpServers": {"a": server}}).to_string();
    project.write(".gemini/settings.json", &strict);
    project
        .run(&["install", "gemini"])
        .await
        .exits(2)
        .says("would switch `toolrack` off");
    assert_eq!(project.read(".gemini/settings.json"), strict);
}

#[tokio::test]
async fn an_editors_rule_to_ask_must_be_in_the_servers_table_in_some_form() {
    let server = mock(reader_and_writer("done"));
    for (asked, own, status) in [
        ("mcp__a", "", 2),
        ("mcp__a", "ask_except = []", 0),
        ("mcp__a__write", "ask_except = ['wri*']", 2),
        ("mcp__a__write", "ask_except = ['read']", 0),
        ("mcp__a__write", "include = ['read']", 0),
    ] {
        let project = Project::new(table("a", &server) + own);
        project.write(
            ".mcp.json",
            json!({"mcpServers": {"a": entry(&server, json!({}))}}).to_string(),
        );
        project.write(
            ".claude/settings.json",
            json!({"permissions": {"ask": [asked]}}).to_string(),
        );
        project.run(&["install", "claude-code"]).await.exits(status);
    }
}
