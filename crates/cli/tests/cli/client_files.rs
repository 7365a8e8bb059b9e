//! Other clients' server lists, through `-c`, `import = […]` and `toolrack import`.

use serde_json::{Value, json};
use toolrack_testkit::mcp::{MockProgram, MockServer, MockTool, Step};

use crate::project::{Project, finish, mock, table};

fn server() -> MockProgram {
    let tools = ["read", "wipe"].map(|name| MockTool::new(name, [Step::Text(name.into())]));
    mock(MockServer::new().tools(tools))
}

fn entry(server: &MockProgram, more: Value) -> Value {
    let mut entry = more;
    (entry["command"], entry["args"]) = (json!(server.program()), json!(server.args()));
    entry
}

#[tokio::test]
async fn every_dialect_gives_the_same_tools_by_each_way_in() {
    let server = server();
    let plain = json!({"My Demo": entry(&server, json!({}))});
    let words = [&[server.program().to_owned()], server.args()].concat();
    let zed = json!({"command": {"path": server.program(), "args": server.args()}});
    let files = [
        json!({"mcpServers": plain}).to_string(),
        json!({"servers": plain, "inputs": []}).to_string(),
        json!({"editor.tabSize": 2, "mcp": {"servers": plain}}).to_string(),
        json!({"context_servers": {"my-demo": zed}}).to_string(),
        json!({"mcp": {"my.demo": {"type": "local", "command": words}}}).to_string(),
        json!([entry(&server, json!({"type": "stdio", "name": "myDemo"}))]).to_string(),
        json!({"runtimes": {"my_demo": {"type": "mcp", "command": words}}}).to_string(),
        table("my_demo", &server).replace("[servers", "model = 'x'\n[mcp_servers"),
    ];
    for text in files {
        let project = Project::new("import = ['settings/theirs']");
        project.write("settings/theirs", &text);
        let printed = project.run(&["import", "settings/theirs"]).await.exits(0);
        project.write("printed.toml", printed.stdout);

        for file in ["settings/theirs", "toolrack.toml", "printed.toml"] {
            let run = project.run(&["-c", file, "list", "--json"]).await.exits(0);
            assert_eq!(
                run.tool_names(),
                ["my_demo__read", "my_demo__wipe"],
                "{text}"
            );
            assert_eq!(run.stderr, "");
        }
        assert_eq!(project.read("settings/theirs"), text);
    }
}

#[tokio::test]
async fn a_broken_entry_costs_only_itself_and_a_disabled_one_stays_off() {
    let (good, off) = (server(), server());
    let project = Project::empty();
    let servers = json!({
        "good": entry(&good, json!({"excludeTools": ["wipe"], "colour": "red"})),
        "off": entry(&off, json!({"disabled": true})),
        "unset": {"url": "http://127.0.0.1:9/${PATH_OF_IT}"},
        "missing": {"command": "no-such-program"},
    });
    project.write("mcp.json", json!({"mcpServers": servers}).to_string());

    let run = project.run(&["-c", "mcp.json", "list", "--json"]).await;
    let run = run.exits(0).says("PATH_OF_IT").says("no-such-program");
    assert_eq!(run.tool_names(), ["good__read"]);
    assert_eq!(
        run.stderr.matches("`colour` is ignored").count(),
        1,
        "{run:#?}"
    );

    let call = async |tool| project.run(&["-c", "mcp.json", "call", tool]).await;
    assert_eq!(call("good__read").await.exits(0).stdout, "read\n");
    call("good__wipe").await.exits(2);
    call("missing__read").await.exits(4);
    call("off__read").await.exits(2).says("switched off");
    assert!(off.record().seen().starts().is_empty());
}

#[tokio::test]
async fn imported_servers_are_under_the_files_policy_and_agents() {
    let server = server();
    let project = Project::new(
        "import = ['${LIST}']\npermissions.deny = ['plugin:mcp_client/*__wipe']\n\
         agents.reader.plugins.mcp_client.servers = ['demo']\n\
         agents.typo.plugins.mcp_client.servers = ['dmeo']",
    );
    let list = json!({"mcpServers": {"demo": entry(&server, json!({}))}});
    project.write(".mcp.json", list.to_string());
    let run = async |args: &[&str]| {
        finish(
            project
                .command(args)
                .env("LIST", ".mcp.json")
                .spawn()
                .unwrap(),
        )
        .await
    };
    let listed = run(&["list", "--json", "--agent", "reader"]).await;
    assert_eq!(listed.exits(0).tool_names(), ["demo__read"]);
    run(&["call", "demo__wipe"]).await.exits(6);
    let typo = run(&["list", "--agent", "typo"]).await.exits(2);
    typo.says("toolrack.toml:4:").says("did you mean `demo`");
}

