//! A tool cannot change the files that govern it without a yes.

use toolrack_testkit::mcp::{MockServer, MockTool, Step};

use crate::project::{Project, mock, table};

#[tokio::test]
async fn a_call_that_leads_to_one_of_our_files_needs_approval_unless_its_tool_only_reads() {
    let read = MockTool::new("read", []).field("annotations", r#"{"readOnlyHint":true}"#);
    let server = mock(MockServer::new().tools([MockTool::new("edit", [Step::Write]), read]));
    let tables = "[audit]\nfile = 'trail.log'\n[store]\nurl = 'sqlite://data/kept.db'\n\
                  [serve]\napi_keys = [{ key = '${file:keys/gateway}' }]";
    let project =
        Project::new("import = ['list.json']\n".to_owned() + &table("a", &server) + tables);
    project.write("list.json", r#"{"mcpServers": {}}"#);
    std::os::unix::fs::symlink("toolrack.toml", project.folder().join("harmless")).unwrap();

    for file in [
        "toolrack.toml",
        "harmless",
        "keys/gateway",
        "list.json",
        "toolrack.lock",
        "trail.log",
        "data/kept.db",
        "data/kept.db-journal",
        ".toolrack/state.db",
    ] {
        let path = format!("path={file}");
        project
            .run(&["call", "a__edit", &path])
            .await
            .exits(7)
            .says("it could change");
        let told = project
            .run(&["--json", "explain", "a__edit", &path])
            .await
            .json();
        assert_eq!(told["verdict"], "ask", "{file}");
        let status = if file.starts_with(".toolrack/") { 7 } else { 0 };
        project.run(&["call", "a__read", &path]).await.exits(status);
    }
    assert!(server.record().seen().writes().is_empty());
    project
        .run(&["call", "a__edit", "path=notes.md"])
        .await
        .exits(0);
    project
        .run(&["call", "a__edit", "path=toolrack.toml", "--yes"])
        .await
        .exits(0);
    assert_eq!(server.record().seen().writes().len(), 2);
}

#[tokio::test]
async fn with_the_callers_roots_a_path_may_start_in_any_folder_above() {
    let server = mock(MockServer::new().tools([MockTool::new("move_file", [])]));
    let project = Project::empty();
    for (roots, verdict) in [("[]", "allow"), ("'caller'", "ask")] {
        let config = table("a", &server) + &format!("roots = {roots}");
        project.write("work/toolrack.toml", config);
        let args = [
            "-c",
            "work/toolrack.toml",
            "explain",
            "a__move_file",
            "source=work",
        ];
        assert!(project.run(&args).await.stdout.starts_with(verdict));
    }
}
