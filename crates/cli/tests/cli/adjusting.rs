//! A `[servers.NAME]` that adjusts an imported server.

use serde_json::json;
use toolrack_testkit::mcp::{MockProgram, MockServer, MockTool, Step};

use crate::project::{Project, mock};

fn importing(server: &MockProgram, tables: &str) -> Project {
    let project = Project::new(format!("import = ['mcp.json']\n{tables}"));
    let entry = json!({
        "command": server.program(), "args": server.args(), "env": {"A": "theirs", "B": "theirs"},
        "includeTools": ["env", "read", "drop"],
    });
    let servers = json!({"My DB": entry, "off": {"command": "x", "disabled": true}});
    project.write("mcp.json", json!({"mcpServers": servers}).to_string());
    project
}

fn server() -> MockProgram {
    let tools =
        ["env", "read", "drop", "hidden"].map(|name| MockTool::new(name, [Step::Environment]));
    mock(MockServer::new().tools(tools))
}

#[tokio::test]
async fn its_settings_are_added_and_its_filters_only_narrow() {
    let server = server();
    let table = "[servers.my_db]\nenv.B = 'ours'\ninclude = ['env', 'drop', 'hidden']\nexclude = ['drop']\n\
                 [servers.off]\ntimeout = '1s'";
    let project = importing(&server, table);
    assert_eq!(
        project.run(&["--json", "list"]).await.tool_names(),
        ["my_db__env"]
    );
    let env = project.run(&["call", "my_db__env"]).await.json()["env"].take();
    assert_eq!((&env["A"], &env["B"]), (&json!("theirs"), &json!("ours")));
    project.run(&["check"]).await.exits(0);
}

#[tokio::test]
async fn one_that_fits_no_imported_server_is_an_error_with_its_line() {
    let server = server();
    for (table, problem) in [
        (
            "[servers.my_bd]\nexclude = ['drop']",
            "did you mean `my_db`?",
        ),
        (
            "[servers.my_db]\nheaders.a = 'b'",
            "`headers` is only for a server with a `url`",
        ),
        ("[servers.my_db]\nargs = []", "keeps its `args`"),
        ("[servers.my_db]\nidle_timeout = '1m'", "`start = \"lazy\"`"),
    ] {
        importing(&server, table)
            .run(&["list"])
            .await
            .exits(2)
            .says(problem)
            .says("toolrack.toml:2:");
    }
    assert!(server.record().seen().starts().is_empty());
}
