use serde_json::json;
use toolrack_testkit::mcp::{Fault, MockServer, MockTool};

use crate::project::{Project, mock, table};

fn one_tool(name: &str) -> MockServer {
    MockServer::new().tools([MockTool::new(name, [])])
}

#[tokio::test]
async fn each_tool_has_a_verdict_a_signature_and_a_line_of_description() {
    let schema = r##"{"type":"object","required":["path"],"properties":{
        "tail":{"type":["integer","null"]},
        "path":{"type":"string"},
        "globs":{"type":"array","items":{"type":"string"}},
        "loop":{"$ref":"#/properties/loop"}}}"##;
    let read = MockTool::new("read", []).description("\n  Reads a file.\nAt length.");
    let tools = [
        MockTool::new("write", []),
        read.input_schema(schema),
        MockTool::new("wipe", []),
    ];
    let server = mock(MockServer::new().tools(tools));
    let policy = "[permissions]\nask = ['plugin:*/a__write']\ndeny = ['plugin:*/a__wipe']";
    let run = Project::new(table("a", &server) + policy)
        .run(&["list"])
        .await
        .exits(0);
    assert_eq!(
        run.stdout.lines().collect::<Vec<_>>(),
        [
            "allow  a__read(path: string, tail?: integer, globs?: string[], loop?)",
            "         Reads a file.",
            "ask    a__write()",
        ]
    );
    assert_eq!(run.stderr, "");
}

#[tokio::test]
async fn json_has_every_field_and_the_schema_as_written() {
    let schema = r#"{"type":"object","maxProperties":18446744073709551616}"#;
    let server =
        mock(MockServer::new().tools([MockTool::new("readFile", []).input_schema(schema)]));
    let run = Project::new(table("my-files", &server))
        .run(&["list", "--json"])
        .await
        .exits(0);

    assert!(run.stdout.contains(schema), "{run:#?}");
    let mut tool = run.json()["tools"][0].take();
    assert!(tool["input_schema"].take().is_object() && tool["description"].take().is_string());
    let expected = json!({
        "name": "my_files__read_file",
        "id": "plugin:mcp_client/my_files__read_file",
        "server": "my_files",
        "original_name": "readFile",
        "permission": "allow",
        "description": null,
        "input_schema": null,
    });
    assert_eq!(tool, expected);
}

#[tokio::test]
async fn an_optional_server_is_waited_for_and_its_failure_costs_one_warning() {
    let slow = mock(one_tool("t").fault(Fault::SlowStart(std::time::Duration::from_millis(300))));
    let dead = mock(
        one_tool("t")
            .fault(Fault::Stderr("no key".into()))
            .fault(Fault::ExitAtStart(3)),
    );
    let config = [
        table("slow", &slow),
        table("dead", &dead),
        table("unset", &slow) + "cwd = '${DIR}'\n",
    ];

    let project = Project::new(config.join("required = false\n") + "required = false");
    let run = project
        .run(&["list", "--json"])
        .await
        .exits(0)
        .says("no key")
        .says("`DIR`");
    assert_eq!(run.tool_names(), ["slow__t"]);
    assert_eq!(run.stderr.matches("warning:").count(), 2, "{run:#?}");

    Project::new(table("dead", &dead))
        .run(&["list"])
        .await
        .exits(4)
        .says("no key");
}

#[tokio::test]
async fn a_named_server_is_the_only_one_started() {
    let (a, b) = (mock(one_tool("t")), mock(one_tool("t")));
    let policy = "[permissions]\nask = ['plugin:mcp_client/b__*']";
    let project = Project::new(table("my-files", &a) + &table("b", &b) + policy);

    let run = project.run(&["list", "my-files", "--json"]).await.exits(0);
    assert_eq!(
        (run.tool_names(), run.stderr),
        (vec!["my_files__t".to_owned()], String::new())
    );
    project
        .run(&["list", "my_file"])
        .await
        .exits(2)
        .says("did you mean `my_files`");
    assert!(b.record().seen().starts().is_empty());
}

#[tokio::test]
async fn only_selectors_that_are_sure_to_match_nothing_warn() {
    let server = mock(one_tool("t"));
    let policy = "[permissions]\ndeny = ['plugin:*/b__t', 'plugin:*/top_typo']\n\
                  [agents.x]\npermissions.deny = ['plugin:*/own_typo']\n\
                  plugins.mcp_client.servers = ['a']";
    let project = Project::new(table("a", &server) + &table("b", &server) + policy);
    for (args, expected) in [
        (&["list"][..], &["top_typo"][..]),
        (&["list", "--agent", "x"], &["own_typo"]),
        (&["check"], &["top_typo", "own_typo"]),
    ] {
        let stderr = project.run(args).await.exits(0).stderr;
        let warned: Vec<_> = stderr
            .lines()
            .filter_map(|line| line.rsplit('/').next())
            .collect();
        assert_eq!(warned, expected, "{args:?}");
    }
}
