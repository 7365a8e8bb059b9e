//! A mistake in the policy closes a door, and never opens one.

use serde_json::json;
use toolrack_config::Config;
use toolrack_testkit::mcp::{MockProgram, MockServer, MockTool, Step};

use crate::project::{Project, mock, table};

fn files() -> MockProgram {
    let schema = r#"{"type":"object","properties":{"amount":{"type":"integer"}}}"#;
    let tool = |name| MockTool::new(name, [Step::Write]).input_schema(schema);
    mock(MockServer::new().tools(["move_file", "readFile"].map(tool)))
}

const DOWN: &str = "[servers.down]\ncommand = 'no-such-program'\nrequired = false\n";

#[tokio::test]
async fn the_library_check_call_and_serve_refuse_a_mistake_alike() {
    let server = files();
    let rule = |tool: &str, key: &str| {
        format!(
            "[[permissions.rules]]\ntool = 'plugin:mcp_client/{tool}'\neffect = 'deny'\nwhen.required = ['{key}']"
        )
    };
    let deny = |selector: &str| format!("[permissions]\ndeny = ['plugin:mcp_client/{selector}']");
    let own = "[agents.default]\nplugins.mcp_client.servers = ['files']\npermissions";
    for (mistake, complaint) in [
        (deny("files__mvoe_*"), "the nearest is `files__move_file`"),
        (
            deny("fiels__*"),
            "there is no server `fiels`; did you mean `files`?",
        ),
        (
            format!("{own}.ask = ['plugin:*/files__move']"),
            "agents.default.permissions.ask",
        ),
        (
            rule("files__mvoe_file", "amount"),
            "the nearest is `files__move_file`",
        ),
        (
            rule("files__move_file", "amout"),
            "`amout`; the nearest is `amount`",
        ),
        (
            "exclude = ['MOVE_FILE']".to_owned(),
            r#"the nearest is "move_file""#,
        ),
        ("[permissions]\nallow = []".to_owned(), "`allow` is empty"),
        (format!("{own}.allow = []"), "`allow` is empty"),
    ] {
        let project = Project::new(table("files", &server) + &mistake + "\n" + DOWN);
        for command in [
            &["call", "files__move_file"][..],
            &["list"],
            &["serve"],
            &["serve", "--http", "0"],
        ] {
            project.run(command).await.exits(2).says(complaint);
        }
        let check = project.run(&["check"]).await.exits(2);
        assert!(
            (check.stdout + &check.stderr).contains(complaint),
            "{mistake}"
        );
        let started = async {
            Config::load(project.folder().join("toolrack.toml"))?
                .start()
                .await
        };
        assert_eq!(started.await.unwrap_err().code(), "INVALID_PERMISSION");
    }
    assert!(server.record().seen().writes().is_empty());
}

#[tokio::test]
async fn a_mistake_about_an_optional_server_costs_only_that_server() {
    let server = files();
    let optional = table("files", &server) + "required = false\n";
    let project = Project::new(
        optional + &table("other", &server) + "[permissions]\ndeny = ['files__mvoe_*']",
    );
    let list = project
        .run(&["--json", "list"])
        .await
        .exits(0)
        .says("INVALID_PERMISSION");
    assert_eq!(list.tool_names(), ["other__move_file", "other__read_file"]);
    project.run(&["call", "files__move_file"]).await.exits(2);
    assert_eq!(
        project
            .run(&["call", "other__move_file"])
            .await
            .exits(0)
            .stderr,
        ""
    );
    let report = project.run(&["--json", "check"]).await.exits(2).json();
    let codes = [0, 1].map(|place| &report["servers"][place]["error"]["code"]);
    assert_eq!(json!(codes), json!(["INVALID_PERMISSION", null]));
}

#[tokio::test]
async fn an_imported_list_denies_by_any_spelling_and_may_be_stale() {
    let server = files();
    let entry = json!({"command": server.program(), "args": server.args(), "disabledTools": ["read_file", "gone"]});
    let off = json!({"command": "x", "disabled": true});
    let project = Project::new("import = ['mcp.json']\npermissions.deny = ['off__*']");
    project.write(
        "mcp.json",
        json!({"mcpServers": {"files": entry, "off": off}}).to_string(),
    );
    let list = project
        .run(&["--json", "list"])
        .await
        .exits(0)
        .says("exclude: gone");
    assert_eq!(list.tool_names(), ["files__move_file"]);

    project.write(
        "toolrack.toml",
        project.run(&["import", "mcp.json"]).await.exits(0).stdout,
    );
    assert_eq!(
        project.run(&["--json", "list"]).await.exits(0).tool_names(),
        ["files__move_file"]
    );
}