#[tokio::test]
async fn a_missing_import_or_a_name_in_two_files_is_an_error_with_its_places() {
    let project = Project::new("import = ['a.json']\n[servers.my_demo]\ncommand = 'x'");
    let run = project.run(&["list"]).await.exits(2);
    run.says("toolrack.toml:1:11: import: cannot read");

    project.write("a.json", r#"{"mcpServers": {"My Demo": {"command": "x"}}}"#);
    let run = project.run(&["list"]).await.exits(2);
    run.says("a.json:1:17")
        .says("toolrack.toml:2:")
        .says("both `my_demo`");
}

#[tokio::test]
async fn a_policy_beside_a_stray_codex_table_is_not_dropped() {
    let server = server();
    let stray = table("a", &server).replace("[servers", "[mcp_servers");
    let project = Project::new(stray + "[permissions]\ndeny = ['plugin:mcp_client/a__wipe']");
    let run = project.run(&["call", "a__wipe"]).await.exits(2);
    run.says("unknown key `mcp_servers`; did you mean `servers`");
}

#[tokio::test]
async fn import_keeps_references_points_out_secrets_and_starts_nothing() {
    let server = server();
    let env = json!({"env": {"API_KEY": "canary", "USER_NAME": "${env:WHO}"}});
    let project = Project::empty();
    project.write(
        "a.json",
        json!({"mcpServers": {"a": entry(&server, env)}}).to_string(),
    );

    let run = project.run(&["import", "a.json"]).await.exits(0);
    let run = run.says("`env.API_KEY` seems to hold a secret");
    assert!(
        run.stdout.contains("\"${WHO}\"") && !run.stderr.contains("canary"),
        "{run:#?}"
    );
    assert!(server.record().seen().starts().is_empty());
}

#[tokio::test]
async fn a_command_line_in_our_own_file_may_hold_paths() {
    let server = server();
    let project = Project::empty();
    project.write("my projé/tools/.keep", "");
    let link = project.folder().join("my projé/tools/demo");
    std::os::unix::fs::symlink(server.program(), link).unwrap();
    let args = format!("'{}'", server.args().join("' '"));
    for command in [
        format!("./tools/demo {args}"),
        format!("env A=./x ./demo {args}"),
    ] {
        let config = format!(
            "[servers.a]\ncwd = 'tools'\nenv.PATH = '/usr/bin:/bin'\ncommand = {}",
            json!(command)
        );
        project.write("my projé/toolrack.toml", config);
        let run = project
            .run(&["-c", "my projé/toolrack.toml", "call", "a__read"])
            .await;
        assert_eq!(run.exits(0).stdout, "read\n");
    }
}

#[tokio::test]
async fn an_empty_or_partial_json_file_is_refused_with_its_cause() {
    let project = Project::empty();
    for (text, cause) in [("\n", "is empty"), (r#""mcpServers": {}"#, "piece of JSON")] {
        project.write("mcp.json", text);
        let run = project.run(&["-c", "mcp.json", "list"]).await;
        run.exits(2).says("mcp.json:1:").says(cause);
    }
}

#[tokio::test]
async fn an_endless_timeout_is_imported_as_one_that_loads() {
    let (server, project) = (server(), Project::empty());
    let list =
        json!({"mcpServers": {"a": entry(&server, json!({"timeout": 999_999_999_999_u64}))}});
    project.write("a.json", list.to_string());
    let printed = project.run(&["import", "a.json"]).await.exits(0);
    project.write("toolrack.toml", printed.stdout);
    project.run(&["call", "a__read"]).await.exits(0);
}

#[tokio::test]
async fn a_yaml_file_is_refused_as_one() {
    let project = Project::new("import = ['list.yaml']");
    project.write(
        "list.yaml",
        "# servers\nmcpServers:\n  a:\n    command: a\n",
    );
    for args in [
        &["-c", "list.yaml", "list"][..],
        &["list"],
        &["import", "list.yaml"],
    ] {
        project
            .run(args)
            .await
            .exits(2)
            .says("YAML, which is not read");
    }
}
